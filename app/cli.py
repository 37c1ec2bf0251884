"""The `bayestwin` command. Each command imports what it needs, so that `--help` is instant."""

import os
import runpy
import sys
import traceback
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bayestwin import fit_command, options, terminal
from bayestwin.comparisons.catalogue import CASES, load, require_known
from bayestwin.comparisons.settings import Settings
from bayestwin.options import SamplerName
from bayestwin.reports.publish import REPORT, require_room

app = typer.Typer(
    help="Cross-check closed-form Bayesian results against PyMC's NUTS.",
    epilog="Exit status: 0 agree, 1 disagree, 2 bad input or a failure to run, 3 inconclusive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def run(
    cases: Annotated[list[str] | None, typer.Argument(help="All of them, if left out.")] = None,
    out: options.Out = Path("report"),
    seed: options.Seed = Settings.seed,
    sampler: options.Sampler = SamplerName.nutpie,
    quick: options.Quick = False,
    max_seconds: options.MaxSeconds = Settings.max_seconds,
    save_draws: options.SaveDraws = False,
) -> None:
    """Check the lectures' closed forms against their PyMC twins, and write a report."""
    from bayestwin.running import run_cases

    names = list(dict.fromkeys(cases or CASES))
    for name in names:
        require_known(name)
    settings = options.settings_from(seed, sampler, quick, max_seconds)
    require_room(out, [*REPORT, *(f"{name}.nc" for name in names if save_draws)])
    with terminal.progress() as progress:
        sections = run_cases(names, settings, save_draws, progress)
    terminal.finish(out, sections, settings)


@app.command("list")
def list_cases() -> None:
    """List the built-in cases."""
    for name, summary in CASES.items():
        terminal.say(f"{name:{max(map(len, CASES))}}  {summary}")


@app.command()
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE.py", help="It defines model and claim.")],
    out: options.Out = Path("report"),
    seed: options.Seed = Settings.seed,
    sampler: options.Sampler = SamplerName.nutpie,
    quick: options.Quick = False,
    max_seconds: options.MaxSeconds = Settings.max_seconds,
    save_draws: options.SaveDraws = False,
) -> None:
    """Check your own derivation. FILE.py is executed, so give only a file that you trust.

    It defines `model` and `claim`, and may define `draws`, `log_evidence` and `tolerance`.
    """
    settings = options.settings_from(seed, sampler, quick, max_seconds)
    if not file.is_file():
        raise ValueError(
            f"There is no file {file}. Give a Python file that defines model and claim."
        )
    require_room(out, [*REPORT, *([f"{file.stem}.nc"] if save_draws else [])])
    defined = _execute(file)

    from bayestwin.comparisons.case import Case
    from bayestwin.comparisons.engine import run_case
    from bayestwin.reports.sections import section

    case = Case(
        defined.get("model"),
        defined["claim"],
        defined.get("log_evidence"),
        tolerance=defined.get("tolerance", 0.0),
        statement=(defined.get("__doc__") or "").strip(),
    )
    with terminal.progress() as progress:
        outcome = run_case(file.stem, case, settings, defined.get("draws"), progress)
        sections = [section(outcome, save_draws)]
    terminal.finish(out, sections, settings)


app.command()(fit_command.fit)


@app.command()
def calibrate(
    case: Annotated[str, typer.Argument(help="A built-in case.")] = "olympic-polynomial",
    runs: Annotated[int, typer.Option(min=0, help="Short fits, to count false alarms.")] = 500,
    power_runs: Annotated[int, typer.Option(min=0, help="Full fits, to plant errors in.")] = 20,
    prior_runs: Annotated[int, typer.Option(min=0, help="Fits to data from the prior.")] = 200,
    out: options.Out = Path("calibration"),
    seed: options.Seed = Settings.seed,
    quick: options.Quick = False,
    workers: Annotated[int, typer.Option(min=1, help="Local processes.")] = 2,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Measure the verdict's false alarms and power. Run it again to resume or extend a study."""
    require_known(case)
    require_room(out, REPORT)

    from bayestwin.calibrating import executor_for, run_jobs
    from bayestwin.comparisons.calibration.study import Study
    from bayestwin.reports.sections import section

    settings = options.settings_from(seed, SamplerName.nutpie, quick, Settings.max_seconds)
    study = Study(case, partial(load, case), settings, runs, power_runs, prior_runs)
    with terminal.progress() as progress, executor_for(scheduler, workers) as executor:
        outcome = study.conclude(run_jobs(study.jobs(), executor, out, progress))
    for found in outcome.checks:
        terminal.say(f"{found.status:8}{found.sentence}")
    terminal.finish(out, [section(outcome)], settings, table=False)


@app.command()
def teach(
    out: options.Out = Path("course"),
    solutions: Annotated[bool, typer.Option(help="Write them, in a folder of their own.")] = True,
) -> None:
    """Build the course on MCMC, as offline pages and as notebooks."""
    from bayestwin.teaching import write_course

    with terminal.progress() as progress:
        page = write_course(out, solutions, progress)
    terminal.say(f"Course: {page}")


def _execute(file: Path) -> dict:
    sys.path.insert(0, str(file.resolve().parent))
    try:
        defined = runpy.run_path(str(file))
    except (Exception, SystemExit) as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)
        ]
        where = f" at line {lines[-1]}" if lines else ""
        raise ValueError(f"{file} failed{where}: {type(error).__name__}: {error}") from error
    for name in ("claim", *([] if "draws" in defined else ["model"])):
        if name not in defined:
            raise ValueError(
                f"{file} does not define `{name}`. Assign it at the top level of the file."
            )
    return defined


def main() -> None:
    os.environ.setdefault("MPLBACKEND", "agg")
    try:
        app()
    except (ValueError, OSError) as error:
        terminal.console(stderr=True).print(f"Error: {error}", soft_wrap=True)
        sys.exit(terminal.FAILED)
    except Exception:
        # Python's own status for a crash is 1, which here would mean "disagree".
        traceback.print_exc()
        sys.exit(terminal.FAILED)
