"""The tested causes of a mismatch between a formula and its model."""

from collections.abc import Iterator
from dataclasses import replace

from bayestwin.comparisons.explain.causes import weights
from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.repairs import Repair, tested_causes
from bayestwin.comparisons.findings.slips import Suspect
from bayestwin.comparisons.plugins import modules_of


def name_causes(mismatch: Mismatch) -> list[Suspect]:
    """Known slips come first, then a weight that none gives, and then slips in rounded numbers."""
    rounded = _known(replace(mismatch, rounded=True)) if mismatch.looks_rounded else ()
    return tested_causes(_known(mismatch), _fitted(mismatch), rounded)


def _fitted(mismatch: Mismatch) -> Iterator[Repair[Suspect]]:
    """At one setting of a conditional, some weight may fit by chance. It must fit at two."""
    if not (elsewhere := mismatch.comparison.elsewhere):
        yield from weights.fitted(mismatch)
        return
    again = {str(x.cause) for x in weights.fitted(replace(mismatch, comparison=elsewhere))}
    yield from (repair for repair in weights.fitted(mismatch) if str(repair.cause) in again)


def _known(mismatch: Mismatch) -> Iterator[Repair[Suspect]]:
    for module in sorted(modules_of(f"{__package__}.causes").values(), key=lambda own: own.RANK):
        yield from module.repairs(mismatch)
