"""The right numbers in the wrong arguments of a SciPy distribution, or on the wrong variable."""

from collections.abc import Iterator

import numpy as np

from bayestwin.analytic.distribution import Array, Marginal
from bayestwin.comparisons.claims.kinds.scipy_frozen import Frozen
from bayestwin.comparisons.claims.marginals import MarginalsClaim
from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.repairs import Repair
from bayestwin.comparisons.findings.slips import Slip, Suspect

RANK = 0
POWERS = {
    2: ("{}²", Slip.OF_VARIANCE_ON_SD),
    0.5: ("√{}", Slip.OF_SD_ON_VARIANCE),
    -1: ("1/{}", Slip.OF_PRECISION_ON_VARIANCE),
    -2: ("1/{}²", Slip.OF_PRECISION_ON_SD),
}


def repairs(mismatch: Mismatch) -> Iterator[Repair[Suspect]]:
    claimed, title = mismatch.claimed, mismatch.entry.title
    if not isinstance(claimed, Frozen):
        return
    given, name = claimed.parameters, claimed.family.name

    def changed(observation: str, slip: Slip, **changes: Array) -> Iterator[Repair[Suspect]]:
        repaired = type(claimed)(claimed.family, given | changes)
        if not np.isnan(repaired.support()).any():
            yield mismatch.in_formula(Suspect.of(observation, slip), repaired)

    start = f"Your formula for {title}"
    if "p" in given:
        observation = f"{start} fits with 1 − p in place of p"
        yield from changed(observation, Slip.EXCHANGED, p=1 - given["p"])
    if claimed.discrete:
        return
    if name == "beta":
        observation = f"{start} fits with a and b exchanged"
        yield from changed(observation, Slip.SUCCESSES_FOR_FAILURES, a=given["b"], b=given["a"])
    if "df" in given:
        observation = f"{start} is off by one degree of freedom"
        yield from changed(observation, Slip.N_FOR_N_LESS_1, df=given["df"] - 1)
        yield from changed(observation, Slip.N_LESS_1_FOR_N, df=given["df"] + 1)
    loc, scale = given["loc"], given["scale"]
    if claimed.family.a != 0:
        return
    if (loc > 0).all() and (scale == 1).all():
        shifted = f"After its shapes, stats.{name} takes loc, which shifts it, and only then scale"
        number = f"{loc[0]:.6g}" if not np.ptp(loc) else "that number"
        for observation, written, value in (
            (shifted, number, loc),
            (f"{shifted}, which is 1/rate", f"1/{number}", 1 / loc),
        ):
            repaired = type(claimed)(claimed.family, given | {"loc": 0 * loc, "scale": value})
            suspect = Suspect.of(observation, Slip.LOCATION_FOR_SCALE, scale=written)
            yield mismatch.in_formula(suspect, repaired)
    observation = (
        f"{start} fits with 1/scale in place of scale, which is what SciPy's distributions take"
    )
    yield from changed(observation, Slip.RATE_FOR_SCALE, scale=1 / scale)
    for power, (written, slip) in POWERS.items() if not loc.any() else ():
        suspect = Suspect.of(f"Your formula is the distribution of {written.format(title)}", slip)
        yield mismatch.in_formula(suspect, _OfPower(claimed, power))


class _OfPower(MarginalsClaim):
    """The distribution of x, if `given` is that of x to this power."""

    def __init__(self, given: Frozen, power: float) -> None:
        self.given, self.power, self.dimension = given, power, given.dimension

    def logpdf(self, points: Array) -> Array:
        slope = (self.power - 1) * np.log(points) + np.log(abs(self.power))
        return self.given.logpdf(points**self.power) + slope.sum(axis=1)

    def cdf(self, points: Array) -> Array:
        below = self.given.cdf(np.maximum(points, 0) ** self.power)
        return below if self.power > 0 else 1 - below

    def support(self) -> tuple[Array, Array]:
        return np.zeros(1), np.full(1, np.inf)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.given.sample(count, rng) ** (1 / self.power)

    def marginal(self, index: int) -> Marginal:
        raise NotImplementedError("No test of a repair asks for one.")
