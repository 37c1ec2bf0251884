"""The report: index.html, which stands alone, and results.json."""

import json
import math
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bayestwin.comparisons.checks import worst
from bayestwin.comparisons.exhibits import Table
from bayestwin.comparisons.settings import Settings
from bayestwin.reports import conclusions
from bayestwin.reports.export import slug, to_csv, to_latex
from bayestwin.reports.markup import link, prose, render
from bayestwin.reports.publish import write_files
from bayestwin.reports.sections import Section

FORMAT = 1
LIBRARIES = (
    "bayestwin",
    "pymc",
    "pytensor",
    "nutpie",
    "arviz-stats",
    "arviz-plots",
    "numpy",
    "scipy",
)


def write_report(
    out: Path,
    sections: Sequence[Section],
    settings: Settings,
    command: str,
    files: Mapping[str, bytes] | None = None,
    title: str | None = None,
) -> Path:
    verdict = worst(section.verdict for section in sections)
    results = {
        "format": FORMAT,
        "verdict": verdict if any(section.record["verdict"] for section in sections) else None,
        "seed": settings.seed,
        "versions": versions(),
        "command": command,
        "settings": asdict(settings),
        "cases": [section.record for section in sections],
    }
    anchored: dict[str, Section] = {}
    for section in sections:
        anchored[slug(section.name, {"summary", *map(str.lower, anchored)})] = section
    own = {
        anchor: {name.replace("{}", anchor): content for name, content in section.files.items()}
        for anchor, section in anchored.items()
    }
    beside = {name: content for each in own.values() for name, content in each.items()}
    beside |= files or {}
    if any(section.figures for section in sections):
        table = verdicts(sections)
        beside |= {"tables/summary.csv": to_csv(table), "tables/summary.tex": to_latex(table)}
    linked = {
        anchor: _with_links(section, anchor, [*own[anchor], *(files or {}), "results.json"])
        for anchor, section in anchored.items()
    }
    is_marked = any("rounded" in section.record for section in sections)
    tested = [section for section in sections if section.can_raise_false_alarm]
    page = render(
        "report.html",
        heading=title or ("Marks" if is_marked and len(sections) > 1 else _heading(sections)),
        has_title=bool(title),
        label=conclusions.overall(sections),
        opening=conclusions.opening(sections, "answers" if is_marked else "cases"),
        sections=linked,
        results=results,
        verdict=verdict,
        false_alarm_rate=sum(section.record["false_alarm_rate"] for section in tested),
        beside=["results.json", *(n for n in beside if not n.startswith(("figures/", "tables/")))],
        has_exports=any(section.figures for section in sections),
        has_one_seed=len({section.record["settings"]["seed"] for section in sections}) == 1,
    )
    write_files(out, {**beside, "results.json": to_json(results), "index.html": page.encode()})
    return out / "index.html"


def _heading(sections: Sequence[Section]) -> str:
    if len(sections) == 1:
        return sections[0].record.get("title", f"bayestwin: {sections[0].name}")
    is_catalogue = all("parameters" in section.record for section in sections)
    return "Closed form against MCMC" if is_catalogue else f"bayestwin: {len(sections)} cases"


def _with_links(section: Section, anchor: str, paths: Sequence[str]) -> Section:
    """Where the text names one of these files as code, the name links to the file."""
    html = section.html
    for path in paths:
        name = prose(f"`{path.removeprefix(f'{anchor}/')}`")
        html = html.replace(name, link(path, name))
    return replace(section, html=html)


def verdicts(sections: Sequence[Section]) -> Table:
    """Each case's verdict and first hint, and then an answer's mark for each part. What stopped a
    case that crashed serves as its hint."""
    parts = list(dict.fromkeys(part for s in sections for part in s.record.get("marks", ())))
    rows = [
        (
            s.name,
            s.verdict,
            s.cause or "",
            s.record["error"] or next(iter(s.hints), ""),
            *(s.record.get("marks", {}).get(part, "inconclusive") for part in parts),
        )
        for s in sections
    ]
    return Table(
        "The verdicts", ["name", "verdict", "cause", "hint", *(f"part: {x}" for x in parts)], rows
    )


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def to_json(results: object) -> bytes:
    return json.dumps(_plain(results), indent=1, ensure_ascii=False, allow_nan=False).encode()


def _plain(value: object) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
