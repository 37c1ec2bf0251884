"""One case's part of a report, as HTML and as a record for results.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from markupsafe import Markup

from bayestwin.comparisons.checks import Cause, Verdict
from bayestwin.comparisons.draws.estimates import estimates
from bayestwin.comparisons.draws.whitened import Resolution
from bayestwin.comparisons.outcome import Outcome
from bayestwin.reports import comparison
from bayestwin.reports.diagnostics import diagnose
from bayestwin.reports.markup import render


@dataclass(frozen=True)
class Section:
    """A finished case, light enough to pass between processes. `files` go beside the report."""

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


def section(outcome: Outcome, save_draws: bool = False) -> Section:
    sampling, draws = outcome.sampling, outcome.draws
    record: dict[str, Any] = {
        "name": outcome.name,
        "verdict": outcome.verdict,
        "cause": outcome.cause,
        "summary": outcome.summary,
        "hints": list(outcome.hints),
        "error": outcome.crash,
        "false_alarm_rate": outcome.settings.false_alarm_rate,
        "checks": [
            asdict(c) | {"cause": c.cause if c.status == "fail" else None} for c in outcome.checks
        ],
        **(outcome.case.facts if outcome.case else {}),
    }
    sampled, files = None, {}
    if sampling and draws:
        rows = [estimates(entry, draws) for entry in sampling.entries]
        record["draws"] = sampling.tally.count
        record["resolution"] = asdict(sampling.resolution)
        record["estimates"] = [asdict(row) for own in rows for row in own]
        sampled = {
            "table": comparison.table(rows),
            "densities": comparison.densities(sampling.entries, draws),
            "covariance": comparison.covariance_image(sampling)
            if len(sampling.labels) > 1
            else None,
            "limit": sampling.limit,
            "diagnostics": diagnose(sampling.entries, draws),
        }
        if save_draws:
            files[f"{outcome.name}.nc"] = bytes(draws.to_datatree().to_netcdf(engine="h5netcdf"))
    html = render("case.html", outcome=outcome, case=outcome.case, sampled=sampled)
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
        files,
    )
