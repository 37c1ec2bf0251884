"""`pm.sample` on a copy of the user's model: NUTS, and Metropolis for any discrete variables.

PyMC builds and compiles the density itself, so these draws owe nothing to our own graphs.
"""

import time
from collections.abc import Iterator

import numpy as np
import pymc as pm
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable

from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.pymc.copying import model_for_pymc
from bayestwin.comparisons.backends.pymc.programs import Programs
from bayestwin.comparisons.backends.sampling import (
    CHAINS,
    MANY,
    TARGET_ACCEPT,
    Chains,
    Method,
    RunRequest,
)
from bayestwin.comparisons.backends.starts import starts_of

STATISTICS = ("diverging", "energy", "reached_max_treedepth")


def methods(density: Density, programs: Programs) -> Iterator[Method]:
    model, own = model_for_pymc(programs), programs.graphs
    model.deterministics = []  # They would be stored for every draw.
    for name in density.free:  # PyMC 5 gives a Wishart no transform, and so cannot sample it.
        if not model.rvs_to_transforms[model[name]] and density.transform(name):
            _add_transform(model, model[name], own.transforms[own.model[name]])
    values = {name: model.rvs_to_values[model[name]] for name in density.free}
    starts = density.values(np.resize(starts_of(density), (CHAINS, len(density.start))))
    initvals = [
        {name: x[chain].astype(model[name].dtype) for name, x in starts.items()}
        for chain in range(CHAINS)
    ]
    whole = [values[name] for name in density.free if name in density.integers]
    real = [values[name] for name in density.free if name not in density.integers]
    steps, titles = [], ["NUTS"] * bool(real) + ["Metropolis"] * bool(whole)
    if whole:
        steps.append(pm.Metropolis(whole, model=model))
        steps += [pm.NUTS(real, model=model, target_accept=TARGET_ACCEPT)] if real else []
    else:
        init = "adapt_diag" if len(density.start) > MANY else "adapt_full"
        options = {"chains": CHAINS, "initvals": initvals, "target_accept": TARGET_ACCEPT}
        steps.append(pm.init_nuts(init=init, model=model, random_seed=0, **options)[1])

    def run(request: RunRequest) -> Chains:
        deadline = time.monotonic() + request.seconds

        def watch(**_: object) -> None:
            if time.monotonic() > deadline:
                raise TimeoutError

        try:
            trace = pm.sample(
                request.draws,
                model=model,
                step=steps if len(steps) > 1 else steps[0],
                nuts_sampler="pymc",
                initvals=initvals,
                return_inferencedata=False,
                chains=CHAINS,
                cores=1,  # More would start processes, and need a __main__ guard in users' scripts.
                random_seed=request.seed,
                callback=watch,
                progressbar=False,
                compute_convergence_checks=False,
            )
        except ValueError as error:
            raise RuntimeError("its adaptation failed") from error
        if trace.nchains * len(trace) < CHAINS * request.draws:
            raise KeyboardInterrupt  # PyMC swallowed it.
        parts = [trace.get_values(x.name).reshape(CHAINS, len(trace), -1) for x in values.values()]
        recorded = {
            name: trace.get_sampler_stats(name).reshape(CHAINS, -1)
            for name in STATISTICS
            if name in trace.stat_names
        }
        return Chains(np.concatenate(parts, axis=2, dtype=float), recorded)

    yield Method(f"PyMC's {' and '.join(titles)}", run, interruptible=False)


def _add_transform(model: pm.Model, rv: Variable, transform: Transform) -> None:
    del model.values_to_rvs[model.rvs_to_values[rv]]
    model.create_value_var(rv, default_transform=None, transform=transform)
