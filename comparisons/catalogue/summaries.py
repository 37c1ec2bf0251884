"""Many checks of one statement, shown as one line."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from arviz_stats.base import array_stats

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.checks import Check, identity
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.health import examine

SEVERITY = ("pass", "skipped", "doubt", "fail")


def worst_of(name: str, checks: Iterable[Check]) -> Check:
    """The check with the worst status and, among those, the nearest to its limit."""
    listed = list(checks)
    if not listed:
        return Check(name, "draws", "doubt", "nothing could be compared")
    worst = max(listed, key=lambda c: (SEVERITY.index(c.status), (c.value or 0) / (c.limit or 1)))
    lead = f"the worst of {len(listed)} comparisons is {worst.name}: " if len(listed) > 1 else ""
    return replace(worst, name=name, detail=lead + worst.detail)


def by_degree(name: str, exact: Array, twin: Array, conditions: Array) -> Check:
    """A curve against the twin's, at the degrees that round-off leaves the twin able to reach."""
    reached = np.flatnonzero([np.isfinite(values).all() for values in twin])
    checks = (identity(f"degree {d}", exact[d], twin[d], condition=conditions[d]) for d in reached)
    return worst_of(f"{name}, degrees 0 to {reached.max(initial=0)}", checks)


def if_healthy(check: Check, draws: Draws) -> Check:
    """A check made on a further run of NUTS, which counts only if that run was sound."""
    values = np.concatenate([v.reshape(*draws.shape, -1) for v in draws.posterior.values()], -1)
    means, squares = (
        float(array_stats.ess(each, chain_axis=0, draw_axis=1, method="mean").min())
        for each in (values, (values - values.mean(axis=(0, 1))) ** 2)
    )
    if examine(draws, list(draws.posterior), (means, squares)).trusted:
        return check
    return replace(check, status="doubt", detail=f"{check.detail}, but the chains had not mixed")
