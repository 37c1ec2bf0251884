"""Slips in the last steps of a Gaussian formula: its noise, its scaling, its matrices, its sign."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from bayestwin.analytic import Gaussian
from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.claims.kinds.gaussian import Normal
from bayestwin.comparisons.claims.kinds.scipy_frozen import Frozen
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.repairs import Repair
from bayestwin.comparisons.findings.slips import Slip, Suspect

RANK = 4
MOST_DIMENSIONS = 300
# For each slip: the mean and covariance with that slip undone, and what to say if they then fit.
Changes = Iterator[tuple[Array, Array, Suspect]]


def repairs(mismatch: Mismatch) -> Iterator[Repair[Suspect]]:
    claimed = mismatch.claimed
    if isinstance(claimed, Normal) and claimed.dimension <= MOST_DIMENSIONS:
        mean, covariance = claimed.moments
    elif isinstance(claimed, Frozen) and claimed.family.name in ("norm", "t"):
        mean, covariance = claimed.parameters["loc"], np.diag(claimed.parameters["scale"] ** 2)
    else:
        return
    for slips in (
        _noise,
        _scaling,
        _powers,
        *([_matrices] if claimed.joint and len(mean) > 1 else []),
    ):
        with suppress(np.linalg.LinAlgError):
            for new_mean, new_covariance, suspect in slips(mismatch, mean, covariance):
                if repaired := _like(claimed, new_mean, new_covariance):
                    yield mismatch.in_formula(suspect, repaired)


def _like(claimed: Claimed, mean: Array, covariance: Array) -> Claimed | None:
    if not (np.diag(covariance) > 0).all():
        return None
    if isinstance(claimed, Frozen):
        scale = np.sqrt(np.diag(covariance))
        return Frozen(claimed.family, claimed.parameters | {"loc": mean, "scale": scale})
    with suppress(ValueError):
        return Normal(Gaussian(mean, covariance))
    return None


def _noise(mismatch: Mismatch, mean: Array, c: Array) -> Changes:
    for name, sd in mismatch.constants.noise_sd.items():
        noise, extra = f"the noise variance of {name} ({sd**2:.4g})", sd**2 * np.eye(len(c))
        short, over = (f"Your variance is {way} by {noise}" for way in ("short", "over"))
        yield mean, c + extra, Suspect.of(short, Slip.NOISE_LEFT_OUT, entry=mismatch.entry.title)
        yield mean, c - extra, Suspect.of(over, Slip.NOISE_TWICE)


def _scaling(mismatch: Mismatch, mean: Array, c: Array) -> Changes:
    yield -mean, c, Suspect.of("Your mean is the opposite of the model's", Slip.SIGN)
    slip = Slip.SCALING_NOT_UNDONE
    for name, data in mismatch.constants.observed.items():
        if data.size > 1:
            observation = f"Your mean is the model's less the mean of {name}"
            yield mean + data.mean(), c, Suspect.of(observation, Slip.CENTRING_NOT_UNDONE)
            for sd in (data.std(), data.std(ddof=1)):
                observation = f"Your sd is the model's divided by the sd of {name} ({sd:.4g})"
                for moved in (mean, mean * sd, mean * sd + data.mean()):
                    yield moved, c * sd**2, Suspect.of(observation, slip)
            # Within Monte Carlo error, a factor so near 1 would often fit by chance.
            if (n := len(data)) > 1 and mismatch.comparison.check.status == "fail":
                yield (
                    mean,
                    c * n / (n - 1),
                    Suspect.of("Your variance is (n − 1)/n of the model's", Slip.N_FOR_N_LESS_1),
                )
                yield (
                    mean,
                    c * (n - 1) / n,
                    Suspect.of("Your variance is n/(n − 1) of the model's", Slip.N_LESS_1_FOR_N),
                )


def _powers(mismatch: Mismatch, mean: Array, c: Array) -> Changes:
    sd = np.sqrt(np.diag(c))
    for power, observation, slip in (
        (1 / 2, "Your sd is the model's variance", Slip.VARIANCE_FOR_SD),
        (2, "Your variance is the model's sd", Slip.SD_FOR_VARIANCE),
        (-1, "Your variance is the model's precision", Slip.PRECISION_FOR_VARIANCE),
        (-1 / 2, "Your sd is the model's precision", Slip.PRECISION_FOR_SD),
    ):
        yield mean, c * np.outer(sd, sd) ** (power - 1), Suspect.of(observation, slip)


def _matrices(mismatch: Mismatch, mean: Array, c: Array) -> Changes:
    scales = np.outer(np.sqrt(np.diag(c)), np.sqrt(np.diag(c)))
    correlation, exact = c / scales, mismatch.comparison.exact
    if exact and np.allclose(correlation, np.eye(len(c))):
        observation = (
            f"Your formula has the variances of {mismatch.entry.title} but none of its correlations"
        )
        theirs = exact.covariance / np.outer(exact.sd, exact.sd)
        yield mean, theirs * scales, Suspect.of(observation, Slip.ONLY_DIAGONAL)
    if (correlation > -1e-12).all():
        slip = Slip.KERNEL_CONVENTION
        for power in (4, 2, 1 / 2, 1 / 4):
            observation = f"The model's correlations are yours to the power {power:g}"
            yield mean, np.abs(correlation) ** power * scales, Suspect.of(observation, slip)
    slip = Slip.CHOLESKY_TRANSPOSED
    # If c is LᵀL, its triangular factor taken from the bottom up is L.
    lower = np.linalg.cholesky(c[::-1, ::-1])[::-1, ::-1].T
    yield (
        mean,
        lower @ lower.T,
        Suspect.of("Your covariance is LᵀL, where the model's is LLᵀ", slip),
    )
    lower = np.linalg.cholesky(c)
    yield (
        mean,
        lower.T @ lower,
        Suspect.of("The model's covariance is LᵀL, where yours is LLᵀ", slip),
    )
    values, vectors = np.linalg.eigh(c)
    suspect = Suspect.of(
        "Your covariance is the inverse of the model's", Slip.PRECISION_FOR_COVARIANCE
    )
    yield mean, vectors / values @ vectors.T, suspect
