"""Bad input gets one ValueError that names the argument."""

import numpy as np
import pytest

from bayestwin import analytic as an
from bayestwin.analytic.intercept import fit_intercept
from bayestwin.analytic.validation import leave_p_out_scores

X, Y, NAN = [1.0, 2.0, 4.0], [0.5, 1.0, 0.7], [0.5, np.nan, 0.7]
DESIGN = an.PolynomialBasis(1)(X)
VARIANCES = {"noise_variance": 0.1, "prior_variance": 2.0}
MANY = np.arange(5001.0)


def regression(design=DESIGN, y=Y, **changes):
    return an.fit_regression(design, y, **{**VARIANCES, **changes})


def gp(x=X, y=Y, **changes):
    return an.fit_gp(x, y, **{"kernel": an.Matern32(), "noise_variance": 0.1, **changes})


REFUSALS = {
    "y contains NaN.*row 1": lambda: regression(y=NAN),
    "y contains .* masked": lambda: regression(y=np.ma.masked_greater(Y, 0.9)),
    "design contains NaN": lambda: regression(NAN),
    "design is empty": lambda: regression([], []),
    "y is not an array of real numbers": lambda: regression(y=["a", "b", "c"]),
    r"y has shape \(2,\) and design has 3": lambda: regression(y=Y[:2]),
    r"y has shape \(3, 1\)": lambda: regression(y=np.c_[Y]),
    "noise_variance is 0": lambda: regression(noise_variance=0),
    "noise_variance is nan": lambda: regression(noise_variance=np.nan),
    "prior_variance is -1": lambda: regression(prior_variance=-1),
    "either prior_variance": lambda: regression(prior_variance=None),
    "prior is .* 2 column": lambda: regression(prior_variance=None, prior=an.Gaussian(0, 1)),
    "design has columns that are linearly dependent": lambda: regression(
        np.c_[X, X], prior_variance=np.inf
    ),
    "design without row 0": lambda: regression(
        DESIGN[:2], Y[:2], prior_variance=np.inf
    ).leave_one_out(),
    r"design has shape \(3,\), but the model has 2": lambda: regression().predict(X),
    "use predict_marginals": lambda: regression().predict(np.c_[MANY, MANY], noisy=True),
    "x contains NaN": lambda: gp(NAN),
    "x is not an array of real numbers": lambda: gp(np.arange(3).astype("datetime64[D]")),
    "noise_variance is -0.1": lambda: gp(noise_variance=-0.1),
    "jitter is -1": lambda: gp(jitter=-1),
    "y has two values, 0.5 and 0.7, at the same x": lambda: gp(
        [1, 2, 1], noise_variance=0, jitter=1e-9
    ),
    "singular.*jitter": lambda: gp([1, 2, 1], [3, 4, 3], noise_variance=0),
    "x needs a 5,001 × 5,001 matrix": lambda: gp(MANY, MANY),
    "x needs .* use predict_marginals": lambda: gp().predict(MANY),
    "kernel is 'rbf'": lambda: gp(kernel="rbf"),
    "mean gave 3 values": lambda: gp(mean=Y),
    "lengthscale has 2 values and x has 1": lambda: gp(kernel=an.Matern12(1, (1, 2))),
    "variance is 0": lambda: an.SquaredExponential(0),
    "period is -1": lambda: an.Periodic(period=-1),
    "combine kernels only": lambda: an.Linear() * 2,
    "no parameter 'period'.*variance, lengthscale": lambda: an.tune_gp(
        X, Y, an.Matern32(), fixed=["period"]
    ),
    "degree is 1.5": lambda: an.PolynomialBasis(1.5),
    "low is 3.0 and high is 3.0": lambda: an.PolynomialBasis(1, 3, 3),
    "trend_degree is 3": lambda: an.fit_preprocessing(X, Y, trend_degree=3),
    "period cannot be seen": lambda: an.fit_preprocessing(X, Y, period=1.0),
    "noise_shape is 0": lambda: an.fit_unknown_noise(
        DESIGN, Y, prior_variance_ratio=1, noise_shape=0, noise_scale=1
    ),
    "covariance is not symmetric and positive": lambda: an.Gaussian([0, 0], [[1, 2], [2, 1]]),
    "mean has shape": lambda: an.Gaussian([0, 0], np.eye(3)),
    "slope contains NaN": lambda: fit_intercept(X, Y, slope=np.nan, **VARIANCES),
    "y has 20 rows": lambda: leave_p_out_scores(MANY[:20], MANY[:20], **VARIANCES),
    "1 to 3 dimensions": lambda: an.integrate_density(np.sum, [0] * 4, [1] * 4),
}


@pytest.mark.parametrize(("message", "call"), REFUSALS.items(), ids=list(REFUSALS))
def test_refusal(message, call):
    with pytest.raises(ValueError, match=message):
        call()
