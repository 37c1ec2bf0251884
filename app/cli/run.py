from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import as_completed
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayestwin.cli import options, terminal
from bayestwin.comparisons.catalogue.cases import (
    CASES,
    Values,
    load,
    name_of,
    share_out,
    sources_in,
)
from bayestwin.comparisons.settings import CHECK, Progress, Settings, settings_for, silently
from bayestwin.jobs.workers import WORKERS, Processes
from bayestwin.reports.publish import draws_file, require_report_room

if TYPE_CHECKING:
    from bayestwin.reports.sections import Section


def run(
    cases: Annotated[
        list[str] | None,
        typer.Argument(
            help="Built-in cases, .py files or folders. By default, every built-in case."
        ),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change a number that `list CASE` shows."),
    ] = None,
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
    out: options.Out = Path("report"),
    seed: options.Seed = Settings.seed,
    sampler: options.Sampler = options.SamplerName.nutpie,
    quick: options.Quick = False,
    false_alarm_rate: options.FalseAlarmRate = Settings.false_alarm_rate,
    mean_resolution: options.MeanResolution = None,
    variance_resolution: options.VarianceResolution = None,
    max_seconds: options.MaxSeconds = CHECK.max_seconds,
    save_draws: options.SaveDraws = False,
    figures: options.Figures = None,
) -> None:
    """Check closed forms against their PyMC twins, and write one report.

    A file of your own defines `build()`, which returns a `bt.Case`. There is no sandbox.
    """
    sources = sources_in(cases or list(CASES))
    asked = mean_resolution, variance_resolution
    settings = settings_for(CHECK, seed, false_alarm_rate, *asked, max_seconds, sampler.value)
    settings = settings.quickened() if quick else settings
    require_report_room(out, [draws_file(name_of(x)) for x in sources if save_draws], figures)
    values = share_out(sources, _pairs(changes or []))
    with terminal.progress() as progress:
        sections = run_cases(values, settings, save_draws, figures, progress)
    terminal.finish(out, sections, settings, title=title)


def _pairs(changes: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for change in changes:
        name, equals, value = change.partition("=")
        name = name.strip().replace("-", "_")
        if not equals or name in pairs:
            raise ValueError(f"--set is {change!r}: write NAME=VALUE, once for each name.")
        pairs[name] = value
    return pairs


def run_cases(
    values: Mapping[str, Values],
    settings: Settings,
    save_draws: bool,
    figures: str | None,
    progress: Progress,
) -> list[Section]:
    """The cases share the false-alarm rate, so that it holds for the run as a whole."""
    names = list(values)
    each = replace(settings, false_alarm_rate=settings.false_alarm_rate / len(names))
    if len(names) == 1:
        return [
            run_one(
                names[0],
                values[names[0]],
                each,
                save_draws,
                figures,
                lambda text: progress(f"{names[0]}: {text}"),
            )
        ]
    done: dict[str, Section] = {}
    progress(f"running {len(names)} cases")
    with Processes(WORKERS) as pool:
        # The catalogue ends with its slowest cases. Started last, they would leave a worker idle.
        jobs = {
            pool.submit(run_one, name, values[name], each, save_draws, figures): name
            for name in reversed(names)
        }
        for job in as_completed(jobs):
            try:
                done[jobs[job]] = job.result()
            except ChildProcessError:
                from bayestwin.reports.sections import crashed

                done[jobs[job]] = crashed(name_of(jobs[job]), each, "its process was killed")
            progress(f"{len(done)} of {len(names)} done: {jobs[job]}")
    return [done[name] for name in names]


def run_one(
    source: str,
    values: Values,
    settings: Settings,
    save_draws: bool,
    figures: str | None,
    progress: Progress = silently,
) -> Section:
    from bayestwin.comparisons.backends.pymc.state import interpreted
    from bayestwin.comparisons.engine import run_case
    from bayestwin.reports.sections import crashed, section

    name = name_of(source)
    try:
        with interpreted():
            case = load(source, **values)
        outcome = run_case(name, case, settings, progress=progress)
        progress("drawing")
        return section(outcome, save_draws, figures)
    except Exception as error:
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        return crashed(name, settings, f"{kind}{error}", None if source in CASES else Path(source))
