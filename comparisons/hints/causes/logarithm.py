"""A function that was to be a log density, but is the density itself, or its negative logarithm."""

from collections.abc import Iterator

import numpy as np

from bayestwin.comparisons.hints.mismatch import Mismatch

RANK = 0


def causes(mismatch: Mismatch) -> Iterator[str]:
    if (probes := mismatch.comparison.probes) and not probes.claimed.normalised:
        start = f"Your function for {mismatch.entry.title} is"
        for repaired, found in (
            (np.log(probes.claim), "the density itself: was the logarithm left out?"),
            (-probes.claim, "the negative of the log density: is a sign wrong?"),
        ):
            if probes.with_claim(repaired).gap <= mismatch.allowed:
                yield f"{start} {found}"
