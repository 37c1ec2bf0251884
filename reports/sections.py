"""One case's part of a report, as HTML and as a record for results.json."""

import inspect
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import pymc as pm
from markupsafe import Markup

from bayestwin.comparisons.backends.pymc.description import description
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Cause, Verdict
from bayestwin.comparisons.claims import labels
from bayestwin.comparisons.derivation import Exact
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.draws.estimates import estimates
from bayestwin.comparisons.draws.whitened import Resolution
from bayestwin.comparisons.exhibits import Exhibit, Table
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.reports import comparison
from bayestwin.reports.diagnostics import diagnose
from bayestwin.reports.export import slug
from bayestwin.reports.gallery import Gallery
from bayestwin.reports.markup import render
from bayestwin.reports.publish import draws_file


@dataclass(frozen=True)
class Section:
    """A finished case, light enough to pass between processes. `files` go beside the report, and
    in their names {} stands for the case. `figures` is the format of those among them."""

    name: str
    verdict: Verdict
    cause: Cause | None
    summary: str
    hints: Sequence[str]
    crashed: bool
    resolution: Resolution | None
    html: Markup
    record: Mapping[str, Any]
    files: Mapping[str, bytes]
    figures: str | None


def section(
    outcome: Outcome, save_draws: bool = False, figures: str | None = None, diagnostics: bool = True
) -> Section:
    case, gallery = outcome.case or Case(None, {}), Gallery(figures)
    case = replace(case, analytic_source=case.analytic_source or _functions(case))
    sampling, draws = outcome.sampling, outcome.draws
    record: dict[str, Any] = {
        "name": outcome.name,
        "verdict": outcome.verdict,
        "cause": outcome.cause,
        "summary": outcome.summary,
        "hints": list(outcome.hints),
        "error": outcome.crash,
        "false_alarm_rate": outcome.settings.false_alarm_rate,
        "settings": asdict(outcome.settings),
        "checks": [
            c.as_record() | {"cause": c.cause if c.status == "fail" else None, "code": c.code}
            for c in outcome.checks
        ],
        **case.facts,
    }
    sampled, whose = None, _whose(outcome, case)
    if sampling:
        record["draws"] = sampling.tally.count
        record["resolution"] = asdict(sampling.resolution)
    if sampling and draws:
        plain, given = sampling.entries, [entry for entry in sampling.tested if entry.given]
        rows = [estimates(entry, draws) for entry in plain]
        record["estimates"] = [asdict(row) for own in rows for row in own]
        places = _places(case, draws)
        shown: list[Exhibit] = []
        if plain:
            shown.append(comparison.table(rows, whose, places))
            shown.append(comparison.densities(plain, draws, whose, places))
        sampled = {
            "exhibits": [*shown, *([comparison.conditionals(given, draws)] if given else [])],
            "covariance": len(sampling.labels) > 1
            and comparison.covariance_figure(sampling, whose),
            "limit": sampling.limit,
            "diagnostics": diagnostics and diagnose(sampling.tested, draws),
        }
    elif plain := [e for e in outcome.entries if not e.given and e.distribution.normalised]:
        outcome = replace(outcome, exhibits=[comparison.claimed(plain, whose), *outcome.exhibits])
    if save_draws and draws:
        gallery.files[draws_file(outcome.name)] = netcdf(draws)
    if outcome.checks:
        check_rows = [(check.name, check.status, check.detail) for check in outcome.checks]
        gallery.table(Table("Checks", ["check", "status", "what was found"], check_rows))
    html = render(
        "case.html",
        outcome=outcome,
        case=case,
        sampled=sampled,
        whose=whose,
        model=case.model is not None and not case.model_math and described(case.model),
        gallery=gallery,
    )
    return Section(
        outcome.name,
        outcome.verdict,
        outcome.cause,
        outcome.summary,
        outcome.hints,
        outcome.crash is not None,
        sampling.resolution if sampling else None,
        html,
        record,
        gallery.files,
        figures,
    )


def with_parts(whole: Section, parts: Sequence[Section]) -> Section:
    """Parts, such as a sampler's targets, fold away inside the section whose verdict they make."""
    files, taken = dict(whole.files), set[str]()
    for part in parts:
        taken.add(own := slug(part.name.lower(), taken))
        files |= {name.replace("{}", f"{{}}-{own}"): each for name, each in part.files.items()}
    record = {**whole.record, "parts": [part.record for part in parts]}
    html = whole.html + render("parts.html", parts=parts)
    return replace(whole, html=html, record=record, files=files)


def crashed(name: str, settings: Settings, error: str) -> Section:
    return section(Outcome(name, settings, crash=error))


def described(model: Any) -> str:
    """A model as text for a reader. One that is not PyMC's describes itself."""
    return description(model) if isinstance(model, pm.Model) else repr(model)


def netcdf(draws: Draws) -> bytes:
    return bytes(draws.to_datatree().to_netcdf(engine="h5netcdf"))


def _functions(case: Case) -> list[str]:
    """The source of those parts of a claim that are functions, where Python still has it."""
    sources = []
    for part in case.claim.values() if isinstance(case.claim, dict) else ():
        with suppress(OSError, TypeError):
            sources.append(textwrap.dedent(inspect.getsource(part)))
    return list(dict.fromkeys(sources))


def _whose(outcome: Outcome, case: Case) -> str:
    """Only our own closed forms are called exact, and not even those after a mismatch."""
    if isinstance(case.claim, Exact):
        return "derived"
    if case.claim and not case.claim_math:
        return "your"
    return "claimed" if outcome.cause == "mismatch" else "exact"


def _places(case: Case, draws: Draws) -> dict[str, str]:
    """Where each coordinate lies: as the case says, or by the model's coords."""
    inputs = dict(case.inputs)
    for name, dims in getattr(case.model, "named_vars_to_dims", {}).items():
        coords = [case.model.coords.get(dim) for dim in dims]
        if name in draws.posterior and coords and None not in coords:
            named = ([f"{d} {value}" for value in c] for d, c in zip(dims, coords, strict=True))
            inputs.setdefault(name, [", ".join(place) for place in product(*named)])
    return {
        label: place
        for name in inputs.keys() & draws.posterior.keys()
        for label, place in zip(
            labels(name, draws.posterior[name].shape[2:]), inputs[name], strict=False
        )
    }
