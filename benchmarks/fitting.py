"""How often `fit`'s 95% intervals hold a new observation, on simulated tables.

Given its length scale and noise, each truth is a Gaussian process. So the chance that an interval
holds a new observation, given the table, is known exactly. Averaging those chances takes far fewer
tables than counting hits would. The truth's arithmetic is all here, and shares none with `fit`.
"""

import numpy as np
import pandas as pd
from measure import each
from scipy import linalg, stats

import bayestwin as bt

INSIDE = 5
PROCESS = {"model": "gp", "trend": 1}
# For each truth: its polynomial's degree, the options of `fit`, and how many tables of each size.
TRUTHS = {
    "A line": (1, {}, {8: 300, 100: 30, 1000: 10}),
    "A cubic": (3, {"model": "polynomial", "degree": 3}, {8: 300, 100: 30, 1000: 10}),
    "A cubic, with the degree left out": (3, {"model": "polynomial"}, {8: 300, 100: 40, 1000: 20}),
    "A line plus a Matérn 3/2 function": (1, PROCESS, {8: 320, 25: 200, 100: 100, 1000: 44}),
    "The same, plus a season": (1, PROCESS | {"season": 2.0}, {100: 200}),
    "The same, with two inputs and no season": (1, PROCESS, {100: 50}),
}


def log_uniform(low, high, rng):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def covariance_of(x, degree, options, rng):
    """That of the true function, whose coefficients have an sd of 2."""
    z = (x - 2010) / 10
    features = 2 * np.hstack([np.ones((len(x), 1)), *(z**power for power in range(1, degree + 1))])
    covariance = features @ features.T
    if options.get("model") == "gp":
        scaled = z / [log_uniform(0.2, 1, rng) for _ in z.T]
        distance = np.sqrt(3) * np.linalg.norm(scaled[:, None] - scaled, axis=2)
        covariance += (1 + distance) * np.exp(-distance)
    if "season" in options:
        phase = 2 * np.pi * (x - x.T) / options["season"]
        covariance += np.cos(phase) + np.cos(2 * phase) / 4
    return covariance


def coverage(job):
    """Of one table: inside it, a tenth of its range past the ends, and both with --plug-in."""
    truth, rows, seed = job
    degree, options, _ = TRUTHS[truth]
    rng, names = np.random.default_rng([rows, seed]), ["x", "second"][: 1 + ("two inputs" in truth)]
    x = rng.uniform(2000, 2020, (rows + INSIDE + 2, len(names)))
    low, high = x[:rows, 0].min(), x[:rows, 0].max()
    x[rows:, 0] = low + (high - low) * np.append(rng.random(INSIDE), [-0.1, 1.1])
    noise = log_uniform(0.1, 1, rng)
    lower = linalg.cholesky(
        covariance_of(x, degree, options, rng) + noise**2 * np.eye(len(x)), lower=True
    )
    shocks = rng.standard_normal(rows)
    mean = 50 + lower[:, :rows] @ shocks
    new = stats.norm(mean[rows:], np.linalg.norm(lower[rows:, rows:], axis=1))

    table, found = pd.DataFrame(x, columns=names).assign(y=mean), []
    for integrate in (None, False):
        asked = {"integrate": integrate, "predict": x[rows:], "exact_only": True}
        ends = bt.fit(table[:rows], names, "y", **options, **asked).predictions
        chances = new.cdf(ends["noisy_upper_95"]) - new.cdf(ends["noisy_lower_95"])
        found += [chances[:INSIDE].mean(), chances[INSIDE:].mean()]
    return found


def tables():
    sizes = [(truth, *size) for truth, (*_, counts) in TRUTHS.items() for size in counts.items()]
    jobs = [(truth, rows, seed) for truth, rows, count in sizes for seed in range(count)]
    columns = ["Inside", "Just past", "`--plug-in`, inside", "`--plug-in`, just past"]
    found = pd.DataFrame(each(coverage, jobs), pd.MultiIndex.from_tuples(jobs), columns)
    groups = (100 * found).groupby(level=[0, 1], sort=False)
    table = groups.mean().map("{:.1f} ± ".format) + groups.sem().map("{:.1f}".format)
    table.insert(0, "Tables", groups.size())
    yield "coverage", table.rename_axis(["Truth", "Rows"]).reset_index("Rows")
