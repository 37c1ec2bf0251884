"""The one path from a case to its verdict.

Each of these is one new file, found by its folder: a kind of claim in claims/kinds/, a sampler in
backend/samplers/, and a suspected cause in hints/causes/.
"""

import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayestwin.comparisons.backend.state import isolated
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.protocol import NotADistribution
from bayestwin.comparisons.draws.judge import judge
from bayestwin.comparisons.hints import explain
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.stages import check_density, further_checks, obtain_draws, read_claim

Progress = Callable[[str], None]


def run_case(
    name: str,
    case: Case,
    settings: Settings,
    draws: Any = None,
    progress: Progress = lambda _: None,
    log_weights: Any = None,
    sample: bool = True,
) -> Outcome:
    """Check a case against `draws`, or if there are none and it may `sample`, against NUTS."""
    for_sampler, rng = np.random.default_rng([settings.seed, zlib.crc32(name.encode())]).spawn(2)
    with isolated():
        try:
            subject = read_claim(case, draws, log_weights, sample, rng)  # claims/
            by_density = check_density(subject)  # density/, derivation/
            run = obtain_draws(subject, by_density, settings, for_sampler, progress)  # draws/
        except NotADistribution as error:
            check = Check("claim", "density", "fail", "the claim is not a distribution")
            return Outcome(name, settings, case, [check], [str(error)])
        progress("checking")
        by_draws = judge(run, subject.survey, by_density, settings)  # draws/
        if any(check.status == "fail" and check.cause == "sampler" for check in by_draws):
            # Before the sampler is blamed, the density is probed again where it went.
            by_density = check_density(subject, run.draws)
        checks = [*by_density.checks, *by_draws]
        hints = explain(subject.survey, by_density, run, checks, subject.exact)  # hints/
        outcome = Outcome(name, settings, subject.case, checks, hints, (), run.draws, run.test)
        return further_checks(replace(outcome, entries=subject.entries), subject, by_density, rng)
