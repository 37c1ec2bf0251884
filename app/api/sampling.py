"""Test a sampler on targets whose answers are known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from bayestwin.api.progress import shown
from bayestwin.api.result import CheckResult, Result, call_of
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.distance import distance
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.resolution import Resolution
from bayestwin.comparisons.settings import SAMPLER, Progress, Settings, settings_for
from bayestwin.comparisons.studies.samplers.calls import SamplerFunction
from bayestwin.comparisons.studies.samplers.suite import conclude, ruled_out, run_trials
from bayestwin.comparisons.studies.samplers.targets import problems_of


class TargetResult(CheckResult):
    """One target's part of a sampler's result."""

    def distance(self) -> pd.DataFrame:
        """How far the draws are from the target, whatever the verdict."""
        return distance(self._outcome, of_draws=True) if self._outcome.draws else pd.DataFrame()


@dataclass(frozen=True, repr=False)
class SamplerResult(Result):
    """A result with one check for each target.

    Attributes:
        targets: Each target's own result, by name.
    """

    targets: Mapping[str, TargetResult]

    @property
    def _pictured_part(self) -> Outcome | None:
        return next((x._outcome for x in self.targets.values() if x.verdict == self.verdict), None)

    @property
    def _headings(self) -> Mapping[str, str]:
        """What follows each heading is a list of targets here, and not of checks."""
        return {status: f"{heading} on" for status, heading in super()._headings.items()}

    @property
    def resolution(self) -> Resolution | None:
        """The smallest errors that the draws would have shown on every target."""
        return ruled_out([result._outcome for result in self.targets.values()])

    def estimates(self) -> pd.DataFrame:
        """As for a check, with the target as the first level of the index."""
        return self._stacked(TargetResult.estimates)

    def distance(self) -> pd.DataFrame:
        """How far the draws are from each target: the measure for an approximate method."""
        return self._stacked(TargetResult.distance)

    def save(self, out: str | PathLike[str], *, save_draws: bool = False) -> Path:
        """Write a report with a part for each target, and return the page's path.

        Args:
            out: The folder.
            save_draws: Whether to write the draws too, as NetCDF.
        """
        from bayestwin.reports.report import write_report
        from bayestwin.reports.sections import section, with_parts

        parts = [section(t._outcome, save_draws, diagnostics=not t) for t in self.targets.values()]
        whole = with_parts(section(self._outcome), parts)
        return write_report(Path(out), [whole], self._outcome.settings, self._call)

    def _stacked(self, table: Callable[[TargetResult], pd.DataFrame]) -> pd.DataFrame:
        tables = {name: table(x) for name, x in self.targets.items() if x._outcome.draws}
        return pd.concat(tables, names=["target"]) if tables else pd.DataFrame()


def check_sampler(
    sampler: SamplerFunction,
    targets: Any = None,
    seed: int = Settings.seed,
    *,
    false_alarm_rate: float = Settings.false_alarm_rate,
    mean_resolution: float | None = None,
    variance_resolution: float | None = None,
    max_seconds: float = SAMPLER.max_seconds,
    progress: Progress | None = None,
) -> SamplerResult:
    """Test whether `sampler` draws from the right distribution, on targets with exact answers.

    Args:
        sampler: A function of (target, draws, rng). It returns `draws` draws a chain, after its
            warm-up: a (chain, draw, dimension) array of unconstrained positions, or anything that
            `check` takes as draws. For weighted draws, it returns a pair (draws, log_weights).
            `target` has `logp(x)`, `grad(x)`, `dimension`, `start` and the PyMC `model`.
        targets: Names of built-in targets, or PyMC models that `derive` solves. A dict gives the
            models names. The default is eight that a right sampler passes with no tuning.
        seed: The same seed gives the same numbers, unless the time runs short.
        false_alarm_rate: The chance of "disagree" for a right sampler, over all the targets.
        mean_resolution: "agree" rules out a mean off by this many sd. The default is 0.05.
        variance_resolution: "agree" rules out a variance off by this fraction. The default is
            twice `mean_resolution`, which needs about as many draws.
        max_seconds: When to stop, and report what is known. Compiling the targets is extra.
        progress: As for `check`.

    Raises:
        ValueError: If a target or a setting cannot be used. A sampler's own errors are reported
            in the result, for the target on which they arose.
    """
    call = call_of(check_sampler, locals())
    if not callable(sampler):
        raise ValueError(
            f"sampler is a {type(sampler).__name__}: give a function of (target, draws, rng). "
            "For draws that you already have, use check(model, draws=...)."
        )
    settings = settings_for(
        SAMPLER, seed, false_alarm_rate, mean_resolution, variance_resolution, max_seconds
    )
    if variance_resolution is None:
        settings = replace(settings, variance_resolution=min(2 * settings.mean_resolution, 0.9))
    with isolated(), shown(progress) as show:
        trials = run_trials(sampler, problems_of(targets), settings, progress=show)
    each = {trial.problem.name: TargetResult(trial.outcome, call) for trial in trials}
    return SamplerResult(conclude(trials, settings), call, each)
