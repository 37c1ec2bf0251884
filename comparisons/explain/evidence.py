"""How a claimed log evidence is wrong: by its size, and by any term that accounts for it."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.parsing import parse
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.whole_claim import DensityResult, compare_density
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.explain.constants import ModelConstants
from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.findings.density import BridgeEstimate, ExactEvidence, OfBridge
from bayestwin.comparisons.findings.slips import Remark, Slip, Suspect

HALF_LOG_2PI = np.log(2 * np.pi) / 2
# An evidence that is off by less than this could be a Monte Carlo estimate.
NOISY = 3.0
IF_ESTIMATED = "If yours is a Monte Carlo estimate, give its standard error as log_evidence_error."


def explain_evidence(
    check: Check,
    by_density: DensityResult,
    exploration: Exploration | None,
    constants: ModelConstants,
    exact: Callable[[], Exact | None],
) -> list[Remark]:
    assert isinstance(check.finding, ExactEvidence | BridgeEstimate)
    true, claimed = check.finding.true, check.finding.claimed
    estimate = (
        [IF_ESTIMATED]
        if abs(claimed - true) < NOISY and not (by_density.claimed and by_density.claimed.error)
        else []
    )
    if check.topic is OfBridge or exploration is None:
        return [
            f"The log evidence differs from its estimate by bridge sampling: {check.detail}.",
            *estimate,
        ]
    gap, allowed = claimed - true, min(check.limit or 0, abs(claimed - true) / 100)
    if isinstance(sentence := by_size(claimed, true, check.limit or 0), Suspect):
        return [sentence]
    sentence = sentence.removesuffix(".")
    if not by_density.comparisons and (derived := exact()) and derived.formulas:
        by_density = compare_density(exploration, parse(derived, exploration.variables))
    confirmed = [
        Mismatch(c, exploration, constants, None)
        for c in by_density.comparisons
        if c.confirmed and not c.exploration
    ]
    for title, term in (
        *_gaussian(exploration, constants, true),
        *_conjugate(confirmed, exploration, true),
    ):
        for times, slip in ((1, Slip.PART_DROPPED), (2, Slip.PART_SIGN)):
            if abs(gap + times * term) <= allowed:
                which = f"{'twice ' * (times - 1)}{title} ({term:.4g})"
                return [Suspect.of(f"{sentence}. That is {which}", slip)]
    return [f"{sentence}.", *estimate]


def by_size(claimed: float, true: float, limit: float) -> Remark:
    """How far off it is, with any slip that the two numbers show by themselves."""
    gap, allowed = claimed - true, min(limit, abs(claimed - true) / 100)
    sentence = (
        f"Your log evidence is {abs(gap):.4g} too {'high' if gap > 0 else 'low'} "
        f"({claimed:.8g}, against {true:.8g} in the model)"
    )
    if abs(claimed + true) <= allowed:
        return Suspect.of(f"{sentence}. It is the opposite of the model's", Slip.SIGN)
    halves = round(gap / HALF_LOG_2PI)
    if halves and abs(gap - halves * HALF_LOG_2PI) <= min(allowed, 1e-4):
        return Suspect.of(f"{sentence}. That is {abs(halves)} × ½ log 2π", Slip.CONSTANT_DROPPED)
    return f"{sentence}."


def _gaussian(
    exploration: Exploration, constants: ModelConstants, true: float
) -> Iterator[tuple[str, float]]:
    if not exploration.quadratic:
        return
    density, mode = exploration.density, exploration.quadratic.mode
    spare = density.structure.integrable(())
    terms = dict(
        zip(density.term_names, density.terms(density.values(mode.position[None]))[0], strict=True)
    )
    if set(terms) <= set(constants.log_peak):
        misfit = sum(value - constants.log_peak[name] for name, value in terms.items())
        count = sum(data.size for data in constants.observed.values())
        yield "the log determinant term, −½ log |K|", true - misfit + count * HALF_LOG_2PI
        yield "the normalising term, −½ log |2πK|", true - misfit
        yield "the data-fit term, −½ yᵀK⁻¹y", misfit
    if not spare:
        yield "the posterior's log determinant term, ½ log |Σ|", np.linalg.slogdet(mode.axes)[1]
    for name, value in terms.items():
        kind = f"the prior on {name}" if name in density.free else f"the likelihood of {name}"
        yield f"the log of {kind} at the posterior mean", value
        if (peak := constants.log_peak.get(name)) is not None:
            size = np.prod(density.shapes.get(name, np.shape(constants.observed.get(name, 0))))
            yield f"the quadratic term of {kind}", value - peak
            yield f"the normalising constant of {kind}", peak
            yield f"the log determinant term of {kind}", peak + size * HALF_LOG_2PI


def _conjugate(
    confirmed: Sequence[Mismatch], exploration: Exploration, true: float
) -> Iterator[tuple[str, float]]:
    if len(confirmed) == 1 and not exploration.quadratic and (fit := confirmed[0].family):
        prior, whole = fit.constants
        yield "the log of the prior's normalising constant", prior
        yield (
            "the likelihood's constant, such as a factorial or a binomial coefficient",
            whole - prior,
        )
        yield "the log of the posterior's normalising constant", true - whole
