"""The options that every check takes, and the one table of their defaults."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from pkgutil import iter_modules

# Listed without importing them, which takes seconds.
SAMPLERS = sorted(
    m.name for m in iter_modules([str(Path(__file__).parent / "backends/pymc/samplers")])
)
# Shares of a result's false-alarm rate. The density check has no false alarms to pay for.
DRAWS_SHARE, IDENTITIES_SHARE, EVIDENCE_SHARE, EXTRAS_SHARE = 0.8, 0.08, 0.05, 0.05
PREDICTIVE_SHARE, MODEL_SHARE = 0.01, 0.01

# In sd: the error that a numerical reference aims for.
PRECISION = 1e-3

# What is called with a line of text at each stage of long work.
Progress = Callable[[str], None]


def silently(text: str) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class Defaults:
    """The options whose defaults differ from one check to another."""

    mean_resolution: float
    variance_resolution: float
    max_seconds: float = 300.0


# About 100,000 effective draws, which NUTS makes in seconds for a small model.
CHECK = Defaults(0.02, 0.05)
# We cannot make more of a user's draws, so they are judged at the resolution that they allow, down
# to this. It takes an ESS of about 1,000, as a default run of NUTS usually has.
OWN_DRAWS = Defaults(0.25, 0.5)
# For --quick: a few thousand effective draws.
QUICK = Defaults(0.1, 0.2)
# Each of many settings may need draws of its own.
FORMULA = QUICK
# Both sets of draws have an error, so the resolutions of `check` would take four times its draws.
EQUIVALENCE = Defaults(0.05, 0.1)
# A sampler written in Python is slow, and eight targets share the time.
SAMPLER = Defaults(0.05, 0.1)
# About 45,000 replicates, within a minute. If time runs out, OWN_DRAWS still earns "agree".
STEP = Defaults(0.05, 0.1, 50.0)
# An approximation is defined by equations, which need no draws.
APPROXIMATION = Defaults(1e-3, 1e-3)
# Sampling only confirms a fit that is already made, so it is not waited for as long.
FIT = replace(CHECK, max_seconds=120.0)


@dataclass(frozen=True)
class Settings:
    """`bayestwin.check` says what each option means. `unasked` names the resolutions that are only
    defaults, because the user gave no value. `hurried` names those that are coarse only to save
    draws."""

    seed: int = 0
    false_alarm_rate: float = 0.001
    mean_resolution: float = CHECK.mean_resolution
    variance_resolution: float = CHECK.variance_resolution
    sampler: str = "nutpie"
    max_seconds: float = CHECK.max_seconds
    unasked: tuple[str, ...] = ()
    hurried: tuple[str, ...] = ()

    def with_defaults(self, defaults: Defaults) -> Settings:
        """A resolution that was asked for is kept."""
        return replace(self, **{name: getattr(defaults, name) for name in self.unasked})

    def quickened(self) -> Settings:
        """For --quick, which asks for each resolution that was not given."""
        return replace(self.with_defaults(QUICK), unasked=(), hurried=self.unasked)

    def for_approximation(self) -> Settings:
        """It needs no draws, so there are none to save."""
        unhurried = replace(self, unasked=self.unasked + self.hurried, hurried=())
        return unhurried.with_defaults(APPROXIMATION)

    @property
    def is_coarsest(self) -> bool:
        """Whether these are for a user's own draws, with no resolution asked for."""
        return len(self.unasked) == 2 and self == self.with_defaults(OWN_DRAWS)

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise ValueError(f"seed is {self.seed!r}: give a whole number, 0 or more.")
        for name in ("false_alarm_rate", "mean_resolution", "variance_resolution"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 < float(value) < 1):
                raise ValueError(f"{name} is {value!r}: give a number between 0 and 1.")
        if self.sampler not in SAMPLERS:
            raise ValueError(f"sampler is {self.sampler!r}: choose {' or '.join(SAMPLERS)}.")
        if not (isinstance(self.max_seconds, Real) and self.max_seconds > 0):
            raise ValueError(f"max_seconds is {self.max_seconds!r}: give a positive number.")


def settings_for(
    defaults: Defaults,
    seed: int,
    false_alarm_rate: float,
    mean_resolution: float | None,
    variance_resolution: float | None,
    max_seconds: float,
    sampler: str = Settings.sampler,
) -> Settings:
    """From a user's options, in which None stands for a resolution that was not asked for."""
    given = {"mean_resolution": mean_resolution, "variance_resolution": variance_resolution}
    return Settings(
        seed,
        false_alarm_rate,
        defaults.mean_resolution if mean_resolution is None else mean_resolution,
        defaults.variance_resolution if variance_resolution is None else variance_resolution,
        sampler,
        max_seconds,
        unasked=tuple(name for name, value in given.items() if value is None),
    )
