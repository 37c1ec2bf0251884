"""The samplers that take a PyMC model."""

from collections.abc import Callable
from copy import deepcopy
from functools import cache
from typing import Any

import nutpie
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator

from bayestwin.comparisons.backends.pymc.density import PyMCDensity
from bayestwin.comparisons.backends.pymc.native import symbolic_density
from bayestwin.comparisons.backends.sampling import CHAINS, WARM_UP

QUIET = {"cores": 1, "progressbar": False, "compute_convergence_checks": False}
ADVI_STEPS, REFERENCE_SD = 10_000, 5.0


class Counted:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.calls = function, 0

    def __call__(self, *arguments: Any) -> Any:
        self.calls += 1
        return self.function(*arguments)


def nutpie_nuts(target: Any, draws: int, rng: Generator) -> Any:
    options = {"chains": CHAINS, "cores": 1, "progress_bar": False, "seed": _seed(rng)}
    trace = nutpie.sample(_for_nutpie(target.model), draws=draws, **options)
    target.count(trace.sample_stats["n_steps"].sum() + trace.warmup_sample_stats["n_steps"].sum())
    return trace


def nuts(target: Any, draws: int, rng: Generator) -> Any:
    """Each chain starts at its own jittered point, as it does in `pm.sample`."""
    start = _initial_point(target.model)
    starts = [{k: x + rng.uniform(-1, 1, x.shape) for k, x in start.items()} for _ in range(CHAINS)]
    trace = _sample(target.model, _nuts_step(target.model), draws, rng, starts)
    target.count(trace.sample_stats["n_steps"].sum() + trace.warmup_sample_stats["n_steps"].sum())
    return trace


def metropolis(target: Any, draws: int, rng: Generator) -> Any:
    return _stepped(target, *_counted_step(target.model, pm.Metropolis, "delta_logp"), draws, rng)


def slicing(target: Any, draws: int, rng: Generator) -> Any:
    return _stepped(target, *_counted_step(target.model, pm.Slice, "logp"), draws, rng)


def smc(target: Any, draws: int, rng: Generator) -> Any:
    """It tempers from a wide normal. A model with no data would hand it exact draws."""

    class Kernel(pm.smc.kernels.IMH):
        def mutate(self) -> None:
            super().mutate()
            target.count(self.draws * (self.n_steps - 1))

    options = {"model": _tempered(target.model), "chains": CHAINS, "random_seed": _seed(rng)}
    target.count(CHAINS * draws)
    return pm.sample_smc(draws, Kernel, **options, **QUIET).posterior["position"].to_numpy()


def advi(target: Any, draws: int, rng: Generator) -> Any:
    fitted = pm.fit(ADVI_STEPS, model=target.model, random_seed=_seed(rng), progressbar=False)
    target.count(ADVI_STEPS)
    with target.model:
        return fitted.sample(CHAINS * draws, random_seed=_seed(rng))


def _stepped(target: Any, step: Any, counters: list[Counted], draws: int, rng: Generator) -> Any:
    for counter in counters:
        counter.calls = 0
    trace = _sample(target.model, step, draws, rng)
    target.count(sum(counter.calls for counter in counters))
    return trace


def _sample(model: pm.Model, step: Any, draws: int, rng: Generator, starts: Any = None) -> Any:
    step.sampling_state = deepcopy(_untuned(step))  # Not every step forgets its tuning by itself.
    return pm.sample(
        draws,
        tune=WARM_UP,
        model=model,
        step=step,
        initvals=starts,
        nuts_sampler="pymc",
        chains=CHAINS,
        random_seed=_seed(rng),
        discard_tuned_samples=False,
        **QUIET,
    )


@cache
def _untuned(step: Any) -> Any:
    return deepcopy(step.sampling_state)


@cache
def _initial_point(model: pm.Model) -> Any:
    return model.initial_point()


@cache
def _for_nutpie(model: pm.Model) -> Any:
    return nutpie.compile_pymc_model(model)


@cache
def _nuts_step(model: pm.Model) -> Any:
    return pm.init_nuts(model=model, chains=CHAINS, random_seed=0, progressbar=False)[1]


@cache
def _counted_step(model: pm.Model, kind: Any, function: str) -> tuple[Any, list[Counted]]:
    with model:
        step = kind()
    counters = []
    for method in getattr(step, "methods", [step]):
        counters.append(Counted(getattr(method, function)))
        setattr(method, function, counters[-1])
    return step, counters


@cache
def _tempered(model: pm.Model) -> pm.Model:
    density = PyMCDensity(model)
    with pm.Model(model=None) as tempered:
        position = pm.Normal("position", density.start, REFERENCE_SD)
        reference = pm.logp(pm.Normal.dist(density.start, REFERENCE_SD), position).sum()
        own = symbolic_density(
            density.programs.total, pt.specify_shape(position, density.start.shape)
        )
        pm.Potential("ratio", own - reference)
    return tempered


def _seed(rng: Generator) -> int:
    return int(rng.integers(2**31))
