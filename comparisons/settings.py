"""What a check is asked to establish, and with which sampler."""

from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

# Listed without importing them, which takes seconds.
SAMPLERS = sorted(
    m.name for m in iter_modules([str(Path(__file__).parent / "backends/pymc/samplers")])
)
# Resolutions that a few thousand effective draws can reach.
QUICK: dict[str, Any] = {"mean_resolution": 0.1, "variance_resolution": 0.2}
# The coarsest at which a user's own draws get "agree", unless a resolution was asked for. It takes
# an ESS of about 1,000, as a default run of NUTS usually has.
COARSEST: dict[str, Any] = {"mean_resolution": 0.25, "variance_resolution": 0.5}
# Shares of a result's false-alarm rate. The density check has no false alarms to pay for.
DRAWS_SHARE, IDENTITIES_SHARE, EVIDENCE_SHARE, EXTRAS_SHARE = 0.8, 0.1, 0.05, 0.05


@dataclass(frozen=True)
class Settings:
    """`mean_resolution` is in posterior standard deviations; `variance_resolution` is relative.
    `unasked` names those of the two that are only defaults, because the user gave no value."""

    seed: int = 0
    false_alarm_rate: float = 0.001
    mean_resolution: float = 0.02
    variance_resolution: float = 0.05
    sampler: str = "nutpie"
    max_seconds: float = 300.0
    unasked: tuple[str, ...] = ()

    @classmethod
    def asking(
        cls, mean_resolution: float | None, variance_resolution: float | None, **others: Any
    ) -> "Settings":
        """From a user's options, in which None stands for a resolution that was not asked for."""
        given = {"mean_resolution": mean_resolution, "variance_resolution": variance_resolution}
        asked: dict[str, Any] = {name: x for name, x in given.items() if x is not None}
        return cls(**asked, **others, unasked=tuple(name for name in given if name not in asked))

    def for_own_draws(self) -> "Settings":
        """We cannot make more of a user's draws, so they are judged at the resolution that they
        allow, down to the coarsest. A resolution that was asked for is kept."""
        return replace(self, **{name: COARSEST[name] for name in self.unasked})

    @property
    def is_coarsest(self) -> bool:
        """Whether these are for a user's own draws, with no resolution asked for."""
        return all(
            name in self.unasked and getattr(self, name) == x for name, x in COARSEST.items()
        )

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise ValueError(f"seed is {self.seed!r}: give a whole number, 0 or more.")
        for name in ("false_alarm_rate", "mean_resolution", "variance_resolution"):
            if not 0 < getattr(self, name) < 1:
                raise ValueError(f"{name} is {getattr(self, name)}: give a number between 0 and 1.")
        if self.sampler not in SAMPLERS:
            raise ValueError(f"sampler is {self.sampler!r}: choose {' or '.join(SAMPLERS)}.")
        if not self.max_seconds > 0:
            raise ValueError(f"max_seconds is {self.max_seconds}: give a positive number.")
