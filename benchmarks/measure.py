"""What the studies share: two workers, and the time and memory of a process. It needs Linux."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

ROOT = Path(__file__).parents[1]
WORKERS = 2


def each(function, items):
    """The results in order, from new processes."""
    with ProcessPoolExecutor(WORKERS, get_context("spawn")) as pool:
        return list(pool.map(function, items))


def amiss(*parts):
    """Describe a problem that did not go as it should, so that it can be looked into."""
    print(" ".join(" | ".join(map(str, parts)).split())[:400], file=sys.stderr, flush=True)


def counted(pairs, columns):
    """A table of how often each (row, column) occurs. A column that was not expected is added."""
    rows, found = zip(*pairs, strict=True)
    table = pd.crosstab(np.array(rows), np.array(found))
    columns = list(dict.fromkeys([*columns, *found]))
    return table.reindex(index=list(dict.fromkeys(rows)), columns=columns, fill_value=0)


def measure(*arguments, env=None, statuses=(0,)):
    """Run Python. Gives seconds, peak GB, and what it passed to `tell`."""
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        line = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(line, stdout=output, stderr=subprocess.STDOUT, env=env)
        finished = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            watching = pool.submit(_watch, psutil.Process(process.pid), finished)
            status = process.wait()
            seconds = time.perf_counter() - began
            finished.set()
        output.seek(0)
        lines = output.read().splitlines()
    if status not in statuses:
        sys.exit("\n".join([f"{line} ended with status {status}:", *lines]))
    told = [json.loads(line[5:]) for line in lines if line.startswith("told ")]
    return {"process": seconds, "peak GB": watching.result() / 1e9} | (told[-1] if told else {})


def _watch(process, finished):
    """The most memory in use at once, counting pages that processes share only once."""
    peak = 0
    while not finished.wait(0.5):
        with suppress(psutil.Error, OSError):
            family = [process, *process.children(recursive=True)]
            together = sum(member.memory_full_info().pss for member in family)
            peak = max(peak, together, *map(_peak_so_far, family))
    return peak


def _peak_so_far(process):
    """In bytes. `ru_maxrss` will not do, since a new process starts with its parent's peak."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def tell(found):
    print("told", json.dumps(found))


def in_new_process(function, *arguments, env=None):
    """`measure` a call of a study's function, whose result is added to the figures."""
    module, name = function.__module__, function.__name__
    module = Path(sys.argv[0]).stem if module == "__main__" else module
    code = f"import {module}, measure; measure.tell({module}.{name}(*{arguments!r}))"
    return measure("-c", code, env=env)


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
