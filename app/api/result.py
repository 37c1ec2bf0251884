"""What a check gives back."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayestwin.comparisons.checks import Cause, Check, Verdict
from bayestwin.comparisons.distance import distance
from bayestwin.comparisons.draws.estimates import Row, estimates
from bayestwin.comparisons.explain.rows import worst_rows
from bayestwin.comparisons.findings.draws import NoDraws, SecondRun
from bayestwin.comparisons.findings.health import Divergences, SamplerChosen
from bayestwin.comparisons.findings.trace import NotChecked
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.resolution import Resolution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEADINGS = {"fail": "Failed", "doubt": "In doubt", "skipped": "Skipped"}


@dataclass(frozen=True, repr=False)
class Result:
    """A verdict, with the checks behind it. Print it for a summary."""

    _outcome: Outcome
    _call: str

    @property
    def verdict(self) -> Verdict:
        """One of "agree", "disagree" and "inconclusive"."""
        return self._outcome.verdict

    @property
    def cause(self) -> Cause | None:
        """Why it is "disagree", or None. It is "model" (against itself), "mismatch" (formula
        against model), "sampler" or "unknown"."""
        return self._outcome.cause

    @property
    def hints(self) -> list[str]:
        """Sentences on how the two differ, or on what would settle a doubt."""
        return self._outcome.hints

    @property
    def checks(self) -> Sequence[Check]:
        """Each test that ran or was skipped, with its `name`, `status` and `detail`."""
        return self._outcome.checks

    def to_frame(self) -> pd.DataFrame:
        """The checks, one in each row."""
        return (
            pd.DataFrame(map(Check.as_record, self.checks)).drop(columns="cause").set_index("name")
        )

    def plot(self) -> Figure:
        """The figure that explains the verdict."""
        from bayestwin.reports import notebook

        return notebook.plot(self._pictured_part or self._outcome)

    def save(self, out: str | PathLike[str], *, save_draws: bool = False) -> Path:
        """Write index.html and results.json, and return the page's path.

        Args:
            out: The folder.
            save_draws: Whether to write the draws too, as NetCDF.
        """
        from bayestwin.reports.report import write_report
        from bayestwin.reports.sections import section

        parts = [section(self._outcome, save_draws)]
        return write_report(Path(out), parts, self._outcome.settings, self._call, self._files())

    def assert_agrees(self) -> None:
        """Raise AssertionError, with the whole printed result, unless the verdict is "agree"."""
        __tracebackhide__ = True
        if self.verdict != "agree":
            raise AssertionError(str(self))

    @property
    def _pictured_part(self) -> Outcome | None:
        """If the verdict is made from those of several parts, the one that explains it."""
        return None

    def _figures(self) -> list[str]:
        """Lines of numbers to print under the hints."""
        return []

    def _files(self) -> dict[str, bytes]:
        return {}

    def __bool__(self) -> bool:
        """True only for "agree", so that `assert check(...)` means what it seems to."""
        return self.verdict == "agree"

    def __repr__(self) -> str:
        outcome = self._outcome.completed
        lines = [
            _wrap(f"{self.verdict}{f' ({self.cause})' if self.cause else ''}: ", outcome.summary, 2)
        ]
        lines += [_wrap("  - ", hint, 4) for hint in outcome.hints]
        lines += [f"  {line}" for line in self._figures()]
        # A skipped check of the claim or of the draws as a whole gets a line, with its reason.
        explained = [
            c
            for c in self.checks
            if c.status == "skipped"
            and (c.kind in ("density", "model") or c.topic in (NoDraws, NotChecked))
        ]
        for status, heading in self._headings.items():
            if names := [c.name for c in self.checks if c.status == status and c not in explained]:
                lines.append(_wrap(f"  {heading}: ", ", ".join(names), 4))
        for check in self.checks:
            # A sampler that was passed over, a first run that failed, or a divergence is no secret.
            is_news = check.topic is SecondRun or (check.topic is SamplerChosen and check.value)
            is_news = is_news or (outcome.given and check.topic is Divergences and check.value)
            if is_news and check.status == "pass":
                lines.append(_wrap("  ", check.sentence, 4))
        lines += [_wrap("  Skipped ", f"{c.name}: {c.detail}.", 4) for c in explained]
        return "\n".join(lines)

    @property
    def _headings(self) -> Mapping[str, str]:
        return HEADINGS

    def _repr_html_(self) -> str:
        from bayestwin.reports import notebook

        return notebook.html(self._outcome, self._pictured_part)


class CheckResult(Result):
    """A `Result` on one posterior, with the draws that it was compared with."""

    @property
    def resolution(self) -> Resolution | None:
        """The smallest errors that the draws would have shown."""
        return self._outcome.sampling.resolution if self._outcome.sampling else None

    @property
    def draws(self) -> xr.DataTree | None:
        """For ArviZ, or for `check(model, other_claim, draws=result.draws)`."""
        return self._outcome.draws.to_datatree() if self._outcome.draws else None

    def estimates(self) -> pd.DataFrame:
        """Exact and sampled means and sds, with Monte Carlo errors: a row for each coordinate."""
        rows = self._rows
        return pd.DataFrame(map(asdict, rows)).set_index("name") if rows else pd.DataFrame()

    def distance(self) -> pd.DataFrame:
        """How far an approximation is: the errors in its means and sds, and KL divergences, each
        with its Monte Carlo error. It is the claim that is measured, unless the density confirms
        that, when it is the draws."""
        return distance(self._outcome)

    @cached_property
    def _rows(self) -> list[Row]:
        sampling, draws = self._outcome.sampling, self._outcome.draws
        if not (sampling and draws):
            return []
        with np.errstate(all="ignore"):
            return [row for entry in sampling.entries for row in estimates(entry, draws)]

    def _figures(self) -> list[str]:
        return list(worst_rows(self._rows)) if self._outcome.given else []


@dataclass(frozen=True, repr=False)
class FormulaResult(CheckResult):
    """A result on a formula in general.

    Attributes:
        counterexample: Arguments at which the formula fails, or None.
    """

    counterexample: dict[str, Any] | None = None


def call_of(function: Callable[..., Result], arguments: Mapping[str, Any]) -> str:
    """The call that repeats a result. Defaults are left out, and objects go by name."""
    parts = []
    for name, parameter in inspect.signature(function).parameters.items():
        value = arguments[name]
        literal = isinstance(value, str | int | float | PathLike | list | tuple | None)
        shown = repr(value) if literal and len(repr(value)) < 200 else name
        if name == "progress":
            continue
        if parameter.default is parameter.empty or (name == "claim" and value is not None):
            parts.append(shown)
        elif name == "seed" or not (value is parameter.default or shown == repr(parameter.default)):
            parts.append(f"{name}={shown}")
    return f"bt.{function.__name__}({', '.join(parts)})"


def _wrap(start: str, text: str, indent: int) -> str:
    return textwrap.fill(
        text, 96, initial_indent=start, subsequent_indent=" " * indent, break_on_hyphens=False
    )
