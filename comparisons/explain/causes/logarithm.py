"""A function that was to be a log density, but is the density itself, or its negative logarithm."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.repairs import Repair
from bayestwin.comparisons.findings.slips import Slip, Suspect

RANK = 0


def repairs(mismatch: Mismatch) -> Iterator[Repair[Suspect]]:
    if (tested := mismatch.tested) and not mismatch.claimed.normalised:
        start = f"Your function for {mismatch.entry.title} is"
        for repaired, what, slip in (
            (np.log(tested.log_q), "the density itself", Slip.LOGARITHM_LEFT_OUT),
            (-tested.log_q, "the negative of the log density", Slip.SIGN),
        ):
            suspect = Suspect.of(f"{start} {what}", slip)
            yield Repair(suspect, suspect.slips, partial(mismatch.fits, repaired))
