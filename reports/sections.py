"""One case's part of a report, as HTML and as a record for results.json."""

import inspect
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pymc as pm
from markupsafe import Markup

from bayestwin.comparisons.backends.pymc.description import description
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Cause, Verdict, findings_in
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.exhibits import Table
from bayestwin.comparisons.findings.draws import OfLength
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.resolution import Resolution
from bayestwin.comparisons.settings import Settings
from bayestwin.reports import conclusions, contents
from bayestwin.reports.diagnostics import diagnose
from bayestwin.reports.export import slug
from bayestwin.reports.gallery import Gallery
from bayestwin.reports.heat_map import heat_map
from bayestwin.reports.markup import render
from bayestwin.reports.places import places_of
from bayestwin.reports.publish import draws_file


@dataclass(frozen=True)
class Section:
    """A finished case, light enough to pass between processes. `files` go beside the report, and
    in their names {} stands for the case. `figures` is the format of those among them. `label`
    is on its badge, and `headline` in the summary table. The terminal cites `density_bound` and
    `resolution`."""

    name: str
    verdict: Verdict
    cause: Cause | None
    label: conclusions.Label
    headline: str
    summary: str
    hints: Sequence[str]
    crashed: bool
    density_bound: float | None
    resolution: Resolution | None
    can_raise_false_alarm: bool
    html: Markup
    record: Mapping[str, Any]
    files: Mapping[str, bytes]
    figures: str | None


def section(
    outcome: Outcome, save_draws: bool = False, figures: str | None = None, diagnostics: bool = True
) -> Section:
    outcome = outcome.completed
    case, gallery = outcome.case or Case(None, {}), Gallery(figures)
    case = replace(case, analytic_source=case.analytic_source or _functions(case))
    sampling, draws = outcome.sampling, outcome.draws
    record: dict[str, Any] = {
        "name": outcome.name,
        "verdict": outcome.verdict if conclusions.is_a_test(outcome) else None,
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
    places, covariance, diagnosed = places_of(outcome), None, None
    if sampling:
        record["draws"] = sampling.tally.count
        record["resolution"] = asdict(sampling.resolution)
    rows = contents.rows_of(outcome)
    if sampling and draws:
        record["estimates"] = [asdict(row) for own in rows for row in own]
        if len(sampling.labels) > 1:
            covariance = heat_map(sampling, contents.whose(outcome), places)
        if diagnostics:
            diagnosed = diagnose(sampling.tested, draws, places)
    if save_draws and draws:
        gallery.files[draws_file(outcome.name)] = netcdf(draws)
    if outcome.checks:
        check_rows = [(check.name, check.status, check.detail) for check in outcome.checks]
        gallery.table(Table("Checks", ["check", "status", "what was found"], check_rows))
    html = render(
        "case.html",
        outcome=outcome,
        case=case,
        required=next((each.asked for each in findings_in(outcome.checks, OfLength)), None),
        advice=conclusions.advice(outcome),
        model=case.model is not None
        and not (case.model_math and case.model_source)
        and described(case.model),
        exhibits=contents.exhibits_of(outcome, rows),
        heat_map=covariance,
        diagnostics=diagnosed,
        gallery=gallery,
    )
    cites_draws = "resolution" in record and not conclusions.is_marked_by_density(outcome)
    return Section(
        name=outcome.name,
        verdict=outcome.verdict,
        cause=outcome.cause,
        label=conclusions.label(outcome),
        headline=conclusions.headline(outcome),
        summary=outcome.summary,
        hints=outcome.hints,
        crashed=outcome.crash is not None,
        density_bound=conclusions.density_bound(outcome),
        resolution=Resolution(**record["resolution"]) if cites_draws else None,
        can_raise_false_alarm=conclusions.can_raise_false_alarm(outcome),
        html=html,
        record=record,
        files=gallery.files,
        figures=figures,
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


def crashed(name: str, settings: Settings, error: str, file: Path | None = None) -> Section:
    """With the text of the `file` that failed, if there is one."""
    code = [file.read_text("utf-8-sig", "replace")] if file and file.is_file() else []
    return section(Outcome(name, settings, Case(None, {}, analytic_source=code), crash=error))


def described(model: object) -> str:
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
