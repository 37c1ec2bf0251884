"""What a fit says of the values that it integrated out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayestwin.analytic.importance import Sampled
from bayestwin.analytic.integrated import HALVING, Integrated
from bayestwin.fitting.fitted import label

MIXTURE = (
    r"p(\cdot \mid \mathbf{y}) \propto \sum_\theta p(\cdot \mid \mathbf{y}, \theta) \,"
    r" p(\mathbf{y} \mid \theta) \, p(\theta)"
)
# Singular settings are mentioned if they are more than this share of those tried.
OFTEN_SINGULAR = 0.05


def summaries(
    fit: Integrated, unit: Callable[[str], str] = lambda _: ""
) -> tuple[dict[str, Any], list[str]]:
    """The posterior median of each unknown, and a sentence on each."""
    priors = fit.hierarchy.priors
    values: dict[str, Any] = {"integrated": list(priors), "log_evidence_error": fit.error}
    sentences = []
    for name, (low, median, high) in zip(priors, np.exp(fit.quantiles.T).tolist(), strict=True):
        values[name] = median
        sentences.append(
            f"{label(name)}: integrated out; its median is {median:.4g}{unit(name)}, and its"
            f" 95% interval {low:.3g} to {high:.3g}. Its prior is {_prior(priors[name])}."
        )
    if isinstance(fit, Sampled):
        sentences.append(_method(fit))
    elif fit.error > HALVING:
        sentences.append("The sum over these values has not converged: give one of them.")
    return values, sentences


def _prior(of_log: Any) -> str:
    if of_log.dist.name == "moyal":
        return f"{np.exp(of_log.args[0]):.4g}/χ²₁, which makes each weight Cauchy"
    median, spread = np.exp(of_log.median()), of_log.std()
    return f"log-normal, with median {median:.4g} and an sd of {spread:g} in the log"


def _method(fit: Sampled) -> str:
    text = (
        f"That integral is approximated by importance sampling: {fit.points:,} settings, worth"
        f" {fit.effective:,.0f} of equal weight, and thinned to {len(fit.nodes)} for the"
        " predictions."
    )
    if fit.singular > OFTEN_SINGULAR:
        text += (
            f" At {fit.singular:.0%} of them the kernel's matrix is singular to working precision,"
            " and those are left out."
        )
    return text
