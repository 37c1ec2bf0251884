"""Two models side by side: their sources, and their posteriors."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.exhibits import (
    Exhibit,
    Histogram,
    Listing,
    Listings,
    Note,
    Panel,
    Picture,
    Table,
)
from bayestwin.comparisons.studies.equivalence.check import Equivalence
from bayestwin.comparisons.words import listed
from bayestwin.reports.sections import described

MOST_ROWS, MOST_PANELS = 12, 6
HEADING = "The two posteriors"


def listing(title: str, density: Density) -> Listing:
    return Listing(title, described(density.model), density.structure.language)


def exhibits(found: Equivalence, sources: Sequence[Listing]) -> Iterator[Exhibit]:
    yield Listings(sources)
    own = found.posteriors[0]
    large = [name for name in own.sizes if name not in own.names]
    too_large = f"There are too many numbers in {listed(large)} to show." if large else ""
    if not found.moments:
        lacking = "They are not shown: no draws were made, and they could not be derived."
        yield Note(lacking if own.names else too_large, HEADING)
        return
    first, second = found.moments
    methods = [each.method for each in found.posteriors]
    text = f"The first model's is from {methods[0]}, and the second's from {methods[1]}."
    if found.unhealthy:
        text += (
            f" The chains of the {found.unhealthy[0]} model did not mix, so its figures are rough."
        )
    yield Note(f"{text} {too_large}".strip(), HEADING)
    shifts, ratios = found.distances
    varying = np.flatnonzero(np.isfinite(shifts[0]))
    # Where the models differ, the numbers that differ most are shown.
    order = varying[np.argsort(-(np.abs(shifts[0]) + np.abs(ratios[0]))[varying])]
    is_same = found.offset is not None
    order, which = (varying, "first") if is_same else (order, "that differ most")

    def counted(most: int) -> str:
        some = f"first {most}" if is_same else f"{most} {which}"
        return f" These are the {some}, of {len(order):,} numbers." * (len(order) > most)

    rows = [
        [
            first.labels[i],
            first.mean[i],
            second.mean[i],
            first.sd[i],
            second.sd[i],
            f"{shifts[0, i]:+z.3f} ± {shifts[1, i]:.3f}".removesuffix(" ± 0.000"),
        ]
        for i in order[:MOST_ROWS]
    ]
    yield Table(
        "Means and sds. The shift is the second mean less the first, in the first model's sds, "
        f"with any standard error that would show.{counted(MOST_ROWS)}",
        ["variable", "first mean", "second mean", "first sd", "second sd", "shift (sd)"],
        rows,
    )
    panels = [
        Panel(
            first.labels[i],
            "density",
            [
                Histogram(first.draws[:, i], "exact", "first model"),
                Histogram(second.draws[:, i], "sampled", "second model"),
            ],
        )
        for i in order[:MOST_PANELS]
    ]
    yield Picture(f"Histograms of draws from each model.{counted(MOST_PANELS)}", panels)
