"""Stan models: `program.py` runs one, and `density.py` makes it a `Density`."""
