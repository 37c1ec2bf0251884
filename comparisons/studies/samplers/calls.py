"""One call of a user's sampler, and reading what it returns."""

import random
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.draws import obtain, reading
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.studies.samplers.targets import Meter, Problem, Target

SamplerFunction = Callable[[Target, int, np.random.Generator], Any]


class Misbehaved(ValueError):
    """The sampler did not keep to its side of the contract. The message gives the remedy."""


@dataclass(frozen=True)
class Call:
    """`drew` says whether `rng` moved on. `surplus` counts draws a chain beyond those asked for."""

    draws: Draws
    log_weights: Any
    seconds: float
    evaluations: int
    drew: bool
    surplus: int

    @property
    def shortfall(self) -> str:
        count = self.draws.shape[1]
        return (self.surplus < 0) * (
            f"it returned {count:,} draws a chain when asked for {count - self.surplus:,}. Return "
            "the shape (chain, draws, dimension), and make the warm-up extra"
        )

    def same_as(self, other: "Call") -> bool:
        ours, theirs = self.draws.posterior, other.draws.posterior
        return all(np.array_equal(values, theirs.get(name, ())) for name, values in ours.items())

    def without_start(self, share: float) -> "Call":
        """With this share of each chain left out."""
        first, weights = int(share * self.draws.shape[1]), self.log_weights
        weights = None if weights is None else np.atleast_2d(weights)[:, first:]
        return replace(self, draws=self.draws.take(slice(first, None)), log_weights=weights)


def call(
    sampler: SamplerFunction,
    problem: Problem,
    length: int,
    rng: np.random.Generator,
    deadline: float = np.inf,
    start: Array | None = None,
    tests_rng: bool = False,
) -> Call:
    """With `tests_rng`, a sampler must show that it uses its `rng`. Raises Misbehaved, or OutOfTime
    if the sampler asks for the density after the deadline."""
    seed, other, shared = rng.integers(2**63, size=3).tolist()
    made = _once(sampler, problem, length, (seed, shared), deadline, start)
    # It may have drawn from a copy of rng, so only its output can show that it did not.
    if tests_rng and not made.drew:
        remedy = "Take every random number, or the seed of a library, from rng"
        if made.same_as(_once(sampler, problem, length, (other, shared), deadline, start)):
            raise Misbehaved(f"it ignores rng: another one gave the same draws. {remedy}")
        if not made.same_as(_once(sampler, problem, length, (seed, shared), deadline, start)):
            raise Misbehaved(f"it ignores rng: the same one gave other draws. {remedy}")
    return made


def _once(
    sampler: SamplerFunction,
    problem: Problem,
    length: int,
    seeds: tuple[int, int],
    deadline: float,
    start: Array | None,
) -> Call:
    """`seeds` are for `rng`, and for the global generators."""
    meter, rng = Meter(deadline), np.random.default_rng(seeds[0])
    target, before = problem.target(meter, start), rng.bit_generator.state
    with _seeded(seeds[1]), np.errstate(all="ignore"):
        began = time.perf_counter()
        try:
            returned = sampler(target, length, rng)
        except (Exception, SystemExit) as error:
            raise Misbehaved(_raised(error)) from error
        seconds = time.perf_counter() - began
        try:
            draws, log_weights = _read(returned, problem, length)
        except ValueError as error:
            raise Misbehaved(str(error)) from error
    drew = rng.bit_generator.state != before
    return Call(draws, log_weights, seconds, meter.evaluations, drew, draws.shape[1] - length)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Libraries such as emcee copy the global generator, and would repeat it in every call."""
    states = np.random.get_state(), random.getstate()
    np.random.seed(seed % 2**32)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])


def _raised(error: BaseException) -> str:
    said = f"it raised {type(error).__name__}: {' '.join(str(error).split())[:300].rstrip('.')}"
    if not (frames := traceback.extract_tb(error.__traceback__)[1:]):
        return f"{said}. It is called as sampler(target, draws, rng)"
    own = [frame for frame in frames if frame.filename == frames[0].filename][-1]
    return f"{said}. Mend line {own.lineno} of {Path(own.filename).name}, in {own.name}"


def _read(returned: object, problem: Problem, length: int) -> tuple[Draws, Any]:
    density, log_weights = problem.density, None
    if isinstance(returned, tuple) and len(returned) == 2 and not _are_chains(*returned):
        returned, log_weights = returned
    elif isinstance(returned, Mapping) and "log_weights" in list(returned):
        log_weights = returned["log_weights"]
    if isinstance(returned, list | tuple) or _is_array(returned, problem):
        positions = _positions(returned, length, len(problem.start))
        values = density.values(positions.reshape(-1, positions.shape[2]))
        draws = Draws({k: v.reshape(*positions.shape[:2], *v.shape[1:]) for k, v in values.items()})
    elif returned is None:
        raise ValueError("it returned None. Return a (chain, draw, dimension) array")
    else:
        draws = obtain.read(returned, density)
        if missing := [name for name in density.free if name not in draws.posterior]:
            raise ValueError(
                f"its draws have no {missing[0]!r}. Name them as target.model does, or return a "
                "(chain, draw, dimension) array"
            )
        draws = reading.select(draws, density.free, density.free)
    if log_weights is not None and np.shape(np.atleast_2d(log_weights)) != draws.shape:
        raise ValueError(
            f"its log_weights have shape {np.shape(log_weights)}. Return one for each draw, as "
            f"{draws.shape}, or the draws alone"
        )
    return draws, log_weights


def _are_chains(first: Any, second: Any) -> bool:
    return isinstance(first, np.ndarray) and first.ndim == 2 and first.shape == np.shape(second)


def _is_array(returned: object, problem: Problem) -> bool:
    if isinstance(returned, xr.DataArray):
        return returned.name not in problem.density.free
    return hasattr(returned, "__array__") and not hasattr(returned, "keys")


def _positions(returned: object, length: int, size: int) -> Array:
    wanted = f"(chain, draw, dimension) = (any, {length}, {size})"
    try:
        positions = np.asarray(returned, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(
            f"it returned no regular array of numbers. Give every chain the same length, and "
            f"return the shape {wanted}"
        ) from None
    shape = positions.shape
    if len(shape) != 3 or shape[2] != size or shape[0] == length != shape[1] or not positions.size:
        remedy = ""
        if shape == (length, size):
            remedy = ". For one chain, return positions[None]"
        elif len(shape) == 3 and shape[::2] == (length, size):
            remedy = ". That is (draw, walker, dimension), as from emcee: use .swapaxes(0, 1)"
        elif len(shape) == 2 and shape[1] == size and shape[0] % length == 0:
            remedy = ". Keep the chains or walkers apart, and do not flatten them"
        raise ValueError(f"it returned the shape {shape}, and should return {wanted}{remedy}")
    if not np.isfinite(positions).all():
        chain, draw = np.argwhere(~np.isfinite(positions))[0][:2]
        raise ValueError(
            f"it returned NaN or infinity, first at chain {chain}, draw {draw}. Reject a proposal "
            "whose density or energy is not finite; dropping such draws would bias the rest"
        )
    return positions
