"""Choosing a polynomial's degree."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.exhibits import Layer, Line, Panel, Picture, Points

# On [−1, 1] a high power is near 0 except at the ends, so the evidence charges it next to nothing.
# Past the ends it takes over. So each degree above 1 starts this many times less probable.
ODDS = 4
# An average is safer than a single choice, since a wild power widens its intervals. With the charge
# above, a curve that a few rows only hint at would get too little weight, and be missed just past
# the data.
AVERAGING_ODDS = 2
# A degree less probable than this is left out of an average. It could not move a 2.5% point far,
# but far from the data it would take over the mean and the sd.
IMPROBABLE = 0.002


def log_prior(degree: ArrayLike, odds: float = ODDS) -> Any:
    return -np.log(odds) * np.maximum(np.asarray(degree) - 1, 0)


def most_probable(evidence: Array) -> int:
    """`evidence` is the log evidence of degrees 0, 1, 2 and so on."""
    return int((evidence + log_prior(np.arange(len(evidence)))).argmax())


def shares(evidence: Array) -> dict[int, float]:
    """The posterior probability of each degree that is worth averaging over. The first is the one
    that would be chosen alone."""
    probability = special.softmax(evidence + log_prior(np.arange(len(evidence)), AVERAGING_ODDS))
    kept = list(
        dict.fromkeys([most_probable(evidence), *np.flatnonzero(probability >= IMPROBABLE)])
    )
    return {int(d): float(probability[d] / probability[kept].sum()) for d in kept}


def averaged(evidence: Array) -> str:
    """What `reason` says, for predictions that are averaged over the degree."""
    if len(probable := shares(evidence)) == 1:
        return reason(evidence)
    each = ", ".join(f"{degree} ({share:.1%})" for degree, share in sorted(probable.items()))
    return (
        f"{reason(evidence)} The coefficients, variances, residuals and log evidence are those"
        f" of degree {most_probable(evidence)}. The predictions are an average, which is "
        "safer than one choice, and so needs a"
        f" factor of only {AVERAGING_ODDS} for each degree. It weights the degrees {each}."
    )


def reason(evidence: Array) -> str:
    best, peak, top = most_probable(evidence), int(evidence.argmax()), len(evidence) - 1
    text = (
        f"Degree: {best}, the most probable of 0 to {top}. High powers run wild just past the"
        f" data, so each degree above 1 has to multiply the evidence by {ODDS}."
    )
    if peak != best:
        gain = evidence[peak] - evidence[best]
        text += (
            f" The log evidence is highest at {peak}, but only by {gain:.2g}, and it would need"
            f" {log_prior(best) - log_prior(peak):.2g}."
        )
    return text


def picture(evidence: Array) -> Picture:
    degrees, best = np.arange(len(evidence)), most_probable(evidence)
    score = evidence + log_prior(degrees)
    layers: list[Layer] = [
        Line(degrees, evidence, label="log evidence"),
        Line(degrees, score, "other", "less the charge for each degree", dashed=True),
        Points([best], [score[best]], "accent", "chosen"),
    ]
    depth = max(3 * (evidence.max() - np.median(evidence)), evidence.max() - score[best] + 10)
    limits = evidence.max() - depth, evidence.max() + 0.1 * depth
    caption = (
        f"The log evidence of degrees 0 to {degrees[-1]} is highest at {evidence.argmax()}. After"
        f" a charge of log {ODDS} for each degree above 1, it is highest at {best}."
    )
    panel = Panel(
        "degree", "log evidence", layers, y_limits=limits if score.min() < limits[0] else None
    )
    return Picture(caption, [panel])
