"""Building lessons into a folder, which holds a whole course after each one that finishes."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, as_completed
from pathlib import Path

from bayestwin.lessons.course import NAMES, uses_explorer
from bayestwin.lessons.pages import (
    EXPLORER,
    INDEX,
    SOLUTIONS_INDEX,
    index_page,
    lesson_files,
    notebook_file,
    page_file,
)
from bayestwin.lessons.running import LessonRun, run_lesson
from bayestwin.reports.publish import require_room, write_files


def require_course_room(out: Path, names: Sequence[str], solutions: bool) -> None:
    files = [INDEX, *(file(name) for name in names for file in (page_file, notebook_file))]
    if solutions:
        files += [file(name, True) for name in names for file in (page_file, notebook_file)]
        files.append(SOLUTIONS_INDEX)
    if any(map(uses_explorer, names)):
        files.append(EXPLORER)
    require_room(out, files)
    if not solutions and (out / "solutions").exists():
        raise ValueError(
            f"{out / 'solutions'} exists already: move it, or choose another output folder."
        )


def build(out: Path, names: Sequence[str], solutions: bool, pool: Executor) -> Iterator[str]:
    """Yield each lesson's name once its files are written."""
    pages = [EXPLORER, *(page_file(name, kind) for name in NAMES for kind in (False, True))]
    present = {page for page in pages if (out / page).is_file()}
    finished: list[LessonRun] = []
    for job in as_completed([pool.submit(_run, name, solutions) for name in names]):
        run, files = job.result()
        finished.append(run)
        present |= {*files, page_file(run.name), page_file(run.name, solutions)}
        # Its neighbours are written again, since they can now link to it.
        for other in finished:
            if abs(NAMES.index(other.name) - NAMES.index(run.name)) <= 1:
                files |= lesson_files(other, present)
        files[INDEX] = index_page(present)
        if solutions:
            files[SOLUTIONS_INDEX] = index_page(present, solutions=True)
        write_files(out, files)
        yield run.name


def _run(name: str, solutions: bool) -> tuple[LessonRun, dict[str, bytes]]:
    """A lesson, and the explorer if the lesson links to it."""
    from bayestwin.lessons.explorer import build_explorer

    return run_lesson(name, solutions), build_explorer() if uses_explorer(name) else {}
