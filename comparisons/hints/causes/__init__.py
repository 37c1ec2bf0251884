"""Suspected causes of a mismatch. A new kind of hint is one new file here.

Each file defines `causes(mismatch)`, which yields a sentence for each hypothesis that passed one of
the mismatch's two tests, and `RANK`, its place among the files when several fit. A sentence states
the finding, and after a colon asks the question.
"""

from dataclasses import replace

from bayestwin.comparisons import modules_of
from bayestwin.comparisons.hints.mismatch import Mismatch

MOST_NAMED = 3


def name_causes(mismatch: Mismatch) -> list[str]:
    """Hypotheses that fit equally well cannot be told apart by these numbers, so each is given."""
    modules = sorted(modules_of(__name__).values(), key=lambda module: module.RANK)
    for rounded in (False, True)[: 1 + mismatch.looks_rounded]:
        tried = replace(mismatch, rounded=rounded)
        found: dict[str, str] = {}
        for sentence in (sentence for module in modules for sentence in module.causes(tried)):
            found.setdefault(sentence.rpartition(": ")[2], sentence)
        if asked := [s for s in found.values() if "?" in s][:MOST_NAMED] or [*found.values()][:1]:
            return [asked[0], *(f"Equally, {s[0].lower()}{s[1:]}" for s in asked[1:])]
    return []
