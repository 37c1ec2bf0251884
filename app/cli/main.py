"""The `bayestwin` command."""

import os
import sys
import traceback

import typer

from bayestwin.cli import (
    calibrate,
    check,
    compare,
    derive,
    equivalent,
    fit,
    list_cases,
    run,
    teach,
    terminal,
)

app = typer.Typer(
    help="Cross-check closed-form Bayesian results against PyMC's NUTS.",
    epilog="Exit status: 0 agree, 1 disagree, 2 bad input or a failure to run, 3 inconclusive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(run.run)
app.command("list")(list_cases.list_cases)
app.command()(check.check)
app.command()(equivalent.equivalent)
app.command()(derive.derive)
app.command()(fit.fit)
app.command()(calibrate.calibrate)
app.command()(compare.compare)
app.command()(teach.teach)


def main() -> None:
    os.environ.setdefault("MPLBACKEND", "agg")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (ValueError, OSError) as error:
        terminal.console(stderr=True).print(f"Error: {error}", soft_wrap=True)
        sys.exit(terminal.FAILED)
    except Exception:
        # Python's own status for a crash is 1, which here would mean "disagree".
        traceback.print_exc()
        sys.exit(terminal.FAILED)
