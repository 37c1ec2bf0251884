"""How two sets of moments differ, in words, and the slips that would make them differ so."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.hints.constants import ModelConstants

# For each slip: the covariance with that slip undone, and what to say if it then fits.
Slips = Iterator[tuple[Array, str]]
TWICE = "added twice, or added to a latent function"


@dataclass(frozen=True)
class Moments:
    """`covariance` has NaN where nothing is known. `owner` says whose moments these are."""

    owner: str
    mean: Array
    covariance: Array

    @property
    def variance(self) -> Array:
        return np.diag(self.covariance)

    @property
    def sd(self) -> Array:
        sd = np.sqrt(self.variance)
        return np.maximum(sd, 1e-6 * sd.max() or 1e-300)

    @property
    def correlation(self) -> Array:
        return self.covariance / np.outer(self.sd, self.sd)


@dataclass(frozen=True)
class Contrast:
    """`this` against `reference`. Differences under the `blur`s, in the reference's standard
    deviations, may be Monte Carlo error or round-off."""

    title: str
    labels: Sequence[str]
    this: Moments
    reference: Moments
    mean_blur: float
    covariance_blur: float

    def mean_gap(self, mean: Array) -> float:
        return float(np.abs((mean - self.reference.mean) / self.reference.sd).max())

    def covariance_gap(self, covariance: Array) -> float:
        sd = self.reference.sd
        return float(np.nanmax(np.abs(covariance - self.reference.covariance) / np.outer(sd, sd)))

    @property
    def mean_differs(self) -> bool:
        return self.mean_gap(self.this.mean) > self.mean_blur

    @property
    def covariance_differs(self) -> bool:
        return self.covariance_gap(self.this.covariance) > self.covariance_blur

    def repaired_by(self, covariance: Array) -> bool:
        """Whether this change to `this`'s covariance accounts for nearly all of the difference."""
        before = self.covariance_gap(self.this.covariance)
        return self.covariance_gap(covariance) <= min(
            max(self.covariance_blur, 1e-3 * min(before, 1)), before / 3
        )


def describe(contrast: Contrast) -> list[str]:
    """The size and direction of what differs, with no guess at why."""
    this, other, labels = contrast.this, contrast.reference, contrast.labels
    several, found, right = len(labels) > 1, [], []
    shift = (this.mean - other.mean) / other.sd
    i = int(np.abs(shift).argmax())
    if contrast.mean_differs:
        level = np.ptp(this.mean - other.mean) <= contrast.mean_blur * other.sd.min()
        extent = "; all the means are off by the same amount" if level else ", the most of any"
        found.append(
            f"the mean of {labels[i]} is {abs(shift[i]):.3g} sd too {_side(shift[i])}"
            f" ({_pair(this.mean[i], other.mean[i], other)}){extent * several}"
        )
    else:
        right.append("means" if several else "mean")
    ratio = this.sd**2 / other.sd**2
    i = int(np.abs(np.log(ratio)).argmax())
    if abs(ratio[i] - 1) > contrast.covariance_blur:
        common = np.exp(np.log(ratio).mean())
        if several and np.abs(ratio / common - 1).max() <= contrast.covariance_blur:
            found.append(f"every variance of {contrast.title} is {_times(common)}")
        else:
            values = _pair(this.variance[i], other.variance[i], other)
            found.append(
                f"the variance of {labels[i]} is {_times(ratio[i])}"
                f" ({values}){', the most of any' * several}"
            )
    else:
        right.append("variances" if several else "variance")
    turn = np.nan_to_num(this.correlation - other.correlation) * (1 - np.eye(len(labels)))
    j, i = divmod(int(np.abs(np.tril(turn)).argmax()), len(turn))
    if abs(turn[i, j]) > contrast.covariance_blur:
        values = _pair(this.correlation[i, j], other.correlation[i, j], other)
        found.append(
            f"the correlation of {labels[i]} and {labels[j]} is too {_side(turn[i, j])} ({values})"
        )
    sentences = [f"In {this.owner}, {text}." for text in found]
    if found and right:
        verb = "agree" if several or len(right) > 1 else "agrees"
        sentences.append(f"The {' and '.join(right)} of {contrast.title} {verb}.")
    return sentences


def suspect(contrast: Contrast, constants: ModelConstants) -> str | None:
    """The first known slip that accounts for how a formula differs from the reference."""
    if contrast.covariance_differs:
        for slips in (_noise_slips, _scaling_slips, _matrix_slips, _power_slips, _fitted_slips):
            for covariance, question in slips(contrast, constants):
                if contrast.repaired_by(covariance):
                    return question
    mean = contrast.this.mean
    shifted = contrast.mean_gap(mean) > max(0.05, contrast.mean_blur)
    vanished = (np.abs(mean) <= 0.01 * np.abs(contrast.reference.mean)).any()
    if shifted and not contrast.covariance_differs and (vanished or constants.mean):
        return "Only the mean differs, as it would if a prior mean or an offset were dropped."
    return None


def _noise_slips(contrast: Contrast, constants: ModelConstants) -> Slips:
    c, eye = contrast.this.covariance, np.eye(len(contrast.labels))
    latent = f"is it for the latent function, where {contrast.title} is a noisy observation?"
    twice = f"was the noise {TWICE}?"
    for name, sd in constants.noise_sd.items():
        noise = f"the noise variance of {name} ({sd**2:.4g})"
        yield c + sd**2 * eye, f"Your variance is short by {noise}: {latent}"
        yield c - sd**2 * eye, f"Your variance is over by {noise}: {twice}"


def _scaling_slips(contrast: Contrast, constants: ModelConstants) -> Slips:
    for name, data in constants.observed.items():
        for variance in (data.var(), data.var() * data.size / max(data.size - 1, 1)):
            # Within Monte Carlo error, a factor near 1 would often fit by chance.
            if contrast.covariance_blur < 1e-3 or not 1 / 3 < variance < 3:
                found = f"Your sd is the model's divided by the sd of {name} ({variance**0.5:.4g})"
                question = "was the data's scaling not undone?"
                yield contrast.this.covariance * variance, f"{found}: {question}"


def _matrix_slips(contrast: Contrast, _: ModelConstants) -> Slips:
    this, other, c = contrast.this, contrast.reference, contrast.this.covariance
    if len(c) == 1 or not np.isfinite(c).all():
        return
    scales = np.outer(this.sd, this.sd)
    if np.allclose(this.correlation, np.eye(len(c))):
        found = f"Your formula has the variances of {contrast.title} but none of its correlations"
        yield other.correlation * scales, f"{found}: was only the diagonal kept?"
    if np.linalg.cond(other.correlation) < 1e12 and np.linalg.cond(this.correlation) < 1e12:
        question = "was a Cholesky factor transposed?"
        # If c is LᵀL, its triangular factor taken from the bottom up is L.
        lower = np.linalg.cholesky(c[::-1, ::-1])[::-1, ::-1].T
        yield lower @ lower.T, f"Your covariance is LᵀL, where the model's is LLᵀ: {question}"
        lower = np.linalg.cholesky(c)
        yield lower.T @ lower, f"The model's covariance is LᵀL, where yours is LLᵀ: {question}"
        values, vectors = np.linalg.eigh(c)
        found = "Your covariance is the inverse of the model's"
        yield vectors / values @ vectors.T, f"{found}: was a precision used as a covariance?"
    if (this.correlation > -1e-12).all():
        question = (
            "do the two kernels follow different conventions, with another factor in the exponent "
            "or length scale?"
        )
        for power in (4, 2, 1 / 2, 1 / 4):
            found = f"The model's correlations are yours to the power {power:g}"
            yield np.abs(this.correlation) ** power * scales, f"{found}: {question}"


def _power_slips(contrast: Contrast, _: ModelConstants) -> Slips:
    this = contrast.this
    for power, question in (
        (1 / 2, "Your sd is the model's variance: was a variance used as a standard deviation?"),
        (2, "Your variance is the model's sd: was a standard deviation used as a variance?"),
        (-1, "Your variance is the model's precision: was a precision used as a variance?"),
        (-1 / 2, "Your sd is the model's precision: was a precision used as a standard deviation?"),
    ):
        yield this.correlation * np.outer(this.sd**power, this.sd**power), question


def _fitted_slips(contrast: Contrast, constants: ModelConstants) -> Slips:
    """A factor or a constant taken from the difference itself. One number fits any single
    variance, so for those there must be more reason to mention it."""
    this, other, c = contrast.this, contrast.reference, contrast.this.covariance
    several = len(c) > 1
    factor = np.median(other.sd / this.sd)
    if max(factor, 1 / factor) > (1.1 if several else 5) and (
        not contrast.mean_differs or np.allclose(this.mean * factor, other.mean, 0.02, 0)
    ):
        found = f"The model's sd is {factor:.4g} times yours{' throughout' * several}"
        yield c * factor**2, f"{found}: was a scaling not undone, or a factor dropped?"
    short = np.median(other.variance - this.variance)
    least = other.variance.min() * (0.01 if several else 0.1)
    if abs(short) > least and not contrast.mean_differs and (several or not constants.noise_sd):
        side, slip = ("short", "left out") if short > 0 else ("over", TWICE)
        found = f"{'Every' if several else 'Your'} variance is {side} by {abs(short):.4g}"
        yield c + short * np.eye(len(c)), f"{found}. If that is the noise variance, it was {slip}."


def _side(difference: float) -> str:
    return "high" if difference > 0 else "low"


def _times(ratio: float) -> str:
    if 0.5 <= ratio <= 2:
        return f"{100 * abs(ratio - 1):.3g}% too {_side(ratio - 1)}"
    return f"{max(ratio, 1 / ratio):.4g} times too {_side(ratio - 1)}"


def _pair(value: float, reference: float, other: Moments) -> str:
    """Both numbers, to enough digits to tell them apart."""
    size = max(abs(value), abs(reference))
    digits = int(np.clip(2 + np.ceil(np.log10(size / abs(value - reference))), 3, 12))
    value, reference = (x * (abs(x) > 1e-12 * size) + 0.0 for x in (value, reference))
    return f"{value:.{digits}g}, against {reference:.{digits}g} in {other.owner}"
