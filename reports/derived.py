"""A derived posterior, as a report shows it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.exhibits import Exhibit, Note, Panel, Picture, Table
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.words import as_bound
from bayestwin.reports.comparison import curve, shown_of
from bayestwin.reports.markup import cell

MOST_PANELS, MOST_ROWS = 12, 100


def as_outcome(name: str, case: Case, exact: Exact, settings: Settings) -> Outcome:
    """A derivation with nothing to compare it with."""
    summary = exact.summary().reset_index()
    account = "an independent search found no part of the posterior that it misses"
    checks = [
        Check("derivation", "density", "pass", account, exact.error),
        Check("draws", "draws", "skipped", "none were made. `bt.check(model)` runs a sampler too"),
    ]
    rows = summary.to_numpy()[:MOST_ROWS].tolist()
    if exact.is_numerical:
        rows = [_to_known_digits(row, exact) for row in rows]
    caption = "The posterior's means, sds and quantiles."
    if left_out := shown_of(len(rows), len(summary)):
        caption += f"{left_out} All are in `results.json`."
    exhibits: list[Exhibit] = [
        Note(_evidence(exact), "The posterior"),
        *map(Note, exact.formulas.values()),
        Table(caption, list(summary), rows),
        *_marginals(exact),
    ]
    facts = {key: getattr(exact, key) for key in ("route", "error", "log_evidence")}
    facts |= {"formulas": list(exact.formulas.values()), "summary": summary.to_dict("records")}
    accuracy = f"to within {as_bound(exact.error)} sd"
    if exact.is_numerical:
        accuracy += (
            f" with 99.9% confidence ({as_bound(exact.moment_error)} sd for a mean or an sd)"
        )
    meaning = (
        f"The model's posterior was derived by {exact.route}, {accuracy}. That does not show that "
        "the model was typed as meant."
    )
    case = replace(case, claim=exact, log_evidence=None, facts={"derived": facts})
    return Outcome(
        name, settings, case, checks, exhibits=exhibits, meaning=meaning, density=exact.density
    )


def _evidence(exact: Exact) -> str:
    if obstacle := exact.prior.obstacle:
        return obstacle.reason
    if exact.is_numerical:
        error = exact.moment_error + exact.prior.error
        return f"The log evidence is {_known(exact.log_evidence, error)} ± {as_bound(error)}."
    return f"The log evidence is {exact.log_evidence:.8g}."


def _to_known_digits(row: Sequence[Any], exact: Exact) -> list[str]:
    name, mean, sd, *quantiles = row
    moments = (_known(x, exact.moment_error * sd) for x in (mean, sd))
    return [name, *moments, *(_known(x, exact.error * sd) for x in quantiles)]


def _known(value: Any, error: float) -> str:
    """Down to the first digit that the error could change."""
    if not (0 < error < np.inf and np.isfinite(value)):
        return cell(value)
    return f"{value:.{max(0, -int(np.floor(np.log10(error))))}f}"


def _marginals(exact: Exact) -> Iterator[Picture]:
    """If there are too many, the first numbers of each variable."""
    shapes, panels = exact.density.shapes, []
    sizes = {name: prod(shape) for name, shape in shapes.items()}
    in_turn = [(name, i) for i in range(MOST_PANELS) for name in sizes if i < sizes[name]]
    for name, index in sorted(in_turn[:MOST_PANELS], key=lambda x: list(sizes).index(x[0])):
        is_discrete = name in exact.density.integers
        with suppress(ValueError):  # Not every variable has a marginal.
            (marginal,) = exact.marginals(name, np.array([index]))
            quantity = "probability" if is_discrete else "density"
            title = labels(name, shapes[name])[index]
            panels.append(Panel(title, quantity, [curve(marginal, is_discrete)]))
    if panels:
        left_out = shown_of(len(panels), sum(sizes.values()))
        yield Picture(f"Marginal posteriors.{left_out}", panels)
