"""The integral of a prior that is not known to be 1, found by deriving the prior on its own."""

from collections.abc import Callable

from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.prior_mass import PriorMass, known_prior_mass
from bayestwin.comparisons.derivation.refusals import NoExactRoute
from bayestwin.comparisons.findings.density import UnknownPrior

# Gives the log integral of an exploration's density and its error, or raises NoExactRoute.
Integrate = Callable[[Exploration], tuple[float, float]]


def prior_mass(
    exploration: Exploration, integrate: Integrate, as_written: bool = True
) -> PriorMass:
    """An `ordered` prior on k exchangeable numbers, for one, integrates to 1/k!."""
    known, structure = known_prior_mass(exploration, as_written), exploration.density.structure
    if not isinstance(known.obstacle, UnknownPrior):
        return known
    # A normalised variable on which none of these depends integrates to 1, and is left out.
    needed = set(known.obstacle.names)
    for name in reversed(exploration.density.free):
        if name in needed and name in exploration.density.term_names:
            needed |= set(structure.variables_in(name))
    others = [name for name in exploration.density.term_names if name not in needed]
    try:
        prior = structure.without(others)
        return (
            PriorMass(*integrate(Exploration(prior, exploration.rng)))
            if prior and others
            else known
        )
    except (NoExactRoute, ValueError):
        return known
