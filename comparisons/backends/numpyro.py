"""A model written in NumPyro. Every number comes from NumPyro's own code, in double precision."""

from __future__ import annotations

import copy
import inspect
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from math import prod
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp
from numpy.typing import ArrayLike
from numpyro import distributions, handlers, infer
from numpyro.distributions.transforms import IdentityTransform, biject_to
from numpyro.infer.util import compute_log_probs

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.capabilities import (
    DataKey,
    Gradient,
    Limits,
    Variant,
    scale_variants,
)
from bayestwin.comparisons.backends.coordinates import discrete_mask
from bayestwin.comparisons.backends.precision import came_back, perturb, was_single
from bayestwin.comparisons.backends.private_copy import private_copy
from bayestwin.comparisons.backends.protocol import (
    Density,
    Values,
    finite_or_impossible,
    impossible_if_nan,
)
from bayestwin.comparisons.backends.sampling import (
    CHAINS,
    MOST_DEPTH,
    WARM_UP,
    Chains,
    Method,
    RunRequest,
    tuning_for,
)
from bayestwin.comparisons.backends.starts import starts_of
from bayestwin.comparisons.backends.structure import PriorKind, Structure

# JAX compiles a function again for each size of batch, so all batches have one size: at most this
# many points, and about this much work.
MOST_IN_BATCH, WORK_OF_BATCH = 256, 1e6
# The work of a point, for each number that the model draws, observes or records.
NUMBER_COST = 20
# JAX's log beta function is good only to about this, even in double precision, which a test
# confirms. The negative binomial and the beta-binomial call it for each observation.
BETALN_ERROR = 2e-6
# The attribute that holds each family's scale, and what its users call that.
SCALES = {
    **dict.fromkeys(["Normal", "HalfNormal", "StudentT"], ("scale", "sd")),
    **dict.fromkeys(["Cauchy", "HalfCauchy", "Laplace", "Logistic", "Gumbel"], ("scale", "scale")),
    **dict.fromkeys(["Gamma", "Exponential"], ("rate", "rate")),
    "LogNormal": ("scale", "sd"),
    "InverseGamma": ("rate", "rate"),
}
Site = Mapping[str, Any]


class NumPyroDensity(Density):
    def __init__(self, function: Callable[..., Any], arguments: inspect.BoundArguments) -> None:
        self.model, self._is_perturbed = self, False
        self._compiled: dict[Any, Callable[..., Any]] = {}
        with _in_double():
            self.function, self.arguments = private_copy((function, arguments))
            self.sites = _first_trace(self._run)
        samples = {k: site for k, site in self.sites.items() if site["type"] == "sample"}
        free = {name: site for name, site in samples.items() if not site["is_observed"]}
        if not free:
            raise ValueError("The model has no free variables, so it has no posterior to check.")
        recorded = {k: site for k, site in self.sites.items() if site["type"] == "deterministic"}
        self.shapes = {name: np.shape(site["value"]) for name, site in (free | recorded).items()}
        kinds = {name: np.asarray(self.sites[name]["value"]).dtype.kind for name in self.shapes}
        self.integers = [name for name, kind in kinds.items() if kind != "f"]
        self.term_names, self.structure = list(samples), NumPyroStructure(self)
        self._position_shapes = {
            name: self.shapes[name]
            if name in self.integers
            else _bijection(site).inverse_shape(self.shapes[name])
            for name, site in free.items()
        }
        edges = np.cumsum([0, *map(prod, self._position_shapes.values())]).tolist()
        self.spans = {name: slice(*edges[i : i + 2]) for i, name in enumerate(free)}
        self.start = np.zeros(edges[-1])
        for name in set(free) & set(self.integers):
            self.start[self.spans[name]] = np.ravel(free[name]["value"])
        # Arrays that were made before double precision was switched on have been rounded.
        with _in_double():
            constants = jax.make_jaxpr(self._log_density)(self.start).consts
        given = [*constants, *self.data().values()]
        self.epsilon = float(np.finfo(np.float32).eps) if any(map(was_single, given)) else EPSILON

    def __repr__(self) -> str:
        with suppress(OSError, TypeError):
            return textwrap.dedent(inspect.getsource(self.function))
        return f"A NumPyro model of {', '.join(self.free)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return NumPyroDensity, (self.function, self.arguments)

    def values(self, positions: Array, names: Sequence[str] | None = None) -> dict[str, Array]:
        points = self.batched("constrained", self._constrained, positions)[0]
        return self.computed(points, self.free if names is None else names)

    def computed(self, points: Values, names: Sequence[str]) -> dict[str, Array]:
        known = dict(points)
        if derived := tuple(name for name in names if name not in self.spans):

            def record(point: Values) -> dict[str, Any]:
                trace = self.trace_at(point)
                return {name: jnp.asarray(trace[name]["value"]) for name in derived}

            known |= self.batched(derived, record, self.free_in(points))
        return {name: known[name] for name in names}

    def positions(self, points: Values, slack: float = 0.0) -> Array:
        positions = self.batched("positions", self._position, self.free_in(points))
        for name, back in self.values(positions).items():
            span = self.spans[name]
            positions[~came_back(points[name], positions[:, span], back, slack), span] = np.nan
        return positions

    def jacobians(self, positions: Array) -> Array:
        return self.batched("constrained", self._constrained, positions)[1]

    def transform(self, name: str) -> str:
        return "" if name in self.integers else _plain_name(_bijection(self.sites[name]))

    def terms(self, points: Values) -> Array:
        given = {name: self._if_perturbed(x) for name, x in self.free_in(points).items()}
        return impossible_if_nan(self._if_perturbed(self.batched("terms", self._terms, given)))

    def log_density(self, positions: Array) -> Array:
        log_densities = self._if_perturbed(
            self.batched("log_density", self._log_density, self._if_perturbed(positions))
        )
        return finite_or_impossible(
            np.where(np.isfinite(positions).all(axis=1), log_densities, np.nan)
        )

    @cached_property
    def perturbed(self) -> NumPyroDensity:
        other = object.__new__(NumPyroDensity)
        vars(other).update(vars(self), _is_perturbed=True, structure=NumPyroStructure(other))
        return other

    @cached_property
    def cost(self) -> float:  # type: ignore[override]
        arrays = [site["value"] for site in self.sites.values() if site["type"] != "plate"]
        return NUMBER_COST * sum(map(np.size, arrays)) + sum(map(np.size, self.data().values()))

    def gradient(self) -> Gradient:
        return lambda positions: self.batched("gradient", jax.grad(self._log_density), positions)

    def own_gradient(self) -> Gradient:
        """Any part of it may have a rule of the user's own."""
        return self.gradient()

    def predicted(self, name: str, points: Values, data: Values, rng: np.random.Generator) -> Array:
        def draw(point: Values, seed: Any) -> Any:
            site = self.trace_at(point)[name]
            batch = jnp.shape(site["value"])[: jnp.ndim(site["value"]) - site["fn"].event_dim]
            return site["fn"].expand(batch).sample(jax.random.key(seed.astype(int)))

        seeds = rng.integers(2**31, size=len(data[name]))
        return self.batched(("predicted", name), draw, {**self.free_in(points), **data}, seeds)

    def log_likelihood(self, name: str, points: Values, data: Values) -> Array:
        def each(point: Values) -> Any:
            site = self.trace_at(point)[name]
            return site["fn"].log_prob(site["value"])

        return self.batched(("pointwise", name), each, {**self.free_in(points), **data})

    def simulate(
        self, points: Values, names: Sequence[str], rng: np.random.Generator
    ) -> dict[str, Array]:
        drawn = tuple(name for name in names if self.structure.prior_kind(name) != "improper")

        def draw(point: Values, seed: Any) -> dict[str, Any]:
            kept = {name: x for name, x in point.items() if name not in drawn}
            trace = self.trace_at(kept, seed.astype(int))
            return {name: trace[name]["value"] for name in drawn}

        seeds = rng.integers(2**31, size=len(points[self.free[0]]))
        with suppress(NotImplementedError):  # A distribution of the user's own need not have draws.
            return {**points, **self.batched(("draw", drawn), draw, self.free_in(points), seeds)}
        return dict(points)

    def samplers(self, kind: str) -> Iterator[Method]:
        if not discrete_mask(self).any():
            yield Method("NumPyro's NUTS", self._sample, interruptible=False)

    def data(self) -> dict[DataKey, Array]:
        """The model's arguments."""
        given = self.arguments.arguments
        arrays = {
            k: x for k, x in given.items() if hasattr(x, "dtype") or isinstance(x, list | float)
        }
        with suppress(ValueError):  # A list need not be an array.
            return {
                k: np.asarray(x) for k, x in arrays.items() if np.asarray(x).dtype.kind in "fiub"
            }
        return {}

    def with_data(self, data: Mapping[DataKey, ArrayLike]) -> Density:
        arguments = copy.copy(self.arguments)
        given = {name: np.asarray(x, self.data()[name].dtype) for name, x in data.items()}
        arguments.arguments = {**arguments.arguments, **given}
        return NumPyroDensity(self.function, arguments)

    def variants(self, term: str, limits: Sequence[Limits]) -> Iterator[Variant]:
        own = _core(self.sites[term]["fn"])

        def changed(key: object, change: Callable[[Any], Any]) -> Callable[[Values], Array]:
            def log_density(point: Values) -> Any:
                site = self.trace_at(point)[term]
                each = change(_core(site["fn"])).log_prob(site["value"])
                return (each if site["scale"] is None else site["scale"] * each).sum()

            return lambda x: self.batched((term, key), log_density, self.free_in(x))

        is_truncated = hasattr(own, "base_dist") and "Truncated" in type(own).__name__
        if is_truncated:
            yield Variant("untruncated", changed("untruncated", lambda fn: fn.base_dist))
        elif isinstance(own, distributions.LeftTruncatedDistribution.supported_types):
            for ends in limits:
                low, high = (end if np.isfinite(end) else None for end in ends)
                cut = lambda fn, a=low, b=high: distributions.TruncatedDistribution(fn, a, b)  # noqa: E731
                yield Variant("truncated", changed(ends, cut))
        if type(own).__name__ in SCALES:
            attribute, role = SCALES[type(own).__name__]

            def raised(power: float) -> Callable[[Values], Array]:
                def change(fn: Any) -> Any:
                    given = {name: getattr(fn, name) for name in fn.arg_constraints}
                    return type(fn)(**given | {attribute: given[attribute] ** power})

                return changed(power, change)

            yield from scale_variants(role, raised)

    # The rest is for this file.

    def free_in(self, points: Values) -> dict[str, Array]:
        return {name: points[name] for name in self.free}

    def trace_at(self, point: Values, seed: object = 0) -> dict[str, Site]:
        """Variables that are not in `point` are drawn."""
        given = handlers.substitute(handlers.seed(self._run, seed), self._typed(point))
        return handlers.trace(given).get_trace()

    def batched(self, key: object, function: Callable[..., Any], *arguments: object) -> Any:
        """A function of one point, compiled and kept under `key`, at every row."""
        count = len(jax.tree.leaves(arguments)[0])
        size = int(np.clip(WORK_OF_BATCH / self.cost, 1, MOST_IN_BATCH))

        def batch(x: Array, first: int) -> Array:
            return np.resize(x[first : first + size].astype(float), (size, *x.shape[1:]))

        with _in_double():
            if key not in self._compiled:
                self._compiled[key] = jax.jit(jax.vmap(function))
            parts = [
                self._compiled[key](*jax.tree.map(lambda x, i=i: batch(x, i), arguments))
                for i in range(0, max(count, 1), size)
            ]
        return jax.tree.map(lambda *each: np.concatenate(each, dtype=float)[:count], *parts)

    def _run(self) -> None:
        self.function(*self.arguments.args, **self.arguments.kwargs)

    def _if_perturbed(self, numbers: Array) -> Array:
        return perturb(numbers, self.epsilon) if self._is_perturbed else numbers

    def _typed(self, point: Values) -> dict[str, Any]:
        whole = {k for k in point if np.asarray(self.sites[k]["value"]).dtype.kind != "f"}
        return {k: x.astype(int) if k in whole else x for k, x in point.items()}

    def _parts(self, position: Any) -> dict[str, Any]:
        return {k: position[self.spans[k]].reshape(v) for k, v in self._position_shapes.items()}

    def _constrained(self, position: object) -> tuple[dict[str, Any], Any]:
        """A variable's support may depend on those before it, so the model is run as they go."""
        parts = self._typed(self._parts(position))

        def constrain(site: Site) -> Any:
            part = parts.get(site["name"])
            if part is None or site["name"] in self.integers:
                return part
            step = site["infer"].get("_scan_current_index")  # Inside a scan, it is one step's.
            return _bijection(site)(part if step is None else part[step])

        run = handlers.substitute(handlers.seed(self._run, 0), substitute_fn=constrain)
        trace = handlers.trace(run).get_trace()
        points = {name: trace[name]["value"] for name in self.free}
        jacobians = [
            0.0
            if name in self.integers
            else jnp.sum(_bijection(trace[name]).log_abs_det_jacobian(parts[name], points[name]))
            for name in self.free
        ]
        return points, jnp.array(jacobians)

    def _position(self, point: Values) -> Any:
        trace = self.trace_at(point)
        parts = [
            point[name] if name in self.integers else _bijection(trace[name]).inv(point[name])
            for name in self.free
        ]
        return jnp.concatenate(list(map(jnp.ravel, parts)))

    def _terms(self, point: Values) -> Any:
        terms, trace = compute_log_probs(handlers.seed(self._run, 0), (), {}, self._typed(point))
        return jnp.array([_if_listed(trace[name], terms[name]) for name in self.term_names])

    def _log_density(self, position: object) -> Any:
        point, jacobians = self._constrained(position)
        return self._terms(point).sum() + jacobians.sum()

    def _sample(self, request: RunRequest) -> Chains:
        is_dense, acceptance = tuning_for(len(self.start), request)
        starts = np.resize(starts_of(self), (CHAINS, len(self.start)))
        with _in_double():
            nuts = infer.NUTS(
                potential_fn=lambda position: -self._log_density(position),
                dense_mass=is_dense,
                target_accept_prob=acceptance,
                max_tree_depth=MOST_DEPTH,
            )
            run = infer.MCMC(
                nuts,
                num_warmup=WARM_UP,
                num_samples=request.draws,
                num_chains=CHAINS,
                chain_method="vectorized",
                progress_bar=False,
            )
            fields = ("diverging", "energy", "num_steps")
            run.run(
                jax.random.key(request.seed), extra_fields=fields, init_params=jnp.array(starts)
            )
            draws, recorded = jax.device_get((run.get_samples(True), run.get_extra_fields(True)))
        stats = {name: recorded[name] for name in fields[:2]}
        stats["reached_max_treedepth"] = recorded["num_steps"] >= 2**MOST_DEPTH - 1
        return Chains(draws, stats)


class NumPyroStructure(Structure):
    density: NumPyroDensity

    def family(self, name: str) -> str:
        """Its parameters cannot be read as PyMC's are, so no family has PyMC's name."""
        site = self.density.sites[name]
        return f"numpyro.{type(_core(site['fn'])).__name__}" if site["type"] == "sample" else ""

    def prior_kind(self, name: str) -> PriorKind:
        site = self.density.sites[name]
        if isinstance(_core(site["fn"]), distributions.ImproperUniform):
            return "improper"
        is_own = type(_core(site["fn"])).__module__.startswith("numpyro.")
        is_whole = site["scale"] is None and not isinstance(
            _core(site["fn"]), distributions.MaskedDistribution
        )
        return "normalised" if is_own and is_whole else "unknown"

    @cached_property
    def observed(self) -> dict[str, Array]:  # type: ignore[override]
        return {
            name: np.asarray(site["value"])
            for name, site in self.density.sites.items()
            if site.get("is_observed") and not isinstance(_core(site["fn"]), distributions.Unit)
        }

    def pointwise(self, points: Values, name: str) -> Array:
        """As NumPyro's `log_likelihood` has it, which is before any scaling."""
        if name not in self.observed:
            return super().pointwise(points, name)
        return impossible_if_nan(self.density.log_likelihood(name, points, {}))

    @property
    def approximation(self) -> float:
        sites = [self.density.sites[name] for name in self.density.term_names]
        count = sum(np.size(site["value"]) for site in sites if _uses_betaln(site["fn"]))
        return BETALN_ERROR * count


@contextmanager
def _in_double() -> Iterator[None]:
    """JAX's own setting is left as the user has it."""
    with jax.enable_x64(True), warnings.catch_warnings(action="ignore"):
        yield


def _first_trace(run: Callable[[], None]) -> dict[str, Site]:
    """With each continuous variable in the middle of its support, since not all can be drawn."""

    def middle(site: Site) -> Any:
        if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
            raise ValueError("a plate takes a subsample, which makes the density random")
        if site["type"] != "sample" or site["is_observed"] or site["fn"].is_discrete:
            return None
        shape = _bijection(site).inverse_shape(site["fn"].shape(site["kwargs"]["sample_shape"]))
        return _bijection(site)(jnp.zeros(shape))

    try:
        return handlers.trace(
            handlers.substitute(handlers.seed(run, 0), substitute_fn=middle)
        ).get_trace()
    except Exception as error:
        raise ValueError(
            f"The NumPyro model raised {type(error).__name__} ({error}). It must run with the "
            "arguments that follow it in bt.from_numpyro(model, ...), on all of its data."
        ) from error


def _bijection(site: Site) -> Any:
    return biject_to(site["fn"].support)


def _uses_betaln(fn: object) -> bool:
    inner = getattr(fn, "base_dist", None) or getattr(fn, "component_distribution", None)
    parts = [inner] if inner else getattr(fn, "component_distributions", [])
    is_own = isinstance(fn, distributions.GammaPoisson | distributions.BetaBinomial)
    return is_own or any(map(_uses_betaln, parts))


def _plain_name(bijection: object) -> str:
    while hasattr(bijection, "base_transform"):
        bijection = bijection.base_transform
    return "" if isinstance(bijection, IdentityTransform) else "constrained"


def _core(fn: object) -> Any:
    """A distribution without the wrappers that only give it a shape."""
    while isinstance(fn, distributions.ExpandedDistribution | distributions.Independent):
        fn = fn.base_dist
    return fn


def _if_listed(site: Site, term: Any) -> Any:
    """NumPyro need not check that a discrete value is one that its distribution can take."""
    if site["is_observed"] or not site["fn"].is_discrete:
        return term
    return jnp.where(jnp.all(site["fn"].support(site["value"])), term, -jnp.inf)
