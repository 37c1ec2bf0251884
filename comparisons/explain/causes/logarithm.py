"""A function that was to be a log density, but is the density itself, or its negative logarithm."""

from collections.abc import Iterator

import numpy as np

from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.suspect import Suspect

RANK = 0


def causes(mismatch: Mismatch) -> Iterator[Suspect]:
    if (probes := mismatch.comparison.probes) and not probes.claimed.normalised:
        start = f"Your function for {mismatch.entry.title} is"
        for repaired, what, question in (
            (np.log(probes.claim), "the density itself", "was the logarithm left out?"),
            (-probes.claim, "the negative of the log density", "is a sign wrong?"),
        ):
            if probes.with_claim(repaired).gap <= mismatch.allowed:
                yield Suspect(f"{start} {what}", question)
