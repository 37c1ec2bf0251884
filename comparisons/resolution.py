"""The smallest errors that a set of draws would show."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Literal

from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.words import percent, rounded_up

# Draws are tested once they have been standardised. That is a plain change of units only for
# separate normal claims. From the most to the least like the variables' own:
Scale = Literal["own", "conditional", "scores"]
SCALES: dict[Scale, str] = {
    "own": "",
    "conditional": ", for each number given those before it",
    "scores": ", on the scale of normal scores",
}


@dataclass(frozen=True)
class Resolution:
    """The smallest errors that the draws were sure to show.

    Attributes:
        mean: Of a mean, in standard deviations.
        variance: Of one variance, as a fraction.
        pooled_variance: Of all the variances together, as a fraction.
        scale: On what those hold, such as the variables' own or normal scores.
    """

    mean: float
    variance: float
    pooled_variance: float
    scale: Scale = "own"

    @property
    def shown(self) -> tuple[str, str, str]:
        """The three as text. They are rounded up, so as never to claim too much."""
        mean, *variances = map(rounded_up, (self.mean, self.variance, self.pooled_variance))
        return f"{mean:g} sd", percent(variances[0]), percent(variances[1])

    def shortfall(self, settings: Settings) -> float:
        """How many times coarser it is than was asked for."""
        return max(
            self.mean / settings.mean_resolution, self.variance / settings.variance_resolution
        )

    def __str__(self) -> str:
        mean, variance, pooled = self.shown
        if pooled == variance:
            return f"a mean off by {mean} or a variance off by {variance}{SCALES[self.scale]}"
        sizes = f"a mean off by {mean}, one variance off by {variance}, or all off by {pooled}"
        return sizes + SCALES[self.scale]


def coarsest(resolutions: Iterable[Resolution]) -> Resolution:
    """What all of these rule out."""
    means, variances, pooled, scales = zip(*map(astuple, resolutions), strict=True)
    return Resolution(max(means), max(variances), max(pooled), furthest(scales))


def furthest(scales: Iterable[Scale]) -> Scale:
    return max(scales, key=list(SCALES).index)
