"""A short course on MCMC in which the exact answer is known, and the tools that it uses."""
