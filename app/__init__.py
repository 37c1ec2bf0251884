"""Cross-check closed-form Bayesian results against NUTS."""
