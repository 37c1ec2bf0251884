"""Sampling, the checks, the verdict and the catalogue of cases."""
