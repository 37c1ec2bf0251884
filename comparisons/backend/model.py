"""A PyMC model's log density, term by term, evaluated without sampling or a compiler."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import ancestors, graph_inputs, graph_replace

from bayestwin.analytic.distribution import Array

Values = Mapping[str, Array]


def interpreted() -> Any:
    """A context in which PyTensor's incidental evaluations start no compiler."""
    return pytensor.config.change_flags(cxx="", mode="FAST_COMPILE")


class ModelDensity:
    """log p(θ, y). `points` map names to values on the user's scale, one point in each row;
    `positions` are the same points as the sampler sees them, as rows of unconstrained numbers.

    With `perturbed`, the model's constants move in their last bit, which shows what round-off does.
    """

    def __init__(self, model: Any, perturbed: bool = False) -> None:
        if not isinstance(model, pm.Model):
            raise ValueError(f"model is a {type(model).__name__}: give a pymc.Model.")
        if not model.free_RVs:
            raise ValueError("The model has no free variables, so it has no posterior to check.")
        if discrete := [rv.name for rv in model.free_RVs if not rv.dtype.startswith("float")]:
            raise ValueError(
                f"The model has discrete free variables ({', '.join(discrete)}), which NUTS cannot "
                "sample. Sum them out, or pass your own draws with model=None."
            )
        self.model, self._perturbed = model, perturbed
        self.free = [rv.name for rv in model.free_RVs]
        self.term_names = [v.name for v in model.free_RVs + model.observed_RVs + model.potentials]
        self._inputs = [model.rvs_to_values[rv] for rv in model.free_RVs]
        with interpreted():
            initial = model.initial_point(random_seed=0)
        self._layout = [initial[value.name] for value in self._inputs]
        self._edges = np.cumsum([0] + [part.size for part in self._layout])
        self.start = np.concatenate([part.ravel() for part in self._layout]).astype(float)
        self.ignored: list[str] = []
        self._functions: dict[tuple[str, ...], Callable[..., Any]] = {}
        everything = self.free + [variable.name for variable in model.deterministics]
        self.shapes = {k: v.shape[1:] for k, v in self.values([self.start], everything).items()}
        try:
            self.terms(self.start[None])
        except ValueError as error:
            raise ValueError(
                f"PyMC cannot evaluate the model's log density: {str(error).splitlines()[0]}. Check"
                " that observed data have the shape of their mean: a column of shape (n, 1)"
                " against a vector of shape (n,) would broadcast to n × n likelihood terms."
            ) from error

    def values(self, positions: Any, names: Sequence[str]) -> dict[str, Array]:
        """Free variables and Deterministics at each position."""
        if tuple(names) not in self._functions:
            outputs = self.model.replace_rvs_by_values([self.model[name] for name in names])
            self._functions[tuple(names)] = self._compile(outputs)
        return dict(zip(names, self._each(self._functions[tuple(names)], positions), strict=True))

    def positions(self, points: Values) -> Array:
        """The inverse of `values`, with NaN for a point outside the variables' domain."""
        if not any(self.model.rvs_to_transforms.values()):
            return np.hstack([points[name].reshape(len(points[name]), -1) for name in self.free])
        with np.errstate(all="ignore"):
            rows = zip(*(points[name] for name in self.free), strict=True)
            found = np.array([self._unconstrain(*row)[0] for row in rows])
            # A transform may project a point into its domain (a simplex, say) without complaint.
            for name, back in self.values(found, self.free).items():
                slack = 1e-6 * (np.abs(points[name]) + np.ptp(points[name], axis=0))
                same = np.abs(back - points[name]) <= slack
                found[~same.reshape(len(found), -1).all(axis=1)] = np.nan
        return found

    def terms(self, positions: Array) -> tuple[Array, Array]:
        """Each term of `term_names` on the user's scale, and each free variable's log Jacobian."""
        terms, jacobians = self._each(self._terms, positions)
        terms[:, [self.free.index(name) for name in self.ignored]] = 0
        outside = np.isnan(terms) | np.isnan(positions).any(axis=1, keepdims=True)
        return np.where(outside, -np.inf, terms), jacobians

    def unconstrained(self, positions: Array) -> Array:
        """The log density that the sampler explores."""
        terms, jacobians = self.terms(positions)
        return terms.sum(axis=1) + np.nan_to_num(jacobians).sum(axis=1)

    def around_start(self) -> Array:
        """The log density at points where chains may start. Raises ValueError if there are none."""
        jitter = np.random.default_rng(0).uniform(-1, 1, (8, len(self.start)))
        terms, _ = self.terms(np.vstack([self.start, self.start + jitter]))
        finite = np.isfinite(terms).all(axis=1)
        if not finite.any():
            bad = ", ".join(
                repr(self.term_names[i]) for i in np.flatnonzero(~np.isfinite(terms[0]))
            )
            raise ValueError(
                f"The model cannot start: the log density of {bad} is not finite at or near the "
                "initial point. Look for data or parameters outside a distribution's support "
                "(model.debug() helps), or set an initval."
            )
        return terms[finite].sum(axis=1)

    def gradient(self, positions: Array) -> Array:
        """The gradient of `unconstrained`."""
        return self._each(self._gradient, positions)[0]

    def pointwise(self, positions: Any, name: str) -> Array:
        """One term before it is summed: for an observed variable, each observation's share."""
        key = ("pointwise", "", name)
        if key not in self._functions:
            self._functions[key] = self._compile([self._graphs[self.term_names.index(name)]])
        return self._each(self._functions[key], positions)[0]

    def constant(self, graph: Any) -> Array | None:
        """The value of part of the model, unless it depends on a random variable."""
        (valued,) = self.model.replace_rvs_by_values([graph])
        if set(graph_inputs([valued])) & set(self._inputs):
            return None
        return np.asarray(self._compile([valued], [])()[0])

    def observed(self, name: str) -> Array:
        return np.asarray(self.constant(self.model.rvs_to_values[self.model[name]]))

    @contextmanager
    def using(self, data: Mapping[str, Any] | None) -> Iterator[None]:
        """Swap the values of `pm.Data` variables, and put the old ones back afterwards."""
        before = {name: self.model[name].get_value() for name in data or {}}
        try:
            for name, values in (data or {}).items():
                self.model[name].set_value(np.asarray(values, dtype=before[name].dtype))
            yield
        finally:
            for name, values in before.items():
                self.model[name].set_value(values)

    def about(self, names: Sequence[str]) -> ModelDensity:
        """The same marginal for `names`, from fewer terms. A variable on which neither they nor the
        data depend, such as a prediction, integrates to 1, and so its term can be `ignored`."""
        model = self.model
        needed = set(
            ancestors([*(model[n] for n in names), *model.observed_RVs, *model.potentials])
        )
        spare = [rv for rv in model.free_RVs if rv not in needed]
        reduced = copy.copy(self)
        # A transform of the user's own may cut a density short, so that it does not integrate to 1.
        if all(_is_plain(model.rvs_to_transforms[rv], rv) for rv in spare):
            reduced.ignored = [rv.name for rv in spare]
        return reduced

    @property
    def perturbed(self) -> ModelDensity:
        moved = ModelDensity(self.model, perturbed=True)
        moved.ignored = self.ignored
        return moved

    @cached_property
    def _graphs(self) -> list[Any]:
        with interpreted():
            return self.model.logp(jacobian=False, sum=False)

    @cached_property
    def _sums(self) -> list[Any]:
        jacobians = [
            (
                transform.log_jac_det(value, *rv.owner.inputs).sum()
                if (transform := self.model.rvs_to_transforms[rv])
                else pt.constant(0.0)
            )
            for rv, value in zip(self.model.free_RVs, self._inputs, strict=True)
        ]
        (jacobian,) = self.model.replace_rvs_by_values([pt.stack(jacobians)])
        return [pt.stack([graph.sum() for graph in self._graphs]), jacobian]

    @cached_property
    def _terms(self) -> Callable[..., Any]:
        return self._compile(self._sums)

    @cached_property
    def _gradient(self) -> Callable[..., Any]:
        with interpreted():
            total = pm.pytensorf.rewrite_pregrad(self._sums[0].sum() + self._sums[1].sum())
            parts = pytensor.grad(total, self._inputs, disconnected_inputs="ignore")
        return self._compile([pt.concatenate([part.ravel() for part in parts])])

    @cached_property
    def _unconstrain(self) -> Callable[..., Any]:
        given = {rv: rv.type() for rv in self.model.free_RVs}
        parts = [
            (
                transform.forward(given[rv], *rv.owner.inputs)
                if (transform := self.model.rvs_to_transforms[rv])
                else given[rv]
            )
            for rv in given
        ]
        flat = pt.concatenate([part.ravel() for part in parts])
        return self._compile([graph_replace(flat, given, strict=False)], list(given.values()))

    def _compile(self, outputs: list[Any], inputs: list[Any] | None = None) -> Callable[..., Any]:
        if self._perturbed:
            outputs = graph_replace(outputs, _perturbations(outputs), strict=False)
        with interpreted():
            return pm.pytensorf.compile(
                self._inputs if inputs is None else inputs,
                outputs,
                mode=Mode(linker="py", optimizer="fast_compile"),
                on_unused_input="ignore",
                allow_input_downcast=True,
            )

    def _each(self, function: Callable[..., Any], positions: Any) -> list[Array]:
        spans = list(zip(self._edges[:-1], self._edges[1:], self._layout, strict=True))
        with np.errstate(all="ignore"):
            # Outside the domain the answer is discarded, but NaN could make a solver raise.
            rows = np.where(np.isfinite(positions), positions, self.start)
            found = [function(*(x[a:b].reshape(v.shape) for a, b, v in spans)) for x in rows]
        return [np.array(column, dtype=float) for column in zip(*found, strict=True)]


def _is_plain(transform: Any, rv: Any) -> bool:
    default = pm.distributions.transforms._default_transform(rv.owner.op, rv)
    return type(transform) is type(default) and getattr(transform, "name", "") != "interval"


def _perturbations(outputs: list[Any]) -> dict[Any, Any]:
    """Move every fractional constant by a few units of round-off. Equal numbers stay equal."""
    moved = {}
    for leaf in graph_inputs(outputs):
        value = leaf.get_value() if hasattr(leaf, "get_value") else getattr(leaf, "data", None)
        if isinstance(value, np.ndarray) and value.dtype == float:
            with np.errstate(invalid="ignore"):
                shaken = value * (1 + 2 * np.finfo(float).eps * np.cos(1e3 * np.frexp(value)[0]))
            moved[leaf] = leaf.type.make_constant(np.where(value == value.round(), value, shaken))
    return moved
