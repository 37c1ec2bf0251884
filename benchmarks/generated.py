"""Verdicts on generated models with known posteriors: right claims, and planted slips."""

from measure import amiss, counted, each

from generator import CAUSES, names_cause, names_planted, trial

# The first `NUTS` of the right problems bring no draws, and are left to the sampler.
RIGHT, NUTS, SLIPS = 400, 60, 300


def right(seed):
    problem = trial(seed, plain=seed < NUTS)
    _, result = problem.right(nuts=seed < NUTS)
    if not result:
        amiss(seed, problem.family, result)
    return "Right", result.verdict


def slipped(seed):
    """The verdict, and which cause was named."""
    problem = trial(100_000 + seed)
    if not (planted := problem.slipped()):
        return None
    slip, result = planted
    named = "None" if not names_cause(result) else "Another"
    named = "The planted one" if names_planted(result, slip) else named
    if named == "Another" or result.verdict != "disagree":
        amiss(seed, problem.family, slip, result)
    kind = "One that has a hint" if CAUSES[slip] else "Any other, such as a shifted mean"
    return ("With a slip", result.verdict), (kind, named)


def tables():
    verdicts, causes = zip(*filter(None, each(slipped, range(SLIPS))), strict=True)
    table = counted([*each(right, range(RIGHT)), *verdicts], ["agree", "inconclusive", "disagree"])
    yield "generated", table.rename_axis("Claim")
    table = counted(sorted(causes, reverse=True), ["The planted one", "None", "Another"])
    yield "causes", table.rename_axis("Slip, and the cause named")
