"""How two distributions differ, in words and in the user's units, with no guess at why."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.claims.kinds.scipy_frozen import wrapped
from bayestwin.comparisons.claims.protocol import Claimed
from bayestwin.comparisons.draws.moments import mixing_times

Style = Literal["moments", "quantiles", "angles"]
# What the centre, the spread and the unit of a shift are called.
WORDS = {
    "moments": ("mean", "variance", "sd"),
    "quantiles": ("median", "interquartile range", "interquartile ranges"),
    "angles": ("mean direction", "circular sd", "radians"),
}
# A difference is mentioned once it is this many standard errors. Where a difference of VAGUE could
# go unseen, nothing is said to agree, or to be off by the same amount.
VISIBLE, VAGUE = 4.5, 0.2
# Past this variance of the squares (2 for a Gaussian), tails are too long for moments to describe.
LONG_TAILED = 50


@dataclass(frozen=True)
class Summary:
    """`spread` is an sd or its like, and `correlation` has NaN where nothing is known. Errors up to
    `blur`, of the centre in spreads and of the squared spread as a fraction, may be chance."""

    owner: str
    centre: Array
    spread: Array
    correlation: Any = np.nan
    blur: tuple[float, float] = (0.0, 0.0)


def style_for(claimed: Claimed, other: Claimed | Array) -> Style:
    if claimed.circular:
        return "angles"
    if isinstance(other, Claimed):
        tame = np.isfinite(np.diag(other.moments[1])).all()
    else:
        rows = other.reshape(-1, other.shape[-1])
        squares = ((rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-300)) ** 2
        tame = np.bool(claimed.discrete or squares.var(axis=0).max() < LONG_TAILED)
    return "moments" if tame and np.isfinite(np.diag(claimed.moments[1])).all() else "quantiles"


def of_distribution(owner: str, given: Claimed, style: Style, blur: float = 0.0) -> Summary:
    if style == "quantiles":
        low, middle, high = np.array(
            [given.marginal(i).ppf([0.25, 0.5, 0.75]) for i in range(given.dimension)]
        ).T
        return Summary(owner, middle, high - low, blur=(blur, blur))
    mean, covariance = given.moments
    sd = np.sqrt(np.diag(covariance))
    return Summary(owner, mean, sd, covariance / np.outer(sd, sd), (blur, blur))


def of_draws(values: Array, style: Style) -> Summary:
    rows, squares = values.reshape(-1, values.shape[-1]), 6.0
    correlation: Array | float = np.nan
    if style == "angles":
        resultant = np.exp(1j * rows).mean(axis=0)
        centre, spread = np.angle(resultant), np.sqrt(-2 * np.log(np.abs(resultant)))
        values = wrapped(values - centre)
    elif style == "quantiles":
        low, centre, high = np.quantile(rows, [0.25, 0.5, 0.75], axis=0)
        spread, values = high - low, values.clip(low, high)
        # A quartile is less sure where the draws lie further apart, as they do in a long tail.
        around = np.quantile(rows, [0.2, 0.3, 0.7, 0.8], axis=0)
        first, third = (around[1::2] - around[::2]) / (0.1 * spread + 1e-300)
        squares = float(np.max((3 * first**2 + 3 * third**2 - 2 * first * third) / 4, initial=6))
    else:
        centre, spread = rows.mean(axis=0), rows.std(axis=0)
        correlation = np.atleast_2d(np.corrcoef(rows.T))
        squares = np.nanmax([2, *(((rows - centre) / spread) ** 2).var(axis=0)])
    blur = VISIBLE * np.sqrt(np.array(mixing_times(values)) * [1, squares] / len(rows))
    return Summary("the draws", centre, spread, correlation, (blur[0], blur[1]))


def describe(
    title: str, labels: Sequence[str], this: Summary, other: Summary, style: Style
) -> list[str]:
    """`this` against `other`: the largest difference first, and then what agrees."""
    centre, spread, unit = WORDS[style]
    several, blur = len(labels) > 1, np.maximum(this.blur, other.blur)
    floor = 1e-6 * other.spread.max() or 1e-300
    mine, theirs = np.maximum(this.spread, floor), np.maximum(other.spread, floor)
    differences, right, sharp = [], [], blur < VAGUE

    gap = wrapped(this.centre - other.centre) if style == "angles" else this.centre - other.centre
    i = int(np.abs(gap / theirs).astype("float32").argmax())  # Round-off breaks no tie.
    if (shift := abs(gap[i]) / theirs[i]) > blur[0]:
        size = f"{abs(gap[i]) if style == 'angles' else shift:.3g} {unit} too {_side(gap[i])}"
        ratio = this.centre[i] / other.centre[i]
        if style == "quantiles" and ratio > 0 and abs(np.log(ratio)) > 1 and other.centre[i] > 0:
            size = _times(ratio)
        level = sharp[0] and np.ptp(gap) <= blur[0] * theirs.min()
        extent = (
            f"; all the {centre}s are off by the same amount" if level else f", the most in {title}"
        )
        values = _pair(this.centre[i], other.centre[i], other)
        # Sizes are the roots of twice the divergence between Gaussians that differ so.
        differences.append(
            (
                abs(gap[i]) / np.sqrt(mine[i] * theirs[i]),
                f"the {centre} of {labels[i]} is {size} ({values}){extent * several}",
            )
        )
    elif sharp[0]:
        right.append(centre + "s" * several)

    power, ratios = 2 if style == "moments" else 1, mine / theirs
    i = int(np.abs(np.log(ratios)).argmax())
    if abs(ratios[i] ** 2 - 1) > blur[1]:
        common, short = np.exp(np.log(ratios).mean()), theirs**2 - mine**2
        values = _pair(mine[i] ** power, theirs[i] ** power, other)
        text = f"the {spread} of {labels[i]} is {_times(ratios[i] ** power)} ({values})"
        apart = np.abs((ratios / common) ** 2 - 1).max()
        if several and sharp[1] and apart <= min(blur[1], abs(common**2 - 1) / 2):
            text = f"every {spread} of {title} is {_times(common**power)}"
        elif several and sharp[1] and power == 2 and np.ptp(short) <= blur[1] * theirs.min() ** 2:
            text += (
                f"; every variance is {'short' if short[i] > 0 else 'over'} by {abs(short[i]):.4g}"
            )
        elif several:
            text += f", the most in {title}"
        differences.append((abs(ratios[i] - 1 / ratios[i]) / 2**0.5, text))
    elif sharp[1]:
        right.append(spread + "s" * several)

    turn = np.tril(
        np.nan_to_num(this.correlation - other.correlation) * np.ones((len(labels),) * 2), -1
    )
    j, i = divmod(int(np.abs(turn).argmax()), len(turn))
    if abs(turn[j, i]) > blur[1]:
        values = _pair(this.correlation[i, j], other.correlation[i, j], other)
        text = (
            f"the correlation of {labels[i]} and {labels[j]} is too {_side(turn[j, i])} ({values})"
        )
        differences.append((abs(turn[j, i]), text))

    sentences = [f"In {this.owner}, {text}." for _, text in sorted(differences, reverse=True)]
    if differences and right:
        verb = "agree" if several or len(right) > 1 else "agrees"
        sentences.append(f"The {' and '.join(right)} of {title} {verb}.")
    return sentences


def _side(difference: float) -> str:
    return "high" if difference > 0 else "low"


def _times(ratio: float) -> str:
    if 0.5 <= ratio <= 2:
        return f"{100 * abs(ratio - 1):.3g}% too {_side(ratio - 1)}"
    return f"{max(ratio, 1 / ratio):.4g} times too {_side(ratio - 1)}"


def _pair(value: float, reference: float, other: Summary) -> str:
    """Both numbers, to enough digits to tell them apart."""
    size = max(abs(value), abs(reference))
    digits = int(np.clip(2 + np.ceil(np.log10(size / abs(value - reference))), 3, 12))
    zero = 1e-12 * min(size, other.spread.max())
    value, reference = (x * (abs(x) > zero) + 0.0 for x in (value, reference))
    return f"{value:.{digits}g}, against {reference:.{digits}g} in {other.owner}"
