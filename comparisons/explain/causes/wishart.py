"""A Wishart whose degrees of freedom have lost their fraction, because PyMC stores them as a whole
number. The model keeps no trace of the fraction, so it is read off the difference."""

from collections.abc import Iterator

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Density, Values
from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.repairs import Repair
from bayestwin.comparisons.findings.slips import Slip, Suspect

RANK = 0
# A fraction nearer than this to 0 or 1 is another slip, such as an exponent that is off by one.
CLEAR = 1e-3


def repairs(mismatch: Mismatch) -> Iterator[Repair[Suspect]]:
    if (tested := mismatch.tested) and mismatch.points:
        lacking = np.where(tested.usable & (tested.depth < 20), -tested.ratio, np.nan)
        for suspect, added in lost_fractions(mismatch.density, mismatch.points, lacking):
            yield mismatch.in_model(suspect, added)


def lost_fractions(
    density: Density, points: Values, lacking: Array
) -> Iterator[tuple[Suspect, Array]]:
    """Each with what it would add to the model's log density, which is `lacking` this much."""
    structure = density.structure
    for name in (name for name in density.free if structure.family(name) == "Wishart"):
        nu, statistic = structure.parameters(name)[0], np.linalg.slogdet(points[name])[1] / 2
        statistic = statistic.reshape(len(lacking), -1).sum(axis=1)
        known = np.isfinite(lacking + statistic)
        if nu is None or nu.size > 1 or nu % 1 or known.sum() < 4:
            continue
        fraction = np.polyfit(statistic[known], lacking[known], 1)[0]
        if CLEAR < fraction < 1 - CLEAR:
            observation = (
                f"The two would agree if the prior of {name} had nu = {nu.item() + fraction:.6g}, "
                f"where the model has {nu.item():g}"
            )
            yield Suspect.of(observation, Slip.WHOLE_NU), fraction * statistic
