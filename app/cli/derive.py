from pathlib import Path
from typing import Annotated

import typer

from bayestwin.cli import options, terminal
from bayestwin.comparisons.settings import CHECK, Settings
from bayestwin.reports.publish import require_report_room


def derive(
    file: Annotated[Path, typer.Argument(metavar="FILE.py", help="It defines model.")],
    out: options.Out = Path("report"),
    seed: options.Seed = Settings.seed,
    max_seconds: Annotated[
        float, typer.Option(help="Give up after this long.")
    ] = CHECK.max_seconds,
    figures: options.Figures = None,
) -> None:
    """Find a model's exact posterior, with no sampling. The file is executed, with no sandbox."""
    settings = Settings(seed, max_seconds=max_seconds)
    if not file.is_file():
        raise ValueError(f"There is no file {file}. Give a Python file.")
    require_report_room(out, figures=figures)

    from bayestwin.api.deriving import derive as derive_posterior
    from bayestwin.cli.files import case_of
    from bayestwin.comparisons.catalogue.user_files import execute, require
    from bayestwin.reports.derived import as_outcome
    from bayestwin.reports.sections import section

    with terminal.progress() as progress:
        defined = execute(file)
        require(file, defined, "model")
        progress("deriving")
        exact = derive_posterior(defined["model"], progress, seed=seed, max_seconds=max_seconds)
        case = case_of(file, defined, defined["model"], 0.0)
        part = section(as_outcome(file.stem, case, exact, settings), figures=figures)
    terminal.say(str(exact))
    terminal.finish(out, [part], settings, table=False)
