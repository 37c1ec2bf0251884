"""Draws of a model's variables, from the first way of sampling it that proves healthy."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayestwin.comparisons.backends.capabilities import gradient_of, samplers_of, simulate
from bayestwin.comparisons.backends.protocol import Density
from bayestwin.comparisons.backends.sampling import CHAINS, Chains, Method, RunRequest
from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.derivation.refusals import NoExactRoute
from bayestwin.comparisons.draws import walkers
from bayestwin.comparisons.draws.chains import Draws
from bayestwin.comparisons.draws.health import is_sound
from bayestwin.comparisons.findings.draws import (
    NoSamplerRan,
    PointMassInTheWay,
    SettledAndDiscrete,
    SettledWishart,
    TooLargeToSample,
)
from bayestwin.comparisons.findings.health import PassedOver, SamplerChosen

PILOT, LAST_RESORT = 1000, "pymc"
# With more numbers than this, a pilot alone would fill gigabytes.
MOST_SAMPLED = 50_000


class NoSampler(ValueError):
    """No sampler suits the model. `finding` says why."""

    def __init__(self, finding: Finding) -> None:
        super().__init__("No sampler suits this model: give your own draws.")
        self.finding = finding


class Sampler:
    """It records `names`, and is given nothing of any claim. Its `pilot` is the run on whose
    health the `method` was chosen. Where NUTS does not suit the model, the draws come from its
    derived posterior if they `may_derive`.

    Raises TimeoutError if no pilot finishes in `seconds`, and NoSampler if none can run."""

    def __init__(
        self,
        density: Density,
        names: Sequence[str],
        kind: str,
        rng: np.random.Generator,
        seconds: float = np.inf,
        count: int = PILOT,
        may_derive: bool = True,
    ) -> None:
        self.density, self.names, self.kind, self._rng = density, names, kind, rng
        self._simulated, self._may_derive = density.structure.simulable, may_derive
        self._sampled = density.structure.without(self._simulated)
        self.deadline, self._seconds, self._careful = np.inf, seconds, False
        self._passed_over: list[PassedOver] = []
        self.method, chains = self._choose(count)
        self.pilot = self._draws(chains)

    def __call__(self, count: int) -> Draws:
        """A new run of so many draws a chain, or fewer if the time runs out."""
        return self._draws(self._run(self.method, count))

    @property
    def check(self) -> Check:
        """Says which sampler ran, and which were passed over."""
        others = [each for each in self._passed_over if each.title != self.method.title]
        finding = SamplerChosen(self.method.title, others)
        return Check.of("health", "pass", finding, float(len(others)))

    def _choose(self, count: int) -> tuple[Method, Chains]:
        unsound: list[tuple[Method, Chains, bool]] = []
        for method in self._methods():
            self.deadline = min(self.deadline, time.monotonic() + self._seconds)
            self._careful = False
            try:
                chains = self._run(method, count)
                if self._careful and method.interruptible:
                    chains = self._run(method, count)
            except RuntimeError as error:
                self._passed_over.append(PassedOver(method.title, str(error)))
                continue
            except TimeoutError:
                if not unsound:
                    raise
                break
            if not self._sampled or is_sound(Draws({"position": chains.positions}, chains.stats)):
                return method, chains
            unsound.append((method, chains, self._careful))
            self._passed_over.append(PassedOver(method.title))
        if not unsound:
            raise NoSampler(NoSamplerRan(self._passed_over))
        method, chains, self._careful = unsound[0]
        return method, chains

    def _methods(self) -> Iterator[Method]:
        density = self._sampled
        if density is None:
            yield Method(
                "simulation from the prior", lambda r: Chains(np.empty((CHAINS, r.draws, 0)), {})
            )
            return
        if names := density.structure.point_masses:
            raise NoSampler(PointMassInTheWay(names))
        if len(density.start) > MOST_SAMPLED:
            raise NoSampler(TooLargeToSample(len(density.start), MOST_SAMPLED))
        if nuts_obstacle(density) or not gradient_of(density):
            if self._may_derive:
                yield from _exact_draws(density, self._rng)
            if len(density.start) <= walkers.MOST_DIMENSIONS:
                yield walkers.Walkers(density, self._rng).method
                if not self._may_derive:
                    return  # One chain of Metropolis steps would mix no better, but might seem to.
        tried = set()  # A model from another library has one sampler, whichever is asked for.
        for kind in dict.fromkeys([self.kind, LAST_RESORT]):
            try:
                for method in samplers_of(density, kind):
                    if method.title not in tried:
                        tried.add(method.title)
                        yield method
            except RuntimeError as error:
                self._passed_over.append(PassedOver(kind, str(error)))

    def _run(self, method: Method, count: int) -> Chains:
        request = RunRequest(
            count, int(self._rng.integers(2**31)), self.deadline - time.monotonic()
        )
        chains = method.run(replace(request, careful=self._careful))
        self._careful |= bool(np.any(chains.stats.get("diverging", False)))
        return chains

    def _draws(self, chains: Chains) -> Draws:
        density, shape = self.density, chains.positions.shape[:2]
        count = shape[0] * shape[1]
        start = density.values(density.start[None])
        points = {name: np.repeat(start[name], count, axis=0) for name in self._simulated}
        if self._sampled:
            points |= self._sampled.values(chains.positions.reshape(count, -1))
        values = density.computed(simulate(density, points, self._simulated, self._rng), self.names)
        stats = {name: x for name, x in chains.stats.items() if name != "steps"}
        return Draws({k: v.reshape(*shape, *v.shape[1:]) for k, v in values.items()}, stats)


def nuts_obstacle(density: Density) -> Finding | None:
    """Why NUTS is a last resort for this model, if it is."""
    structure = density.structure
    if set(density.integers) & set(density.free) - set(structure.simulable):
        return SettledAndDiscrete()
    if any(structure.family(name) == "Wishart" for name in density.free):
        return SettledWishart()
    return None


def first_run(density: Density, count: int, rng: np.random.Generator) -> Draws:
    """One run of the first sampler, healthy or not, for a lesson that is about its health."""
    chains = next(samplers_of(density, "nutpie")).run(RunRequest(count, int(rng.integers(2**31))))
    values = density.values(np.concatenate(chains.positions), list(density.shapes))
    return Draws(
        {k: v.reshape(CHAINS, count, *v.shape[1:]) for k, v in values.items()}, chains.stats
    )


def _exact_draws(density: Density, rng: np.random.Generator) -> Iterator[Method]:
    try:
        exact = Exact(Exploration(density, rng))
    except NoExactRoute:
        return

    def run(request: RunRequest) -> Chains:
        positions = density.positions(
            exact.sample(CHAINS * request.draws, request.seed, density.free)
        )
        return Chains(positions.reshape(CHAINS, request.draws, -1), {})

    yield Method(f"exact draws, by {exact.route}", run, False)
