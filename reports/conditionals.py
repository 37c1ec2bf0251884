"""A claimed conditional beside the model's, along one of its numbers with the others held still."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import discrete_mask
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.claims.entry import Entry
from bayestwin.comparisons.exhibits import Line, Panel, Picture, Points
from bayestwin.comparisons.findings.density import OfEntry
from bayestwin.comparisons.outcome import Outcome
from bayestwin.reports.comparison import MOST_PANELS, shown_of

# Each curve is drawn where it is within this of its highest log density.
DEPTH = 7
# The model's conditional is sought up to this many of the claim's widths away.
REACH = 1e4


def beside_the_model(outcome: Outcome, whose: str) -> Iterator[Picture]:
    """For the conditionals that the density settled, with those that failed first."""
    found = {c.finding.entry: c for c in outcome.checks if isinstance(c.finding, OfEntry)}
    settled = [
        entry
        for status in ("fail", "pass")
        for entry in outcome.entries
        if entry.given and entry.title in found and found[entry.title].status == status
    ]
    panels = []
    for entry in settled[:MOST_PANELS] if outcome.density else ():
        assert outcome.density
        with isolated(), np.errstate(all="ignore"), suppress(ValueError):
            panels += [*_panel(entry, outcome.density, _typical(outcome), whose)]
    if panels:
        caption = (
            "Each conditional beside the model's, at one value of what it is given. Any other "
            "numbers of its own are held still too."
        )
        yield Picture(caption + shown_of(len(panels), len(settled), "conditionals"), panels)


def _typical(outcome: Outcome) -> Values:
    """Two points, the first of them a draw if there are any."""
    assert outcome.density
    density = outcome.density
    positions = density.start + np.array([[0.0], [0.3]]) * ~discrete_mask(density)
    if outcome.draws and set(density.free) <= set(outcome.draws.posterior):
        positions[0] = density.positions(outcome.draws.thinned(1).rows(density.free))[0]
    return density.values(positions, list(density.shapes))


def _panel(entry: Entry, density: Density, points: Values, whose: str) -> Iterator[Panel]:
    """Nothing, if the model's slice changes with a variable that the claim integrates out."""
    if not set(entry.names) <= set(density.free):
        return
    claimed = entry.at(points, 0).distribution
    first = {name: points[name][:1] for name in density.free}
    centre = claimed.moments[0].round() if claimed.discrete else claimed.moments[0]

    def logs(x: Array, point: Values = first) -> Array:
        rows = np.column_stack([x, np.tile(centre[1:], (len(x), 1))])
        both = [claimed.logpdf(rows), density.terms(entry.put(point, rows)).sum(axis=1)]
        return np.nan_to_num(both, nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    width = np.ptp(claimed.marginal(0).ppf([0.16, 0.84])) or 1
    wide = centre[0] + width * np.sinh(np.linspace(-1, 1, 2001) * np.arcsinh(REACH))
    wide = np.unique(wide.round()) if claimed.discrete else wide
    heights = logs(wide)
    spans = [wide[each > each.max() - DEPTH] for each in heights]
    x = np.unique([np.linspace(span.min(), span.max(), 200) for span in spans])
    x = np.unique(x.round()) if claimed.discrete else x
    heights, named = logs(x), {*entry.names, *entry.given}
    other = {name: first[name] if name in named else points[name][1:] for name in density.free}
    change = logs(x, other)[1] - heights[1]
    if not np.ptp(change[np.isfinite(change)]) < 1e-3:
        return
    curves = np.exp(heights - heights.max(axis=1, keepdims=True))
    curves /= (curves.sum(axis=1) if claimed.discrete else np.trapezoid(curves, x))[:, None]
    own, true = f"{whose} conditional", "the model's"
    layers = (
        [Points(x, curves[0], "exact", own), Points(x, curves[1], "other", true)]
        if claimed.discrete
        else [Line(x, curves[0], "exact", own), Line(x, curves[1], "other", true, dashed=True)]
    )
    given = (f"{k} = {points[k].flat[0]:.3g}" if points[k].ndim == 1 else k for k in entry.given)
    quantity = "probability" if claimed.discrete else "density"
    yield Panel(entry.labels[0], quantity, layers, f"Given {', '.join(given)}")
