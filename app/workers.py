"""Worker processes that stop when their parent is interrupted."""

import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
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
_own = threading.local()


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
                result: T | Exception
                if answer in ready:
                    result = ChildProcessError("its process died")
                    with suppress(EOFError, OSError):
                        result = answer.recv()
                elif time.monotonic() > deadline:
                    result = TimeoutError(f"it was stopped at the time limit of {seconds:g} s")
                else:
                    continue
                _kill(process)
                answer.close()
                del running[answer]
                yield name, result


def stoppable(seconds: float, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function in a process that this thread keeps, with its caches, until it has to be
    killed. Raises TimeoutError, ChildProcessError, or RuntimeError for the function's own error.
    It is a plain subprocess, since Dask's workers may not use multiprocessing."""
    process: Any = getattr(_own, "process", None)
    if not process or process.poll() is not None:
        code = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as w; w._answer_calls()"
        pipes: Any = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        process = _own.process = subprocess.Popen([sys.executable, "-c", code], **pipes)
    deadline = time.monotonic() + seconds
    timer = threading.Timer(min(seconds, 1e6), _kill_tree, [process])
    timer.daemon = True
    timer.start()
    try:
        pickle.dump((function, arguments), process.stdin)
        process.stdin.flush()
        result = pickle.load(process.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        with suppress(OSError), process:
            _kill_tree(process)
        if time.monotonic() >= deadline:
            raise TimeoutError from None
        raise ChildProcessError(f"its process died, with status {process.returncode}") from None
    finally:
        timer.cancel()
    if isinstance(result, Exception):
        raise result
    return result


def _answer_calls() -> None:
    """The other end of `stoppable`. It exits when its input ends, even in the middle of a call."""
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(asked))
        finally:
            os._exit(1)

    with open(os.dup(0), "rb") as asked, open(os.dup(1), "wb") as answers:
        _silence(0, 1, 2)
        threading.Thread(target=listen, daemon=True).start()
        while True:
            function, arguments = calls.get()
            try:
                result = function(*arguments)
            except Exception as error:
                result = _as_text(error)
            pickle.dump(result, answers)
            answers.flush()


def _serve(task: Callable[[], Any], sender: Connection, lifeline: Connection) -> None:
    """What the task prints is dropped."""
    _follow(lifeline)
    _silence(1, 2)
    try:
        sender.send(task())
    except Exception as error:
        sender.send(_as_text(error))
    threading.Event().wait()  # The parent can find this process's children only while it lives.


def _silence(*streams: int) -> None:
    for stream in streams:
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)


def _as_text(error: Exception) -> RuntimeError:
    """Not every error pickles."""
    kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
    return RuntimeError(f"{kind}{error}")


def _kill(*started: Any) -> None:
    for process in started:
        _kill_tree(process)
        process.join()


def _kill_tree(process: Any) -> None:
    """With whatever it has started in turn."""
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
    process.kill()


def _follow(lifeline: Connection) -> None:
    """Leave Ctrl-C to the parent, and exit as soon as its death closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        wait([lifeline])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
