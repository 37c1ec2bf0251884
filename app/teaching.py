"""Building the whole course."""

from collections.abc import Callable
from concurrent.futures import as_completed
from pathlib import Path

from bayestwin.lessons.course import NAMES, build_lesson, files_of, title_of
from bayestwin.lessons.explorer import build_explorer
from bayestwin.reports.markup import render
from bayestwin.reports.publish import require_room, write_files
from bayestwin.workers import processes


def write_course(out: Path, solutions: bool, progress: Callable[[str], None]) -> Path:
    lessons = [file for name in NAMES for file in files_of(name, solutions)]
    require_room(out, ["index.html", "explorer.html", *lessons])
    if not solutions and (out / "solutions").exists():
        raise ValueError(
            f"{out / 'solutions'} exists already: move it, or choose another output folder."
        )
    files = {"index.html": render("course.html", lessons={n: title_of(n) for n in NAMES}).encode()}
    progress(f"running {len(NAMES)} lessons")
    with processes(2) as pool:
        jobs = {pool.submit(build_lesson, name, solutions): name for name in NAMES}
        jobs[pool.submit(build_explorer)] = "explorer"
        for count, job in enumerate(as_completed(jobs), 1):
            files |= job.result()
            progress(f"{count} of {len(jobs)} done: {jobs[job]}")
    write_files(out, files)
    return out / "index.html"
