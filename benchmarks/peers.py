"""The closed forms against scikit-learn's, and calibration against simuk's.

python benchmarks/peers.py
"""

import timeit

import numpy as np
import pandas as pd
import simuk
from measure import timed
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import BayesianRidge
from speed import problem

from bayestwin import analytic
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.calibration.replicates import Job, replicate


def data(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (rows, 1))
    return x, np.sin(3 * x[:, 0]) + rng.normal(0, 0.1, rows), np.linspace(-1, 1, 200)[:, None]


def regression(rows):
    """Degree 10: choose both variances by the evidence, and predict with error bars."""
    x, y, new = data(rows)
    design, new = (analytic.PolynomialBasis(10, -1, 1)(points) for points in (x, new))
    return (
        lambda: analytic.tune_regression(design, y).fit.predict_marginals(new, noisy=True),
        lambda: BayesianRidge(fit_intercept=False).fit(design, y).predict(new, return_std=True),
    )


def process(rows, joint=False):
    """A given kernel: the evidence, and the predictive sd at 200 points."""
    x, y, new = data(rows)

    def ours():
        fit = analytic.fit_gp(x, y, analytic.Matern52(1.0, 0.5), noise_variance=0.01)
        spread = fit.predict(new).covariance if joint else fit.predict_marginals(new).sd
        return fit.log_evidence, spread

    def theirs():
        gp = GaussianProcessRegressor(kernels.Matern(0.5, nu=2.5), alpha=0.01, optimizer=None)
        _, spread = gp.fit(x, y).predict(new, return_std=not joint, return_cov=joint)
        return gp.log_marginal_likelihood_value_, spread

    for a, b in zip(ours(), theirs(), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-7)
    return ours, theirs


def joint_process(rows):
    """The same, with the predictive's whole covariance."""
    return process(rows, joint=True)


def tuned_process(rows):
    """Choose the variance, length scale and noise by the evidence."""
    x, y, _ = data(rows)
    kernel = 1.0 * kernels.Matern(0.5, nu=2.5) + kernels.WhiteKernel(0.1)
    return (
        lambda: analytic.tune_gp(x, y, analytic.Matern52(1.0, 0.5)),
        lambda: GaussianProcessRegressor(kernel).fit(x, y),
    )


def calibration(ours=200, theirs=20):
    """Seconds a fit of 4 × 1,000 draws to data from the prior. Both include their compiling."""
    jobs = [Job("olympic", lambda: Case(*problem()), Settings(), "prior", i) for i in range(ours)]
    study = simuk.SBC(problem()[0], num_simulations=theirs, seed=0, progress_bar=False)
    their_seconds = timed(study.run_simulations)[0]
    return timed(lambda: list(map(replicate, jobs)))[0] / ours, their_seconds / theirs


def main():
    sizes = {
        regression: (30, 10_000, 1_000_000),
        process: (30, 1000, 5000),
        joint_process: (30, 1000),
        tuned_process: (30, 1000),
    }
    rows = {
        (task.__name__, count): [min(timeit.repeat(f, number=1, repeat=5)) for f in task(count)]
        for task, counts in sizes.items()
        for count in counts
    }
    rows["calibration", 27] = calibration()
    table = pd.DataFrame(rows, ["bayestwin", "peer"]).T
    print(table.assign(ratio=table.peer / table.bayestwin).round(4))


if __name__ == "__main__":
    main()
