"""Time and peak memory of a fresh process, with all that it starts. It needs Linux."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil


def measure(*arguments, env=None, statuses=(0,)):
    """Run Python. Gives seconds, peak GB, and what it passed to `tell`."""
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        line = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(line, stdout=output, stderr=subprocess.STDOUT, env=env)
        finished = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            together = pool.submit(_watch, process, finished)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
            finished.set()
        # The kernel's peak is exact, but is that of the largest single process.
        peak, status = (
            max(1024 * usage.ru_maxrss, together.result()),
            os.waitstatus_to_exitcode(status),
        )
        output.seek(0)
        lines = output.read().splitlines()
    if status not in statuses:
        sys.exit("\n".join([f"{line} ended with status {status}:", *lines]))
    told = [json.loads(line[5:]) for line in lines if line.startswith("told ")]
    return {"process": seconds, "peak GB": peak / 1e9} | (told[-1] if told else {})


def _watch(process, finished):
    """The most memory in use at once, counting pages that processes share only once."""
    peak = 0
    while not finished.wait(0.5):
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
    return peak


def tell(found):
    print("told", json.dumps(found))


@contextmanager
def empty_caches():
    """An environment in which nothing has been compiled. A second process in it starts warm."""
    with tempfile.TemporaryDirectory() as folder:
        yield os.environ | {
            "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor",
            "NUMBA_CACHE_DIR": f"{folder}/numba",
            "MPLCONFIGDIR": f"{folder}/matplotlib",
        }


def timed(work):
    """Seconds, and what `work` returns."""
    began = time.perf_counter()
    found = work()
    return time.perf_counter() - began, found
