"""A derived posterior, as a report shows it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims import labels
from bayestwin.comparisons.derivation import Exact
from bayestwin.comparisons.exhibits import Exhibit, Line, Note, Panel, Picture, Points, Table
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings

MOST_PANELS = 6


def as_outcome(name: str, case: Case, exact: Exact) -> Outcome:
    """A derivation with nothing to compare it with."""
    summary = exact.summary().reset_index()
    account = (
        f"it was derived from the density by {exact.route}, to within {exact.error:.0e} sd, and an "
        "independent search found no mass that it misses"
    )
    checks = [
        Check("derivation", "density", "pass", account, exact.error),
        Check(
            "draws",
            "draws",
            "skipped",
            "none were made. bt.check(model) compares it with a sampler",
        ),
    ]
    caption = "The posterior." + f" results.json has all {len(summary)} rows." * (
        len(summary) > 100
    )
    exhibits: list[Exhibit] = [
        *map(Note, exact.formulas.values()),
        Table(caption, list(summary), summary.to_numpy()[:100].tolist()),
    ]
    if panels := list(_marginals(exact))[:MOST_PANELS]:
        exhibits.append(Picture("Exact marginal distributions.", panels))
    facts = {key: getattr(exact, key) for key in ("route", "error", "log_evidence")}
    facts |= {"formulas": list(exact.formulas.values()), "summary": summary.to_dict("records")}
    evidence = (
        "" if exact.log_evidence is None else f" Its log evidence is {exact.log_evidence:.8g}."
    )
    meaning = (
        f"This is the model's own posterior: {account}.{evidence} That is no evidence that "
        "the model was typed as meant."
    )
    case = replace(case, claim=exact, log_evidence=None, facts={"derived": facts})
    return Outcome(name, Settings(), case, checks, exhibits=exhibits, meaning=meaning)


def _marginals(exact: Exact) -> Iterator[Panel]:
    """The first two numbers of each variable."""
    for name, shape in exact.density.shapes.items():
        with suppress(ValueError):
            titles = labels(name, shape)[:2]
            each = exact.marginals(name, np.arange(len(titles)))
            for title, one in zip(titles, each, strict=True):
                x = np.linspace(one.ppf(0.001), one.ppf(0.995), 200)
                if name in exact.density.integers:
                    x = np.unique(x.round())
                    yield Panel(title, "probability", [Points(x, one.pmf(x), "exact")])
                else:
                    yield Panel(title, "density", [Line(x, one.pdf(x))])
