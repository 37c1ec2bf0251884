"""A line of progress for someone who is waiting at a terminal or in a notebook."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module

from rich.console import Console
from rich.live import Live
from rich.text import Text

from bayestwin.comparisons.settings import Progress, silently

# Work that ends sooner than this many seconds shows nothing.
QUIET_SECONDS = 3.0


@contextmanager
def shown(progress: Progress | None) -> Iterator[Progress]:
    """The user's own `progress`, or else a line that appears once the work has taken some time. It
    is removed at the end, and never written to a file or a pipe."""
    if progress is not None and not callable(progress):
        raise ValueError(f"progress is {progress!r}: give a function of one string, such as print.")
    began = time.monotonic()
    with ExitStack() as stack:
        write = cache(lambda: stack.enter_context(_line()))

        def show(text: str) -> None:
            if time.monotonic() - began > QUIET_SECONDS:
                write()(text)

        yield progress or show


@contextmanager
def _line() -> Iterator[Progress]:
    console = Console(stderr=True)
    if console.is_jupyter:  # Rich would need ipywidgets there.
        handle = import_module("IPython.display").display(
            {"text/plain": ""}, raw=True, display_id=True
        )
        try:
            yield lambda text: handle.update({"text/plain": text}, raw=True)
        finally:
            handle.update({"text/plain": ""}, raw=True)
    elif console.is_terminal:
        with Live(
            console=console,
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as line:
            yield lambda text: line.update(Text(text), refresh=True)
    else:
        yield silently
