"""Running a study's jobs on an executor, and keeping each as it finishes."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from bayestwin.comparisons.settings import Progress
from bayestwin.comparisons.studies.calibration.replicates import Job, replicate
from bayestwin.jobs.workers import Processes
from bayestwin.reports.report import versions

Task = TypeVar("Task")
# A job's result, as JSON holds it.
Record = dict[str, Any]
STORE = ".bayestwin-replicates.sqlite"
# In a checkout each is a folder of its own, outside the first.
PACKAGES = ("", ".analytic", ".comparisons", ".lessons", ".models", ".reports")


def run_jobs(
    jobs: Sequence[Job],
    executor: Executor,
    out: Path,
    progress: Progress,
    code: Sequence[bytes] = (),
) -> list[Record]:
    """`code` is that of the user's own files, which the jobs depend on."""
    digests = [hashlib.sha256(each).hexdigest() for each in code]
    recipes = [(*digests, job.name, job.settings, job.kind, job.index, job.errors) for job in jobs]
    return resumed(replicate, jobs, recipes, executor, out, progress, "fits")


def resumed(
    work: Callable[[Task], Record],
    jobs: Sequence[Task],
    recipes: Sequence[object],
    executor: Executor,
    out: Path,
    progress: Progress,
    noun: str,
    final: Callable[[Record], bool] = lambda _: True,
) -> list[Record]:
    """Results in the order of `jobs`. Those that are `final` are kept in `out` under the repr of
    their recipe, and a later run does not repeat them."""
    software = versions(), _source_digest()
    keys = [hashlib.sha256(repr((recipe, software)).encode()).hexdigest() for recipe in recipes]
    out.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(out / STORE, isolation_level=None)) as store:
        store.execute("CREATE TABLE IF NOT EXISTS replicates (key TEXT PRIMARY KEY, result TEXT)")
        done = dict(store.execute("SELECT key, result FROM replicates"))
        left = {
            executor.submit(work, job): key
            for job, key in zip(jobs, keys, strict=True)
            if key not in done
        }
        progress(f"{len(jobs) - len(left):,} of {len(jobs):,} {noun} are already done")
        for count, future in enumerate(as_completed(left), len(jobs) - len(left) + 1):
            key = left[future]
            done[key] = json.dumps(result := future.result())
            if final(result):
                store.execute("INSERT OR REPLACE INTO replicates VALUES (?, ?)", (key, done[key]))
            if count % max(len(jobs) // 50, 1) == 0:
                progress(f"{count:,} of {len(jobs):,} {noun}")
    return [json.loads(done[key]) for key in keys]


def _source_digest() -> str:
    """A hash of our code and data, since an edit in a checkout leaves the version as it was."""
    folders = [Path(import_module(f"bayestwin{name}").__path__[0]) for name in PACKAGES]
    files = [file for folder in folders for file in sorted(folder.rglob("*"))]
    source = b"".join(file.read_bytes() for file in files if file.suffix in (".py", ".csv"))
    return hashlib.sha256(source).hexdigest()


@contextmanager
def executor_for(scheduler: str | None, workers: int) -> Iterator[Executor]:
    """Local processes, or a Dask cluster's workers if there is a `scheduler` address."""
    if scheduler is None:
        with Processes(workers) as pool:
            yield pool
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('--scheduler needs Dask: pip install "dask[distributed]".') from None
    try:
        client = Client(scheduler, timeout=10)
    except OSError as error:
        raise ValueError(f"No Dask scheduler answers at {scheduler}: check the address.") from error
    with client:
        yield client.get_executor(pure=False)
