"""What a step's result depends on, found by calling it again with one thing changed."""

from collections.abc import Sequence

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.findings.steps import OfStep, OtherRandomness, UnusedGenerator
from bayestwin.comparisons.studies.steps.calls import Step
from bayestwin.comparisons.studies.steps.prior import flat, rows_of

# The step is called at this many replicates for each question.
REPLICATES = 60
# If so many replicates move, and each to the same place with another seed, that is no accident.
ENOUGH_MOVES = 20
# Threaded linear algebra need not repeat its last digits.
REPEATED = 1e-9


class Habits:
    def __init__(self, step: Step, rng: np.random.Generator) -> None:
        self._step, self._seed = step, int(rng.integers(2**62))
        self._before = rows_of(step.prior.pilot, slice(REPLICATES))
        self._after = step(self._before, np.random.default_rng(self._seed))
        self._moved = self._differing(self._before, self._after)

    def misuse_of_rng(self) -> OfStep | None:
        """Replicates are independent, and a seed repeats a result, only if `rng` is the one source
        of randomness."""
        if self._differing(self._after, self._again(self._before, self._seed)).any():
            return OtherRandomness(self._step.name)
        is_same = not self._differing(self._after, self._again(self._before, self._seed + 1)).any()
        is_unused = is_same and self._moved.sum() >= ENOUGH_MOVES
        return UnusedGenerator(self._step.name) if is_unused else None

    def unread(self, names: Sequence[str]) -> list[str]:
        """Those of these variables that the step neither changes nor responds to."""
        return [name for name in names if name not in self._changed() and self._ignores(name)]

    def ignored_data(self) -> list[str]:
        """Observed variables that the step ignores, though what it changes is in their density."""
        prior = self._step.prior
        involved = prior.density.structure.variables_in
        return self.unread([y for y in prior.observed if self._changed() & set(involved(y))])

    def changed_in_place_only(self) -> list[str]:
        """Arrays of `state` that the step writes to, and does not return."""
        copies = self._step.copies(self._before)
        self._step.call_with(copies, self._before, np.random.default_rng(self._seed))
        written = (n for n in self._step.variables if (copies[n] != self._before[n]).any())
        return [name for name in written if name not in self._changed()]

    def _changed(self) -> set[str]:
        return {n for n in self._step.variables if (self._before[n] != self._after[n]).any()}

    def _ignores(self, name: str) -> bool:
        swapped = {**self._before, name: np.roll(self._before[name], 1, axis=0)}
        try:
            after = self._again(swapped, self._seed)
        except ValueError:  # It read the value, which does not suit the rest of the state.
            return False
        return not self._differing(self._after, {**after, name: self._after[name]}).any()

    def _again(self, points: Values, seed: int) -> dict[str, Array]:
        step = self._step
        after = step.call_with(step.copies(points), points, np.random.default_rng(seed))
        return step.prior.off_the_bounds(after)

    def _differing(self, first: Values, second: Values) -> np.ndarray:
        """The replicates in which the states differ."""
        same = [np.isclose(first[n], second[n], REPEATED, 0) for n in self._step.variables]
        return np.asarray(~np.hstack([flat(each) for each in same]).all(axis=1))
