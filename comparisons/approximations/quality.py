"""How far an approximation is from the posterior, where that can be derived."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.claims.entry import Entry, labels
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.derivation.exact import QUICK, Exact
from bayestwin.comparisons.derivation.numerical.integral import ReferenceRequest
from bayestwin.comparisons.derivation.refusals import NoExactRoute
from bayestwin.comparisons.exhibits import Line, Panel, Picture

# The posterior is derived to this many sd, within this much work and so many seconds.
PRECISION, WORK, SECONDS = 0.01, 10 * QUICK, 20
MOST_PANELS = 3
NO_POSTERIOR = "The posterior could not be derived, so how near this is to it is not known."
# By label: an approximation's centre, and its sd or NaN.
Moments = Mapping[str, tuple[float, float]]


def posterior_of(density: Density, seed: int) -> Exact | None:
    with suppress(NoExactRoute, ValueError):
        exploration = Exploration(density, np.random.default_rng(seed), effort=0.25)
        return Exact(exploration, WORK, ReferenceRequest(PRECISION, for_draws=True), SECONDS)
    return None


def moments_of(entries: Sequence[Entry]) -> Moments:
    found: dict[str, tuple[float, float]] = {}
    for entry in (x for x in entries if not x.given and x.distribution.normalised):
        mean, covariance = entry.distribution.moments
        found |= zip(entry.labels, zip(mean, np.diag(covariance) ** 0.5, strict=True), strict=True)
    return found


def sentences(moments: Moments, exact: Exact, evidence: float | None, method: str) -> Iterator[str]:
    """`evidence` is the approximation's own estimate of the log evidence."""
    true = _true(exact)
    shared = [
        k for k in moments if k in true and 0 < true[k][1] < np.inf and np.isfinite(moments[k][0])
    ]
    if shared:
        label = max(shared, key=lambda k: abs(moments[k][0] - true[k][0]) / true[k][1])
        shift = abs(moments[label][0] - true[label][0]) / true[label][1]
        text = f"It is within {max(shift, 0.01):.2f} sd of the posterior's means"
        if shift > 0.01 and len(shared) > 1:
            text += f", and furthest in {label}"
        ratios = [moments[k][1] / true[k][1] for k in shared if np.isfinite(moments[k][1])]
        if ratios:
            low, high = f"{min(ratios):.2f}", f"{max(ratios):.2f}"
            text += f". Its sds are {low}{f' to {high}' * (low != high)} times the posterior's"
        yield f"{text}."
    if evidence is None:
        return
    gap = exact.log_normaliser - evidence
    if method == "variational":
        yield f"The bound is {max(gap, 0):.3f} below the log evidence, which is KL(q ‖ posterior)."
    else:
        yield f"It puts the log evidence {abs(gap):.3f} too {'low' if gap > 0 else 'high'}."


def picture(moments: Moments, exact: Exact) -> Picture | None:
    """For a claim of single numbers: each on its marginal posterior."""
    panels, places = [], _places(exact)
    for label in [k for k in moments if k in places][:MOST_PANELS]:
        with suppress(ValueError):
            (marginal,) = exact.marginals(places[label][0], np.array([places[label][1]]))
            centre = moments[label][0]
            ends = np.append(marginal.ppf([0.005, 0.995]), centre)
            x: Array = np.linspace(ends.min(), ends.max(), 300)
            heights = marginal.pdf(x)
            mark = Line([centre, centre], [0, heights.max()], "accent", "claimed", dashed=True)
            panels.append(Panel(label, "density", [Line(x, heights, label="posterior"), mark]))
    caption = "The claimed numbers, on the marginal posteriors derived from the model."
    return Picture(caption, panels) if panels else None


def _true(exact: Exact) -> Moments:
    found: dict[str, tuple[float, float]] = {}
    for name in exact.density.free:
        if moments := exact.moments(name):
            own = labels(name, exact.density.shapes[name])
            found |= zip(own, zip(*moments, strict=True), strict=True)
    return found


def _places(exact: Exact) -> dict[str, tuple[str, int]]:
    shapes = exact.density.shapes
    return {x: (name, i) for name in shapes for i, x in enumerate(labels(name, shapes[name]))}
