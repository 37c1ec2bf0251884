"""`derive`, right claims and planted slips, on models of the kinds that are hard to search."""

from itertools import chain

from measure import amiss, counted, each

import bayestwin as bt
from generator.awkward import problem, true_error, verdict

SEEDS = range(100_000, 100_170)


def derived(model, answer):
    """What became of it, and what to say if that is amiss."""
    try:
        exact = bt.derive(model)
    except ValueError as error:
        return ("Improper, and refused", "") if answer.rows is None else ("Refused", error)
    if answer.rows is None:
        return "Improper, but accepted", exact
    if (error := true_error(exact, answer)) > exact.error:
        return "Beyond it", f"{error:.1e} against {exact.error:.1e}"
    return "Within its stated error", ""


def one(seed):
    kind, name, model, answer = problem(seed)
    derivations, verdicts = [], []
    if answer.rows != {}:
        finding, said = derived(model, answer)
        derivations.append((kind.capitalize(), finding))
        if finding not in ("Within its stated error", "Improper, and refused"):
            amiss(seed, name, finding, said)
    claims = [("Right", answer.right), *(("With a slip", slip) for slip in answer.slips)]
    for role, arguments in claims:
        if arguments:
            result = verdict(model, arguments, seed)
            verdicts.append((role, result.verdict))
            if result.verdict != ("agree" if role == "Right" else "disagree"):
                amiss(seed, name, role, result)
    return derivations, verdicts


def tables():
    derivations, verdicts = map(chain.from_iterable, zip(*each(one, SEEDS), strict=True))
    table = counted(derivations, ["Within its stated error", "Beyond it", "Refused"])
    yield "awkward derivations", table.rename_axis("Derived posterior")
    table = counted(verdicts, ["agree", "inconclusive", "disagree"])
    yield "awkward claims", table.rename_axis("Claim")
    right, wrong = table.loc["Right"], table.loc["With a slip"]
    yield (
        "awkward headline",
        f"On models with several modes, hard bounds or vague priors, {right['agree']} of"
        f" {right.sum()} right formulas got `agree`, and {wrong['agree']} of {wrong.sum()} wrong"
        " ones did.",
    )
