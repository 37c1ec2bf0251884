"""The names of the targets, and what each one is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class About:
    """What a named target is, and the `traits` that could trouble a sampler. `traps` are the
    tails of its first coordinate, "low" or "high", that right samplers seldom get into or out
    of."""

    text: str
    traits: tuple[str, ...] = ()
    traps: tuple[str, ...] = ()


# Kept apart from the models in `named.py`, so that listing them does not import PyMC.
TARGETS = {
    "normal": About("Four independent normals"),
    "correlated": About("Two normals with correlation 0.9", ("correlated",)),
    "skewed": About("Two normals, each plus an exponential", ("non-Gaussian", "skewed")),
    "heavy-tailed": About(
        "Two Student t with 5 degrees of freedom", ("non-Gaussian", "heavy-tailed")
    ),
    "bounded": About("Two betas", ("non-Gaussian", "skewed", "constrained")),
    "simplex": About("A Dirichlet of three shares", ("non-Gaussian", "skewed", "constrained")),
    "banana": About("A normal about a parabola", ("non-Gaussian", "skewed", "curved")),
    "lumpy": About("Two mixtures, each with two close peaks", ("non-Gaussian", "multimodal")),
    "badly-scaled": About("Five normals with sds from 0.01 to 100", ("badly scaled",)),
    "high-dimensional": About("100 independent normals", ("high-dimensional",)),
    "funnel": About(
        "Neal's funnel, in five dimensions", ("non-Gaussian", "curved", "badly scaled"), ("low",)
    ),
    "two-modes": About(
        "Modes of unequal mass, 10 sd apart",
        ("non-Gaussian", "multimodal", "split"),
        ("low", "high"),
    ),
    "regression": About("The Olympic polynomial of degree 4", ("correlated", "badly scaled")),
    "gp": About("The Olympic Gaussian process at 15 years", ("correlated", "badly scaled")),
}
# Their scales are near 1 and their curvature is mild, so a right sampler needs no tuning.
DEFAULT = tuple(TARGETS)[:8]


def require_known(name: str) -> None:
    if name not in TARGETS:
        raise ValueError(f"There is no target named {name!r}. Choose from: {', '.join(TARGETS)}.")
