"""The words for a comparison of two models: its checks, its opening sentence and its hints."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Check, Finding, decide
from bayestwin.comparisons.claims.functions import setting
from bayestwin.comparisons.density.one_entry import WIDEST
from bayestwin.comparisons.draws.resolution import percent
from bayestwin.comparisons.explain import sentences
from bayestwin.comparisons.explain.hints import ROOM
from bayestwin.comparisons.explain.suspect import Suspect

OTHER = {"first": "second", "second": "first"}
NAMES = {
    "equivalence": "log densities",
    "derived": "derived means and sds",
    "posteriors": "draws",
    "resolution": "resolution",
}
OTHERS_DECIDE = "so the posteriors themselves must be compared"
# A difference is shown if it is at least this many times its Monte Carlo error.
CLEAR = 3
# Nor is it shown if it is less than this fraction of the other kind.
MINOR = 0.01
# By what a family calls its scale, and the power of it that the other model has.
SLIPS = {
    ("sd", 2): "was a variance given as an sd in the {other} model?",
    ("sd", 0.5): "was a variance given as an sd in the {model} model?",
    ("sd", -2): "was a precision given as an sd in the {other} model?",
    ("sd", -0.5): "was a precision given as an sd in the {model} model?",
    ("sd", -1): "was a variance confused with a precision?",
    ("scale", 2): "was a variance given as a scale in the {other} model?",
    ("scale", 0.5): "was a variance given as a scale in the {model} model?",
    ("scale", -1): "was a rate given as a scale, or a scale as a rate?",
    ("rate", -1): "was a rate given as a scale, or a scale as a rate?",
}
POWERS = {
    2: "its square",
    0.5: "its square root",
    -2: "one over its square",
    -0.5: "one over its square root",
    -1: "its reciprocal",
}


def worded(check: Check) -> Check:
    if check.code == "draws.not_needed":
        return replace(check, name="draws", detail="the verdict needed none")
    if check.topic in NAMES:
        return replace(check, name=NAMES[check.topic], detail=_detail(check))
    own = sentences.worded(check)
    whose = f" of the {check.facts['model']} model" if "model" in check.facts else ""
    return replace(own, name=own.name + whose)


def summary(
    checks: Sequence[Check], names: Sequence[str], offset: float | None, has_evidence: bool
) -> str:
    """Unless the models have an evidence, their densities may leave out constants."""
    verdict, cause = decide(checks)
    subject, by_code = f"posterior of {_listed(names)}", {check.code: check for check in checks}
    if verdict == "inconclusive":
        return f"The checks could not tell whether the two models have the same {subject}."
    if verdict == "disagree":
        by = "The draws show that the" if cause == "unknown" else "The"
        return f"{by} two models do not have the same {subject}."
    text = f"The two models have the same {subject}."
    if offset is not None:
        limit = checks[0].limit or 0
        text += (
            f" Their log densities match to within {limit:.0e} at all "
            f"{checks[0].facts['points']:,} points tested"
        )
        if abs(offset) <= 10 * limit:
            return f"{text}."
        size = (
            f"the first is {'higher' if offset > 0 else 'lower'} by a constant, {abs(offset):.6g}"
        )
        if has_evidence:
            return f"{text}, except that {size}. Their log evidences differ by that constant."
        return (
            f"{text}, except that {size}. Their log evidences as written differ by that, but a "
            "Stan program may leave constants out."
        )
    if (derived := by_code.get("derived.moments")) and derived.status == "pass":
        text += f" Their derived means and sds match to within {derived.limit:.0e} sd."
    return (
        f"{text} Draws from both rule out {by_code['resolution.two_samples'].facts['resolution']}."
    )


def hints(checks: Sequence[Check], findings: Sequence[Finding]) -> Iterator[str | Suspect]:
    remarks = [_remark(finding) for finding in findings]
    yield from remarks
    for check in (worded(check) for check in checks if check.status == "fail"):
        if check.code != "equivalence.points":
            yield f"{check.detail[0].upper()}{check.detail[1:]}."
        elif (room := ROOM * (check.value or 1)) < WIDEST and not any(
            isinstance(r, Suspect) for r in remarks
        ):
            yield (
                "The difference is small. If it comes from rounded numbers, from jitter or from a "
                "library's approximation of a special function, and you "
                f"accept that, pass tolerance={room:.0e}."
            )


def distances(labels: Sequence[str], means: Array, sds: Array, unhealthy: Sequence[str]) -> str:
    """`means` has the shifts in sd and their errors as rows, and `sds` the same for the ratios of
    the sds less 1."""
    (i, clear_mean), (j, clear_sd) = map(_largest, (means, sds))
    sizes = np.nan_to_num(np.abs([means[0, i] * clear_mean, sds[0, j] * clear_sd]))
    clear_mean, clear_sd = sizes > MINOR * sizes.max()
    parts = []
    if clear_mean:
        way = "higher" if means[0, i] > 0 else "lower"
        parts.append(f"the mean of {labels[i]} is {abs(means[0, i]):.2g} sd {way}")
    if clear_sd:
        parts.append(
            f"the sd of {labels[j]} is {1 + sds[0, j]:.3g} times as large"
            if abs(sds[0, j]) > 0.05
            else (
                f"the sd of {labels[j]} is {100 * abs(sds[0, j]):.2g}% "
                f"{'larger' if sds[0, j] > 0 else 'smaller'}"
            )
        )
    if parts:
        text = f"The posteriors are this far apart: in the second model, {' and '.join(parts)}."
    else:
        bound = np.nanmax(np.abs(means[0]) + CLEAR * means[1], initial=0)
        text = f"The posteriors are close: no mean differs by more than about {bound:.1g} sd."
    if unhealthy:
        text += f" That is rough, since the chains of the {unhealthy[0]} model did not mix."
    return text


NO_DISTANCES = (
    "To learn how far apart the posteriors are, call again without sample=False, and compare only "
    "variables that are never NaN."
)


def _largest(rows: Array) -> tuple[int, bool]:
    sizes = np.nan_to_num(np.abs(rows[0]) - CLEAR * rows[1], nan=-np.inf)
    return int(sizes.argmax()), bool(sizes.max() > 0)


def _listed(names: Sequence[str], most: int = 8) -> str:
    names = (
        [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else list(names)
    )
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _detail(check: Check) -> str:
    facts = check.facts
    too_wide = ", which is too wide to confirm anything" * (check.status == "skipped")
    match check.code:
        case "equivalence.points":
            text = (
                f"at {facts['points']:,} points from both posteriors and both priors, they differ "
                f"by up to {check.value:.1e} after removing a constant"
                f"{' and the Jacobian' * facts.get('has_jacobian', False)}, relative to their fall "
                "from a typical point, and counting for less where both are very low; "
                f"{check.limit:.1e} is allowed{too_wide}"
            )
            for model, names in facts.get("integrated", {}).items():
                text += f". In the {model} model, {_listed(names)} was integrated out exactly"
            if facts["lost"]:
                text += (
                    f". {percent(facts['lost'])} of the likely points had lost their digits, and "
                    "were left out"
                )
            return text
        case "equivalence.support":
            return (
                f"the {facts['model']} model has mass at {setting(facts['point'])}, where the "
                f"{OTHER[facts['model']]} has zero density. Compare their bounds and constraints"
            )
        case "equivalence.values":
            return (
                f"the two models compute {facts['name']} differently: where the other variables "
                f"are the same, {facts['label']} is {facts['first']:.6g} in the first model and "
                f"{facts['second']:.6g} in the second. If some variables only share a name, choose "
                "those to compare with names="
            )
        case "equivalence.extra" if facts["names"]:
            return (
                f"{_listed(facts['names'])} of the {facts['model']} model could not be integrated "
                f"out exactly, {OTHERS_DECIDE}"
            )
        case "equivalence.extra":
            return f"the {facts['model']} model has no density for these variables, {OTHERS_DECIDE}"
        case "equivalence.not_one_to_one":
            return f"the two models' variables do not correspond one to one, {OTHERS_DECIDE}"
        case "equivalence.no_digits":
            return f"too few points keep their digits in double precision, {OTHERS_DECIDE}"
        case "equivalence.unreached":
            return (
                f"no point of the {OTHER[facts['model']]} model was found that gives "
                f"{setting(facts['point'])}, where the {facts['model']} has mass, {OTHERS_DECIDE}"
            )
        case "derived.moments":
            return (
                f"the means and sds that were derived from the two models differ by up to "
                f"{check.value:.1e} sd; {check.limit:.1e} is allowed{too_wide}"
            )
        case "posteriors.not_asked":
            return (
                f"the {facts['model']} model's posterior could not be derived, so this needs "
                "draws. Call check_equivalent again without sample=False"
            )
        case "posteriors.worst":
            size = f"{check.value:.3g} standard errors, where the limit is {check.limit:.3g}"
            methods = "The first's are by {}, and the second's by {}".format(*facts["methods"])
            if (check.value or 0) <= (check.limit or 0):
                return f"the worst of {facts['tests']:,} tests is at {size}. {methods}"
            what = sentences.statistic_of(facts).replace("mean square", "spread")
            return (
                f"{what} is higher in the {facts['higher']} model ({size}; the worst of "
                f"{facts['tests']:,} tests)"
            )
    text = "{:,} and {:,} draws would show {}".format(*facts["counts"], facts["resolution"])
    if check.status == "pass":
        return text
    return (
        f"{text}, but {facts['asked'].mean_resolution:g} sd and "
        f"{percent(facts['asked'].variance_resolution)} were asked for. Improve the mixing, allow "
        "more time, or ask for a coarser resolution"
    )


def _remark(finding: Finding) -> str | Suspect:
    facts = finding.facts
    model = facts.get("model", "first")
    other = OTHER[model]
    match finding.code:
        case "variables" if facts["names"]:
            rest = f", and not on {_listed(facts['others'])}" if facts["others"] else ""
            return (
                "The difference between the log densities depends on "
                f"{_listed(facts['labels'])}{rest}."
            )
        case "variables":
            return "No single variable was found on which the difference depends."
        case "terms":
            where = "; and ".join(_group(a, b, facts["priors"]) for a, b in facts["groups"])
            others = "" if facts["is_all"] else " The other terms match."
            if len(facts["groups"]) > 1:
                return f"These terms differ, though some of that may cancel: {where}.{others}"
            return f"The difference is in {where}.{others}"
        case "extra":
            return (
                f"The {model} model also has {_listed(facts['names'])}, which was integrated out."
            )
        case "labels":
            return (
                f"The two models have the labels of {_listed(facts['names'])} in different orders, "
                "and were compared label by label. Check that each one's indices follow its "
                "own order."
            )
        case "close":
            return (
                "The posteriors are close: where they have mass, the ratio of their densities "
                f"varies by only about {facts['spread']:.0e}, so no mean differs by much more than "
                "that many sd."
            )
        case "lengths":
            return (
                "The models have different data: the length of {name} is {lengths[0]:,} in the "
                "first and {lengths[1]:,} in the second, and they first differ at {name}[{row}]."
            ).format(**facts)
        case "data":
            name, index = facts["name"], facts["index"]
            place = (
                f"{name}{list(index)}"
                if name
                else f"element {list(index)} of an array that has no name"
            )
            rows = (
                "only that row differs" if facts["rows"] == 1 else f"{facts['rows']:,} rows differ"
            )
            return Suspect(
                f"The models have different data: {place if index else name} is "
                f"{facts['first']:.10g} in the first and {facts['second']:.10g} in the second"
                + (f" (row {index[0]}, counting from 0; {rows})" if index else "")
                + ". With the same data they agree",
                "which is right?",
            )
        case "unused":
            return Suspect(
                f"The {model} model never uses {facts['name']} in its likelihood. With "
                f"{facts['name']} set to {facts['value']:g} in the {other} model's, they agree",
                f"was a term with {facts['name']} left out?",
            )
        case "scale":
            what = f"{'prior' if facts['is_prior'] else 'likelihood'} of {facts['name']}"
            return Suspect(
                f"They agree if the {facts['kind']} in the {model} model's {what} is replaced by "
                f"{POWERS[facts['power']]}",
                SLIPS[facts["kind"], facts["power"]].format(model=model, other=other),
            )
        case "truncation":
            lacking, having = (model, other) if facts["kind"] == "truncated" else (other, model)
            return Suspect(
                f"The {having} model divides the density of {facts['name']} by its probability "
                f"between the bounds, and the {lacking} does not. That probability depends on "
                "other variables, and is the whole difference",
                f"does the {lacking} model have a bound without its truncation?",
            )
    titles = [
        f"{way}({name})"
        if way in ("log", "logit")
        else f"the transform of {name}"
        if name
        else "the change of variables"
        for name, way in facts["transforms"]
    ]
    return Suspect(
        f"The {model} model's density is the {other}'s times the Jacobian of {_listed(titles)}",
        "was a Jacobian left out of one model, or counted twice in the other?",
    )


def _group(first: Sequence[str], second: Sequence[str], priors: Collection[str]) -> str:
    def described(names: Sequence[str]) -> str:
        return _listed([f"the prior of {n}" if n in priors else f"the term {n}" for n in names], 4)

    if first == second:
        return described(first)
    each = [
        f"{described(own)} in the {title} model"
        for title, own in zip(OTHER, (first, second), strict=True)
        if own
    ]
    return ", against ".join(each)
