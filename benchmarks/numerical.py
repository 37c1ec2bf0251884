"""`derive` past three numbers that are not Gaussian, and verdicts on ordinary fits.

    python benchmarks/numerical.py coverage [COUNT [FIRST_SEED [SHARE_OF_WORK [PRECISION]]]]
    python benchmarks/numerical.py posteriordb FOLDER
    python benchmarks/numerical.py speed
    python benchmarks/numerical.py fits [SEEDS [CHAINS]]

FOLDER has a JSON file for each of the four models, with its `data`, and the `mean` and `sd` of
Stan's reference draws. Times that are called cold include compiling.
"""

import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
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
    for contender in (
        ("of_derive", 500, 8),
        ("of_nutpie", 500, 8),
        ("of_derive", 5000, 8),
        ("of_derive", 500, 30),
    ):
        print(contender, measure(__file__, *contender), flush=True)


def of_derive(rows, weights):
    tell(_derived(numerical.logistic(int(rows), int(weights)))[1])


def of_nutpie(rows, weights):
    """A standard error of 0.01 sd takes an ESS of 10,000. A bound of 0.01 sd on all the means,
    which holds 99.9% of the time as derive's does, takes 15 times as many."""
    import nutpie

    began = time.process_time()
    compiled = nutpie.compile_pymc_model(numerical.logistic(int(rows), int(weights)))
    found = {"compiling CPU s": time.process_time() - began}

    def run(draws):
        began = time.process_time()
        seconds, trace = timed(
            lambda: nutpie.sample(compiled, draws=draws, chains=4, seed=0, progress_bar=False)
        )
        used, w = time.process_time() - began, trace.posterior["w"].values
        size = array_stats.ess(w, chain_axis=0, draw_axis=1, method="mean").min()
        return {"s": seconds, "CPU s": used, "ESS": size}

    each = 2000 / run(2000)["ESS"]
    tell(found | {"standard error": run(int(1e4 * each)), "bound": run(int(1.47e5 * each))})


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
