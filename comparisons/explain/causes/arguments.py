"""The right numbers in the wrong arguments of a SciPy distribution, or on the wrong variable."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.claims.kinds.scipy_frozen import Frozen
from bayestwin.comparisons.claims.marginals import MarginalsClaim
from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.suspect import Suspect

RANK = 0
POWERS = {
    2: ("{}²", "was a variance's distribution put on a standard deviation?"),
    0.5: ("√{}", "was a standard deviation's distribution put on a variance?"),
    -1: ("1/{}", "were a variance and a precision exchanged?"),
    -2: ("1/{}²", "was a precision's distribution put on a standard deviation?"),
}


def causes(mismatch: Mismatch) -> Iterator[Suspect]:
    claimed, title = mismatch.claimed, mismatch.entry.title
    if not isinstance(claimed, Frozen):
        return
    given, name = claimed.parameters, claimed.family.name

    def fits(**changes: Array) -> bool:
        repaired = type(claimed)(claimed.family, given | changes)
        return not np.isnan(repaired.support()).any() and mismatch.removed_by(repaired)

    if "p" in given and fits(p=1 - given["p"]):
        observation = f"Your formula for {title} fits with 1 − p in place of p"
        yield Suspect(observation, "were the two exchanged?")
    if claimed.discrete:
        return
    if name == "beta" and fits(a=given["b"], b=given["a"]):
        observation = f"Your formula for {title} fits with a and b exchanged"
        yield Suspect(observation, "were successes taken for failures?")
    if "df" in given:
        for change, question in ((-1, "was n used for n − 1?"), (1, "was n − 1 used for n?")):
            if fits(df=given["df"] + change):
                yield Suspect(f"Your formula for {title} is off by one degree of freedom", question)
    loc, scale = given["loc"], given["scale"]
    if claimed.family.a != 0:
        return
    if loc.any() and (scale == 1).all():
        shifted = f"After its shapes, stats.{name} takes loc, which shifts it, and only then scale"
        number = f"{loc[0]:.6g}" if not np.ptp(loc) else "that number"
        if fits(loc=0 * loc, scale=loc):
            yield Suspect(shifted, f"did you mean scale={number}?")
        elif fits(loc=0 * loc, scale=1 / loc):
            yield Suspect(f"{shifted}, which is 1/rate", f"did you mean scale=1/{number}?")
    if fits(scale=1 / scale):
        yield Suspect(
            f"Your formula for {title} fits with 1/scale in place of scale, which is what SciPy's "
            "distributions take",
            "was a rate used as a scale?",
        )
    for power, (written, question) in POWERS.items() if not loc.any() else ():
        if mismatch.removed_by(_OfPower(claimed, power)):
            yield Suspect(f"Your formula is the distribution of {written.format(title)}", question)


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

    def marginal(self, index: int) -> Any:
        raise NotImplementedError("No test of a repair asks for one.")
