"""The PyMC twins: priors and likelihoods, with no posterior algebra."""
