"""The smallest errors that a set of draws would show."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.words import percent, rounded_up


@dataclass(frozen=True)
class Resolution:
    """The smallest errors that the draws were sure to show: of a mean, in standard deviations; of
    one variance, and of all together, as fractions. In a joint claim they are of each number given
    those before it."""

    mean: float
    variance: float
    pooled_variance: float

    @property
    def shown(self) -> tuple[str, str, str]:
        """The three as text. They are rounded up, so as never to claim too much."""
        mean, *variances = map(rounded_up, astuple(self))
        return f"{mean:g} sd", percent(variances[0]), percent(variances[1])

    def shortfall(self, settings: Settings) -> float:
        """How many times coarser it is than was asked for."""
        return max(
            self.mean / settings.mean_resolution, self.variance / settings.variance_resolution
        )

    def __str__(self) -> str:
        mean, variance, pooled = self.shown
        if pooled == variance:
            return f"a mean off by {mean} or a variance off by {variance}"
        return f"a mean off by {mean}, one variance off by {variance}, or all off by {pooled}"


def coarsest(resolutions: Iterable[Resolution]) -> Resolution:
    """What all of these rule out."""
    return Resolution(*map(max, zip(*map(astuple, resolutions), strict=True)))
