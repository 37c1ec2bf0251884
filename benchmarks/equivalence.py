"""The verdicts and causes of `check_equivalent`, on generated pairs of models."""

from measure import amiss, counted, each

from bayestwin.comparisons.checks import decide
from bayestwin.comparisons.explain.equivalence import hints
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.equivalence.check import run_equivalence
from generator.pairs import generate, named_causes

SEEDS = range(700, 860)
FINDINGS = ["agree", "inconclusive", "disagree, naming the slip", "disagree, naming no cause"]


def one(seed):
    pair = generate(seed)
    found = run_equivalence([pair.first, pair.second], None, None, Settings(), sample=False)
    verdict, _ = decide(found.checks)
    named = named_causes(map(str, hints(found.checks, found.diagnoses)))
    if verdict != ("disagree" if pair.slip else "agree") or named != {pair.cause} - {None}:
        amiss(seed, pair.description, found.checks[0].finding, named)
    cause = "no cause" if not named else "the slip" if named == {pair.cause} else "another cause"
    kind = "With a slip that has a hint" if pair.cause else "With another slip"
    return kind if pair.slip else "Equal", verdict + f", naming {cause}" * (verdict == "disagree")


def tables():
    yield "pairs", counted(sorted(each(one, SEEDS)), FINDINGS).rename_axis("Pair")
