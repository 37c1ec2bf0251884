"""One fit of a calibration study. It depends only on its job, so any process may run it."""

import threading
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile.mode import Mode
from threadpoolctl import threadpool_limits

from bayestwin.comparisons.backend.model import ModelDensity, interpreted
from bayestwin.comparisons.backend.samplers import Request, Sampler, compile_sampler
from bayestwin.comparisons.calibration.baselines import alarms
from bayestwin.comparisons.calibration.planting import plant, plantable
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import decide
from bayestwin.comparisons.claims import parse
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.draws.health import examine
from bayestwin.comparisons.draws.sequential import PILOT, SequentialRun
from bayestwin.comparisons.draws.whitened import MomentTest
from bayestwin.comparisons.engine import DRAWS_SHARE
from bayestwin.comparisons.settings import Settings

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


class Subject:
    """A case, with each thing that its replicates need compiled on first use."""

    def __init__(self, build: Callable[[], Case], sampler: str) -> None:
        with interpreted():
            case = build()
        self.density, self._kind = ModelDensity(case.model), sampler
        self.entries = parse(case.claim, self.density.shapes)
        self.names = list(dict.fromkeys(name for entry in self.entries for name in entry.names))

    @property
    def can_simulate(self) -> bool:
        """Whether the model has data, and a proper prior from which to draw them."""
        model = self.density.model
        flat = any(
            getattr(rv.owner.op, "name", "") in ("flat", "half_flat") for rv in model.free_RVs
        )
        return bool(model.observed_RVs) and not model.potentials and not flat

    @cached_property
    def sampler(self) -> Sampler:
        return compile_sampler(self._kind, self.density, self.names)

    @cached_property
    def refitter(self) -> Sampler:
        """A sampler for a copy of the model whose observations can be swapped."""
        copy = self.density.model.copy()
        for rv in copy.observed_RVs:
            values = self.density.observed(rv.name)
            data = pytensor.shared(values, f"{rv.name}_simulated", shape=np.shape(values))
            copy.add_named_variable(data)
            copy.rvs_to_values[rv], copy.values_to_rvs[data] = data, rv
        return compile_sampler(self._kind, ModelDensity(copy), self.density.free)

    @cached_property
    def simulate(self) -> Any:
        with interpreted():
            mode = Mode(linker="py", optimizer="fast_compile")
            return pm.pytensorf.compile([], self.density.model.basic_RVs, mode=mode)


_subjects: dict[tuple[str, str], Subject] = {}
# PyTensor is not thread-safe, and a Dask worker may have several threads.
_lock = threading.Lock()


def subject_of(name: str, build: Callable[[], Case], sampler: str) -> Subject:
    if (name, sampler) not in _subjects:
        _subjects[name, sampler] = Subject(build, sampler)
    return _subjects[name, sampler]


def replicate(job: Job) -> dict[str, Any]:
    streams = [zlib.crc32(text.encode()) for text in (job.name, job.kind)]
    rng = np.random.default_rng([job.settings.seed, *streams, job.index])
    with _lock, threadpool_limits(1):
        subject = subject_of(job.name, job.build, job.settings.sampler)
        return {"short": _short, "full": _full, "prior": _prior}[job.kind](subject, job, rng)


def _short(subject: Subject, job: Job, rng: np.random.Generator) -> dict[str, Any]:
    check = _new_check(subject, job)
    check.add(subject.sampler(Request(PILOT, int(rng.integers(2**31)))))
    return {"p": check.p_value}


def _full(subject: Subject, job: Job, rng: np.random.Generator) -> dict[str, Any]:
    check = _new_check(subject, job)
    rounds = SequentialRun(subject.sampler, check, rng, np.inf)
    rounds.complete(job.settings, lambda _: None)
    draws, entry = rounds.draws, plantable(subject.entries)
    health = examine(draws, subject.names, check.effective_size)
    unconfirmed = [False] * len(subject.entries)
    verdict, _ = decide([*check.checks(job.settings, unconfirmed, health.trusted), *health.checks])
    found: dict[str, Any] = {"p": check.p_value, "verdict": verdict, "draws": check.tally.count}
    if entry is None:
        return found
    values = entry.pack(draws.posterior)
    found |= {"alarms": [verdict == "disagree", *alarms(entry, values)], "caught": []}
    for kind, size in job.errors:
        size = getattr(check.resolution, kind) if size is None else size
        planted = plant(entry, values, kind, size, job.index % len(entry.whitened_labels))
        parts = entry.unpack(planted.reshape(-1, planted.shape[-1]))
        changed = {
            name: part.reshape(*draws.shape, *part.shape[1:]) for name, part in parts.items()
        }
        again = _new_check(subject, job)
        again.add(Draws({**draws.posterior, **changed}))
        caught = decide(again.checks(job.settings, unconfirmed, health.trusted))[0] == "disagree"
        found["caught"].append([caught, *alarms(entry, planted)])
    return found


def _prior(subject: Subject, job: Job, rng: np.random.Generator) -> dict[str, Any]:
    """If all is right, the true value's rank among the posterior draws is uniform."""
    generators = [
        v for v in subject.simulate.get_shared() if isinstance(v.get_value(), np.random.Generator)
    ]
    pm.pytensorf.reseed_rngs(generators, int(rng.integers(2**31)))
    model = subject.density.model
    truth = dict(zip((rv.name for rv in model.basic_RVs), subject.simulate(), strict=True))
    data = {f"{rv.name}_simulated": truth[rv.name] for rv in model.observed_RVs}
    draws = subject.refitter(Request(PILOT, int(rng.integers(2**31)), data)).thinned(PILOT // 10)
    below = np.concatenate(
        [(draws.pooled(n) < truth[n]).sum(axis=0).ravel() for n in subject.density.free]
    )
    return {"ranks": ((below + rng.random(len(below))) / (np.prod(draws.shape) + 1)).tolist()}


def _new_check(subject: Subject, job: Job) -> MomentTest:
    return MomentTest(subject.entries, DRAWS_SHARE * job.settings.false_alarm_rate)
