"""Closed forms and quadrature, in NumPy and SciPy alone."""
