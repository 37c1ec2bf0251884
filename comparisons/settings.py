"""What a check is asked to establish, and with which sampler."""

from dataclasses import dataclass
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
# Shares of a result's false-alarm rate. The density check has no false alarms to pay for.
DRAWS_SHARE, IDENTITIES_SHARE, EVIDENCE_SHARE, EXTRAS_SHARE = 0.8, 0.1, 0.05, 0.05


@dataclass(frozen=True)
class Settings:
    """`mean_resolution` is in posterior standard deviations; `variance_resolution` is relative."""

    seed: int = 0
    false_alarm_rate: float = 0.001
    mean_resolution: float = 0.02
    variance_resolution: float = 0.05
    sampler: str = "nutpie"
    max_seconds: float = 300.0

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
