"""A limit on time that holds wherever a density is being evaluated."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf

_deadline = ContextVar("deadline", default=inf)


class OutOfTime(BaseException):
    """It is no `Exception`, so that it cannot be taken for a fault in the user's model."""


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """The work inside raises OutOfTime after so many seconds, or at any earlier limit."""
    token = _deadline.set(min(time.monotonic() + seconds, _deadline.get()))
    try:
        yield
    finally:
        _deadline.reset(token)


def require_time() -> None:
    if time.monotonic() > _deadline.get():
        raise OutOfTime
