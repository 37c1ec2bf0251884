from concurrent.futures import as_completed
from pathlib import Path
from typing import Annotated

import typer

from bayestwin.cli import options, terminal
from bayestwin.reports.publish import require_room, write_files
from bayestwin.workers import WORKERS, processes


def teach(
    out: options.Out = Path("course"),
    solutions: Annotated[bool, typer.Option(help="Write them, in a folder of their own.")] = True,
) -> None:
    """Build the course on MCMC, as offline pages and as notebooks."""
    from bayestwin.lessons.course import NAMES, build_index, build_lesson, files_of
    from bayestwin.lessons.explorer import build_explorer

    lessons = [file for name in NAMES for file in files_of(name, solutions)]
    require_room(out, ["index.html", "explorer.html", *lessons])
    if not solutions and (out / "solutions").exists():
        raise ValueError(
            f"{out / 'solutions'} exists already: move it, or choose another output folder."
        )
    files = build_index()
    with terminal.progress() as progress, processes(WORKERS) as pool:
        progress(f"running {len(NAMES)} lessons")
        jobs = {pool.submit(build_lesson, name, solutions): name for name in NAMES}
        jobs[pool.submit(build_explorer)] = "explorer"
        for count, job in enumerate(as_completed(jobs), 1):
            files |= job.result()
            progress(f"{count} of {len(jobs)} done: {jobs[job]}")
    write_files(out, files)
    terminal.say(f"Course: {out / 'index.html'}")
