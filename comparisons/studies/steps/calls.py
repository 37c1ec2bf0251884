"""Calling a user's step, and refusing what it cannot mean."""

import traceback
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.studies.steps.prior import Prior, count_of, flat, quoted, rows_of

StepFunction = Callable[[dict[str, Any], dict[str, Any], np.random.Generator], Mapping[str, Any]]
# These have the same support whatever their parents are, so it is known even for a collapsed step.
FIXED_SUPPORT = frozenset(
    "Bernoulli Categorical Poisson NegativeBinomial Geometric Gamma InvGamma Exponential "  # noqa: SIM905
    "HalfNormal HalfCauchy LogNormal Beta BetaClipped Dirichlet".split()
)
# An array with more numbers than this is abridged in a message.
MOST_SHOWN = 40


@dataclass(frozen=True)
class Step:
    """`name` is "" for a step that was given alone."""

    name: str
    function: StepFunction
    integrated_out: Collection[str]
    prior: Prior

    @property
    def variables(self) -> list[str]:
        """What `state` holds."""
        return [name for name in self.prior.parameters if name not in self.integrated_out]

    def __call__(self, points: Values, rng: np.random.Generator) -> dict[str, Array]:
        """Every replicate after one call. Raises ValueError, with the state that shows why."""
        after = self.call_with(self.copies(points), points, rng)
        for name in self.variables:
            values = flat(after[name])
            self._refuse_any(~np.isfinite(values), "is not finite", name, points, after)
            if name in self.prior.density.integers:
                self._refuse_any(values != values.round(), "is not whole", name, points, after)
        after = self.prior.off_the_bounds(after)
        self._require_support(points, after)
        return after

    def copies(self, points: Values) -> dict[str, np.ndarray]:
        """In the types that the step is given. It may change them in place."""
        integers = self.prior.density.integers
        return {
            name: points[name].astype(np.int64 if name in integers else float, order="C")
            for name in [*self.variables, *self.prior.observed]
        }

    def call_with(
        self, copies: Mapping[str, np.ndarray], points: Values, rng: np.random.Generator
    ) -> dict[str, Array]:
        """Only what the step returns counts, and not what it does to the `copies`."""
        variables, observed = self.variables, self.prior.observed
        shapes = {name: self.prior.density.shapes[name] for name in variables}
        after = {**points, **{name: points[name].copy() for name in variables}}
        for row in range(count_of(points)):
            state = {name: copies[name][row] for name in variables}
            data = {name: copies[name][row] for name in observed}
            try:
                returned = self.function(state, data, rng)
            except (Exception, SystemExit) as error:
                self._refuse(self._raised(error), points, row, error)
            if not isinstance(returned, dict | Mapping):
                what = "None" if returned is None else f"a {type(returned).__name__}"
                advice = f"Return a dict of new values, such as {{{variables[0]!r}: value}}."
                self._refuse(f"returned {what}. {advice}", points, row)
            for name, value in returned.items():
                array = _as_numbers(value)
                if array is None or array.shape != shapes.get(name):
                    self._refuse(self._wrong_value(name, value), points, row)
                after[name][row] = array
        return after

    def _raised(self, error: BaseException) -> str:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = [frame for frame in frames if frame.filename == frames[0].filename]
        where = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
        text = f"raised {type(error).__name__}{where}: {str(error).rstrip('.')}."
        if not frames:
            return f"{text} It must take three arguments: step(state, data, rng)."
        if isinstance(error, KeyError):
            if error.args and error.args[0] in list(self.integrated_out):
                return f"{text} A variable that is in integrated_out is not in `state`."
            return (
                f"{text} `state` holds {quoted(self.variables)}, and `data` holds "
                f"{quoted(self.prior.observed) or 'nothing'}. Take predictors and other constants "
                "from the surrounding code."
            )
        return (
            f"{text} It must work for any state and data that the prior can produce: correct it, "
            "or narrow the prior."
        )

    def _wrong_value(self, name: object, value: object) -> str:
        if name in self.integrated_out:
            return (
                f"returned {name!r}, which is in integrated_out. If the step draws it afresh, "
                "leave it out of integrated_out."
            )
        if name not in self.variables:
            return (
                f"returned {name!r}, which is not a free variable of the model. Return only some "
                f"or all of {quoted(self.variables)}."
            )
        if (array := _as_numbers(value)) is None:
            return f"returned {value!r:.60} for {name!r}. Return real numbers."
        return (
            f"returned {name!r} with shape {array.shape}. Return it with the model's shape, "
            f"{self.prior.density.shapes[name]}."
        )

    def _require_support(self, before: Values, after: Values) -> None:
        prior, structure = self.prior, self.prior.density.structure
        names = prior.terms_without(self.integrated_out)
        stale = [
            n for n in self.variables if n not in names and structure.family(n) in FIXED_SUPPORT
        ]
        if not (checked := [*names, *stale]):
            return
        # The model's initial point gives the variables that are integrated out ordinary values.
        start = prior.density.values(prior.density.start[None])
        copies = {n: np.broadcast_to(start[n], after[n].shape) for n in self.integrated_out}
        impossible = np.isneginf(structure.some_terms({**after, **copies}, checked))
        if stale and impossible.any():
            impossible &= np.isneginf(structure.some_terms(after, checked))
        if impossible.any():
            row, term = np.argwhere(impossible)[0]
            new = [n for n in self.variables if not np.array_equal(after[n][row], before[n][row])]
            self._refuse(
                f"left the model's support: the log density of {checked[term]!r} is -inf after it "
                f"returned {_shown(self.copies(rows_of(after, [row])), new)}. Check its bounds, "
                "and that it rejects a proposal that is impossible.",
                before,
                row,
            )

    def _refuse_any(
        self, wrong: np.ndarray, fault: str, name: str, before: Values, after: Values
    ) -> None:
        if wrong.any():
            row = int(wrong.any(axis=1).argmax())
            self._refuse(
                f"left the model's support: it returned {_shown(rows_of(after, [row]), [name])}, "
                f"which {fault}. Correct it, or narrow the prior if this state is too extreme.",
                before,
                row,
            )

    def _refuse(
        self, fault: str, points: Values, row: int, cause: BaseException | None = None
    ) -> NoReturn:
        given = self.copies(rows_of(points, [row]))
        raise ValueError(
            f"The step {f'{self.name!r} ' if self.name else ''}{fault}\n"
            f"  state = {_shown(given, self.variables)}\n"
            f"  data = {_shown(given, self.prior.observed)}"
        ) from cause


def _as_numbers(value: object) -> np.ndarray | None:
    try:
        array = np.asarray(value)
    except ValueError:  # Its rows have different lengths.
        return None
    return array if array.dtype.kind in "biuf" else None


def _shown(one: Mapping[str, np.ndarray], names: Collection[str]) -> str:
    """These variables of a single replicate, with all their digits."""
    texts = (
        np.array2string(one[name][0], 10**6, separator=", ", threshold=MOST_SHOWN, formatter=_EXACT)
        for name in names
    )
    pairs = (f"{name!r}: {' '.join(text.split())}" for name, text in zip(names, texts, strict=True))
    return f"{{{', '.join(pairs)}}}"


_EXACT: Any = {"all": lambda number: repr(number.item())}
