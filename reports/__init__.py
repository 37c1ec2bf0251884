"""Results as HTML, JSON and figures."""
