from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from bayestwin.cli import options, terminal
from bayestwin.comparisons.backends.pymc.contenders.names import CONTENDERS, full_name
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.samplers.about import DEFAULT, TARGETS, require_known
from bayestwin.reports.publish import require_report_room

SAMPLERS = f"Your own, as file.py:function, or any of: {', '.join(CONTENDERS)}."
TARGET = f"A file.py that defines `model`, or one of: {', '.join(TARGETS)}. Repeat it for more."


def compare(
    samplers: Annotated[list[str], typer.Argument(metavar="SAMPLER...", help=SAMPLERS)],
    target: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=TARGET, show_default="the first eight")
    ] = None,
    draws: Annotated[int, typer.Option(min=160, help="Draws a chain in the longest run.")] = 3200,
    seeds: Annotated[int, typer.Option(min=2, help="Runs of each length.")] = 5,
    out: options.Out = Path("league"),
    seed: options.Seed = Settings.seed,
    max_seconds: Annotated[float, typer.Option(help="Stop any one run after this long.")] = 120.0,
    workers: options.Workers = 2,
    scheduler: options.Scheduler = None,
    figures: options.Figures = None,
) -> None:
    """Rank samplers by their true error. Run it again to resume, or to add samplers or targets."""
    settings = Settings(seed, max_seconds=max_seconds)
    players = dict(map(_sampler, samplers))
    grounds = dict(map(_target, target or DEFAULT))
    require_report_room(out, figures=figures)

    from bayestwin.comparisons.studies.league import league
    from bayestwin.jobs.matches import Match, play, require_usable, source_of
    from bayestwin.jobs.resuming import executor_for, resumed
    from bayestwin.reports.sections import section

    require_usable(list(players.values()), list(grounds.values()))
    matches = {
        (name, where): Match(own, its, draws, seeds, seed, max_seconds, source_of(own, its))
        for name, own in players.items()
        for where, its in grounds.items()
    }
    jobs = list(matches.values())
    with terminal.progress() as progress, executor_for(scheduler, workers) as executor:
        records = resumed(
            play, jobs, jobs, executor, out, progress, "pairs", lambda game: not game["failure"]
        )
    outcome = league(dict(zip(matches, records, strict=True)), settings)
    ranking = outcome.exhibits[0]
    terminal.say(_aligned([ranking.columns, *ranking.rows]))  # type: ignore[union-attr]
    terminal.finish(out, [section(outcome, figures=figures)], settings, table=False, conclude=True)


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    """Plain columns, which a narrow terminal may wrap but a log keeps whole."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows
    )


def _sampler(given: str) -> tuple[str, str]:
    """Its name in the table, and the name by which any process finds it."""
    file, _, function = given.rpartition(":")
    if given.endswith(".py"):
        raise ValueError(f"{given} needs the name of a function, as in {given}:my_sampler.")
    return (
        (given, f"{_found(file)}:{function}") if file.endswith(".py") else (full_name(given),) * 2
    )


def _target(given: str) -> tuple[str, str]:
    if given.endswith(".py"):
        return given, _found(given)
    require_known(given)
    return given, given


def _found(file: str) -> str:
    if not Path(file).is_file():
        raise ValueError(f"There is no file {file}: check its path.")
    return str(Path(file).resolve())
