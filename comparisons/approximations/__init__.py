"""Whether a claim is the approximation that it says it is: a mode, Laplace's, a variational factor
or a step of EM. Each is where some objective is level, and the model's density gives the objective.

    check.py        From a case to its outcome.
    reading.py      The numbers in a claim, and in what it is given.
    judging.py      From a distance and its error to a check.
    objectives.py   What a mode or a step of EM maximises, as a density that wraps the model's.
    summit.py       The maximum of such a density near a claim, and its curvature there.
    points.py       Modes, Laplace's approximation and EM against that.
    families.py     The ways in which a variational factor can move within its family.
    factors.py      A claim as such factors.
    scalars.py      The families of one number, by their statistics.
    rules.py        Nodes and weights for one factor, and cubature.py for all of them together.
    sobol.py        The same expectations by quasi-Monte Carlo, where no such rule is exact.
    variational.py  The factors against those expectations.
    hints.py        The tested causes of a failure.
    quality.py      How far the approximation is from the posterior.
"""
