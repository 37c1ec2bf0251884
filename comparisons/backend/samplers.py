"""NUTS from nutpie or from PyMC, compiled once. What differs between their releases is here."""

import gc
import logging
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import nutpie
import pymc as pm
from numba.extending import register_jitable
from numba.np import arrayobj

from bayestwin.comparisons import draws as reading
from bayestwin.comparisons.backend.model import ModelDensity, interpreted
from bayestwin.comparisons.draws import Draws

CHAINS = 4
# Past MANY dimensions, learning correlations costs more than sampling does.
FEW, MANY = 12, 100
# A log density that varies this much about the start puts it some 100,000 sd from the posterior.
REMOTE = 1e10
# Long steps are safe on a Gaussian, whose curvature never changes, and in FEW dimensions they pay.
GAUSSIAN_ACCEPT, TARGET_ACCEPT, CAREFUL_ACCEPT = 0.8, 0.9, 0.99
LOW_RANK: dict[str, Any] = (
    {"low_rank_modified_mass_matrix": True}
    if pm.__version__.startswith("5.")
    else {"adaptation": "low_rank"}
)


@dataclass(frozen=True)
class Request:
    """So many `draws` a chain, with `data` in place of the `pm.Data` values of the same names.
    After `seconds`, the sampler returns what it has, or raises TimeoutError if that is too little
    to use. If `careful`, nutpie takes smaller steps."""

    draws: int
    seed: int
    data: Mapping[str, Any] | None = None
    seconds: float = np.inf
    careful: bool = False


Sampler = Callable[[Request], Draws]


def compile_sampler(kind: str, density: ModelDensity, names: Sequence[str]) -> Sampler:
    """A sampler that records `names`. It is given the model and nothing of the claim."""
    remote = bool(np.ptp(density.around_start()) > REMOTE)
    with _quiet():
        if kind == "pymc":
            return _pymc(density, list(names))
        return _nutpie(density, list(names), remote)


def _nutpie(density: ModelDensity, names: list[str], remote: bool) -> Sampler:
    with interpreted(), _plain_shape_errors(), _uncollected():
        compiled = nutpie.compile_pymc_model(density.model, var_names=names)
    large, adaptation = len(density.start) > MANY, LOW_RANK
    scouted = not (large or remote)
    easy = len(density.start) <= FEW and _is_quadratic(density)
    usual = GAUSSIAN_ACCEPT if easy else TARGET_ACCEPT

    def sample(request: Request) -> Draws:
        nonlocal compiled, adaptation, scouted
        deadline = time.monotonic() + request.seconds
        if not scouted:
            # A short run with a diagonal mass matrix. Low-rank adaptation goes astray from a remote
            # start, and in many dimensions it is only worth its cost if the diagonal one struggles.
            scout = _start(
                compiled, replace(request, draws=20), store_unconstrained=True, maxdepth=6
            )
            found = _finish(scout, deadline).sample_stats
            if remote:
                ends = found["unconstrained_draw"].to_numpy().reshape(-1, len(density.start))
                compiled = replace(compiled, initial_point_func=lambda seed: ends[seed % len(ends)])
            if large and found["n_steps"].mean() < 32:
                adaptation = {}
            scouted = True
        accept = CAREFUL_ACCEPT if request.careful else usual
        running = _start(compiled, request, target_accept=accept, **adaptation)
        trace = _finish(running, deadline, partial(_unfinished, names=names))
        return reading.select(reading.read(trace), names)

    return sample


def _start(compiled: Any, request: Request, **options: Any) -> Any:
    return nutpie.sample(
        compiled.with_data(**request.data) if request.data else compiled,
        draws=request.draws,
        tune=400,
        chains=CHAINS,
        cores=CHAINS,  # The chains keep pace, so that a run cut short has draws from each.
        seed=request.seed,
        save_warmup=False,
        progress_bar=False,
        blocking=False,  # A blocking call would swallow Ctrl-C and return part of a run.
        **options,
    )


def _finish(running: Any, deadline: float, salvage: Callable[[Any], Draws] | None = None) -> Any:
    try:
        with _quiet():
            try:
                return running.wait(timeout=min(max(deadline - time.monotonic(), 0.0), 1e9))
            except TimeoutError:
                if salvage:
                    return salvage(running)
                running.cancel()
                raise
    except KeyboardInterrupt:
        running.cancel()
        raise
    except BaseException as error:  # A panic in Rust is not even an Exception.
        if isinstance(error, RuntimeError) or type(error).__name__ == "PanicException":
            reason = str(error).partition("\n")[0]
            raise ValueError(
                f"NUTS could not run on this model ({reason}). Look for a variance that is all but "
                "zero, or a density that is not finite."
            ) from error
        raise


def _unfinished(running: Any, names: list[str]) -> Draws:
    try:
        found = reading.read(running.abort())
    except (ValueError, KeyError):  # It was still tuning.
        raise TimeoutError from None
    first = found.posterior[names[0]]
    length = (
        np.isfinite(first.reshape(*found.shape, -1 if first.size else 0)).all(axis=(0, 2)).sum()
    )
    if length < 50 or found.shape[0] < CHAINS:
        raise TimeoutError
    return reading.select(found.take(slice(length)), names)


def _pymc(density: ModelDensity, names: list[str]) -> Sampler:
    model = density.model
    init = "jitter+adapt_diag" if len(density.start) > MANY else "jitter+adapt_full"
    with model:
        starts, step = pm.init_nuts(
            init=init, chains=CHAINS, random_seed=0, target_accept=TARGET_ACCEPT
        )

    def sample(request: Request) -> Draws:
        deadline = time.monotonic() + request.seconds

        def watch(**_: Any) -> None:
            if time.monotonic() > deadline:
                raise TimeoutError

        with _quiet(), density.using(request.data), model:
            trace = pm.sample(
                request.draws,
                step=step,
                nuts_sampler="pymc",
                initvals=starts,
                chains=CHAINS,
                cores=1,  # More would start processes, and need a __main__ guard in users' scripts.
                random_seed=request.seed,
                var_names=names,
                callback=watch,
                progressbar=False,
                compute_convergence_checks=False,
            )
        found = reading.read(trace)
        if found.shape != (CHAINS, request.draws):
            raise KeyboardInterrupt  # PyMC swallowed it.
        return reading.select(found, names)

    return sample


def _is_quadratic(density: ModelDensity) -> bool:
    """Whether the log density's third differences vanish, along one line through the start."""
    direction = np.random.default_rng(0).uniform(0.5, 1, len(density.start))
    values = density.unconstrained(density.start + np.outer(np.arange(-3, 4), direction))
    finite = np.isfinite(values).all()
    return bool(finite and np.abs(np.diff(values, 3)).max() < 1e-10 * np.abs(values).max())


@contextmanager
def _uncollected() -> Iterator[None]:
    """Compiling makes so many objects that the garbage collector would take a tenth of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _plain_shape_errors() -> Any:
    """Numba spends seconds in every process compiling the string formatting of one error message,
    for assigning an array of the wrong shape. nutpie discards that message, so it can be plain."""
    return mock.patch.object(arrayobj, "raise_with_shape_context", _shape_error, create=True)


@register_jitable
def _shape_error(source: Any, target: Any) -> None:
    raise ValueError("cannot assign a slice from an input of a different shape")


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence advice on installation and tuning: the health checks say what matters of it."""
    loggers = {log: log.level for log in map(logging.getLogger, ("pymc", "pytensor"))}
    try:
        for log in loggers:
            log.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for log, level in loggers.items():
            log.setLevel(level)
