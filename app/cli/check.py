import runpy
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from bayestwin.cli import options, terminal
from bayestwin.comparisons.settings import Settings
from bayestwin.reports.publish import require_report_room


def check(
    file: Annotated[Path, typer.Argument(metavar="FILE.py", help="It defines model and claim.")],
    out: options.Out = Path("report"),
    seed: options.Seed = Settings.seed,
    sampler: options.Sampler = options.SamplerName.nutpie,
    quick: options.Quick = False,
    max_seconds: options.MaxSeconds = Settings.max_seconds,
    save_draws: options.SaveDraws = False,
    figures: options.Figures = None,
) -> None:
    """Check your own derivation. FILE.py is executed, so give only a file that you trust.

    It defines `model` and `claim`, and may define `draws`, `log_evidence` and `tolerance`.
    """
    settings = options.settings_from(seed, sampler, quick, max_seconds)
    if not file.is_file():
        raise ValueError(
            f"There is no file {file}. Give a Python file that defines model and claim."
        )
    require_report_room(out, [f"{file.stem}.nc"] if save_draws else [], figures)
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
        sections = [section(outcome, save_draws, figures)]
    terminal.finish(out, sections, settings)


def _execute(file: Path) -> dict:
    sys.path.insert(0, str(file.resolve().parent))
    try:
        defined = runpy.run_path(str(file))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(file)]
        where = f" at line {lines[-1]}" if lines else ""
        raise ValueError(f"{file} failed{where}: {type(error).__name__}: {error}") from error
    for name in ("claim", *([] if "draws" in defined else ["model"])):
        if name not in defined:
            raise ValueError(
                f"{file} does not define `{name}`. Assign it at the top level of the file."
            )
    return defined
