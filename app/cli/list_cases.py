from pathlib import Path
from typing import Annotated

import typer

from bayestwin.cli import terminal
from bayestwin.comparisons.catalogue.cases import CASES, about, name_of, parameters_of, sources_in


def list_cases(
    case: Annotated[
        str | None, typer.Argument(help="A built-in case, a .py file or a folder.")
    ] = None,
) -> None:
    """List the built-in cases or those in a folder, or the settings of one."""
    sources = sources_in([case] if case else list(CASES))
    if case is None or (case not in CASES and Path(case).is_dir()):
        width = max(len(name_of(source)) for source in sources)
        for source in sources:
            terminal.say(f"{name_of(source):{width}}  {_about_or_error(source)}".rstrip())
        return
    known = {
        f"{p.name}={p.default:{'g' if type(p.default) is float else ''}}": p.allowed
        for p in parameters_of(case).values()
    }
    terminal.say(f"{name_of(case)}: {about(case)}".removesuffix(": "))
    for setting, allowed in known.items():
        limits = f"{allowed.meaning}, {allowed}" if allowed else ""
        terminal.say(f"  {setting:{max(map(len, known))}}  {limits}".rstrip())
    hint = f"Change one with: bayestwin run {case} --set NAME=VALUE"
    terminal.say(hint if known else "It has no settings.")


def _about_or_error(source: str) -> str:
    try:
        return about(source)
    except ValueError as error:
        return str(error)
