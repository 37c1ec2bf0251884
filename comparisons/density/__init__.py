"""The density check: if q is the posterior, log p(θ, y) − log q(θ) is log p(y) at every θ."""

from bayestwin.comparisons.density.whole_claim import density_checks

__all__ = ["density_checks"]
