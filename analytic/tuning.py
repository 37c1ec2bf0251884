"""Choose hyperparameters by maximising the evidence (type II maximum likelihood)."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, optimize

from bayestwin.analytic.arguments import fits_in_square, positive, rows, targets
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gp import GaussianProcess, Mean, SingularKernelError, fitter
from bayestwin.analytic.integrated import NOISE
from bayestwin.analytic.kernels import Kernel
from bayestwin.analytic.regression import Regression, compress, isotropic_prior
from bayestwin.analytic.spectral import Spectrum

# Rival optima are compared on this many rows, and only the winner is climbed on all of them.
SCOUTING_ROWS = 300
# Climbs start with the logs of the length scales, and of the noise variance, moved by these.
START_SHIFTS = ((0, 0), (-2, -2), (-4, -4), (1, 1))
REACH = float(np.log(1e6))


class TunedRegression(NamedTuple):
    """`at_limit` names the values that the evidence would push past the range searched."""

    fit: Regression
    noise_variance: float
    prior_variance: float
    at_limit: tuple[str, ...]


class TunedGP(NamedTuple):
    """The chosen values are `fit.kernel` and `fit.noise_variance`."""

    fit: GaussianProcess
    at_limit: tuple[str, ...]
    converged: bool


def tune_regression(
    design: ArrayLike,
    y: ArrayLike,
    *,
    noise_variance: float | None = None,
    prior_variance: float | None = None,
) -> TunedRegression:
    """Fit a regression, choosing by the evidence whichever of σ² and α is left out.

    The rows are read once, and the search is relative to the size of y, so its units do not matter.

    Args:
        design: Φ, with one row for each y.
        y: The observations.
        noise_variance: σ².
        prior_variance: α, for w ~ N(0, αI).
    """
    phi = rows("design", design)
    observed = targets(y, "design", phi)
    count, size = phi.shape
    fits_in_square("design", size, "use fewer columns, or a Gaussian process")
    unit = Regression(((phi, observed),), compress(phi, observed), 1.0, None)
    power = float(np.mean(observed**2)) or 1.0
    column_powers = (unit.compressed[:, :-1] ** 2).sum(axis=0)
    column_powers = column_powers[column_powers > 0] if column_powers.any() else np.ones(1)
    least_noise = 1e-20 * power

    singular, _, along, outside = Spectrum.of(unit.compressed)
    spectrum, pull = singular**2, along**2

    def misfit(ratio: Array) -> Array:
        """yᵀ(I + ΦΦᵀ α/σ²)⁻¹y, for each `ratio` α/σ²."""
        return outside + (pull / (1 + np.multiply.outer(ratio, spectrum))).sum(axis=-1)

    def log_evidence(noise: Array, prior: Array) -> Array:
        ratio = prior / noise
        volume = count * np.log(noise) + np.log1p(np.multiply.outer(ratio, spectrum)).sum(axis=-1)
        return -0.5 * (volume + misfit(ratio) / noise)

    def at_ratio(ratio: Any) -> tuple[Array, Array]:
        """With α/σ² held at `ratio`, the best σ² is the mean misfit."""
        noise = np.maximum(misfit(ratio) / count, least_noise)
        return noise, ratio * noise

    # Each case leaves one number to search for; `values` turns it into (σ², α).
    values: Callable[[Any], tuple[Any, Any]]
    ratios = 1e-6 / column_powers.max(), 1e22 * count / column_powers.min()
    noise = 0.0 if noise_variance is None else positive(NOISE, noise_variance)
    prior = 0.0
    if prior_variance is not None:
        prior = positive("prior_variance", prior_variance, infinity=True)
    if prior and (noise or prior == np.inf):
        unbiased = max(outside / max(count - size, 1), least_noise)
        values, span = (lambda _: (noise or unbiased, prior)), None
    elif prior:
        values, span = (lambda t: (t, prior)), (least_noise, 10 * count * power)
    elif noise:
        values, span = (lambda t: (noise, t)), (ratios[0] * noise, ratios[1] * power)
    else:
        values, span = at_ratio, ratios

    t, at_edge = _search(lambda t: log_evidence(*values(t)), *span) if span else (0.0, False)
    chosen_noise, chosen_prior = values(t)
    at_limit = {
        NOISE: not noise and (chosen_noise < 10 * least_noise or (at_edge and bool(prior))),
        "prior_variance": at_edge and not prior,
    }
    names = tuple(name for name, reached in at_limit.items() if reached)
    noise, prior = float(chosen_noise), float(chosen_prior)
    best = replace(unit, noise_variance=noise, prior=isotropic_prior(size, prior))
    return TunedRegression(best.checked(), noise, prior, names)


def _search(score: Callable[[Any], Array], low: float, high: float) -> tuple[float, bool]:
    """The best point of ever finer logarithmic scans, and whether `low` or `high` is as good."""
    shares, at_ends = np.linspace(0, 1, 120), None
    for _ in range(5):
        grid = low * (high / low) ** shares
        scores = np.fmax(score(grid), -np.inf)  # NaN counts as the worst.
        best, at_ends = (
            int(scores.argmax()),
            max(scores[0], scores[-1]) if at_ends is None else at_ends,
        )
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(grid[best]), bool(at_ends > scores[best] - 1e-6)


def tune_gp(
    x: ArrayLike,
    y: ArrayLike,
    kernel: Kernel,
    *,
    noise_variance: float | None = None,
    fixed: Collection[str] = (),
    mean: Mean = 0.0,
    jitter: float = 0.0,
) -> TunedGP:
    """Fit a GP, choosing its hyperparameters by the evidence. The climb is local, from a few length
    scales and noises.

    Args:
        x: As for `fit_gp`.
        y: As for `fit_gp`.
        kernel: Its own values start the search, which stays within a factor of a million of them,
            so give them the right order of size.
        noise_variance: σ². If it is left out, it is chosen too.
        fixed: The names of those of the kernel's `parameters` that are held fixed.
        mean: As for `fit_gp`.
        jitter: As for `fit_gp`.
    """
    inputs = rows("x", x)
    observed = targets(y, "x", inputs)
    fits_in_square("x", len(inputs), "use fewer rows, or regression on a basis")
    fixed = [fixed] if isinstance(fixed, str) else fixed
    kernel.with_parameters(dict.fromkeys(fixed, 1.0))  # Refuses a name that it does not have.
    start = {name: value for name, value in kernel.parameters.items() if name not in fixed}
    if noise_variance is None:
        start[NOISE] = 0.1 * (float(np.var(observed)) or float(kernel.diagonal(inputs).mean()))

    def on(kept: NDArray[np.intp] | slice) -> Callable[[Array], GaussianProcess]:
        """The fit to those rows, given the logs of the values over their starting values."""
        fit = fitter(inputs[kept], observed[kept], mean, jitter)

        def at(steps: Array) -> GaussianProcess:
            values = {name: start[name] * np.exp(t) for name, t in zip(start, steps, strict=True)}
            noise = values.pop(NOISE, noise_variance)
            return fit(kernel.with_parameters(values), noise)

        return at

    whole = on(slice(None))
    if not start:
        return TunedGP(whole(np.zeros(0)), (), True)
    scouting = on(np.sort(np.random.default_rng(0).permutation(len(observed))[:SCOUTING_ROWS]))
    is_length = np.array(["lengthscale" in name for name in start])
    is_noise = np.array([name == NOISE for name in start])
    starts = np.unique([a * is_length + b * is_noise for a, b in START_SHIFTS], axis=0)
    climbs = [_climb(scouting, list(start), steps, 40, 1e-6) for steps in starts]
    winner = min(climbs, key=lambda climb: climb.fun).x
    # The more a step costs, the more it must gain: 0.01 in the log evidence at 5,000 rows.
    least_gain = max(1e-10, 2e-6 * (len(observed) / 5000) ** 2)
    best = _climb(whole, list(start), winner, 300, least_gain)
    at_limit = tuple(name for name, t in zip(start, best.x, strict=True) if abs(t) > REACH - 1e-3)
    return TunedGP(whole(best.x), at_limit, bool(best.success))


def evidence_slopes(fit: GaussianProcess, names: Collection[str]) -> Array:
    """∂ log p(y)/∂ log θ = ½ aᵀDa − ½ tr(L⁻¹DL⁻ᵀ), with D = ∂C/∂log θ and a = C⁻¹(y − m)."""
    a, slopes, white = fit.coefficients, [], fit.noise_variance + fit.jitter
    # For D = I, the trace is the sum of the leave-one-out precisions.
    of_white = a @ a - fit.precisions.sum() if {NOISE, "variance"} & set(names) else np.nan
    for name in names:
        if name == NOISE:
            slopes.append(fit.noise_variance * of_white)
        elif name == "variance":  # D is C without its white noise.
            slopes.append(a @ fit.residual - len(a) - white * of_white)
        else:
            derivative = fit.kernel.derivative(fit.x, name).T
            gain = a @ derivative @ a
            whitened, _ = linalg.lapack.dsygst(derivative, fit.lower, lower=1, overwrite_a=1)
            slopes.append(gain - np.trace(whitened))
    return np.array(slopes) / 2


def _climb(
    fit: Callable[[Array], GaussianProcess],
    names: list[str],
    steps: Array,
    most: int,
    least_gain: float,
) -> optimize.OptimizeResult:
    """L-BFGS on the log evidence, for `most` fits or until a row gains under `least_gain`."""
    seen: dict[bytes, float] = {}
    spread = 0.0

    def loss(steps: Array) -> tuple[float, Array]:
        nonlocal spread
        try:
            tried = fit(steps)
        except SingularKernelError:
            # Worse than anything seen, so that the line search backs away; inf would end it.
            return max(seen.values(), default=np.inf) + 1, np.zeros(len(steps))
        # Per row and in units of y's spread, so that the stopping rule is the same at any scale.
        spread = spread or tried.residual.std() or 1.0
        value = -tried.log_evidence / len(tried.y) - np.log(spread)
        seen[steps.tobytes()] = value
        return value, -evidence_slopes(tried, names) / len(tried.y)

    bounds = [(-REACH, REACH)] * len(steps)
    options = {"maxfun": most, "gtol": 1e-6, "ftol": least_gain}
    found = optimize.minimize(loss, steps, jac=True, bounds=bounds, options=options)
    # After a line search that fails, SciPy gives the last good point with the last value tried.
    found.fun = seen.get(found.x.tobytes(), np.inf)
    return found
