"""The `bayestwin` command."""

import os
import sys
import traceback
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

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


class PlainFlags:
    """Typer shows the type of an option that takes no value, as if one had to be given."""

    def get_params(self, context: Any) -> list[Any]:
        parameters = super().get_params(context)  # type: ignore[misc]
        for flag in (each for each in parameters if getattr(each, "is_flag", False)):
            flag.metavar = ""
        return parameters


class Command(PlainFlags, TyperCommand):
    pass


class Commands(PlainFlags, TyperGroup):
    pass


app = typer.Typer(
    cls=Commands,
    help="Check Bayesian derivations, models and samplers against exact results.",
    epilog="Exit status: 0 agree, 1 disagree, 2 bad input or a failure to run, 3 inconclusive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command(cls=Command)(run.run)
app.command("list", cls=Command)(list_cases.list_cases)
app.command(cls=Command)(check.check)
app.command(cls=Command)(equivalent.equivalent)
app.command(cls=Command)(derive.derive)
app.command(cls=Command)(fit.fit)
app.command(cls=Command)(calibrate.calibrate)
app.command(cls=Command)(compare.compare)
app.command(cls=Command)(teach.teach)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        terminal.say(f"bayestwin {version('bayestwin')}")
        raise typer.Exit


@app.callback()
def _before_any(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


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
