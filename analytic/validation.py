"""Score a regression on rows that it was not fitted to."""

from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from bayestwin.analytic.arguments import rows, targets
from bayestwin.analytic.distribution import Array, normal_logpdf
from bayestwin.analytic.regression import fit_regression

MAX_ENUMERATED = 14


def held_out_rmse(
    predict: Callable[[Array, Array, Array], Array], x: Array, y: Array, folds: Iterable[np.ndarray]
) -> float:
    """The root mean square error of `predict(x_train, y_train, x_test)` on each fold of rows.

    One fold is hold-out validation, and k folds that cover the rows are k-fold validation.
    """
    errors = [
        y[fold] - predict(np.delete(x, fold, 0), np.delete(y, fold), x[fold]) for fold in folds
    ]
    return float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))


def leave_p_out_scores(
    design: ArrayLike, y: ArrayLike, *, noise_variance: float, prior_variance: float
) -> Array:
    """For p = 1, …, n: the mean of log p(yᵢ | the rows kept), over all ways to leave p rows out.

    These sum to the log evidence (Fong and Holmes, 2020). There are 2ⁿ ways in all.
    """
    phi = rows("design", design)
    observed = targets(y, "design", phi)
    n = len(observed)
    if n > MAX_ENUMERATED:
        raise ValueError(f"y has {n} rows, and so 2^{n} subsets: give at most {MAX_ENUMERATED}.")

    def score(left_out: list[int]) -> float:
        # A row of zeros says nothing about w, so with every row left out this is the prior.
        kept = ~np.isin(np.arange(n), left_out)
        fit = fit_regression(
            phi * kept[:, None],
            observed * kept,
            noise_variance=noise_variance,
            prior_variance=prior_variance,
        )
        mean, sd = fit.predict_marginals(phi[left_out], noisy=True)
        return normal_logpdf(observed[left_out], mean, sd**2).mean()

    ways = (combinations(range(n), p) for p in range(1, n + 1))
    return np.array([np.mean([score(list(left_out)) for left_out in each]) for each in ways])
