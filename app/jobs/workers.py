"""Calling functions in other processes, which can be stopped and never outlive their parent.

There is one kind of process, a `Worker`. It is a plain subprocess, since Dask's workers may not use
`multiprocessing`. The three functions after it are ways of using one.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

import cloudpickle
import psutil

# Compiling and drawing use one core, so a second process helps. Each takes most of a gigabyte.
WORKERS = 2
# Timers cannot wait for ever, so a longer limit than this many seconds is none.
LONGEST = 1e6
# A process whose pipes have closed gets this many seconds to give its own exit status.
EXITING = 5
# The exit status of a copy that has given its answer. Any other means that it died.
ANSWERED = 199
T = TypeVar("T")
_own = threading.local()


class Worker:
    """A process that is started when it is first needed, and kept with its caches until it dies.
    It first imports `preload`. What it prints is dropped, and if it is `quiet` so are its
    errors."""

    def __init__(self, quiet: bool = True, preload: str = __name__) -> None:
        self._quiet, self._preload = quiet, preload
        self._process: Any = None
        self._is_closed, self._starting = False, threading.Lock()

    def call(self, task: Callable[[], T], seconds: float = LONGEST, alone: bool = False) -> T:
        """A task that runs `alone` gets a copy of the process, so that it changes nothing for the
        next. Raises the task's own error, TimeoutError, or ChildProcessError."""
        if self._start():
            self.call(partial(_import, self._preload))
        process, deadline = self._process, time.monotonic() + seconds
        timer = threading.Timer(min(seconds, LONGEST), _kill_tree, [process.pid])
        timer.daemon = True
        timer.start()
        try:
            pickle.dump((cloudpickle.dumps(task), alone), process.stdin)
            process.stdin.flush()
            has_failed, result = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(EXITING)
            self._stop()
            if time.monotonic() >= deadline:
                raise TimeoutError(f"it was stopped at the time limit of {seconds:g} s") from None
            raise ChildProcessError(f"its process died, with status {process.returncode}") from None
        finally:
            timer.cancel()
        if alone and not hasattr(os, "fork"):
            self._stop()
        if has_failed:
            raise result
        return result

    def close(self) -> None:
        """From any thread. A call in progress raises ChildProcessError, and so do later ones."""
        with self._starting:
            self._is_closed = True
            if (process := self._process) and process.poll() is None:
                _kill_tree(process.pid)

    def _start(self) -> bool:
        with self._starting:
            if self._is_closed:
                raise ChildProcessError("its process was stopped")
            if self._process and self._process.poll() is None:
                return False
            self._stop()
            code = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as w; w._answer()"
            self._process = subprocess.Popen(
                [sys.executable, "-c", code],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL if self._quiet else None,
                start_new_session=True,  # Ctrl-C is left to the parent.
            )
            return True

    def _stop(self) -> None:
        if process := self._process:
            with suppress(OSError), process:
                if process.poll() is None:
                    _kill_tree(process.pid)
        self._process = None


class _Pool(ThreadPoolExecutor):
    """Each thread only waits for a worker."""

    def __init__(self, workers: list[Worker]) -> None:
        super().__init__(len(workers))
        self._workers = workers
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        for worker in workers:
            self._idle.put(worker)

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self.submit_task(partial(function, *args, **kwargs))

    def submit_task(self, task: Callable[[], T], **options: Any) -> Future[T]:
        def call() -> T:
            worker = self._idle.get()
            try:
                return worker.call(task, **options)
            finally:
                self._idle.put(worker)

        return super().submit(call)

    def __exit__(self, *_: Any) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()
        self.shutdown()
        for worker in self._workers:
            worker._stop()


@contextmanager
def processes(count: int) -> Iterator[Executor]:
    """If a worker dies, its job raises ChildProcessError, and the other jobs go on."""
    with _Pool([Worker(quiet=False) for _ in range(count)]) as pool:
        yield pool


def each_alone(
    tasks: Mapping[str, Callable[[], T]], count: int, seconds: float, preload: str
) -> Iterator[tuple[str, T | BaseException]]:
    """Run each task in a new process, `count` at a time, and yield its result or what stopped it.
    Importing the module `preload` is not counted in a task's `seconds`."""
    with _Pool([Worker(preload=preload) for _ in range(count)]) as pool:
        jobs = {
            pool.submit_task(partial(_errors_as_text, task), seconds=seconds, alone=True): name
            for name, task in tasks.items()
        }
        for job in as_completed(jobs):
            yield jobs[job], job.exception() or job.result()


def stoppable(seconds: float, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function in a worker that this thread keeps. Raises TimeoutError, ChildProcessError,
    or RuntimeError for the function's own error."""
    if not hasattr(_own, "worker"):
        _own.worker = Worker()
    return _own.worker.call(partial(_errors_as_text, partial(function, *arguments)), seconds)


# The rest runs in the worker.


def _answer() -> None:
    """It exits when its input ends, even in the middle of a call."""
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(asked))
        finally:
            _kill_tree(os.getpid())

    with open(os.dup(0), "rb") as asked, open(os.dup(1), "wb") as answers:
        for stream in (0, 1):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        threading.Thread(target=listen, daemon=True).start()
        while True:
            task, alone = calls.get()
            is_copied = alone and hasattr(os, "fork")
            if is_copied and (copy := os.fork()):
                if (status := os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1])) != ANSWERED:
                    os._exit(abs(status))
                continue
            answers.write(_result_of(task))
            answers.flush()
            if is_copied:
                _kill_children(os.getpid())
                os._exit(ANSWERED)


def _result_of(task: bytes) -> bytes:
    try:
        return cloudpickle.dumps((False, pickle.loads(task)()))
    except (Exception, KeyboardInterrupt) as error:
        error.add_note(f"In the worker:\n{traceback.format_exc()}")
        with suppress(Exception):
            pickle.loads(answer := cloudpickle.dumps((True, error)))
            return answer
        return pickle.dumps((True, RuntimeError(f"{type(error).__name__}: {error}")))


def _errors_as_text(task: Callable[[], T]) -> T:
    """A user's own TimeoutError must not pass for ours."""
    try:
        return task()
    except (Exception, KeyboardInterrupt) as error:
        kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
        raise RuntimeError(f"{kind}{error}") from None


def _import(module: str) -> None:
    import_module(module)


def _kill_children(pid: int) -> None:
    """With whatever they have started in turn."""
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()


def _kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        _kill_children(pid)
        psutil.Process(pid).kill()
