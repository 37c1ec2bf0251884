"""The twins of a fit whose hyperparameters are unknown.

Each works out its priors from the raw table. At any setting θ of the hyperparameters, it gives the
density p(y, θ) and the predictions, and a PyMC model in which NUTS samples everything else.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
from numpy.typing import ArrayLike, NDArray
from pymc.distributions.transforms import Transform
from pytensor import tensor as pt
from scipy import linalg

from bayestwin.models.bases import Description, as_rows, design_matrix, polynomial_over, raw_powers
from bayestwin.models.evidence import Evidence, RegressionEvidence, gaussian_round_off
from bayestwin.models.gp import joint_log_density
from bayestwin.models.kernels import UNCOMPILED, covariance, factors, from_formula
from bayestwin.models.preprocessing import baseline_design
from bayestwin.models.regression import regression_model

Array = NDArray[np.float64]
Setting = Mapping[str, float]


class Given(NamedTuple):
    """What a twin finds at one setting. `function` and `coefficients` have a row of means and a
    row of sds: of f at the new inputs, and of the weights on the raw inputs' powers."""

    evidence: Evidence
    noise_variance: float
    function: Array
    coefficients: Array


class RegressionTwin:
    """y ~ N(m + Φw, σ²I) and w ~ N(0, αI). With v for the variance of y, and unless they are
    `given`: log σ² ~ N(log v, 10²), and α = v/χ²₁, whose log is a Moyal variable."""

    def __init__(
        self, x: ArrayLike, y: ArrayLike, x_new: ArrayLike, basis: Description, given: Setting
    ) -> None:
        self.x, self.y, self.x_new, self.basis, self.given = x, y, x_new, basis, given
        observed = np.asarray(y, dtype=float)
        self.mean = 0.0 if "prior_variance" in given else float(observed.mean())
        priors = {
            "noise_variance": pm.Normal.dist(np.log(observed.var()), np.float64(10)),
            "prior_variance": pm.Moyal.dist(np.log(observed.var()), np.float64(1)),
        }
        self.priors = {name: prior for name, prior in priors.items() if name not in given}
        self._rows = RegressionEvidence(x, y, basis, self.mean)
        self._new, self._powers = design_matrix(basis, x_new), raw_powers(basis)

    def model(self, unknown: Setting) -> pm.Model:
        variances: dict[str, Any] = {**unknown, **self.given}
        return regression_model(
            self.x, self.y, self.basis, mean=self.mean, x_new=self.x_new, noisy=False, **variances
        )

    def at(self, unknown: Setting) -> Given:
        variances, size = {**unknown, **self.given}, len(self._powers)
        w, factor = _weights(self._rows.root(size, **variances))
        return Given(
            self._rows(size, **variances),
            variances["noise_variance"],
            np.array([self.mean + self._new @ w, np.linalg.norm(self._new @ factor, axis=1)]),
            _coefficients(self._powers, w, factor, self.mean),
        )


class ProcessTwin:
    """y ~ N(ȳ + Hw, K + σ²I), with w ~ N(0, (10 sd y)²). `terms` are the degree, period and
    harmonics of H. Each value of the kernel, and σ², is log-normal unless it is `given`."""

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        x_new: ArrayLike,
        formula: str,
        given: Setting,
        terms: Sequence[Any],
    ) -> None:
        seen, self.y, self.given = as_rows(x), np.asarray(y, dtype=float), given
        points = np.vstack([seen, as_rows(x_new)])
        self.design = baseline_design(points, len(seen), *terms)
        self.mean, self.weight_sd = self.y.mean(), 10 * self.y.std()
        known = self.design[: len(seen)]
        self._start = np.linalg.lstsq(known, self.y - self.mean)[0]
        self._left = self.y - self.mean - known @ self._start
        self._powers = raw_powers(polynomial_over(seen, terms[0]))
        self.priors = {
            name: pm.Normal.dist(np.log(median), np.float64(spread))
            for name, (median, spread) in process_priors(formula, seen, self._left.var()).items()
            if name.split(".")[-1].split("[")[0] not in given
        }
        self._inputs = {name: pt.dscalar() for name in self.priors if name != "noise_variance"}
        kernel = covariance(from_formula(formula, seen.shape[1], given, self._inputs), points)
        self._kernel = pytensor.function(list(self._inputs.values()), kernel, mode=UNCOMPILED)

    def model(self, unknown: Setting) -> pm.Model:
        """(y, f) are jointly Gaussian given w. Nothing here conditions on y: the sampler does."""
        size, new, unit = self.design.shape[1], len(self.design) - len(self.y), self.y.std()
        with pm.Model() as model:
            w = pm.Normal("w", 0.0, self.weight_sd, shape=size, transform=InUnits(0.0, unit))
            start = np.full(new, self.mean)
            f = pm.Flat("f", shape=new, transform=InUnits(self.mean, unit), initval=start)
            mean, joint = np.full(len(self.design), self.mean), self._covariance(unknown)
            pm.Potential("joint", joint_log_density(mean, joint, self.y, f, (self.design, w)))
        return model

    def at(self, unknown: Setting, first_row: int = 0) -> Given | None:
        """Given the data from `first_row` on, or None if their covariance is singular."""
        design, left = self.design[first_row:], self._left[first_row:]
        joint = self._covariance(unknown)[first_row:, first_row:]
        count, size = len(left), design.shape[1]
        norm = np.linalg.norm(joint[:count, :count], 1)
        lower, failed = linalg.lapack.dpotrf(joint[:count, :count], lower=1)
        if failed:
            return None
        table = np.column_stack([design[:count], left, joint[:count, count:]])
        table, cross = np.hsplit(linalg.solve_triangular(lower, table, lower=True), [size + 1])
        # The unknown is the step from the least-squares weights, whose prior is about −start.
        prior = np.column_stack([np.eye(size), -self._start]) / self.weight_sd
        root = np.asarray(np.linalg.qr(np.vstack([table, prior]), mode="r"))
        *widths, misfit = np.abs(np.diag(root))
        volume = np.log(np.diag(lower)).sum() + np.log(self.weight_sd * np.array(widths)).sum()
        value = -0.5 * (misfit**2 + count * np.log(2 * np.pi)) - volume
        error = gaussian_round_off(lower, norm, misfit, 2 * np.abs(self.y))

        # Given the step, f is a Gaussian whose mean moves by `reach` times that step.
        step, factor = _weights(root)
        reach = design[count:] - cross.T @ table[:, :size]
        mean = self.mean + design[count:] @ self._start + cross.T @ table[:, size]
        variance = np.maximum(np.diag(joint)[count:] - (cross**2).sum(axis=0), 0.0)
        sd = np.sqrt(variance + ((reach @ factor) ** 2).sum(axis=1))
        return Given(
            Evidence(float(value), error),
            {**unknown, **self.given}["noise_variance"],
            np.array([mean + reach @ step, sd]),
            _coefficients(self._powers, self._start + step, factor, self.mean),
        )

    def _covariance(self, unknown: Setting) -> Array:
        """Of y and then f, given w."""
        joint = self._kernel(*(unknown[name] for name in self._inputs))
        joint[np.diag_indices(len(self.y))] += {**unknown, **self.given}["noise_variance"]
        return joint


def process_priors(formula: str, x: Array, left: float) -> dict[str, tuple[float, float]]:
    """For each value, its median and the sd of its log. `left` is the variance of y about its
    least-squares trend and season."""
    priors = {"noise_variance": (left / 4, 3.0)}
    for place, kind, leads in factors(formula):
        if leads:
            priors[f"{place}variance"] = left / float(np.mean(x**2) if kind == "linear" else 1), 2.0
        if kind == "rational-quadratic":
            priors[f"{place}shape"] = 1.0, 1.0
        if kind == "periodic":
            priors[f"{place}lengthscale"] = 1.0, 1.0
        elif kind != "linear":
            for i, span in enumerate(np.ptp(x, axis=0)):
                priors[f"{place}lengthscale" + f"[{i}]" * (x.shape[1] > 1)] = span / 4, 1.0
    return priors


def log_prior(priors: Mapping[str, Any], logs: Mapping[str, Array]) -> Array:
    """By PyMC, at many settings. `logs` has the logs of the values, by name."""
    terms = (pm.logp(priors[name], values).eval(mode=UNCOMPILED) for name, values in logs.items())
    return np.asarray(sum(terms))


class InUnits(Transform):
    """The sampler sees (value − origin)/unit, so that y's units do not matter to its start."""

    name = "in_units"

    def __init__(self, origin: float, unit: float) -> None:
        self.origin, self.unit = np.float64(origin), np.float64(unit)

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value - self.origin) / self.unit

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.origin + self.unit * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.full_like(value, np.log(self.unit))


def _weights(root: Array) -> tuple[Array, Array]:
    """The mean of w and a factor of its covariance, if −2 log p(w) is ‖root (w, −1)‖² +
    constant."""
    size = len(root) - 1
    right = np.column_stack([root[:size, size], np.eye(size)])
    solved = linalg.solve_triangular(root[:size, :size], right)
    return solved[:, 0], solved[:, 1:]


@np.errstate(all="ignore")
def _coefficients(powers: Array, w: Array, factor: Array, mean: float) -> Array:
    size = len(powers)
    means = powers @ w[:size] + mean * np.eye(size)[0]
    return np.array([means, np.linalg.norm(powers @ factor[:size], axis=1)])
