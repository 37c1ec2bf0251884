"""The course: MCMC against exact results."""
