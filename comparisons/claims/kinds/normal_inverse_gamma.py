"""SciPy's `normal_inverse_gamma`, over (mean, variance)."""

from typing import Any

import numpy as np

from bayestwin.analytic import Gaussian, NormalInverseGamma
from bayestwin.comparisons.claims.kinds.own import Own


def shape_of(given: Any) -> tuple[int, ...] | None:
    return (2,) if type(given).__name__ == "normal_inverse_gamma_frozen" else None


def adapt(given: Any, shape: tuple[int, ...]) -> Own:
    """SciPy does not show the parameters, so they are read off the log density, which is
    −(a + 3/2) log v − b/v − λ(x − μ)²/2v and a constant."""
    xs, vs = given.rvs(64, random_state=np.random.default_rng(0))
    x, step, v = np.median(xs), np.subtract(*np.quantile(xs, [0.9, 0.1])), np.median(vs)
    below, at, above = given.logpdf(x + step * np.array([-1, 0, 1]), v)
    bend = 2 * at - below - above
    mu, weight = x + step * (above - below) / (2 * bend), v * bend / step**2
    halved, at, doubled = given.logpdf(mu, v * np.array([0.5, 1, 2]))
    b = 2 * v * (2 * at - halved - doubled)
    a = (halved - at + b / v) / np.log(2) - 1.5
    return Own(NormalInverseGamma(Gaussian([mu], [[1 / weight]]), a, b))
