"""The closed forms against scikit-learn's."""

import timeit

import numpy as np
import pandas as pd
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import BayesianRidge

from bayestwin import analytic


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


TASKS = {
    "Regression of degree 10: tune, and predict": (regression, (30, 10_000, 1_000_000)),
    "GP: the evidence, and the sd at 200 points": (process, (30, 1000, 5000)),
    "The same, with the whole covariance": (joint_process, (30, 1000)),
    "GP: tune three values": (tuned_process, (30, 1000)),
}


def tables():
    rows = []
    for title, (task, counts) in TASKS.items():
        for count in counts:
            repeat = 30 if count < 1000 else 3
            ours, theirs = (min(timeit.repeat(f, number=1, repeat=repeat)) for f in task(count))
            rows.append((title, count, theirs / ours))
    columns = ["Task", "Rows", "scikit-learn's time, over ours"]
    yield "scikit-learn", pd.DataFrame(rows, columns=columns).set_index("Task")
