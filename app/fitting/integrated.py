"""A fit whose predictions carry the uncertainty in what the plug-in fit takes as known."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.integrated import HALVING, Integrated, JointPosterior
from bayestwin.analytic.normals import Normals
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check, Estimate, within_error
from bayestwin.fitting.fitted import TAILS, label

MIXTURE = (
    r"p(\cdot \mid \mathbf{y}) \propto \sum_\theta p(\cdot \mid \mathbf{y}, \theta) \,"
    r" p(\mathbf{y} \mid \theta) \, p(\theta)"
)


def summaries(
    fit: Integrated, unit: Callable[[str], str] = lambda _: ""
) -> tuple[dict[str, Any], list[str]]:
    """The posterior median of each unknown, and a sentence on each."""
    values: dict[str, Any] = {"integrated": list(fit.priors)}
    sentences = []
    for i, name in enumerate(fit.priors):
        assert fit.grid
        low, values[name], high = np.exp(fit.grid.marginal(i).ppf([TAILS[0], 0.5, TAILS[1]]))
        sentences.append(
            f"{label(name)}: integrated out; its median is {values[name]:.4g}{unit(name)}, and its"
            f" 95% interval {low:.3g} to {high:.3g}. Its prior is {_prior(fit.priors[name])}."
        )
    if fit.error > HALVING:
        sentences.append("The sum over these values has not converged: give one of them.")
    return values, sentences


def _prior(of_log: Any) -> str:
    if of_log.dist.name == "moyal":
        return f"{np.exp(of_log.args[0]):.4g}/χ²₁, which makes each weight Cauchy"
    median, spread = np.exp(of_log.median()), of_log.std()
    return f"log-normal, with median {median:.4g} and an sd of {spread:g} in the log"


def claim_of(
    fit: Integrated, x: Array, names: tuple[str, ...], round_off: float
) -> tuple[Mapping[Any, Any], float]:
    """The joint claim on the unknown values' logs and then `names`, and the log evidence."""
    if not fit.priors:
        _, (mean,), (factor,) = next(fit.conditionals(fit.nodes, x))
        return {names: Gaussian(mean, factor=factor, error=round_off)}, fit.log_evidence
    joint = JointPosterior(fit, x, round_off)
    return {(*(f"log_{name}" for name in fit.priors), *names): joint}, joint.log_evidence


def with_tables(
    case: Case,
    fit: Integrated,
    tables: Callable[[Any], Mapping[str, tuple[Normals, Array]]],
) -> Case:
    """The tables take a faster route than the claim, so they meet the draws too. Given the
    session, `tables` pairs what each column says with draws of it, as (chain, draw, row)."""
    from bayestwin.comparisons.catalogue.summaries import if_healthy, worst_of

    def extras(session: Any) -> Iterator[Check]:
        columns = tables(session)
        for name, (said, draws) in columns.items():
            usable = np.flatnonzero(np.isfinite(said.std()) & (said.std() > 0)).tolist()
            rate = session.false_alarm_rate / (3 * len(columns) * len(usable))
            checks = (
                within_error(
                    f"{what} of row {i}", exact, estimate, rate, exact_error=slack * fit.error
                )
                for i in usable
                for what, exact, estimate, slack in _statistics(session, said[i], draws[..., i])
            )
            yield if_healthy(worst_of(name, checks), session.draws)

    return replace(case, extras=extras)


def _statistics(
    session: Any, said: Normals, draws: Array
) -> Iterator[tuple[str, float, Estimate, float]]:
    """Each with its exact value, its estimate, and how far an error of 1 sd would move it."""
    yield "the mean", float(said.mean()), session.mean_of(draws), float(said.std())
    for share in TAILS:
        estimate = session.mean_of((draws < said.ppf(share)).astype(float))
        # A tail that few draws reach would understate its own error.
        error = max(estimate.error, (share * (1 - share) / draws.size) ** 0.5)
        name, slope = (
            f"the share below the {share:.1%} point",
            stats.norm.pdf(stats.norm.ppf(share)),
        )
        yield name, share, replace(estimate, error=error), slope
