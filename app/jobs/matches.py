"""The runs behind a league table. A sampler runs in a process that can be stopped if it hangs.

The executor's workers only supervise, so PyMC is imported where it is used and not above.
"""

import hashlib
import time
import zlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from bayestwin.comparisons.backends.pymc.contenders.names import CONTENDERS, contender
from bayestwin.jobs.workers import stoppable

# The runs have these shares of the longest length.
LADDER = (1 / 16, 1 / 4, 1)
# Seconds for importing or compiling, and for a sampler to stop by itself before it is killed.
PREPARING, GRACE = 600.0, 2.0
REHEARSAL = 100
# `pm.sample` compiles a few functions in every call, and then times the sampling by itself.
TIMED_BY_PYMC = ("pymc-nuts", "pymc-metropolis", "pymc-slice")


@dataclass(frozen=True)
class Match:
    """A `sampler` is a built-in name or file.py:function, and a `target` a name or a file.py.
    `source` is a hash of the user's code."""

    sampler: str
    target: str
    draws: int
    seeds: int
    seed: int
    max_seconds: float
    source: str


def play(match: Match) -> dict[str, Any]:
    """The shortest runs go first, and the first failure ends the match."""
    runs: list[dict[str, Any]] = []
    limit = match.max_seconds + GRACE
    try:
        stoppable(PREPARING, _prepare, match)
        # In a first run, which is not timed, the sampler compiles what it needs.
        if match.sampler in CONTENDERS:
            stoppable(PREPARING, _rehearse, replace(match, max_seconds=PREPARING), False)
        elif not stoppable(limit, _rehearse, match, False):
            stoppable(3 * limit, _rehearse, replace(match, max_seconds=3 * limit), True)
        for share in LADDER:
            for index in range(match.seeds):
                runs.append(stoppable(limit, _run, match, int(share * match.draws), index))
    except TimeoutError:
        return {"runs": runs, "failure": _too_slow(match)}
    except ChildProcessError as error:
        return {"runs": runs, "failure": f"{error}. Call it from a script, to see why"}
    except RuntimeError as error:
        return {"runs": runs, "failure": str(error)}
    return {"runs": runs, "failure": ""}


def source_of(*names: str) -> str:
    """A hash of the Python files beside each that is named, since it may import them."""
    paths = [Path(name.rpartition(":")[0] or name) for name in names if ".py" in name]
    files = [file for path in paths for file in sorted(path.parent.glob("*.py")) if file.is_file()]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def require_usable(samplers: list[str], targets: list[str]) -> None:
    """Raises ValueError now, for a file that would fail in every match."""
    for name in samplers:
        if name not in CONTENDERS:
            _sampler(name, "")
    for name in targets:
        if name.endswith(".py"):
            _problem(name, "")


@cache
def _sampler(name: str, source: str) -> Any:
    from bayestwin.comparisons.catalogue.user_files import execute

    if name in CONTENDERS:
        return contender(name)
    file, _, function = name.rpartition(":")
    if not callable(defined_sampler := execute(Path(file)).get(function)):
        raise ValueError(f"{file} defines no function `{function}` of (target, draws, rng).")
    return defined_sampler


@cache
def _problem(name: str, source: str) -> Any:
    from bayestwin.comparisons.backends.pymc.state import isolated
    from bayestwin.comparisons.catalogue.user_files import execute, require
    from bayestwin.comparisons.studies.samplers.targets import problems_of

    given: Any = name
    if name.endswith(".py"):
        require(Path(name), defined := execute(Path(name)), "model")
        given = {Path(name).name: defined["model"]}
    with isolated():
        return problems_of(given)[0]


def _prepare(match: Match) -> None:
    from bayestwin.comparisons.backends.pymc.state import isolated

    _sampler(match.sampler, match.source)
    with isolated():
        _ = _problem(match.target, match.source).functions


def _rehearse(match: Match, tests_rng: bool) -> bool:
    """Whether it plainly used its rng."""
    return _call(match, REHEARSAL, match.seeds, tests_rng).drew


def _run(match: Match, draws: int, index: int) -> dict[str, Any]:
    from bayestwin.comparisons.studies.samplers.errors import errors_of

    made = _call(match, draws, index)
    true, claimed = errors_of(_problem(match.target, match.source), made)
    costs = {"evaluations": made.evaluations, "seconds": made.seconds}
    return {"draws": draws, "true": true, "claimed": claimed, **costs}


def _call(match: Match, draws: int, index: int, tests_rng: bool = False) -> Any:
    import numpy as np

    from bayestwin.comparisons.backends.pymc.state import isolated
    from bayestwin.comparisons.studies.samplers.calls import call
    from bayestwin.comparisons.studies.samplers.targets import OutOfTime

    sampler, problem = _sampler(match.sampler, match.source), _problem(match.target, match.source)
    rng = np.random.default_rng([match.seed, zlib.crc32(problem.name.encode()), draws, index])
    sampling_times: list[float] = []

    def timed(*arguments: object) -> Any:
        trace = sampler(*arguments)
        sampling_times.append(trace.posterior.attrs["sampling_time"])
        return trace

    run = timed if match.sampler in TIMED_BY_PYMC else sampler
    try:
        with isolated():
            made = call(
                run, problem, draws, rng, time.monotonic() + match.max_seconds, tests_rng=tests_rng
            )
    except OutOfTime:
        raise ValueError(_too_slow(match)) from None
    if made.shortfall:
        raise ValueError(made.shortfall)
    return replace(made, seconds=sampling_times[0]) if sampling_times else made


def _too_slow(match: Match) -> str:
    return (
        f"it was stopped at the time limit of {match.max_seconds:g} s. Look for a loop that never "
        "ends, raise --max-seconds, or lower --draws"
    )
