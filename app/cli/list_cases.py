from typing import Annotated

import typer

from bayestwin.cli import terminal
from bayestwin.comparisons.catalogue.cases import CASES, parameters_of


def list_cases(
    case: Annotated[str | None, typer.Argument(help="Show what --set can change in it.")] = None,
) -> None:
    """List the built-in cases, or the settings of one."""
    if case is None:
        for name, summary in CASES.items():
            terminal.say(f"{name:{max(map(len, CASES))}}  {summary}")
        return
    known = {f"{p.name}={p.default:g}": p.allowed for p in parameters_of(case).values()}
    terminal.say(f"{case}: {CASES[case]}")
    for setting, allowed in known.items():
        terminal.say(f"  {setting:{max(map(len, known))}}  {allowed.meaning}, {allowed}")
    hint = f"Change one with: bayestwin run {case} --set NAME=VALUE"
    terminal.say(hint if known else "It has no settings.")
