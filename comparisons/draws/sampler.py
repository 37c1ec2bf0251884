"""Draws of a model's variables, from the first way of sampling it that proves healthy."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayestwin.comparisons import modules_of
from bayestwin.comparisons.backend import samplers
from bayestwin.comparisons.backend.model import ModelDensity
from bayestwin.comparisons.backend.samplers import CHAINS, Chains, Method, Request
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.derivation.against import exact_draws
from bayestwin.comparisons.draws import Draws
from bayestwin.comparisons.draws.health import is_sound

PILOT, LAST_RESORT = 1000, "pymc"


class Sampler:
    """It records `names`, and is given nothing of any claim. Its `pilot` is the run on whose
    health the `method` was chosen. Raises TimeoutError if no pilot finishes in `seconds`."""

    def __init__(
        self,
        density: ModelDensity,
        names: Sequence[str],
        kind: str,
        rng: np.random.Generator,
        seconds: float = np.inf,
        count: int = PILOT,
    ) -> None:
        self.density, self.names, self.kind, self._rng = density, names, kind, rng
        self._simulated = density.simulable
        self._sampled = density.without(self._simulated)
        self.deadline, self._seconds, self._careful = np.inf, seconds, False
        self._passed_over: list[str] = []
        self.method, chains = self._choose(count)
        self.pilot = self._draws(chains)

    def __call__(self, count: int) -> Draws:
        """A new run of so many draws a chain, or fewer if the time runs out."""
        return self._draws(self._run(self.method, count))

    @property
    def check(self) -> Check:
        """Says which sampler ran, and how many were passed over."""
        detail = ", after ".join([self.method.title, *self._passed_over[-1:]])
        detail = "; ".join([detail, *self._passed_over[-2::-1]])
        return Check("sampler", "health", "pass", detail, float(len(self._passed_over)))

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
                self._passed_over.append(f"{method.title} could not run: {error}")
                continue
            except TimeoutError:
                if not unsound:
                    raise
                break
            if not self._sampled or is_sound(Draws({"position": chains.positions}, chains.stats)):
                return method, chains
            unsound.append((method, chains, self._careful))
            self._passed_over.append(f"{method.title} was unhealthy")
        if not unsound:
            raise ValueError(
                f"No sampler could run on this model ({'; '.join(self._passed_over)}). Look for a "
                "density that is not finite, give your own draws=, or pass sample=False."
            )
        method, chains, self._careful = unsound[0]
        self._passed_over = ["no other sampler did better"] * (len(self._passed_over) > 1)
        return method, chains

    def _methods(self) -> Iterator[Method]:
        if self._sampled is None:
            yield Method(
                "simulation from the prior", lambda r: Chains(np.empty((CHAINS, r.draws, 0)), {})
            )
            return
        if self._sampled.awkward:
            yield from exact_draws(self._sampled, self._rng)
        if not self._sampled.has_gradient:
            raise ValueError(
                "Part of the model has no gradient, so NUTS cannot sample it. Give your own "
                "draws=, or pass sample=False to check the density alone."
            )
        for kind in dict.fromkeys([self.kind, LAST_RESORT]):
            try:
                yield from modules_of(samplers.__name__)[kind].methods(self._sampled)
            except RuntimeError as error:
                self._passed_over.append(f"{kind} could not run: {error}")

    def _run(self, method: Method, count: int) -> Chains:
        request = Request(count, int(self._rng.integers(2**31)), self.deadline - time.monotonic())
        chains = method.run(replace(request, careful=self._careful))
        self._careful |= bool(np.any(chains.stats.get("diverging", False)))
        return chains

    def _draws(self, chains: Chains) -> Draws:
        density, shape = self.density, chains.positions.shape[:2]
        count = shape[0] * shape[1]
        points = {
            k: np.repeat(v, count, axis=0) for k, v in density.values(density.start[None]).items()
        }
        if self._sampled:
            points |= self._sampled.values(chains.positions.reshape(count, -1))
        found = density.computed(density.simulate(points, self._simulated, self._rng), self.names)
        stats = {name: values for name, values in chains.stats.items() if name != "steps"}
        return Draws({k: v.reshape(*shape, *v.shape[1:]) for k, v in found.items()}, stats)


def first_run(density: ModelDensity, count: int, rng: np.random.Generator) -> Draws:
    """One run of the first sampler, healthy or not, for a lesson that is about its health."""
    method = next(modules_of(samplers.__name__)["nutpie"].methods(density))
    chains = method.run(Request(count, int(rng.integers(2**31))))
    found = density.values(np.concatenate(chains.positions), list(density.shapes))
    return Draws(
        {k: v.reshape(CHAINS, count, *v.shape[1:]) for k, v in found.items()}, chains.stats
    )
