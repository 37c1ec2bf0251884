import shlex
from pathlib import Path
from typing import Annotated

import typer

from bayestwin.cli import options, terminal
from bayestwin.jobs.workers import WORKERS, Processes
from bayestwin.lessons.course import NAMES, choose


def teach(
    lessons: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[LESSON]...",
            help=f"Numbers or names, from {', '.join(NAMES)}. The default is all of them.",
            show_default=False,
        ),
    ] = None,
    out: options.Out = Path("course"),
    solutions: Annotated[bool, typer.Option(help="Write them, in a folder of their own.")] = True,
) -> None:
    """Build the course on MCMC, or some of its lessons, as offline pages and as notebooks."""
    names = choose(lessons or [])

    from bayestwin.lessons.building import build, require_course_room

    require_course_room(out, names, solutions)
    done: list[str] = []
    try:
        with terminal.progress() as progress, Processes(min(WORKERS, len(names))) as pool:
            progress(f"running {names[0] if len(names) == 1 else f'{len(names)} lessons'}")
            for name in build(out, names, solutions, pool):
                done.append(name)
                progress(f"{len(done)} of {len(names)} done: {name}")
    finally:
        if done and (rest := [name for name in names if name not in done]):
            command = ["bayestwin", "teach", *rest, "--out", str(out)]
            command += [] if solutions else ["--no-solutions"]
            terminal.console(stderr=True).print(
                f"Stopped after {len(done)} of {len(names)} lessons, which are kept in {out}. "
                f"To build the rest, run: {shlex.join(command)}",
                soft_wrap=True,
            )
    terminal.say(f"Course: {out / 'index.html'}")
