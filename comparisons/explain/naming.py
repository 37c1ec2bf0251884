"""Suspected causes of a mismatch. A new kind of hint is one new file here.

Each file defines `causes(mismatch)`, which yields a `Suspect` for each hypothesis that passed
one of the mismatch's two tests, and `RANK`, its place among the files when several fit.
"""

from dataclasses import replace

from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.suspect import Suspect
from bayestwin.comparisons.plugins import modules_of

MOST_NAMED = 3


def name_causes(mismatch: Mismatch) -> list[Suspect]:
    """Hypotheses that fit equally well cannot be told apart by these numbers, so each is given."""
    modules = sorted(modules_of(f"{__package__}.causes").values(), key=lambda module: module.RANK)
    for rounded in (False, True)[: 1 + mismatch.looks_rounded]:
        tried = replace(mismatch, rounded=rounded)
        by_slip: dict[str, Suspect] = {}
        for suspect in (suspect for module in modules for suspect in module.causes(tried)):
            by_slip.setdefault(suspect.question, suspect)
        if by_slip:
            known = [suspect for suspect in by_slip.values() if suspect.question]
            return known[:MOST_NAMED] or list(by_slip.values())
    return []
