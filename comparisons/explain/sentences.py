"""The words for each check: its name from its topic, and its detail from its finding's code."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.functions import setting
from bayestwin.comparisons.derivation.exact import NO_EVIDENCE
from bayestwin.comparisons.draws.moments import MIDDLE, TAIL
from bayestwin.comparisons.draws.resolution import TWO_DIGITS_UP, percent

NAMES = {
    "claim": "claim",
    "density": "density of {entry}",
    "evidence": "log evidence",
    "bridge": "log evidence by bridge sampling",
    "means": "means",
    "covariance": "covariance",
    "pooled": "pooled variance",
    "tails": "tails",
    "range": "range of {entry}",
    "resolution": "resolution",
    "joint": "joint distribution",
    "identities": "draws against the model",
    "recomputed": "{name} recomputed",
    "confirmation": "second run",
    "moments": "moments",
    "draws": "draws",
    "sampler": "sampler",
    "rhat": "R-hat",
    "ess": "ESS",
    "divergences": "divergences",
    "depth": "tree depth",
    "bfmi": "BFMI",
    "weights": "weights",
    "modes": "modes",
    "bound": "digits at a bound",
    "time": "time",
    "runaway": "runaway",
}
STATISTICS = {
    "mean": "the mean of {}",
    "square": "the mean square of {}",
    "product": "the correlation of {}",
    "pooled": "the average mean square",
    "low": f"the share of {{}} below its {TAIL:.0%} point",
    "high": f"the share of {{}} above its {1 - TAIL:.0%} point",
    "middle": f"the share of {{}} in its middle {MIDDLE:.0%}",
}
DRAWS_DECIDE = "so only the draws can test it"
SETTLED = "none were made, because the density settles the claim"
CHAIN_RULE = (
    "For a step that integrates variables out, also claim their own conditional given all the "
    "rest. The density can then settle both"
)
# A template takes the finding's facts, and the check's `value` and `limit`.
TEMPLATES = {
    "claim.not_a_distribution": "the claim is not a distribution",
    "density.none": "the model gives no density for it alone, because it is a marginal or a "
    f"Deterministic and not a linear function of a Gaussian posterior, {DRAWS_DECIDE}",
    "density.no_model": f"there is no model, {DRAWS_DECIDE}",
    "density.no_digits": f"too few points keep their digits in double precision, {DRAWS_DECIDE}",
    "density.point_mass": "the model puts probability on a single value of a continuous variable, "
    f"which no density describes, {DRAWS_DECIDE}",
    "density.derived": "it was derived from the density by {route}, to within {error:.0e} sd, and "
    "an independent search found no mass that it misses",
    "evidence.not_fixed": "the claim does not fix the model's normalising constant",
    "bridge.incomplete": "it needs the model, and draws of all its free variables. Give those",
    "bridge.estimate": "claimed {claimed:.6g}, estimated {true:.6g} ± {error:.2g}",
    "range.outside": "{value:,.0f} draws lie outside the range that the claim allows",
    "range.rounded": "{value:,.0f} draws lie outside the range that the claim allows, but they "
    "were rounded. Keep every digit",
    "range.wild": "{value:,.0f} of the draws lie more than {sd:g} sd out in the claim's tails",
    "resolution.reached": "{count:,} draws would show {resolution}",
    "identities.impossible": "the model has zero density at {value:,.0f} of {count:,} draws",
    "identities.on_bounds": "they all lie on a bound of the model",
    "identities.tied": "the correlation of {labels[0]} and {labels[1]} is {correlation:.0f} in the "
    "draws, which the model does not allow ({value:.3g} standard errors)",
    "recomputed.share": "in {value:.1%} of the draws it is not what the model makes of the free "
    "variables",
    "confirmation.unsound": "the sampler failed a test, and a second run was too short or too "
    "unhealthy to confirm that. Allow more time, or reparametrise the model",
    "draws.not_asked": "none were made, because sample=False was given",
    "draws.settled": SETTLED,
    "draws.discrete": f"{SETTLED}, and NUTS cannot move discrete variables",
    "draws.wishart": f"{SETTLED}, and NUTS for a Wishart takes minutes to compile",
    "draws.digits_at_bound": f"{SETTLED}, and NUTS would lose its digits at a bound",
    "draws.conditional": f"{SETTLED} at many values of what is given",
    "draws.unnormalised": f"{SETTLED}, which is itself a density",
    "draws.too_large": "none were made, because the model has {count:,} numbers and at most "
    "{most:,} can be sampled. To test draws, give your own",
    "rhat.stuck": "chain {chain} is stuck: {label} never moves from {at:.4g}. Check its starting "
    "point and step size",
    "rhat.copies": "some chains are copies of one another. Give each chain its own seed",
    "bound.digits": "the claim puts {mass:.2%} of its mass so near a bound that double precision "
    "cannot tell the values apart, and NUTS cannot follow it there. Make a claim that the density "
    "can settle",
    "time.up": "sampling stopped at max_seconds = {seconds:g}. Allow more time, or ask for a "
    "coarser resolution",
} | {
    f"{topic}.unrecorded": "the draws do not record {statistic!r}"
    for topic in ("divergences", "depth", "bfmi")
}
# Added to a diagnostic's detail when it is in doubt.
REMEDIES = {
    "rhat.largest": "It should be at most {limit:g}. The chains have not mixed: run them longer, "
    "or look for a second mode",
    "ess.least": "At least {limit:g} is needed. Draw more, or improve the mixing",
    "divergences.share": "The sampler cannot reach part of the posterior: reparametrise, or take "
    "smaller steps",
    "depth.share": "Trajectories are being cut short: rescale or reparametrise the model",
    "bfmi.least": "It should be at least {limit:g}. The sampler moves slowly between energy "
    "levels: reparametrise heavy tails or funnels",
    "weights.tail": "That tail is too heavy for error bars. Use a wider proposal, with "
    "heavier tails",
}
TEMPLATES |= {
    "rhat.largest": "the largest is {value:.3f}, for {label}",
    "ess.least": "the lowest effective sample size is {of_means:,.0f} for a mean and "
    "{of_variances:,.0f} for a variance",
    "bfmi.least": "the lowest of any chain is {value:.2f}",
    "weights.tail": "they are worth {worth:,.0f} draws, and their tail has Pareto shape "
    "{value:.2f}",
}


def worded(check: Check) -> Check:
    """With its name and detail, unless it has them already."""
    if check.name or check.finding is None:
        return check
    facts = {"value": check.value, "limit": check.limit, **check.facts}
    if check.code in TEMPLATES:
        detail = TEMPLATES[check.code].format(**facts)
    else:
        detail = (WRITERS.get(check.code) or WRITERS[check.topic])(check)
    if check.status == "doubt" and check.code in REMEDIES:
        detail += f". {REMEDIES[check.code].format(**facts)}"
    if given := check.facts.get("setting"):
        detail = (
            f"at {setting(given)}, one of {max(check.facts['settings'], 1):,} settings tried, "
            f"{detail}"
        )
    return replace(check, name=NAMES[check.topic].format(**facts), detail=detail)


def rounded_up(fraction: float) -> str:
    """As a percentage that never claims too much."""
    return percent(float(TWO_DIGITS_UP.create_decimal(fraction)))


def statistic_of(facts: Any) -> str:
    return STATISTICS[facts["statistic"]].format(" and ".join(facts["labels"]))


def fault_in_draws(check: Check) -> str:
    """What a test of the draws against the model, or against its derived posterior, found."""
    facts, names = check.facts, [label or "the log density" for label in check.facts["labels"]]
    is_high = facts["too_high"] if check.topic == "joint" else not facts["too_low"]
    given = ", given the other numbers," if facts.get("is_joint") else ""
    subject = {
        "mean": f"the mean of {names[0]}{given}",
        "spread": f"the spread of {names[0]}{given}",
        "correlation": f"the correlation of {' and '.join(names)}",
        "sizes": f"the tendency of {' and '.join(names)} to be extreme together",
    }[facts["statistic"]]
    text = f"{subject} is {'higher' if is_high else 'lower'} in the draws than the model allows"
    if check.topic == "joint" and facts["statistic"] == "correlation":
        text += ", about {:.2f} against {:.2f}".format(*facts["correlations"])
    return text


def _allowed(check: Check) -> str:
    too_wide = f", which is too wide to confirm anything, {DRAWS_DECIDE}"
    return f"{check.limit:.1e} is allowed{too_wide * (check.status == 'skipped')}"


def _bound_on_mass(check: Check) -> str:
    if check.status != "pass" or not check.facts["mass"]:
        return ""
    text = (
        f". With 99.9% confidence, it is wrong on at most {rounded_up(check.facts['mass'])} of "
        "its mass"
    )
    if untested := check.facts.get("untested"):
        text += f", apart from {rounded_up(untested)} at which a density had lost its digits"
    return text


def _density_at_points(check: Check) -> str:
    return (
        f"at {check.facts['points']:,} points, the two log densities differ by up to "
        f"{check.value:.1e} after removing a constant, relative to their fall from a typical "
        f"point; {_allowed(check)}{_bound_on_mass(check)}"
    )


def _density_by_moments(check: Check) -> str:
    return (
        "the model's posterior is Gaussian, and its means and covariances differ from the claim's "
        f"by up to {check.value:.1e} in units of sd; {_allowed(check)}{_bound_on_mass(check)}"
    )


def _density_by_enumeration(check: Check) -> str:
    return (
        f"the probabilities differ from those found by {check.facts['route']} by up to "
        f"{check.value:.1e}, relative to their square roots; {_allowed(check)}"
    )


def _support(check: Check) -> str:
    where = ", ".join(f"{label} = {value:.4g}" for label, value in check.facts["point"].items())
    allows, forbids = ("claim", "model") if check.facts["by_claim"] else ("model", "claim")
    return f"the {allows} allows {where}, where the {forbids} has zero density"


def _evidence(check: Check) -> str:
    facts = check.facts
    error = f" ± {facts['error']:.2g}" if facts["error"] else ""
    return (
        f"claimed {facts['claimed']:.10g}{error}; the model's density gives {facts['true']:.10g}, "
        f"a difference of {check.value:.1e} where {check.limit:.1e} is allowed"
    )


def _no_evidence(check: Check) -> str:
    reason = NO_EVIDENCE[check.code].format(", ".join(check.facts["names"]))
    return (
        f"{reason[0].lower()}{reason[1:]} Give a proper, normalised prior, or leave out "
        "log_evidence"
    )


def _worst_statistic(check: Check) -> str:
    facts = check.facts
    among = f"; the worst of {facts['count']:,} tests" if facts["count"] > 1 else ""
    return (
        f"with the draws standardised by the claim, {statistic_of(facts)} is "
        f"{facts['observed']:.4g} and should be {facts['expected']:.4g} ({check.value:.3g} "
        f"standard errors, where the limit is {check.limit:.3g}{among})"
    )


def _resolution(check: Check) -> str:
    facts = check.facts
    asked = (
        f"{facts['asked'].mean_resolution:g} sd and {percent(facts['asked'].variance_resolution)}"
    )
    if check.code == "resolution.rounded":
        remedy = (
            f"They were rounded, by up to {facts['rounding']:.2g} sd, which is too coarse for "
            f"{asked}: save them with more digits"
        )
    elif check.code == "resolution.claim_error":
        remedy = (
            f"The claim's own numerical error, up to {facts['error']:.2g} sd, is too large for "
            f"{asked}: centre and scale the problem, or ask for a coarser resolution"
        )
    elif check.code == "resolution.too_variable":
        remedy = "They vary more than the claim allows for, which widens their errors"
    else:
        more = int(float(f"{facts['more']:.2g}"))
        remedy = f"Reaching {asked} needs about {more:,} more draws"
    smallest = f"The smallest that they would show is {facts['resolution']}"
    return f"{facts['count']:,} draws could miss small errors. {smallest}. {remedy}"


def _against_model(check: Check) -> str:
    facts = check.facts
    size = f"{check.value:.3g} standard errors, where the limit is {check.limit:.3g}"
    if check.status == "pass":
        text = f"the worst of {facts['tests']:,} tests is at {size}"
        if "shown" in facts:
            return f"{text}. A correlation off by about {facts['shown']:.2g} would have shown"
        return f"over {facts['count']:,} draws, {text}"
    text = f"{fault_in_draws(check)} ({size}; the worst of {facts['tests']:,} tests)"
    return text + ". The draws were rounded coarsely: save more digits" * bool(facts["rounded"])


def _missing(check: Check) -> str:
    text = f"they lack {', '.join(check.facts['names'])}"
    remedy = ", so nothing shows that they are the model's. Give every free variable"
    return text + remedy * (check.status == "doubt")


def _point_mass(check: Check) -> str:
    return (
        f"the prior of {', '.join(check.facts['names'])} puts probability on a single value, which "
        "neither a density nor NUTS can follow. Write it with a Bernoulli switch, or as a "
        "Deterministic that clips a continuous variable"
    )


def _second_run(check: Check) -> str:
    facts = check.facts
    ending = "so the fault is real" if check.status == "fail" else "so the first was chance"
    if check.code == "confirmation.check":
        again = "it failed again" if check.status == "fail" else "it passed"
        first = worded(facts["first"])
        return (
            f"a first run failed the check of {first.name} ({first.detail}). In an independent "
            f"run {again}, {ending}"
        )
    return (
        f"in a first run, {statistic_of(facts)} was off by {facts['first']:.3g} standard errors. "
        f"In an independent run it was off by {check.value:.3g} in that direction, where the limit "
        f"is {check.limit:.3g} at a rate of {facts['rate']:g}, {ending}"
    )


def _no_reference(check: Check) -> str:
    return (
        "there is nothing to compare the draws with. "
        f"{check.facts['obstacle'] or 'Give a distribution'}"
    )


def _untestable(check: Check) -> str:
    text = (
        f"the density cannot settle {check.facts['entry']}, and draws can test a log density only "
        "for one continuous number"
    )
    if check.facts["is_conditional"]:
        return f"{text}. {CHAIN_RULE}"
    return f"{text}. Claim all that it depends on together, or give a normalised distribution"


def _draws_needed(check: Check) -> str:
    what = ", ".join(check.facts["entries"] + ["the log evidence"] * check.facts["evidence"])
    text = f"the density alone cannot settle {what}"
    if check.facts["conditionals"]:
        return f"{text}. {CHAIN_RULE}"
    return f"{text}. This needs draws: call check again without sample=False"


def _passed_over(others: Sequence[tuple[str, str | None]]) -> str:
    return "; ".join(
        f"{title} was unhealthy" if error is None else f"{title} could not run: {error}"
        for title, error in others
    )


def _sampler(check: Check) -> str:
    others = _passed_over(check.facts["passed_over"])
    return check.facts["title"] + (f" ({others})" if others else "")


def _no_sampler(check: Check) -> str:
    others = _passed_over(check.facts["passed_over"]) or "it has no gradient, and many numbers"
    return (
        f"none were made, because no sampler could run on this model ({others}). To test draws, "
        "give your own"
    )


def _share_of_transitions(check: Check) -> str:
    what = "diverged" if check.topic == "divergences" else "reached the greatest depth"
    text = f"{check.facts['count']:,} of {check.facts['total']:,} transitions {what}"
    if check.status == "pass" or check.value is None or check.limit is None:
        return text
    return f"{text} ({percent(check.value)}; at most {percent(check.limit)} may)"


def _missed_mode(check: Check) -> str:
    return (
        f"the model has a mode at {setting(check.facts['point'])}, with about "
        f"{check.facts['mass']:.0%} of its mass, that the draws never visit. Use a sampler that "
        "crosses between modes, or break the symmetry"
    )


def _runaway(check: Check) -> str:
    how = f"by {check.value:.3g}" if (check.value or 0) < 1e299 else "to −∞"
    return f"its chains run away from the target: the log density falls {how}"


# For a code, or failing that for a topic.
WRITERS: dict[str, Callable[[Check], str]] = {
    "density.points": _density_at_points,
    "density.moments": _density_by_moments,
    "density.enumerated": _density_by_enumeration,
    "density.support": _support,
    "evidence.exact": _evidence,
    "evidence": _no_evidence,
    **dict.fromkeys(("means", "covariance", "pooled", "tails"), _worst_statistic),
    "resolution": _resolution,
    "joint": _against_model,
    "identities.worst": _against_model,
    "identities.missing": _missing,
    "identities.point_mass": _point_mass,
    "draws.point_mass": _point_mass,
    "confirmation": _second_run,
    "moments": _no_reference,
    "draws.untestable": _untestable,
    "draws.needed": _draws_needed,
    "draws.no_sampler": _no_sampler,
    "sampler": _sampler,
    "divergences": _share_of_transitions,
    "depth": _share_of_transitions,
    "modes": _missed_mode,
    "runaway": _runaway,
}
