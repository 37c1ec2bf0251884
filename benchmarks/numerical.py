"""`derive` past three numbers that are not Gaussian, and verdicts on ordinary fits.

    python benchmarks/numerical.py coverage [COUNT [FIRST_SEED [SHARE_OF_WORK [PRECISION]]]]
    python benchmarks/numerical.py posteriordb FOLDER
    python benchmarks/numerical.py speed
    python benchmarks/numerical.py rows
    python benchmarks/numerical.py fits [SEEDS [CHAINS]]

FOLDER has a JSON file for each of the four models, with its `data`, and the `mean` and `sd` of
Stan's reference draws. Times that are called cold include compiling.
"""

import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import pymc as pm
from arviz_stats.base import array_stats
from measure import empty_caches, measure, tell, timed

import bayestwin as bt
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.derivation.exact import PATIENT, Exact
from bayestwin.comparisons.derivation.numerical.route import ReferenceRequest
from generator import numerical, stars


def coverage(count=301, first=0, share=1.0, precision=1e-3):
    """With a smaller share of the usual work, each model gets fewer points and a smaller second
    search. At a coarser `precision` it stops early, as it does for `check`."""
    counts, ratios = Counter(), []
    for seed in range(int(first), int(first) + int(count)):
        family = list(stars.FAMILIES)[seed % len(stars.FAMILIES)]
        star, began = stars.star(family, seed), time.process_time()
        try:
            with isolated():
                exploration = Exploration(density_of(star.model), np.random.default_rng(seed))
                work = float(share) * PATIENT
                exact = Exact(exploration, work, ReferenceRequest(float(precision)))
        except ValueError as error:
            counts[family, "refused"] += 1
            print(seed, family, error, flush=True)
            continue
        stated, true = (exact.moment_error, exact.error), stars.true_errors(exact, star)
        ratios.append(np.divide(true, stated))
        counts[family, "BEYOND ITS ERROR" if ratios[-1].max() > 1 else "within its error"] += 1
        pairs = ", ".join(f"{x:.1e} of {y:.1e}" for x, y in zip(true, stated, strict=True))
        print(seed, family, pairs, f"{time.process_time() - began:.1f} s", flush=True)
    for (family, finding), number in sorted(counts.items()):
        print(f"{family:12}{finding:20}{number}")
    print("true over stated, for moments and for all: median", np.median(ratios, axis=0))
    print("largest", np.max(ratios, axis=0))


def posteriordb(folder):
    for name in numerical.POSTERIORDB:
        with empty_caches() as env:
            print(name, measure(__file__, "one_of_posteriordb", folder, name, env=env), flush=True)


def one_of_posteriordb(folder, name):
    model, means, sds = numerical.from_posteriordb(Path(folder), name)
    exact, found = _derived(model)
    rows = exact.summary()
    gaps = [(rows["mean"][k] - means[k], rows["sd"][k] - sds[k]) / rows["sd"][k] for k in means]
    tell(found | {"from Stan": np.abs(gaps).max()})


def speed():
    """Each time is of a first call in a fresh process with warm caches, and of the same call again
    on other data. Imports are not counted."""
    for family in ("logistic", "poisson", "robust"):
        measure(__file__, "of_regression", family, "nutpie")
        for task in ("nutpie", "derive"):
            print(family, task, measure(__file__, "of_regression", family, task), flush=True)


def of_regression(family, task):
    """Checks are timed after nutpie, whose draws they need."""
    derive, check, found = bt.derive, bt.check, {}
    for seed, call in enumerate(("first", "second")):
        model = numerical.regression(family, seed)
        if task == "derive":
            found[call] = timed(partial(derive, model))[0]
            continue
        options = {"nuts_sampler": "nutpie", "compute_convergence_checks": False, "cores": 2}
        found[call], trace = timed(
            partial(
                pm.sample, 2500, chains=4, model=model, random_seed=0, progressbar=False, **options
            )
        )
        found[f"{call} check"], result = timed(partial(check, model, draws=trace))
        result.assert_agrees()
    tell(found)


def rows():
    """A conjugate check with its defaults, at ten times the rows and ten times those."""
    for count in (10**4, 10**4, 10**5, 10**6):
        print(count, measure(__file__, "of_rows", count), flush=True)


def of_rows(count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(int(count), 3))
    y = x @ [1, 2, 3] + rng.normal(size=len(x))
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("w", 0, 10, shape=3), 1, observed=y)
    claim = {"w": bt.analytic.fit_regression(x, y, noise_variance=1, prior_variance=100).posterior}
    seconds, result = timed(partial(bt.check, model, claim))
    result.assert_agrees()
    tell({"seconds": seconds})


def _derived(model):
    began, stages = time.process_time(), []
    seconds, exact = timed(
        lambda: bt.derive(
            model, lambda text: stages.append(f"{time.process_time() - began:.1f} CPU s: {text}")
        )
    )
    return exact, {
        "s": seconds,
        "CPU s": time.process_time() - began,
        "error": exact.error,
        "moment error": exact.moment_error,
        "quantiles left out": int(exact.summary().isna().sum().sum()),
        "stages": stages,
    }


def fits(seeds=40, chains=4):
    """Each model is derived once, as `check` would derive it, and each run is checked against that.
    The ESS is the lowest bulk ESS of any number."""
    import nutpie

    for build in (
        numerical.logistic,
        numerical.negative_binomial,
        numerical.robust,
        numerical.varying_slopes,
    ):
        model, counts, exact, reached = build(), Counter(), None, []
        # This is what pm.sample() runs where nutpie is installed, without compiling for each seed.
        compiled = nutpie.compile_pymc_model(model)
        names = [variable.name for variable in model.free_RVs]
        for seed in range(int(seeds)):
            trace = nutpie.sample(
                compiled, draws=1000, chains=int(chains), seed=seed, progress_bar=False
            )
            flat = np.dstack(
                [trace.posterior[name].values.reshape(int(chains), 1000, -1) for name in names]
            )
            if array_stats.ess(flat, chain_axis=0, draw_axis=1, method="bulk").min() < 1500:
                counts["ESS under 1,500"] += 1
                continue
            result = bt.check(model, exact, draws=trace, seed=seed)
            exact = result._outcome.case.claim
            counts[result.verdict] += 1
            reached.append((result.resolution.mean, result.resolution.variance))
            if not result:
                print(seed, result, flush=True)
            shifted = {name: trace.posterior[name].values.copy() for name in names}
            # It is a positive number's logarithm that would shift, so those are left alone.
            plain = [name for name in names if model.rvs_to_transforms[model[name]] is None]
            own = shifted[plain[seed % len(plain)]].reshape(int(chains), 1000, -1)
            own = own[..., seed % own.shape[2]]
            own += (-1) ** seed * 0.25 * own.std()
            counts["shifted: " + bt.check(model, exact, draws=shifted, seed=seed).verdict] += 1
        print(build.__name__, dict(counts), "coarsest", np.max(reached or [0], axis=0), flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
