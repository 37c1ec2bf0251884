"""Samplers of a PyMC model's density. A new one is one new file here, which `sampler=` then names.

Each file defines `methods(density, programs)`, which yields the ways in which it can run, best
first, as in `backends/sampling.py`.
"""
