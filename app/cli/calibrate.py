from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bayestwin.cli import options, terminal
from bayestwin.comparisons.catalogue.cases import CASES, load, name_of, sources_in
from bayestwin.comparisons.settings import CHECK, Settings, settings_for
from bayestwin.reports.publish import require_report_room


def calibrate(
    case: Annotated[
        str, typer.Argument(help="A built-in case, a .py file or a folder.")
    ] = "olympic-polynomial",
    runs: Annotated[int, typer.Option(min=0, help="Short fits, to count false alarms.")] = 500,
    power_runs: Annotated[int, typer.Option(min=0, help="Full fits, to plant errors in.")] = 20,
    prior_runs: Annotated[int, typer.Option(min=0, help="Fits to data from the prior.")] = 200,
    out: options.Out = Path("calibration"),
    seed: options.Seed = Settings.seed,
    quick: options.Quick = False,
    false_alarm_rate: options.FalseAlarmRate = Settings.false_alarm_rate,
    mean_resolution: options.MeanResolution = None,
    variance_resolution: options.VarianceResolution = None,
    workers: options.Workers = 2,
    scheduler: options.Scheduler = None,
    figures: options.Figures = None,
) -> None:
    """Measure the verdict's false alarms and power. Run it again to resume or extend a study."""
    sources = sources_in([case])
    require_report_room(out, figures=figures)

    from bayestwin.comparisons.studies.calibration.study import Study
    from bayestwin.jobs.resuming import executor_for, run_jobs
    from bayestwin.reports.sections import section

    sampled = [source for source in sources if not load(source).method]
    if not sampled:
        raise ValueError(f"{case} is checked with no sampler, so choose another case to calibrate.")
    for source in (source for source in sources if source not in sampled):
        terminal.say(f"{name_of(source)} is left out, since it is checked with no sampler.")
    asked = options.resolutions(quick, mean_resolution, variance_resolution)
    settings = settings_for(CHECK, seed, false_alarm_rate, *asked, CHECK.max_seconds)
    outcomes = []
    with terminal.progress() as progress, executor_for(scheduler, workers) as executor:
        for source in sampled:
            study = Study(
                name_of(source), partial(load, source), settings, runs, power_runs, prior_runs
            )
            # A fit that was saved before the file or one of its neighbours changed is not reused.
            files = () if source in CASES else sorted(Path(source).parent.glob("*.py"))
            code = [file.read_bytes() for file in files]
            outcomes.append(study.conclude(run_jobs(study.jobs(), executor, out, progress, code)))
    for check in (check for outcome in outcomes for check in outcome.checks):
        terminal.say(f"{check.status:8}{check.sentence}")
    sections = [section(outcome, figures=figures) for outcome in outcomes]
    terminal.finish(out, sections, settings, table=False, conclude=True)
