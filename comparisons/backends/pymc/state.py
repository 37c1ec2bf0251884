"""The libraries' global settings that a check changes, and puts back."""

import gc
import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import pytensor
from threadpoolctl import ThreadpoolController

# These settings belong to the whole process, and PyTensor is not thread-safe, so threads take
# turns. Little is lost: one check already keeps four cores busy.
_turn = threading.RLock()
_pools = cache(ThreadpoolController)
# Batches of points are shared among so many. More gain little, as the rest of the work is on one.
THREADS = min(os.cpu_count() or 1, 4)


@contextmanager
def interpreted() -> Iterator[None]:
    """PyTensor's incidental evaluations start no compiler, and new nodes record no traceback."""
    with _turn, pytensor.config.change_flags(cxx="", mode="FAST_COMPILE", traceback__limit=0):
        yield


@contextmanager
def isolated() -> Iterator[None]:
    """What a whole check runs in. Advice on installation and tuning is silenced, since the health
    checks say what matters of it. BLAS gets one thread, as idle ones would spin on the sampler's
    cores. New graphs are in double precision."""
    with _turn, _pools().limit(limits=1), warnings.catch_warnings(action="ignore"):
        loggers = {log: log.level for log in map(logging.getLogger, ("pymc", "pytensor"))}
        try:
            for log in loggers:
                log.setLevel(logging.CRITICAL)
            with pytensor.config.change_flags(floatX="float64"):
                yield
        finally:
            for log, level in loggers.items():
                log.setLevel(level)


@contextmanager
def uncollected() -> Iterator[None]:
    """Building graphs makes so many objects that the garbage collector would take a tenth of the
    time."""
    with _turn:
        enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if enabled:
                gc.enable()
