"""One fit of a calibration study. It depends only on its job, so any process may run it."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bayestwin.comparisons.backends.capabilities import simulate, with_data
from bayestwin.comparisons.backends.pymc.state import interpreted, isolated
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import decide
from bayestwin.comparisons.density.one_entry import undecided
from bayestwin.comparisons.density.whole_claim import DensityResult
from bayestwin.comparisons.draws import identities, obtain
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.judge import judge
from bayestwin.comparisons.draws.obtain import SamplerRun
from bayestwin.comparisons.draws.sampler import PILOT, Sampler
from bayestwin.comparisons.settings import DRAWS_SHARE, IDENTITIES_SHARE, Settings
from bayestwin.comparisons.stages import obtain_draws, read_claim
from bayestwin.comparisons.studies.calibration.baselines import alarms
from bayestwin.comparisons.studies.calibration.planting import plant, plantable

# An error's kind and size. A size of None stands for the resolution that the run itself states.
Planted = tuple[str, float | None]


@dataclass(frozen=True)
class Job:
    """A "short" run is tested as it is. A "full" one goes to the asked resolution, and is tested
    again with each of `errors` planted. A "prior" run is fitted to data drawn from the prior."""

    name: str
    build: Callable[[], Case]
    settings: Settings
    kind: Literal["short", "full", "prior"]
    index: int
    errors: Sequence[Planted] = ()


class StudiedCase:
    """A case, read once for all its replicates. Its density check is off."""

    def __init__(self, build: Callable[[], Case]) -> None:
        with interpreted():
            case = replace(build(), log_evidence=None, extras=None, checks=None)
        with isolated():
            self.read = read_claim(case, Settings(), None, None, True, np.random.default_rng(0))
        assert self.read.exploration
        self.exploration, self.entries = self.read.exploration, self.read.entries
        self.density = self.exploration.density
        self.unchecked = DensityResult([undecided(entry) for entry in self.entries])

    @property
    def can_simulate(self) -> bool:
        """Whether the model has data, and a proper prior from which to draw them."""
        structure = self.density.structure
        is_proper = all(structure.prior_kind(name) != "improper" for name in self.density.free)
        return bool(structure.observed) and not structure.potentials and is_proper


_subjects: dict[str, StudiedCase] = {}


def subject_of(name: str, build: Callable[[], Case]) -> StudiedCase:
    if name not in _subjects:
        _subjects[name] = StudiedCase(build)
    return _subjects[name]


def replicate(job: Job) -> dict[str, Any]:
    streams = [zlib.crc32(text.encode()) for text in (job.name, job.kind)]
    rng = np.random.default_rng([job.settings.seed, *streams, job.index])
    with isolated():
        subject = subject_of(job.name, job.build)
        return {"short": _short, "full": _full, "prior": _prior}[job.kind](subject, job, rng)


def _short(subject: StudiedCase, job: Job, rng: np.random.Generator) -> dict[str, Any]:
    names = obtain.recorded(subject.density, [name for e in subject.entries for name in e.names])
    draws = Sampler(subject.density, names, job.settings.sampler, rng).pilot
    run = SamplerRun(draws, obtain.tested(subject.entries, job.settings, draws), stats=draws.stats)
    return {"p": _p_value(subject, run)}


def _full(subject: StudiedCase, job: Job, rng: np.random.Generator) -> dict[str, Any]:
    settings = replace(job.settings, max_seconds=np.inf)
    run = obtain_draws(replace(subject.read, settings=settings), subject.unchecked, rng)
    draws, test, entry = run.draws, run.test, plantable(subject.entries)
    assert draws and test
    verdict, _ = decide(judge(run, subject.exploration, subject.unchecked, settings))
    record: dict[str, Any] = {
        "p": _p_value(subject, run),
        "verdict": verdict,
        "draws": test.tally.count,
    }
    if entry is None:
        return record
    values = entry.pack(draws.posterior)
    record |= {"alarms": [verdict == "disagree", *alarms(entry, values)], "caught": []}
    for kind, size in job.errors:
        size = getattr(test.resolution, kind) if size is None else size
        planted = plant(entry, values, kind, size, job.index % len(entry.whitened_labels))
        parts = entry.put(draws.rows(entry.names), planted.reshape(-1, planted.shape[-1]))
        changed = {name: x.reshape(*draws.shape, *x.shape[1:]) for name, x in parts.items()}
        again = Draws({**draws.posterior, **changed})
        # With no model, only the test of the claim can catch it.
        rerun = replace(run, draws=again, test=obtain.tested(subject.entries, settings, again))
        caught = decide(judge(rerun, None, subject.unchecked, settings))[0] == "disagree"
        record["caught"].append([caught, *alarms(entry, planted)])
    return record


def _p_value(subject: StudiedCase, run: SamplerRun) -> float:
    """The lowest false-alarm rate, for both tests of the draws, at which they would fail."""
    assert run.draws and run.test
    by_model = identities.balance(subject.density, run.draws, identities.SOME).p_value
    share = DRAWS_SHARE + IDENTITIES_SHARE
    return min(share * run.test.p_value / DRAWS_SHARE, share * by_model / IDENTITIES_SHARE, 1.0)


def _prior(subject: StudiedCase, job: Job, rng: np.random.Generator) -> dict[str, Any]:
    """If all is right, the true value's rank among the posterior draws is uniform."""
    density = subject.density
    truth = simulate(density, density.values(density.start[None]), density.free, rng)
    data = simulate(density, truth, list(density.structure.observed), rng)
    fitted = with_data(density, {name: data[name][0] for name in density.structure.observed})
    draws = Sampler(fitted, density.free, job.settings.sampler, rng).pilot.thinned(PILOT // 10)
    below = np.concatenate([(draws.pooled(n) < truth[n]).sum(axis=0).ravel() for n in density.free])
    return {"ranks": ((below + rng.random(len(below))) / (np.prod(draws.shape) + 1)).tolist()}
