"""Making and reading draws, their diagnostics, and the claim against them."""
