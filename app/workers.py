"""Worker processes that stop when their parent is interrupted."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, TypeVar

import psutil

# Compiling and drawing use one core, so a second process helps. Each takes most of a gigabyte.
WORKERS = 2
# A fork of a server that has imported the libraries starts at once. Windows has no fork.
START = "forkserver" if hasattr(os, "fork") else "spawn"
T = TypeVar("T")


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


def each_alone(
    tasks: Mapping[str, Callable[[], T]], count: int, seconds: float, preload: str
) -> Iterator[tuple[str, T | Exception]]:
    """Run each task in a new process, `count` at a time, and yield its result or what stopped it.
    Importing the module `preload` is not counted in a task's `seconds`."""
    context: Any = multiprocessing.get_context(START)
    multiprocessing.set_forkserver_preload([preload])
    waiting = list(tasks)
    running: dict[Any, tuple[str, Any, float]] = {}
    with ExitStack() as stack:
        lifeline, _ = map(stack.enter_context, Pipe(duplex=False))
        stack.callback(lambda: _kill(*(process for _, process, _ in running.values())))
        while waiting or running:
            while waiting and len(running) < count:
                name, (answer, sender) = waiting.pop(0), Pipe(duplex=False)
                with sender:
                    process = context.Process(target=_serve, args=(tasks[name], sender, lifeline))
                    process.start()
                running[answer] = name, process, time.monotonic() + seconds
            ready = wait(list(running), timeout=0.1)
            for answer, (name, process, deadline) in list(running.items()):
                found: T | Exception
                if answer in ready:
                    found = ChildProcessError("its process died")
                    with suppress(EOFError, OSError):
                        found = answer.recv()
                elif time.monotonic() > deadline:
                    found = TimeoutError(f"it was stopped at the time limit of {seconds:g} s")
                else:
                    continue
                _kill(process)
                answer.close()
                del running[answer]
                yield name, found


def _serve(task: Callable[[], Any], sender: Connection, lifeline: Connection) -> None:
    """What the task prints is dropped. Its error goes as text, since not every error pickles."""
    _follow(lifeline)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        sender.send(task())
    except Exception as error:
        kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
        sender.send(RuntimeError(f"{kind}{error}"))
    threading.Event().wait()  # The parent can find this process's children only while it lives.


def _kill(*started: Any) -> None:
    """With whatever they have started in turn."""
    for process in started:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        process.kill()
        process.join()


def _follow(lifeline: Connection) -> None:
    """Leave Ctrl-C to the parent, and exit as soon as its death closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        wait([lifeline])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
