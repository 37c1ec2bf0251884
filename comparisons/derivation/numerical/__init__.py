"""A numerical reference for more numbers than a grid can take, by randomised quasi-Monte Carlo
importance sampling (Owen, 1997). It is not exact, and states a bound on its error.

    target.py      The density of the numbers that are not Gaussian.
    proposal.py    The mixture that points are drawn from, and adaptation.py its fitting.
    straightening.py  A change of variables that makes the posterior nearly normal.
    conditioning.py  Another, for the latent numbers of a hierarchical model.
    route.py       The attempts, and how many points the integral gets.
    coverage.py    Modes, and the mass that the proposal would miss.
    tally.py       Sums over scrambled Sobol points, and controls.py their control variates.
    posterior.py   Moments, quantiles and draws, with their errors.
"""
