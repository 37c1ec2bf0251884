"""Calling functions in other processes, which can be stopped and never outlive their parent.

Pebble starts, times and stops the processes. Functions and results travel by cloudpickle, since a
user's file may define them. A call raises its function's own error, TimeoutError at its time limit,
or ChildProcessError if its process died.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import suppress
from functools import partial
from typing import ParamSpec, TypeVar

import cloudpickle
import pebble
import psutil

# Compiling and drawing use one core, so a second process helps. Each takes most of a gigabyte.
WORKERS = 2
P = ParamSpec("P")
T = TypeVar("T")
_this_thread = threading.local()


class Processes(Executor):
    """A pool whose workers keep their caches from one job to the next. If one dies, the other jobs
    go on. What they print is dropped, and if they are `quiet` so are their errors."""

    def __init__(self, count: int, quiet: bool = False) -> None:
        _prepare_parent()
        spawn = multiprocessing.get_context("spawn")
        self._pool = pebble.ProcessPool(count, 0, _prepare, [quiet], spawn)  # type: ignore[arg-type]

    @property
    def is_active(self) -> bool:
        """Pebble gives up a pool if a worker dies while no job is known to be running."""
        return self._pool.active

    def submit(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self.submit_within(None, partial(function, *args, **kwargs))

    def submit_within(self, seconds: float | None, task: Callable[[], T]) -> Future[T]:
        return _unpickled(
            self._pool.schedule(_call, [cloudpickle.dumps(task)], {}, seconds), seconds
        )

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Jobs that have not finished are stopped."""
        self._pool.stop()
        self._pool.join()


def stoppable(seconds: float, function: Callable[..., T], *arguments: object) -> T:
    """Call a function in a worker that this thread keeps. Its own errors become RuntimeError."""
    if not (hasattr(_this_thread, "pool") and _this_thread.pool.is_active):
        _this_thread.pool = Processes(1, quiet=True)
    task = partial(_errors_as_text, partial(function, *arguments))
    return _this_thread.pool.submit_within(seconds, task).result()


def each_alone(
    tasks: Mapping[str, Callable[[], T]], count: int, seconds: float, preload: str
) -> Iterator[tuple[str, T | BaseException]]:
    """Run each task in a new process, `count` at a time, and yield its result or what stopped it.
    On Linux they are forked from one that has imported the module `preload`. On macOS the system's
    own libraries are not safe after a fork."""
    _prepare_parent()
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload([preload])
    start = pebble.concurrent.process(timeout=seconds, context=context)(_call_alone)  # type: ignore[call-overload]
    waiting = list(tasks)
    running: dict[Future[T], str] = {}
    while waiting or running:
        while waiting and len(running) < count:
            name = waiting.pop(0)
            task = cloudpickle.dumps(partial(_errors_as_text, tasks[name]))
            running[_unpickled(start(task), seconds)] = name
        for job in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(job), job.exception() or job.result()


def _unpickled(job: Future[bytes], seconds: float | None) -> Future[T]:
    """The same job, with its result read and Pebble's errors in plain words."""
    outcome: Future[T] = Future()

    def finish(job: Future[bytes]) -> None:
        try:
            outcome.set_result(cloudpickle.loads(job.result()))
        except pebble.ProcessExpired as error:
            outcome.set_exception(
                ChildProcessError(f"its process died, with status {error.exitcode}")
            )
        except BrokenExecutor:
            outcome.set_exception(ChildProcessError("its process died"))
        except BaseException as error:
            if seconds and isinstance(error, TimeoutError):
                error = TimeoutError(f"it was stopped at the time limit of {seconds:g} s")
            outcome.set_exception(error)

    job.add_done_callback(finish)
    return outcome


def _prepare_parent() -> None:
    """A new process is handed `sys.path`, and cannot start if that holds a Path."""
    sys.path[:] = map(os.fspath, sys.path)
    _allow_children()


def _allow_children() -> None:
    """Pebble's workers and Dask's are daemons, which Python forbids to start processes."""
    multiprocessing.current_process().daemon = False


# The rest runs in the worker.


def _prepare(quiet: bool) -> None:
    _allow_children()
    for stream in (1, 2) if quiet else (1,):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    signal.signal(signal.SIGTERM, lambda *_: _exit_with_children())
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _call(task: bytes) -> bytes:
    return cloudpickle.dumps(cloudpickle.loads(task)())


def _call_alone(task: bytes) -> bytes:
    _prepare(quiet=True)
    try:
        return _call(task)
    finally:
        _kill_children()


def _errors_as_text(task: Callable[[], T]) -> T:
    """A user's own TimeoutError must not pass for ours."""
    try:
        return task()
    except BaseException as error:
        kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
        raise RuntimeError(f"{kind}{error}") from None


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        _exit_with_children()


def _exit_with_children() -> None:
    _kill_children()
    os._exit(1)


def _kill_children() -> None:
    """With whatever they have started in turn."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
