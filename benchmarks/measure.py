"""Time and peak memory of a fresh process, with all that it starts."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import psutil


def measure(*arguments, env=None, statuses=(0,)):
    """Run Python. Gives seconds, peak GB, and what it passed to `tell`."""
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        line = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(line, stdout=output, stderr=subprocess.STDOUT, env=env)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                # The proportional set size counts pages that processes share only once.
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            time.sleep(0.1)
        seconds = time.perf_counter() - began
        output.seek(0)
        lines = output.read().splitlines()
    if process.returncode not in statuses:
        sys.exit("\n".join([f"{line} ended with status {process.returncode}:", *lines]))
    told = [json.loads(line[5:]) for line in lines if line.startswith("told ")]
    return {"process": seconds, "peak GB": peak / 1e9} | (told[-1] if told else {})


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
