"""The search for a setting at which a formula fails: among ordinary ones, and then in corners."""

import time
import zlib
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayestwin.comparisons.checks import findings_in
from bayestwin.comparisons.findings.density import InvalidClaim
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Progress, Settings
from bayestwin.comparisons.studies.formulas.corners import Corner, corners
from bayestwin.comparisons.studies.formulas.formula import Formula
from bayestwin.comparisons.studies.formulas.variation import Setting, Variation
from bayestwin.comparisons.words import setting as as_text

# The search ends once the model has refused this many settings for each one asked for.
MOST_REFUSED = 3
Tried = list[tuple[Setting, Outcome]]


class Search:
    """It stops at the first failure, which is then the last of `tried`. `unanswered` are corners
    that the model accepts and the formula does not, each with its error."""

    def __init__(
        self,
        formula: Formula,
        variation: Variation,
        trials: int,
        settings: Settings,
        progress: Progress,
    ) -> None:
        self.formula, self.variation, self.settings = formula, variation, settings
        self.progress, self.rng = progress, np.random.default_rng(settings.seed)
        self.tried: Tried = []
        self.refused, self.is_complete = 0, False
        self.failed_corner: Corner | None = None
        self.kinds_reached: set[str] = set()
        self.unanswered: list[tuple[Corner, str]] = []
        self._trials, self._corners = trials, list(corners(variation))
        self._deadline = time.monotonic() + settings.max_seconds

    @property
    def has_failed(self) -> bool:
        return bool(self.tried) and self.tried[-1][1].verdict == "disagree"

    @property
    def has_given_up(self) -> bool:
        return self.refused > MOST_REFUSED * self._trials

    def check(self, setting: Setting, explained: bool = False) -> Outcome | None:
        """None if the model refuses the setting."""
        return self.formula.check(setting, self._settings_at(setting), explained)

    def verdict_at(self, setting: Setting) -> str | None:
        with suppress(ValueError):
            if not self._is_late and (outcome := self.check(setting)):
                is_moot = outcome.verdict == "disagree" and self._is_moot(setting)
                return None if is_moot else outcome.verdict
        return None

    def try_ordinary(self) -> None:
        share, setting = 1.0, self.variation.example
        while len(self.tried) < self._trials and not self.has_given_up:
            self.progress(f"setting {len(self.tried) + 1} of {self._trials}")
            outcome = self.check(setting)
            self.tried += [(setting, outcome)] if outcome else []
            self.refused += not outcome
            if self.has_failed or self._is_late:
                return
            # Where arguments are tied in ways unknown, changing fewer at once is refused less.
            share = min(1.0, 1.2 * share) if outcome else max(0.25, 0.8 * share)
            setting = self.variation.draw(self.rng, share, self.rng.random() < share)

    def try_corners(self) -> None:
        """Each is imposed on a setting that has passed, or if that is refused, on the example."""
        if self.has_failed or len(self.tried) < self._trials:
            return
        ordinary = [setting for setting, _ in self.tried]
        for number, corner in enumerate(self._corners):
            if self._is_late:
                return
            self.progress(f"unusual setting {number + 1} of {len(self._corners)}")
            for start in (ordinary[1 + number % (len(ordinary) - 1)], ordinary[0]):
                if self._try_corner(corner, start):
                    break
            if self.has_failed:
                self.failed_corner = corner
                return
        self.is_complete = True

    def _try_corner(self, corner: Corner, start: Setting) -> bool:
        """Whether the model accepted it."""
        try:
            setting = corner.impose(start, self.rng)
        except (ValueError, IndexError, OverflowError):  # This setting has no such corner.
            return False
        if corner.is_extreme:
            outcome = self._at_extreme(setting)
            if not outcome and corner.milder:
                return self._try_corner(corner.milder, start)
        else:
            try:
                outcome = self.check(setting)
            except ValueError as error:
                if self.formula.has_posterior(setting):
                    self.unanswered.append((corner, str(error)))
                return True
        if not outcome or (outcome.verdict != "agree" and not self.formula.has_posterior(setting)):
            return False
        # A model may accept a sign that makes no sense, such as censoring at a negative time.
        if (
            outcome.verdict != "agree"
            and corner.kind == "signs"
            and self.formula.ignores_data(setting)
        ):
            return False
        self.tried.append((setting, outcome))
        self.kinds_reached.add(corner.kind)
        return True

    def _at_extreme(self, setting: Setting) -> Outcome | None:
        """None unless the density settles it. A right formula may overflow or lose its digits."""
        with suppress(ValueError):
            outcome = self.formula.check(setting, self._settings_at(setting), may_sample=False)
            checks = outcome.checks if outcome else ()
            if failed := [check for check in checks if check.status == "fail"]:
                return None if findings_in(failed, InvalidClaim) else outcome
            is_settled = all(check.status == "pass" for check in checks if check.kind != "model")
            return outcome if is_settled else None
        return None

    def _settings_at(self, setting: Setting) -> Settings:
        """Each has its own share of the false-alarm rate, and its own draws, which are the same
        whenever it is checked again."""
        seed = self.settings.seed + zlib.crc32(as_text(setting).encode())
        rate = self.settings.false_alarm_rate / (self._trials + len(self._corners))
        return replace(self.settings, seed=seed, false_alarm_rate=rate)

    def _is_moot(self, setting: Setting) -> bool:
        """Whether the setting has lost the posterior that the example has."""
        has_posterior = self.formula.has_posterior
        return not has_posterior(setting) and has_posterior(self.variation.example)

    @property
    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline
