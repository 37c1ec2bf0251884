"""Worker processes that stop when their parent is interrupted."""

import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from multiprocessing.connection import Connection, Pipe, wait


@contextmanager
def processes(count: int) -> Iterator[Executor]:
    from loky import ProcessPoolExecutor

    lifeline, held = Pipe(duplex=False)
    # Loky would take the 300 MB that compiled models soon fill for a leak, and restart the worker.
    env = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e12"}
    pool = ProcessPoolExecutor(count, initializer=_follow, initargs=(lifeline,), env=env)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)
        held.close()


def _follow(lifeline: Connection) -> None:
    """Leave Ctrl-C to the parent, and exit as soon as its death closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        wait([lifeline])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
