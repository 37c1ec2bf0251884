"""A model written in Stan. Every number comes from the compiled program's own code."""

from __future__ import annotations

import copy
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.capabilities import DataKey, Gradient
from bayestwin.comparisons.backends.change_of_variables import log_volume
from bayestwin.comparisons.backends.function import TERM
from bayestwin.comparisons.backends.precision import came_back, perturb
from bayestwin.comparisons.backends.protocol import (
    Density,
    Values,
    finite_or_impossible,
    impossible_if_nan,
)
from bayestwin.comparisons.backends.sampling import (
    CHAINS,
    MOST_DEPTH,
    Chains,
    Method,
    RunRequest,
    tuning_for,
)
from bayestwin.comparisons.backends.stan.program import (
    Ask,
    Program,
    Source,
    cmdstan,
    compiled,
    read_source,
)
from bayestwin.comparisons.backends.starts import starts_of
from bayestwin.comparisons.backends.structure import PriorKind, Structure

# What is read off the program's behaviour is read at this many points.
TRIED = 64
# The work of a point: for the call, and for each number of the data and the position.
CALL_COST, NUMBER_COST = 300, 10
# The place where a generated quantity changes is found by so many halvings.
HALVINGS = 32


class StanDensity(Density):
    """Its variables are the parameters, the transformed parameters, and those generated quantities
    that are not random."""

    def __init__(self, program: Program, source: Source, shown: str) -> None:
        self.model, self.program, self.source, self._shown = self, program, source, shown
        self._columns = _columns(program.everything)
        self.spans = {
            name: slice(int(own.min()), int(own.max()) + 1)
            for name, own in _columns(program.position, as_arrays=False).items()
        }
        if others := [k for k in source.info["parameters"] if source.type_of(k) != "real"]:
            raise ValueError(
                f"The Stan variable {others[0]} is a tuple or is complex, and only arrays of real "
                "numbers can be checked. Declare its parts as separate variables."
            )
        if not self.spans:
            raise ValueError("The Stan program has no parameters, so it has no posterior to check.")
        self.start, self.term_names = np.zeros(len(program.position)), [TERM]
        self.epsilon, self._is_perturbed, self.structure = EPSILON, False, StanStructure(self)
        self._tried = np.random.default_rng(0).uniform(-2, 2, (TRIED, len(self.start)))
        self._require_a_density()
        random = self._random_quantities() if source.is_random else set()
        self.shapes = {k: own.shape for k, own in self._columns.items() if k not in random}
        self.integers = [name for name in self.shapes if source.type_of(name) == "int"]

    def __repr__(self) -> str:
        return self._shown

    def values(self, positions: Array, names: Sequence[str] | None = None) -> dict[str, Array]:
        names = self.free if names is None else names
        request = Ask.PARAMETERS if set(names) <= set(self.free) else Ask.EVERYTHING
        rows = self.program(request, positions)
        return {name: rows[:, self._columns[name]] for name in names}

    def positions(self, points: Values, slack: float = 0.0) -> Array:
        rows = np.zeros((len(points[self.free[0]]), len(self.program.parameters)))
        for name in self.free:
            if name in self._columns:
                rows[:, self._columns[name]] = self._meeting_constraints(name, points[name])
        positions = self.program(Ask.POSITION, rows)
        for name, back in self.values(positions).items():
            span = self.spans[name]
            positions[~came_back(points[name], positions[:, span], back, slack), span] = np.nan
        return positions

    @np.errstate(invalid="ignore")
    def jacobians(self, positions: Array) -> Array:
        """Stan gives only their sum, which is put down to the first variable."""
        jacobians = np.zeros((len(positions), len(self.free)))
        if self.source.has_own_jacobian:
            every = np.ones(len(self.start), bool)
            constrain = lambda rows: self.program(Ask.PARAMETERS, rows)  # noqa: E731
            jacobians[:, 0] = log_volume(constrain, positions, every)
        else:
            total = self._log_density(Ask.UNCONSTRAINED_DENSITY, positions)
            jacobians[:, 0] = total - self._log_density(Ask.DENSITY, positions)
        return np.nan_to_num(jacobians, posinf=0, neginf=0)

    def transform(self, name: str) -> str:
        return self._transforms[name]

    def terms(self, points: Values) -> Array:
        if self._is_perturbed:
            points = {name: perturb(x, EPSILON) for name, x in points.items()}
        positions = self.positions(points)
        if self.source.has_own_jacobian:
            return self.log_density(positions)[:, None] - self.jacobians(positions)[:, :1]
        return self._log_density(Ask.DENSITY, positions)[:, None]

    def log_density(self, positions: Array) -> Array:
        moved = perturb(positions, EPSILON) if self._is_perturbed else positions
        return finite_or_impossible(self._log_density(Ask.UNCONSTRAINED_DENSITY, moved))

    @cached_property
    def perturbed(self) -> StanDensity:
        other = copy.copy(self)
        other._is_perturbed, other.structure = True, StanStructure(other)
        return other

    @cached_property
    def cost(self) -> float:  # type: ignore[override]
        numbers = len(self.start) + sum(map(np.size, self.data().values()))
        return CALL_COST + NUMBER_COST * numbers

    def gradient(self) -> Gradient:
        return lambda positions: self.program(Ask.GRADIENT, positions)

    def own_gradient(self) -> Gradient:
        """Stan's can be NaN where its density is sound, as in the root of a number that is 0."""
        return self.gradient()

    def samplers(self, kind: str) -> Iterator[Method]:
        yield Method("Stan's NUTS", self._sample, interruptible=False)

    def data(self) -> dict[DataKey, Array]:
        return {name: x for name, x in self.program.data.items() if isinstance(x, np.ndarray)}

    def with_data(self, data: Mapping[DataKey, ArrayLike]) -> StanDensity:
        given = {name: np.asarray(x, self.data()[name].dtype) for name, x in data.items()}
        program = Program(self.program.executable, {**self.program.data, **given})
        return StanDensity(program, self.source, self._shown)

    def _log_density(self, request: Ask, positions: Array) -> Array:
        log_densities = self.program(request, positions)[:, 0]
        log_densities[~np.isfinite(positions).all(axis=1)] = -np.inf
        return impossible_if_nan(
            perturb(log_densities, EPSILON) if self._is_perturbed else log_densities
        )

    def _require_a_density(self) -> None:
        name, positions = self.source.name, np.vstack([self.start, self._tried, 10 * self._tried])
        log_densities = self.program(Ask.DENSITY, positions)
        if not np.isfinite(log_densities).any() and (reason := self.program.reason(self.start)):
            raise ValueError(
                f"Stan cannot evaluate {name} at any point tried. It said: {reason.rstrip('.')}. "
                "Indices there are Stan's, and count from 1. Correct the program or its data."
            )
        if self.source.is_random:
            other = Program(self.program.executable, self.program.data, seed=1)
            if not np.array_equal(other(Ask.DENSITY, positions), log_densities, equal_nan=True):
                raise ValueError(
                    f"{name} draws random numbers in its transformed data, so each seed gives it "
                    "another posterior. Draw them beforehand, and pass them in as data."
                )

    def _random_quantities(self) -> set[str]:
        """The generated quantities that are not shown to be functions of the parameters. One such
        as `y_rep > 0` is the same in two runs almost everywhere, but not where it changes from 0 to
        1. So each must be seen to change, and to repeat itself there."""
        positions = self._tried * np.resize([1, 1, 3, 30, 1000], (TRIED, 1))
        once, again = (self.program(Ask.EVERYTHING, positions) for _ in range(2))
        random = set()
        for name in self.source.info["generated quantities"].keys() & self._columns.keys():
            columns = self._columns[name].ravel()
            known = np.isfinite(once[:, columns] + again[:, columns]).all(axis=1)
            first, second = once[known][:, columns], again[known][:, columns]
            if (first != second).any() or not self._is_steady(columns, positions[known], first):
                random.add(name)
        return random

    def _is_steady(self, columns: np.ndarray, positions: Array, values: Array) -> bool:
        """Whether a quantity that repeated itself at these positions does so at a change too."""
        others = np.flatnonzero((values != values[:1]).any(axis=1))
        if not len(others):
            return False
        near, far = positions[0], positions[others[0]]
        for _ in range(HALVINGS):
            repeats = self.program(Ask.EVERYTHING, np.tile((near + far) / 2, (4, 1)))[:, columns]
            repeats = repeats[np.isfinite(repeats).all(axis=1)]
            if (repeats != repeats[:1]).any():
                return False
            is_near = len(repeats) and (repeats[0] == values[0]).all()
            near, far = ((near + far) / 2, far) if is_near else (near, (near + far) / 2)
        return True

    @np.errstate(all="ignore")
    def _meeting_constraints(self, name: str, values: Array) -> Array:
        """CmdStan saves 8 figures, and then refuses a sum or a length that is off by 1e-8."""
        seen = self._tried_points[name]
        for axis in range(1, seen.ndim) if self.transform(name) else ():
            if np.allclose(seen.sum(axis), 1, 0, 1e-12):
                values = values / values.sum(axis, keepdims=True)
            elif np.allclose(seen.sum(axis), 0, 0, 1e-12):
                values = values - values.mean(axis, keepdims=True)
            elif np.allclose((seen**2).sum(axis), 1, 0, 1e-12):
                values = values / np.linalg.norm(values, axis=axis, keepdims=True)
        return values

    @cached_property
    def _tried_points(self) -> Values:
        return self.values(self._tried)

    @cached_property
    def _transforms(self) -> dict[str, str]:
        """A variable has none if its values are its positions, in some order."""
        points = self._tried_points
        return {
            name: ""
            if np.array_equal(np.sort(points[name], None), np.sort(self._tried[:, span], None))
            else "constrained"
            for name, span in self.spans.items()
        }

    def _sample(self, request: RunRequest) -> Chains:
        is_dense, acceptance = tuning_for(len(self.start), request)
        starts = self.values(np.resize(starts_of(self), (CHAINS, len(self.start))))
        with cmdstan() as library, tempfile.TemporaryDirectory() as folder:
            try:
                run = library.CmdStanModel(exe_file=self.program.executable).sample(
                    self.program.data,
                    chains=CHAINS,
                    seed=request.seed,
                    inits=[{name: x[i] for name, x in starts.items()} for i in range(CHAINS)],
                    iter_sampling=request.draws,
                    metric="dense_e" if is_dense else "diag_e",
                    adapt_delta=acceptance,
                    max_treedepth=MOST_DEPTH,
                    sig_figs=18,
                    output_dir=folder,
                    show_progress=False,
                    timeout=max(request.seconds, 1e-3) if request.seconds < np.inf else None,
                )
            except RuntimeError as error:
                raise RuntimeError("its chains stopped with an error") from error
            table = run.draws().swapaxes(0, 1)
            column = {name: table[..., i] for i, name in enumerate(run.column_names)}
        first = sum(name.endswith("__") for name in column)
        rows = np.concatenate(table[..., first : first + len(self.program.parameters)])
        positions = self.program(Ask.POSITION, rows).reshape(CHAINS, request.draws, -1)
        if not np.isfinite(positions).all():
            raise RuntimeError("some of its draws were rounded onto a bound")
        stats = {
            "diverging": column["divergent__"] > 0,
            "energy": column["energy__"],
            "reached_max_treedepth": column["treedepth__"] >= MOST_DEPTH,
        }
        return Chains(positions, stats)


class StanStructure(Structure):
    density: StanDensity
    language, has_separate_jacobians = "stan", False

    def prior_kind(self, name: str) -> PriorKind:
        """A bound in a declaration truncates a prior without normalising it."""
        return "unknown"

    def family(self, name: str) -> str:
        return "Stan"

    @property
    def random_outputs(self) -> list[str]:
        declared = self.density.source.info["generated quantities"]
        return [name for name in declared if name not in self.density.shapes]

    @property
    def may_lose_outputs(self) -> bool:  # type: ignore[override]
        return self.density.source.is_random


def from_stan(
    file: str | PathLike[str], data: Mapping[str, Any] | str | PathLike[str] | None = None
) -> StanDensity:
    """A model from a Stan program, for `check`, `check_equivalent` and `derive`.

    It needs the `stan` extra and CmdStan 2.35 or later, on Linux or macOS.
    A program is compiled once, which takes about half a
    minute, and is kept in `bayestwin` under your cache folder. Nothing is written beside it.

    Args:
        file: The program's path.
        data: The variables of its data block, as a dict or as the path of a JSON file.

    Raises:
        ValueError: If CmdStan is missing, the program does not compile, or the data do not suit it.
    """
    if not isinstance(file, str | PathLike) or not Path(file).is_file():
        raise ValueError(f"There is no file {str(file)[:80]!r}. Give the path of a Stan program.")
    given = read_data(data) if isinstance(data, str | PathLike) else data or {}
    if not isinstance(given, Mapping):
        raise ValueError(f"data is a {type(data).__name__}: give a dict, or a JSON file's path.")
    source = read_source(Path(file))
    copied = {name: _as_data(value, source.type_of(name)) for name, value in given.items()}
    program = Program(compiled(source), copied)
    return StanDensity(program, source, Path(file).read_text("utf-8", "replace"))


def _as_data(value: Any, kind: str) -> Any:
    """Stan's JSON writes an infinite number as text."""
    if kind in ("tuple", ""):
        return copy.deepcopy(value)
    values = np.array(value)
    with suppress(ValueError):  # Stan says what is wrong with any other text.
        return values.astype(float) if values.dtype.kind == "U" else values
    return values


def read_data(file: str | PathLike[str]) -> Any:
    try:
        return json.loads(Path(file).read_bytes())
    except (OSError, ValueError) as error:
        raise ValueError(
            f'{file} cannot be read as data ({error}). Give a JSON file, such as {{"y": [1, 2]}}.'
        ) from None


def _columns(labels: Sequence[str], as_arrays: bool = True) -> dict[str, np.ndarray]:
    """For each variable, where its numbers are in a row whose labels are like "theta.2.1"."""
    places: dict[str, list[tuple[int, list[str]]]] = {}
    for column, label in enumerate(labels):
        name, *index = label.split(".")
        if ":" not in label and all(map(str.isdecimal, index)):  # No tuple or complex number.
            places.setdefault(name, []).append((column, index))
    # Stan lists an array's numbers with the first index changing fastest.
    return {
        name: np.reshape(
            [column for column, _ in own],
            list(map(int, own[-1][1])) if as_arrays else -1,
            order="F",
        )
        for name, own in places.items()
    }
