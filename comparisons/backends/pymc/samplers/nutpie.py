"""NUTS from nutpie, on our own compiled density."""

import inspect
import time
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import cache, partial
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie.compile_pymc import CompiledPyMCModel

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.coordinates import discrete_mask
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.pymc.native import Native, compile_density, copier, require_same
from bayestwin.comparisons.backends.pymc.programs import Programs
from bayestwin.comparisons.backends.sampling import (
    CAREFUL_ACCEPT,
    CHAINS,
    MANY,
    TARGET_ACCEPT,
    Chains,
    Method,
    RunRequest,
)
from bayestwin.comparisons.backends.starts import starts_of

# Long steps are safe on a Gaussian, whose curvature never changes, and in FEW dimensions they pay.
FEW, GAUSSIAN_ACCEPT = 12, 0.8
TUNE, FEWEST_SAVED = 400, 50
LOW_RANK: dict[str, Any] = (
    {"adaptation": "low_rank"}
    if "adaptation" in inspect.signature(nutpie.sample).parameters
    else {"low_rank_modified_mass_matrix": True}
)
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "reached_max_treedepth": "maxdepth_reached",
    "steps": "n_steps",
}


def methods(density: Density, programs: Programs) -> Iterator[Method]:
    if discrete_mask(density).any():
        return
    native, size = compile_density(density, programs.total), len(density.start)
    usual = GAUSSIAN_ACCEPT if size <= FEW and _is_quadratic(density) else TARGET_ACCEPT
    scouted: list[Chains] = []

    def scout(request: RunRequest) -> Chains:
        """A short run with a diagonal mass matrix: low-rank adaptation fails from far away."""
        if not scouted:
            short = replace(request, draws=20)
            chains = _run(native, starts_of(density), short, {"maxdepth": 6})
            require_same(native, density, chains.positions.reshape(-1, size))
            scouted.append(chains)
        return scouted[0]

    def run(request: RunRequest, options: dict[str, Any]) -> Chains:
        deadline = time.monotonic() + request.seconds
        starts = scout(request).positions.reshape(-1, size)
        options = options | {"target_accept": CAREFUL_ACCEPT if request.careful else usual}
        return _run(native, starts, replace(request, seconds=deadline - time.monotonic()), options)

    order = [
        Method("nutpie with a low-rank mass matrix", partial(run, options=LOW_RANK)),
        Method("nutpie with a diagonal mass matrix", partial(run, options={})),
    ]
    # In many dimensions, a low-rank matrix is only worth its cost if the diagonal one struggles.
    easy = size > MANY and scout(RunRequest(0, 0)).stats["steps"].mean() < 32
    yield from reversed(order) if easy else order


def _run(native: Native, starts: Array, request: RunRequest, options: dict[str, Any]) -> Chains:
    running = None
    try:
        running = nutpie.sample(
            _as_model(native, starts),
            draws=request.draws,
            tune=TUNE,
            chains=CHAINS,
            cores=CHAINS,  # The chains keep pace, so that a run cut short has draws from each.
            seed=request.seed,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,  # A blocking call would swallow Ctrl-C and return part of a run.
            **options,
        )
        try:
            trace = running.wait(timeout=min(max(request.seconds, 0.0), 1e9))
        except TimeoutError:
            trace = running.abort()
    except KeyboardInterrupt:
        if running:
            running.cancel()
        raise
    except BaseException as error:  # A panic in Rust is not even an Exception.
        if isinstance(error, RuntimeError) or type(error).__name__ == "PanicException":
            raise RuntimeError("its adaptation failed") from error
        raise
    return _chains(trace, request.draws, native.size)


def _as_model(native: Native, starts: Array) -> CompiledPyMCModel:
    """nutpie documents no way to pass it a C function, so this fills in its class for PyMC."""
    given = {
        "compiled_logp_func": native.function,
        "compiled_expand_func": copier(),
        "user_data": native.numbers,
        "initial_point_func": lambda seed: starts[seed % len(starts)].copy(),
        "n_expanded": native.size,
        "_n_dim": native.size,
        "shape_info": (["position"], [slice(native.size)], [(native.size,)]),
    }
    return CompiledPyMCModel(**dict.fromkeys(_field_names()) | given)


@cache
def _field_names() -> list[str]:
    return [field.name for field in fields(CompiledPyMCModel)]


def _chains(trace: Any, wanted: int, size: int) -> Chains:
    draws, stats = trace.get_arrow_trace()
    length = min([batch.num_rows - TUNE for batch in draws] + [wanted])
    if len(draws) < CHAINS or length < min(FEWEST_SAVED, wanted):
        raise TimeoutError

    def column(batch: Any, name: str) -> Any:
        return pyarrow.array(batch.column(name)).slice(TUNE, length)

    positions = np.array([column(batch, "position").flatten().to_numpy() for batch in draws])
    return Chains(
        positions.reshape(CHAINS, length, size),
        {
            ours: np.array([column(batch, theirs).to_numpy(False) for batch in stats])
            for ours, theirs in STATISTICS.items()
        },
    )


def _is_quadratic(density: Density) -> bool:
    """Whether the log density's third differences vanish, along one line through the start."""
    direction = np.random.default_rng(0).uniform(0.5, 1, len(density.start))
    values = density.log_density(density.start + np.outer(np.arange(-3, 4), direction))
    finite = np.isfinite(values).all()
    return bool(finite and np.abs(np.diff(values, 3)).max() < 1e-10 * np.abs(values).max())
