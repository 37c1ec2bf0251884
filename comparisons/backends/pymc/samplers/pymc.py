"""PyMC's own NUTS, with its Metropolis steps for any discrete variables."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayestwin.comparisons.backends.pymc.density import PyMCDensity
from bayestwin.comparisons.backends.pymc.native import symbolic_density
from bayestwin.comparisons.backends.sampling import (
    CHAINS,
    MANY,
    TARGET_ACCEPT,
    Chains,
    Method,
    Request,
)

STATISTICS = ("diverging", "energy", "reached_max_treedepth")


def methods(density: PyMCDensity) -> Iterator[Method]:
    discrete, starts = density.discrete, density.starts
    masks = {name: m for name, m in (("real", ~discrete), ("whole", discrete)) if m.any()}
    initvals = [
        {name: row[m].astype(int if name == "whole" else float) for name, m in masks.items()}
        for row in starts[np.arange(CHAINS) % len(starts)]
    ]
    with pm.Model(model=None) as model:
        position, steps = pt.zeros(len(discrete)), []
        for name, mask in masks.items():
            given = {"shape": int(mask.sum()), "initval": initvals[0][name]}
            wide = (pm.Flat, ()) if name == "real" else (pm.DiscreteUniform, (-(2**40), 2**40))
            position = position[np.flatnonzero(mask)].set(wide[0](name, *wide[1], **given))
        position = pt.specify_shape(position, discrete.shape)
        pm.Potential("density", symbolic_density(density, position))
        if "whole" in masks:
            steps.append(pm.Metropolis([model["whole"]]))
            if "real" in masks:
                steps.append(pm.NUTS([model["real"]], target_accept=TARGET_ACCEPT))
        else:
            init = "adapt_diag" if len(discrete) > MANY else "adapt_full"
            options = {"chains": CHAINS, "initvals": initvals, "target_accept": TARGET_ACCEPT}
            steps.append(pm.init_nuts(init=init, random_seed=0, **options)[1])

    def run(request: Request) -> Chains:
        deadline = time.monotonic() + request.seconds

        def watch(**_: Any) -> None:
            if time.monotonic() > deadline:
                raise TimeoutError

        try:
            trace = pm.sample(
                request.draws,
                model=model,
                step=steps if len(steps) > 1 else steps[0],
                nuts_sampler="pymc",
                initvals=initvals,
                chains=CHAINS,
                cores=1,  # More would start processes, and need a __main__ guard in users' scripts.
                random_seed=request.seed,
                callback=watch,
                progressbar=False,
                compute_convergence_checks=False,
            )
        except ValueError as error:
            raise RuntimeError("its adaptation failed") from error
        if trace.posterior.sizes["chain"] * trace.posterior.sizes["draw"] < CHAINS * request.draws:
            raise KeyboardInterrupt  # PyMC swallowed it.
        positions = np.empty((CHAINS, request.draws, len(discrete)))
        for name, mask in masks.items():
            positions[..., mask] = trace.posterior[name]
        recorded = trace.sample_stats
        return Chains(
            positions, {name: recorded[name].to_numpy() for name in STATISTICS if name in recorded}
        )

    titles = {"real": "NUTS", "whole": "Metropolis"}
    yield Method(f"PyMC's {' and '.join(titles[name] for name in masks)}", run, False)
