"""Puts some cases of a parametrised test in the slow tier, and leaves the others quick."""

import pytest


def slow(*arguments):
    return pytest.param(*arguments, marks=pytest.mark.slow)


def slow_if(is_slow, cases):
    return [slow(case) if is_slow(case) else case for case in cases]
