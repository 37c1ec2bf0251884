"""A claim beside the draws and the derived posterior: a table, and densities over one another.

`whose` is the word for the claim's side, as in "exact mean" and "your mean".
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Marginal
from bayestwin.comparisons.claims.entry import Entry, labels
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.estimates import Row
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.exhibits import (
    Ellipses,
    Exhibit,
    Histogram,
    Layer,
    Line,
    Note,
    Panel,
    Picture,
    Points,
    Role,
    Table,
)

MOST_ROWS, MOST_PANELS = 6, 3
# A curve is drawn between these quantiles.
ENDS = np.array([0.001, 0.999])
# How far each number of a claim that failed is off, in sd. The worst are the ones to show.
Gaps = Mapping[str, float]


@dataclass(frozen=True)
class Coordinate:
    """One number of a claim's entry."""

    entry: Entry
    index: int

    @property
    def label(self) -> str:
        return self.entry.labels[self.index]

    @property
    def place(self) -> tuple[str, int]:
        """Its variable, and its index in that when flattened."""
        every = [(part.name, int(i)) for part in self.entry.parts for i in part.indices.flat]
        return every[self.index]


def against_draws(
    sampling: MomentTest,
    rows: Sequence[Sequence[Row]],
    draws: Draws,
    derived: Exact | None,
    whose: str,
) -> Iterator[Exhibit]:
    """`rows` are those of each entry that is not a conditional."""
    subject = "Your formula" if whose == "your" else f"The {whose} distribution"
    yield Note("", f"{subject} against the draws")
    if plain := sampling.entries:
        sampled = {row.name: (row.sampled_mean, row.sampled_sd) for own in rows for row in own}
        reference = _derived_moments(plain, derived) or (sampled if sampling.failing else {})
        gaps = _gaps(plain, reference)
        yield _table(rows, gaps, whose)
        yield from _densities(plain, draws, derived, gaps, whose)
    if given := [entry for entry in sampling.tested if entry.given]:
        failing = {entry.title for entry in sampling.failing}
        yield _conditionals(sorted(given, key=lambda entry: entry.title not in failing), draws)
        few = draws.thinned(5000)
        panels = [
            Panel(
                entry.labels[0], "density", [Histogram(_values(entry, few)[:, 0], label="sampled")]
            )
            for entry in given[:MOST_PANELS]
        ]
        yield Picture("The draws of what each conditional is about.", panels)


def without_draws(entries: Sequence[Entry], derived: Exact | None, whose: str) -> Iterator[Exhibit]:
    """What the claim says, and the derived posterior beside it if that is given."""
    if not (plain := [e for e in entries if not e.given and e.distribution.normalised]):
        return
    gaps = _gaps(plain, _derived_moments(plain, derived))
    if derived:
        yield from _densities(plain, None, derived, gaps, whose)
    rows = []
    for entry in plain:
        mean, covariance = entry.distribution.moments
        some = _some_rows(entry.labels, gaps)
        rows += [[entry.labels[i], mean[i], covariance[i, i] ** 0.5] for i in some]
    caption = "What is claimed." + shown_of(len(rows), sum(len(entry.labels) for entry in plain))
    yield Table(caption, ["variable", f"{whose} mean", f"{whose} sd"], rows)


def claimed_alone(entries: Sequence[Entry], whose: str) -> Iterator[Picture]:
    """A few marginals of a claim that has nothing to set beside it."""
    plain = [entry for entry in entries if not entry.given and entry.distribution.normalised]
    if chosen := _chosen(_varying(plain), {}):
        panels = [_marginal(each, None, None, whose) for each in chosen]
        yield Picture(f"{_the(whose).capitalize()} distribution.", panels)


def spread_out(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def shown_of(shown: int, count: int, noun: str = "numbers") -> str:
    """A sentence for the end of a caption, if anything was left out."""
    return f" It shows {shown:,} of the {count:,} {noun}." if shown < count else ""


def _table(rows_by_entry: Sequence[Sequence[Row]], gaps: Gaps, whose: str) -> Table:
    """A coordinate that is claimed twice alike has one row."""
    shown: list[Row] = []
    for rows in rows_by_entry:
        some = (rows[i] for i in _some_rows([row.name for row in rows], gaps))
        shown += [row for row in some if not any(_repeats(row, other) for other in shown)]
    caption = (
        "Means and sds. Monte Carlo standard errors (se) follow ±. “Off by” is the sampled value "
        f"minus {_the(whose)} value, so + means that the draws are higher."
    )
    names = {row.name for rows in rows_by_entry for row in rows}
    if left_out := shown_of(len({row.name for row in shown}), len(names)):
        caption += f"{left_out} All are in `results.json`."
    sides = [[f"{whose} {it}", f"sampled {it}", f"{it} off by (se)"] for it in ("mean", "sd")]
    return Table(
        caption,
        ["variable", *sides[0], *sides[1]],
        [
            [
                row.name,
                *_beside(row.exact_mean, row.sampled_mean, row.mean_error),
                *_beside(row.exact_sd, row.sampled_sd, row.sd_error),
            ]
            for row in shown
        ],
    )


def _conditionals(entries: Sequence[Entry], draws: Draws) -> Picture:
    """A conditional is another distribution at each draw, so it is its scores that are shown."""
    few, z, panels = draws.thinned(500), np.linspace(-4, 4, 200), []
    for entry in entries[:MOST_PANELS]:
        scores = entry.whitened(few.rows([*entry.names, *entry.given]))[0][:, 0]
        expected = Line(z, stats.norm.pdf(z), label="if it is right")
        label = f"{entry.whitened_labels[0]} given {', '.join(entry.given)}, standardised"
        panels.append(Panel(label, "density", [Histogram(scores, label="sampled"), expected]))
    caption = (
        "Each draw is standardised by the conditional at its own values of what is given. If that "
        "is right, the result is standard normal."
    )
    return Picture(caption + shown_of(len(panels), len(entries), "conditionals"), panels)


def _densities(
    entries: Sequence[Entry], draws: Draws | None, derived: Exact | None, gaps: Gaps, whose: str
) -> Iterator[Picture]:
    """A few marginals, and with draws the most correlated pair."""
    chosen = _chosen(varying := _varying(entries), gaps)
    true = [_derived_marginal(each, derived) for each in chosen]
    if not (chosen and (draws or any(true))):
        return
    few = draws.thinned(5000) if draws else None
    panels = [_marginal(each, few, one, whose) for each, one in zip(chosen, true, strict=True)]
    caption = f"{_the(whose).capitalize()} distribution"
    if any(true):
        caption += " beside the posterior derived from the model"
    if few:
        caption += f"{',' * any(true)} over a histogram of the draws"
    caption += f".{shown_of(len(panels), len(varying), 'marginals')}"
    pairs = (_pair(entry, _values(entry, few), whose) for entry in entries) if few else ()
    if pair := next(filter(None, pairs), None):
        panels.append(pair)
        caption += " The ellipses are at 1, 2 and 3 sd, for the most correlated pair."
    yield Picture(caption, panels)


def _varying(entries: Sequence[Entry]) -> list[Coordinate]:
    varying: dict[str, Coordinate] = {}
    for entry in entries:
        for i in np.flatnonzero(np.diag(entry.distribution.moments[1]) != 0).tolist():
            varying.setdefault(entry.labels[i], Coordinate(entry, i))
    return list(varying.values())


def _chosen(varying: Sequence[Coordinate], gaps: Gaps) -> list[Coordinate]:
    """One number of each variable, or two of the only one."""
    varying = sorted(varying, key=lambda each: -gaps.get(each.label, 0))
    firsts: dict[str, Coordinate] = {}
    for each in varying:
        firsts.setdefault(each.label.partition("[")[0], each)
    if len(firsts) > 1:
        return list(firsts.values())[:MOST_PANELS]
    return varying[:2] if gaps else [*varying[:1], *varying[1:][-1:]]


def _some_rows(names: Sequence[str], gaps: Gaps) -> list[int]:
    """Evenly spaced ones, and the worst."""
    worst = max(range(len(names)), key=lambda i: gaps.get(names[i], 0))
    return sorted({*spread_out(len(names), MOST_ROWS), worst})


def _gaps(entries: Sequence[Entry], reference: Mapping[str, Any]) -> Gaps:
    """`reference` has a mean and an sd for some of the labels."""
    gaps = {}
    for entry in entries:
        means, covariance = entry.distribution.moments
        for label, mean, variance in zip(entry.labels, means, np.diag(covariance), strict=True):
            if label in reference:
                with np.errstate(all="ignore"):
                    gap = np.hypot(*np.subtract([mean, variance**0.5], reference[label]))
                    gaps[label] = round(float(np.nan_to_num(gap / reference[label][1])), 6)
    return gaps


def _derived_moments(entries: Sequence[Entry], derived: Exact | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in {name for entry in entries for name in entry.names}:
        if derived and (moments := derived.moments(name)):
            own = labels(name, derived.density.shapes[name])
            found |= zip(own, np.transpose(moments), strict=True)
    return found


def _derived_marginal(coordinate: Coordinate, derived: Exact | None) -> Marginal | None:
    name, index = coordinate.place
    with suppress(ValueError):  # Not every variable has one.
        return derived.marginals(name, np.array([index]))[0] if derived else None
    return None


def _values(entry: Entry, draws: Draws) -> np.ndarray:
    return entry.pack(draws.posterior).reshape(-1, len(entry.labels))


def _the(whose: str) -> str:
    return whose if whose == "your" else f"the {whose}"


def _repeats(row: Row, other: Row) -> bool:
    """Whether the two differ by less than the table would show."""
    means = abs(row.exact_mean - other.exact_mean) > row.mean_error / 100
    sds = abs(row.exact_sd - other.exact_sd) > row.sd_error / 100
    return row.name == other.name and not (means or sds)


def _beside(exact: float, sampled: float, error: float) -> list[str]:
    if not error > 1e-13 * abs(sampled):
        return [f"{exact:.6g}", f"{sampled:.6g}", "–"]
    places = 1 - int(np.floor(np.log10(error)))
    if 0 <= places <= 8:
        shown = [f"{value:.{places}f}" for value in (exact, sampled, error)]
    else:
        shown = [f"{exact:.6g}", f"{sampled:.6g}", f"{error:.2g}"]
    beside, off = f"{shown[1]} ± {shown[2]}", f"{(sampled - exact) / error:+z.1f}"
    return [shown[0], beside, off] if np.isfinite(exact) else ["–", beside, "–"]


def _marginal(
    coordinate: Coordinate, draws: Draws | None, true: Marginal | None, whose: str
) -> Panel:
    entry, index = coordinate.entry, coordinate.index
    is_discrete = entry.distribution.discrete
    quantity = "probability" if is_discrete else "density"
    layers: list[Layer] = []
    if draws:
        layers.append(Histogram(_values(entry, draws)[:, index], label="sampled"))
    layers.append(curve(entry.distribution.marginal(index), is_discrete, f"{whose} {quantity}"))
    if true:
        layers.append(curve(true, is_discrete, "derived from the model", "other"))
    return Panel(coordinate.label, quantity, layers)


def curve(marginal: Marginal, is_discrete: bool, label: str = "", role: Role = "exact") -> Layer:
    """A density or probabilities. A second curve is dashed, so that both show in grey."""
    low, high = marginal.ppf(ENDS)
    x = np.linspace(low, high, 200)
    if is_discrete:
        x = np.unique(x.round())
        mass = marginal.pmf if hasattr(marginal, "pmf") else marginal.pdf
        return Points(x, mass(x), role, label)
    return Line(x, marginal.pdf(x), role, label, dashed=role != "exact")


def _pair(entry: Entry, rows: np.ndarray, whose: str) -> Panel | None:
    mean, covariance = entry.distribution.moments
    with np.errstate(all="ignore"):
        sd = np.sqrt(np.diag(covariance))
        strength = np.abs(covariance / np.outer(sd, sd))
    # A pair that is all but one number would draw as a line, and an uncorrelated one adds nothing.
    strength[~(strength < 0.999) | np.tri(len(mean), dtype=bool)] = -1
    if strength.max() < 1e-6 or entry.distribution.discrete:
        return None
    i, j = np.unravel_index(strength.argmax(), strength.shape)
    some = rows[spread_out(len(rows), 1500)]
    layers: list[Layer] = [
        Points(some[:, i], some[:, j], "sampled", "sampled"),
        Ellipses(mean[[i, j]], covariance[np.ix_([i, j], [i, j])], label=f"{whose} ellipses"),
    ]
    return Panel(entry.labels[i], entry.labels[j], layers)
