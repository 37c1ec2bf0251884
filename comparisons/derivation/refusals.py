"""Why a posterior could not be derived, each with its remedy."""

from collections.abc import Sequence

from bayestwin.comparisons.backends.branches import Branch
from bayestwin.comparisons.backends.protocol import Density

OWN_FORMULA = "check the model against a formula of your own"


class NoExactRoute(ValueError):
    """The message says which variables are in the way, and what to do."""


class GridFailed(NoExactRoute):
    """A grid would be too large, or does not settle. A numerical reference may still do."""


class Funnel(NoExactRoute):
    """The posterior has a funnel, which this `other` form of the same model does not."""

    def __init__(self, other: Density) -> None:
        self.other = other


def too_many_numbers(names: Sequence[str], count: int, most: int) -> NoExactRoute:
    return NoExactRoute(
        f"The model is too large to derive: {_names(names)} make {count:,} numbers, and the limit "
        f"is {most:,}."
    )


def too_costly() -> NoExactRoute:
    return NoExactRoute(
        "The model is too slow to derive: its density would be needed at thousands of points, "
        "which would take minutes, as it does where each point solves a differential equation. "
        f"Use fewer observations or a closed-form solution, or {OWN_FORMULA}."
    )


def out_of_time(seconds: float) -> NoExactRoute:
    return NoExactRoute(
        f"The derivation was stopped at max_seconds = {seconds:g}. Allow more time, ask for a "
        f"coarser precision, or {OWN_FORMULA}."
    )


def no_family(names: Sequence[str]) -> NoExactRoute:
    return NoExactRoute(f"The posterior of {_names(names)} is in no named family.")


def too_many_dimensions(names: Sequence[str], count: int, most: int) -> NoExactRoute:
    return NoExactRoute(
        f"The model has no exact route: {_names(names)} are not Gaussian given the others, and "
        f"make {count:,} numbers where numerical integration can take {most}. Fix some of them, or "
        f"{OWN_FORMULA}."
    )


def too_many_combinations(names: Sequence[str], most: int) -> NoExactRoute:
    return NoExactRoute(
        f"The model is too large to derive: {_names(names)} can take more than {most:,} "
        "combinations of values. Sum them out of the model, as pm.Mixture does, or check their "
        "conditionals."
    )


def too_many_nodes(names: Sequence[str], gaussian: int, what: str = "a grid") -> NoExactRoute:
    each = f", with {gaussian:,} Gaussian numbers at each node," if gaussian else ""
    return GridFailed(
        f"The model is too large to derive: {what} over {_names(names)}{each} would take too "
        f"long. Use fewer observations or variables, or {OWN_FORMULA}."
    )


def discrete_beside_many(names: Sequence[str]) -> NoExactRoute:
    return NoExactRoute(
        f"The model has no exact route: discrete variables, such as {_names(names)}, can be "
        "enumerated only beside at most three numbers that are not Gaussian. Sum them out of the "
        "model, as pm.Mixture does, or check their conditionals."
    )


def imprecise(names: Sequence[str], error: float) -> NoExactRoute:
    size = f"{error:.2g} sd" if error < 1 else "1 sd or more"
    return NoExactRoute(
        f"The model has no exact route: the integral over {_names(names)} is known only to "
        f"{size}, and a reference needs 0.01 sd. The posterior may have a funnel, a thin ridge, or "
        "tails too heavy for a variance. Reparametrise the model, use priors that are less vague, "
        f"or {OWN_FORMULA}."
    )


def angles(names: Sequence[str]) -> NoExactRoute:
    return NoExactRoute(
        f"The model has no exact route: the quadrature does not take angles, such as "
        f"{_names(names)}. Give them a uniform prior from −π to π, or {OWN_FORMULA}."
    )


def point_masses(names: Sequence[str]) -> NoExactRoute:
    return NoExactRoute(
        f"The model has no exact route: the prior of {_names(names)} puts probability on a single "
        "value as well as a density on the rest. Write it with a Bernoulli switch, or as a "
        "Deterministic that clips a continuous variable."
    )


def improper(names: Sequence[str]) -> NoExactRoute:
    return NoExactRoute(
        f"The posterior is improper: along {_names(names)}, its density does not fall fast enough "
        f"to have a finite integral. Give {'them' if len(names) > 1 else 'it'} a proper prior."
    )


def beyond_doubles(names: Sequence[str], share: float) -> NoExactRoute:
    return NoExactRoute(
        f"The posterior of {_names(names)} cannot be derived: a share of about "
        f"{min(share, 1):.0e} of it lies at a hard limit, or where double precision overflows or "
        "runs out of digits. Put hard limits in the priors or transforms, centre the data, and "
        "use priors that are less vague."
    )


def cannot_be_drawn(names: Sequence[str]) -> NoExactRoute:
    return NoExactRoute(
        f"The posterior of {_names(names)} has a pole too sharp to draw from. Give it a transform "
        f"that keeps it away from its bound, or {OWN_FORMULA}."
    )


def unsettled(names: Sequence[str], error: float) -> NoExactRoute:
    return GridFailed(
        f"The grid over {_names(names)} does not settle: a finer one still changes the answer, by "
        f"up to {min(error, 1):.0e} sd. The density may have a step, a sharp peak or a thin ridge "
        f"there. Put hard limits in the priors or transforms, or {OWN_FORMULA}."
    )


def unconfirmed(where: str) -> NoExactRoute:
    return NoExactRoute(
        "The posterior could not be confirmed: an independent search keeps finding mass that the "
        f"derivation misses, as at {where}. It may have very many modes, or a very narrow one. "
        f"Narrow the priors to the region of interest, or {OWN_FORMULA}."
    )


def unreached(branch: Branch) -> NoExactRoute:
    return NoExactRoute(
        f"The posterior could not be confirmed: no point was found that tests {branch} in full, so "
        "it may hide some of the mass. Take that branch out if it is never used, write it as a "
        "comparison of smooth functions, or narrow the priors."
    )


def narrow_region(branch: Branch) -> NoExactRoute:
    return NoExactRoute(
        f"The model has no exact route: {branch} changes the density in a region that is too "
        f"narrow to integrate reliably. Widen it, or {OWN_FORMULA}."
    )


def _names(names: Sequence[str]) -> str:
    return ", ".join(names) or "nothing"
