"""A line of progress for someone who is waiting at a terminal or in a notebook."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from bayestwin.comparisons.settings import Progress

# Work that ends sooner than this many seconds shows nothing.
QUIET_SECONDS = 3.0


@contextmanager
def shown(progress: Progress | None) -> Iterator[Progress]:
    """The user's own `progress`, or else a line that appears once the work has taken some time. It
    is removed at the end, and never written to a file or a pipe."""
    if progress is not None and not callable(progress):
        raise ValueError(f"progress is {progress!r}: give a function of one string, such as print.")
    console, began = Console(stderr=True), time.monotonic()
    line = Live(
        console=console,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    with ExitStack() as stack:

        def show(text: str) -> None:
            is_watched = console.is_terminal or console.is_jupyter
            if is_watched and time.monotonic() - began > QUIET_SECONDS:
                if not line.is_started:
                    stack.enter_context(line)
                line.update(Text(text), refresh=True)

        yield progress or show
