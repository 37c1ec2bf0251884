"""Predictions for rows that are held out, from the peak of the twin's own density."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike, NDArray
from pytensor.compile.mode import Mode

from bayestwin.models.bases import Description, design_matrix

Array = NDArray[np.float64]
# Past this condition number, round-off leaves too little of a peak to compare.
WORST_CONDITION = 1e12


class Peaks:
    """Regression on some of the rows. With α = inf, its peak is the maximum likelihood."""

    def __init__(self, x: ArrayLike, y: ArrayLike, basis: Description) -> None:
        self.y, self.design = np.asarray(y, dtype=float), design_matrix(basis, x)
        with pm.Model() as self.model:
            kept = pm.Data("kept", np.ones(len(self.y)))
            noise_sd = pm.math.sqrt(pm.Data("noise_variance", np.ones(())))
            prior_sd = pm.math.sqrt(pm.Data("prior_variance", np.ones(())))
            w = pm.Normal("w", 0.0, prior_sd, shape=self.design.shape[1])
            noisy = pm.Normal.dist(pm.math.dot(self.design, w), noise_sd)
            pm.Potential("y", kept * pm.logp(noisy, self.y))
        mode = Mode(linker="py", optimizer="fast_compile")
        self.gradient = self.model.compile_dlogp(mode=mode)

    def fits(self, kept: ArrayLike, **variances: float) -> tuple[Array, Array]:
        """For the first 1, 2, … columns: f at every row, and the condition number of the peak.

        The gradient is linear, so its values at 0 and one step along each axis say where it is 0.
        """
        data = {"kept": kept, **variances}
        pm.set_data({k: np.asarray(v, dtype=float) for k, v in data.items()}, self.model)
        size = self.design.shape[1]
        slope, *stepped = (self.gradient({"w": w}) for w in np.eye(size + 1, size, -1))
        curvature = slope - np.array(stepped)
        f, conditions = np.full((size, len(self.y)), np.nan), np.empty(size)
        for k in range(1, size + 1):
            # Each entry is a sum over the rows, and carries the round-off of all of them.
            conditions[k - 1] = np.linalg.cond(curvature[:k, :k]) * len(self.y)
            if conditions[k - 1] < WORST_CONDITION:
                f[k - 1] = self.design[:, :k] @ np.linalg.solve(curvature[:k, :k], slope[:k])
        return f, conditions

    def held_out_rmse(self, folds: NDArray[np.bool_], **variances: float) -> tuple[Array, Array]:
        """The error by number of columns, and its condition. Each row of `folds` marks a fold."""
        squares, worst = np.zeros((2, self.design.shape[1]))
        for fold in folds:
            f, conditions = self.fits(~fold, **variances)
            squares, worst = squares + (f - self.y) ** 2 @ fold, np.maximum(worst, conditions)
        return np.sqrt(squares / folds.sum()), worst
