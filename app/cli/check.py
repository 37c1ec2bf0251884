from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayestwin.cli import options, terminal
from bayestwin.comparisons.settings import CHECK, Progress, Settings, settings_for
from bayestwin.jobs.workers import WORKERS, each_alone
from bayestwin.reports.publish import draws_file, require_report_room

if TYPE_CHECKING:
    from bayestwin.reports.sections import Section

MARKS = "marks.csv"
# For a file to run, compile and be drawn. One that samples has --max-seconds as well.
SECONDS = 60.0


def check(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE.py...", help="Each defines model, and claim or step."),
    ],
    model: Annotated[
        Path | None,
        typer.Option(metavar="KEY.py", help="Mark the files' claims against this file's model."),
    ] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(
            metavar="S",
            help=f"For each of several files: {SECONDS:g} s, plus --max-seconds if it samples.",
        ),
    ] = None,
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
    """Check your own derivations, or mark a class's. Each file is executed, with no sandbox.

    A file defines `model` and `claim`, and may define `draws`, `log_evidence`,
    `log_evidence_error` and `tolerance`.
    For a derivation in general it defines `model_of`, `claim_of` and `example`, and maybe `vary`.
    For an approximation it also defines `method`, and maybe `given`.
    For a step of a sampler it defines `model` and `step`, and maybe `integrated_out`.
    With --model, the files give only `claim`, and marks.csv has a row for each.
    """
    asked = mean_resolution, variance_resolution
    settings = settings_for(CHECK, seed, false_alarm_rate, *asked, max_seconds, sampler.value)
    settings = settings.quickened() if quick else settings
    if time_limit is not None and not time_limit > 0:
        raise ValueError(f"--time-limit is {time_limit:g}: give a positive number of seconds.")
    named = _named(files, model)
    drawn = [draws_file(name) for name in ([model.stem] if model else named) if save_draws]
    require_report_room(out, [*drawn, *([MARKS] if model else [])], figures)

    from bayestwin.cli.files import check_file
    from bayestwin.cli.marking import mark, read_key
    from bayestwin.reports.export import to_csv
    from bayestwin.reports.report import verdicts
    from bayestwin.reports.sections import netcdf

    each = replace(settings, false_alarm_rate=settings.false_alarm_rate / len(named))
    beside = {}
    with terminal.progress() as progress:
        if model:
            key = read_key(model, each, progress)
            job = partial(mark, key, each, figures)
            sections = _apart(job, named, each, time_limit or SECONDS, progress, out)
            beside = {MARKS: to_csv(verdicts(sections))} | {
                f: netcdf(key.draws) for f in drawn if key.draws
            }
        else:
            job = partial(check_file, each, save_draws, figures)
            if len(named) > 1 or time_limit:
                seconds = time_limit or SECONDS + max_seconds
                sections = _apart(job, named, each, seconds, progress, out)
            else:
                sections = [job(name, file, progress) for name, file in named.items()]
    for section in sections:
        # The table has no room for what a step's pass leaves untested.
        if "sweeps" in section.record and section.verdict == "agree":
            terminal.say(f"{section.name}: {section.summary}\n")
    terminal.finish(out, sections, settings, beside)


def _named(files: Sequence[Path], key: Path | None) -> dict[str, Path]:
    """Each file once, by its stem. Those that share one also get the folders that differ."""
    for file in [*files, *([key] if key else [])]:
        if not file.is_file():
            raise ValueError(f"There is no file {file}. Give a Python file.")
    by_path = {Path(os.path.abspath(f)): f for f in files if not (key and f.samefile(key))}
    if not by_path:
        raise ValueError(f"There is nothing to mark: give files other than {key}.")
    named = {}
    for path, file in by_path.items():
        alike = [other for other in by_path if other.stem.casefold() == path.stem.casefold()]
        relative = path.relative_to(os.path.commonpath([other.parent for other in alike]))
        twins = Counter(str(other.with_suffix("")) for other in alike)[str(path.with_suffix(""))]
        named[(relative if twins > 1 else relative.with_suffix("")).as_posix()] = file
    return named


def _apart(
    job: Callable[[str, Path], Section],
    named: Mapping[str, Path],
    settings: Settings,
    seconds: float,
    progress: Progress,
    out: Path,
) -> list[Section]:
    """A process for each file. If one raises, dies or hangs, the others still finish."""
    from bayestwin.reports.sections import crashed

    progress(f"checking {len(named)} files")
    tasks = {name: partial(job, name, file) for name, file in named.items()}
    done: dict[str, Section] = {}
    try:
        for name, result in each_alone(tasks, WORKERS, seconds, preload="bayestwin.cli.marking"):
            if isinstance(result, BaseException):
                result = crashed(name, settings, str(result), named[name])
            done[name] = result
            progress(f"{len(done)} of {len(named)} done: {name}")
    except KeyboardInterrupt:
        if done:
            _keep_finished(
                [done[name] for name in named if name in done], len(named), settings, out
            )
        raise
    return [done[name] for name in named]


def _keep_finished(sections: Sequence[Section], total: int, settings: Settings, out: Path) -> None:
    """They go in a folder of their own, so that the last whole report stays whole."""
    from bayestwin.reports.export import to_csv
    from bayestwin.reports.report import verdicts, write_report

    folder = out.resolve().with_name(f"{out.resolve().name}-interrupted")
    marks = {MARKS: to_csv(verdicts(sections))}
    page = write_report(folder, sections, settings, terminal.command_line(), marks)
    terminal.say(f"The {len(sections)} of {total} files that were finished are in {page}")
