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
from bayestwin.comparisons.explain.suspect import Suspect

RANK = 4
MOST_DIMENSIONS = 300
# For each slip: the mean and covariance with that slip undone, and what to say if they then fit.
Repairs = Iterator[tuple[Array, Array, Suspect]]


def causes(mismatch: Mismatch) -> Iterator[Suspect]:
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
                repaired = _like(claimed, new_mean, new_covariance)
                if repaired and mismatch.removed_by(repaired):
                    yield suspect


def _like(claimed: Claimed, mean: Array, covariance: Array) -> Claimed | None:
    if not (np.diag(covariance) > 0).all():
        return None
    if isinstance(claimed, Frozen):
        scale = np.sqrt(np.diag(covariance))
        return Frozen(claimed.family, claimed.parameters | {"loc": mean, "scale": scale})
    with suppress(ValueError):
        return Normal(Gaussian(mean, covariance))
    return None


def _noise(mismatch: Mismatch, mean: Array, c: Array) -> Repairs:
    latent = f"is it for the latent function, where {mismatch.entry.title} is a noisy observation?"
    twice = "was the noise added twice, or added to a latent function?"
    for name, sd in mismatch.constants.noise_sd.items():
        noise, extra = f"the noise variance of {name} ({sd**2:.4g})", sd**2 * np.eye(len(c))
        yield mean, c + extra, Suspect(f"Your variance is short by {noise}", latent)
        yield mean, c - extra, Suspect(f"Your variance is over by {noise}", twice)


def _scaling(mismatch: Mismatch, mean: Array, c: Array) -> Repairs:
    yield -mean, c, Suspect("Your mean is the opposite of the model's", "is a sign wrong?")
    question = "was the data's scaling not undone?"
    for name, data in mismatch.constants.observed.items():
        if data.size > 1:
            observation = f"Your mean is the model's less the mean of {name}"
            yield mean + data.mean(), c, Suspect(observation, "was the data's centring not undone?")
            for sd in (data.std(), data.std(ddof=1)):
                observation = f"Your sd is the model's divided by the sd of {name} ({sd:.4g})"
                for moved in (mean, mean * sd, mean * sd + data.mean()):
                    yield moved, c * sd**2, Suspect(observation, question)
            # Within Monte Carlo error, a factor so near 1 would often fit by chance.
            if (n := len(data)) > 1 and mismatch.comparison.check.status == "fail":
                yield (
                    mean,
                    c * n / (n - 1),
                    Suspect("Your variance is (n − 1)/n of the model's", "was n used for n − 1?"),
                )
                yield (
                    mean,
                    c * (n - 1) / n,
                    Suspect("Your variance is n/(n − 1) of the model's", "was n − 1 used for n?"),
                )


def _powers(mismatch: Mismatch, mean: Array, c: Array) -> Repairs:
    sd = np.sqrt(np.diag(c))
    for power, suspect in (
        (
            1 / 2,
            Suspect(
                "Your sd is the model's variance", "was a variance used as a standard deviation?"
            ),
        ),
        (
            2,
            Suspect(
                "Your variance is the model's sd", "was a standard deviation used as a variance?"
            ),
        ),
        (
            -1,
            Suspect(
                "Your variance is the model's precision", "was a precision used as a variance?"
            ),
        ),
        (
            -1 / 2,
            Suspect(
                "Your sd is the model's precision", "was a precision used as a standard deviation?"
            ),
        ),
    ):
        yield mean, c * np.outer(sd, sd) ** (power - 1), suspect


def _matrices(mismatch: Mismatch, mean: Array, c: Array) -> Repairs:
    scales = np.outer(np.sqrt(np.diag(c)), np.sqrt(np.diag(c)))
    correlation, exact = c / scales, mismatch.comparison.exact
    if exact and np.allclose(correlation, np.eye(len(c))):
        observation = (
            f"Your formula has the variances of {mismatch.entry.title} but none of its correlations"
        )
        theirs = exact.covariance / np.outer(exact.sd, exact.sd)
        yield mean, theirs * scales, Suspect(observation, "was only the diagonal kept?")
    if (correlation > -1e-12).all():
        question = (
            "do the two kernels follow different conventions, with another factor in the exponent "
            "or length scale?"
        )
        for power in (4, 2, 1 / 2, 1 / 4):
            observation = f"The model's correlations are yours to the power {power:g}"
            yield mean, np.abs(correlation) ** power * scales, Suspect(observation, question)
    question = "was a Cholesky factor transposed?"
    # If c is LᵀL, its triangular factor taken from the bottom up is L.
    lower = np.linalg.cholesky(c[::-1, ::-1])[::-1, ::-1].T
    yield (
        mean,
        lower @ lower.T,
        Suspect("Your covariance is LᵀL, where the model's is LLᵀ", question),
    )
    lower = np.linalg.cholesky(c)
    yield (
        mean,
        lower.T @ lower,
        Suspect("The model's covariance is LᵀL, where yours is LLᵀ", question),
    )
    values, vectors = np.linalg.eigh(c)
    suspect = Suspect(
        "Your covariance is the inverse of the model's", "was a precision used as a covariance?"
    )
    yield mean, vectors / values @ vectors.T, suspect
