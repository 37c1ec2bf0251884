"""The integral of a prior that is not known to be 1, found by deriving the prior on its own."""

from collections.abc import Callable

from bayestwin.comparisons.density.prior_mass import PriorMass, known_prior_mass
from bayestwin.comparisons.density.survey import Survey
from bayestwin.comparisons.derivation.refusals import NoExactRoute
from bayestwin.comparisons.findings.density import UnknownPrior

# Gives the log integral of a survey's density and its error, or raises NoExactRoute.
Integrate = Callable[[Survey], tuple[float, float]]


def prior_mass(survey: Survey, integrate: Integrate, as_written: bool = True) -> PriorMass:
    """An `ordered` prior on k exchangeable numbers, for one, integrates to 1/k!."""
    known, structure = known_prior_mass(survey, as_written), survey.density.structure
    if not isinstance(known.obstacle, UnknownPrior):
        return known
    # A normalised variable on which none of these depends integrates to 1, and is left out.
    needed = set(known.obstacle.names)
    for name in reversed(survey.density.free):
        if name in needed and name in survey.density.term_names:
            needed |= set(structure.variables_in(name))
    others = [name for name in survey.density.term_names if name not in needed]
    try:
        prior = structure.without(others)
        return PriorMass(*integrate(Survey(prior, survey.rng))) if prior and others else known
    except (NoExactRoute, ValueError):
        return known
