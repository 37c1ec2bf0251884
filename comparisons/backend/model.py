"""A PyMC model's log density, term by term, evaluated without sampling or a compiler."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import Constant, Variable, ancestors

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backend import graphs
from bayestwin.comparisons.backend.interpreter import Program
from bayestwin.comparisons.backend.state import interpreted, uncollected
from bayestwin.comparisons.backend.symbolic import FLAT, Symbolic, family_of

Values = Mapping[str, Array]
# The families whose density PyMC normalises, each with the transform that keeps all its support.
# Others may leave out a factor that depends on their parameters, as ICAR does.
NORMALISED = {
    "": "Normal MvNormal PrecisionMvNormal StudentT MvStudentT Cauchy Laplace Logistic Gumbel "
    "SkewNormal MatrixNormal Bernoulli Binomial BetaBinomial Poisson NegBinomial NegativeBinomial "
    "Geometric Categorical Multinomial DirichletMultinomial DiscreteUniform",
    "log": "Gamma InvGamma Exponential HalfNormal HalfCauchy HalfStudentT LogNormal WeibullBeta",
    "logodds": "Beta BetaClipped Kumaraswamy",
    "simplex": "Dirichlet",
    "circular": "VonMises",
}


class ModelDensity:
    """log p(θ, y). `points` map names to values on the user's scale, one point in each row;
    `positions` are the same points as a sampler sees them, as rows of unconstrained numbers.

    `epsilon` is the relative precision of the model's numbers. Coordinates of a position may be
    `discrete`, or `periodic` with period 2π.
    """

    def __init__(self, model: pm.Model, without: Collection[str] = ()) -> None:
        if not isinstance(model, pm.Model):
            raise ValueError(f"model is a {type(model).__name__}: give a pymc.Model.")
        nodes = graphs.nodes_of([*model.basic_RVs, *(model.rvs_to_values.values())])
        if any("Minibatch" in type(node.op).__name__ for node in nodes):
            raise ValueError(
                "The model uses minibatches, so its density is random and it has no posterior to "
                "check. Give it the whole data set, with no pm.Minibatch and no total_size."
            )
        self.model, self._without, self._bound = model, without, dict[Variable, Any]()
        self._programs: dict[Any, Program] = {}
        self._perturbed = False
        try:
            with interpreted(), uncollected():
                self.graphs = own = Symbolic(model, without)
            self.free, self.term_names = list(own.rvs), own.term_names
            self.start, self.spans = own.start, own.spans
            if own.is_random(own.factors):
                raise RuntimeError("it depends on a random variable that is not in the model")
            at_start = self.values(self.start[None], self.free + own.deterministics)
            self.terms(at_start)
        except (ValueError, AssertionError, RuntimeError, TypeError) as error:
            if "no free variables" in str(error):
                raise
            raise ValueError(
                f"PyMC cannot evaluate the model's log density: {str(error).splitlines()[0]}. Check"
                " that every variable has one, and that observed data have the shape of their"
                " mean: a column of shape (n, 1) against a vector of shape (n,) would broadcast to"
                " n × n likelihood terms."
            ) from error
        self.shapes = {name: values.shape[1:] for name, values in at_start.items()}
        self.integers = [name for name in self.shapes if "float" not in model[name].type.dtype]
        self.discrete = self.mask(self.integers)
        self.periodic = self.mask([n for n in self.free if self.transform(n) == "circular"])
        # A model in single precision rounded its data and its constants on the way in.
        constants = [
            x.data
            for n in nodes
            for x in n.inputs
            if isinstance(x, Constant) and graphs.is_single(x)
        ]
        rounded = any(map(was_single, [*constants, *self.observed.values()]))
        single = rounded or any(map(graphs.is_single, model.free_RVs))
        self.epsilon = float(np.finfo(np.float32 if single else float).eps)

    def values(self, positions: Array, names: Sequence[str] | None = None) -> dict[str, Array]:
        """Variables at each position: the free ones, unless others are named."""
        own = self.graphs
        program = self._program("values", lambda: list(own.constrained[0].values()), [own.position])
        found = dict(zip(self.free, _floats(program(self._inside(positions))), strict=True))
        return found if names is None else self.computed(found, names)

    def computed(self, points: Values, names: Sequence[str]) -> dict[str, Array]:
        """These variables, Deterministics included, from the free ones."""
        derived = [name for name in names if name not in self.free]
        found = dict(points)
        if derived:
            outputs = self._at(points, derived, lambda: self.graphs.valued(self._named(derived)))
            found.update(zip(derived, outputs, strict=True))
        return {name: found[name] for name in names}

    def positions(self, points: Values) -> Array:
        """The inverse of `values`, with NaN for a variable that is outside its domain."""
        parts = self._at(points, "positions", lambda: map(self.graphs.unconstrained, self.free))
        found = np.hstack([part.reshape(len(part), -1) for part in parts])
        # A transform may project a point into its domain (a simplex, say) without complaint.
        for name, back in self.values(found).items():
            given, span = points[name], self.spans[name]
            with np.errstate(all="ignore"):
                size = np.abs(given).reshape(len(given), -1).max(axis=1, initial=0)
                gap = np.abs(back - given).reshape(len(given), -1).max(axis=1, initial=0)
                found[~(gap <= 1e-5 * size + 1e-12) | ~np.isfinite(found[:, span]).all(1), span] = (
                    np.nan
                )
        return found

    def terms(self, points: Values) -> Array:
        """Each of `term_names`, on the user's scale, as (point, term)."""
        found = self._at(points, "terms", lambda: [x.sum() for x in self.graphs.factors])
        return _impossible_if_nan(np.column_stack(found))

    def pointwise(self, points: Values, name: str) -> Array:
        """One term before it is summed: for an observed variable, each observation's share."""
        factor = self.graphs.factors[self.term_names.index(name)]
        return self._at(points, ("pointwise", name), lambda: [factor])[0]

    def own_term(self, points: Values, name: str) -> Array:
        """One term alone, for points at which the others might not be computable."""
        found = self.pointwise(points, name)
        return _impossible_if_nan(found.reshape(len(found), -1).sum(axis=1))

    def jacobians(self, positions: Array) -> Array:
        """The log Jacobian of each free variable's transform, as (point, variable)."""
        own = self.graphs
        program = self._program("jacobians", lambda: [own.constrained[1]], [own.position])
        return program(self._inside(positions))[0]

    def unconstrained(self, positions: Array) -> Array:
        """The log density that a sampler explores."""
        found = self.total(self._inside(positions))[0]
        return _impossible_if_nan(np.where(np.isfinite(positions).all(axis=1), found, np.nan))

    @property
    def total(self) -> Program:
        return self._program("total", lambda: [self.graphs.total], [self.graphs.position])

    def gradient(self, positions: Array) -> Array:
        """The gradient of `unconstrained`, or NaN if the model has none."""
        own = self.graphs
        if own.gradient is None:
            return np.full(positions.shape, np.nan)
        return self._program("gradient", lambda: [own.gradient], [own.position])(
            self._inside(positions)
        )[0]

    def jittered(self, count: int, rng: np.random.Generator) -> Array:
        """Positions about the model's initial point, where PyMC would start its chains."""
        return self.start + rng.uniform(-1, 1, (count, len(self.start))) * ~self.discrete

    def starts(self) -> Array:
        """Positions where chains can start. Raises ValueError if there are none."""
        rng = np.random.default_rng(0)
        tried = np.vstack([self.jittered(16, rng), self.start])
        terms = self.terms(self.values(tried))
        finite = np.isfinite(terms).all(axis=1)
        if not finite.any():  # The data may rule out the middle of the prior, but not all of it.
            tried = self.positions(self.simulate(self.values(tried.repeat(30, 0)), self.free, rng))
            finite = np.isfinite(self.unconstrained(tried))
        if not finite.any():
            bad = (repr(self.term_names[i]) for i in np.flatnonzero(~np.isfinite(terms[-1])))
            raise ValueError(
                f"The model cannot start: the log density of {', '.join(bad)} is not finite at or "
                "near the initial point. Look for data or parameters outside a distribution's "
                "support (model.debug() helps), or set an initval."
            )
        return tried[finite]

    def simulate(
        self, points: Values, names: Sequence[str], rng: np.random.Generator
    ) -> dict[str, Array]:
        """`points`, with each of these variables in turn drawn given its parents. One that cannot
        be drawn, such as a flat prior, is left as it is."""
        found = dict(points)
        for name in names:
            with suppress(NotImplementedError, ValueError, TypeError, ArithmeticError):
                build = lambda name=name: [self.graphs.draw_of(name)]  # noqa: E731
                found[name] = self._at(found, ("draw", name), build, rng)[0]
        return found

    def integrable(self, kept: Collection[str]) -> list[str]:
        """Variables such as predictions, whose terms integrate to 1 and so can be left out: they
        are normalised, and neither the data nor any variable that stays depends on them."""
        staying = [*self._named(kept), *self.model.observed_RVs, *self.model.potentials]
        for name in self.free:
            known = NORMALISED.get(self.transform(name), "").split()
            if family_of(self.model[name]) not in known:
                staying.append(self.model[name])
        needed = set(ancestors(staying))
        return [name for name in self.free if self.model[name] not in needed]

    @property
    def simulable(self) -> list[str]:
        """Discrete predictions and what follows from them, which are drawn given their parents
        once a sampler has dealt with the rest."""
        spare = self.integrable(())
        whole = set(self._named([name for name in spare if name in self.integers]))
        return [name for name in spare if not whole.isdisjoint(ancestors([self.model[name]]))]

    def without(self, names: Collection[str]) -> ModelDensity | None:
        """With these `integrable` variables left out. None if that leaves nothing."""
        if not names or set(names) == set(self.free):
            return None if names else self
        found = ModelDensity(self.model, [*names, *self._without])
        own = dict(zip(self.graphs.data.values(), found.graphs.data.values(), strict=True))
        return found._copy(_bound={own.get(x, x): value for x, value in self._bound.items()})

    @property
    def awkward(self) -> str:
        """Why NUTS is a last resort for this model, if it is."""
        if set(self.integers) & set(self.free) - set(self.simulable):
            return "NUTS cannot move discrete variables"
        wishart = any(self.family(name) == "Wishart" for name in self.free)
        return "NUTS for a Wishart takes minutes to compile" * wishart

    @property
    def has_gradient(self) -> bool:
        return bool(self.discrete.all()) or self.graphs.gradient is not None

    def transform(self, name: str) -> str:
        transform = self.graphs.transforms[self.model[name]]
        return "" if transform is None else getattr(transform, "name", "custom")

    def mask(self, names: Collection[str]) -> np.ndarray:
        """Which coordinates of a position belong to these variables."""
        return np.concatenate(
            [np.full(span.stop - span.start, name in names) for name, span in self.spans.items()]
        )

    def coordinates(self, name: str) -> list[tuple[str, Any]]:
        """A variable's named dimensions, each with its labels or None."""
        dims = self.model.named_vars_to_dims.get(name, ())
        return [
            (dim or f"{name}_dim_{i}", self.model.coords.get(dim)) for i, dim in enumerate(dims)
        ]

    def depends_on(self, names: Collection[str]) -> list[str]:
        """The free variables that fix these ones: themselves, or a Deterministic's parents."""
        found = set(ancestors(self._named(names), blockers=self.model.basic_RVs))
        return [name for name in self.free if self.model[name] in found]

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The range of each free variable, as far as its transform shows."""
        ends = self.values(np.outer([-1e300, 1e300], np.ones(len(self.start))))
        ranges = {
            name: (np.nanmin([*x.flat, np.inf]), np.nanmax([*x.flat, -np.inf]))
            for name, x in ends.items()
        }
        return {
            name: (low if abs(low) < 1e299 else -np.inf, high if abs(high) < 1e299 else np.inf)
            for name, (low, high) in ranges.items()
        } | {name: (-np.pi, np.pi) for name in self.free if self.transform(name) == "circular"}

    def family(self, name: str) -> str:
        return family_of(self.model[name])

    def parameters(self, name: str) -> list[Array | None]:
        """A variable's parameters, with None for any that depends on another variable."""
        node, inputs = self.model[name].owner, set(self.graphs.values.values())
        given = node.op.dist_params(node) if hasattr(node.op, "dist_params") else node.inputs[-2:]
        return [
            self._constant(x) if inputs.isdisjoint(ancestors([x])) else None
            for x in self.graphs.valued(given)
        ]

    @property
    def improper(self) -> bool:
        return any(self.family(name) in (*FLAT, "ICAR") for name in self.free)

    @property
    def observed(self) -> dict[str, Array]:
        return {name: self._data[x] for name, x in self.graphs.data.items()}

    def with_data(self, data: Mapping[str, Any] | None) -> ModelDensity:
        """The same model, with other values for `pm.Data` or observed variables of these names."""
        inputs = {name: self.graphs.data.get(name, self.model[name]) for name in data or {}}
        bound = {x: np.asarray((data or {})[name], x.type.dtype) for name, x in inputs.items()}
        return self._copy(_bound=self._bound | bound) if bound else self

    def with_unrounded(self, name: str, values: Array) -> ModelDensity:
        """As `with_data`, but a count may be a fraction or negative, as in a mistaken formula."""
        return self._copy(_bound=self._bound | {self.graphs.data[name]: values})

    @cached_property
    def perturbed(self) -> ModelDensity:
        """With each constant and result moved in its last bits, to show what round-off does."""
        return self._copy(_perturbed=True)

    @property
    def _data(self) -> dict[Variable, Any]:
        given = [self.model.rvs_to_values[rv] for rv in self.model.observed_RVs]
        if "data" not in self._programs:
            self._programs["data"] = Program(graphs.as_tensors(given), (), self._bound)
        program = self._programs["data"]
        found = [program.fixed[x] for x in program.outputs]
        return dict(zip(self.graphs.data.values(), found, strict=True)) | self._bound

    def _program(self, key: Any, build: Callable[[], Any], inputs: list[Variable]) -> Program:
        if key not in self._programs:
            with interpreted():
                outputs = list(build())
            program = Program(outputs, inputs, self._data)
            if self._perturbed:
                leaves = {x: v for x, v in program.fixed.items() if x.owner is None}
                moved = {x: _moved(v, self.epsilon) for x, v in leaves.items()}
                program = Program(outputs, inputs, moved)
                program.shake = lambda value: _moved(value, EPSILON)
            self._programs[key] = program
        return self._programs[key]

    def _at(
        self, points: Values, key: Any, build: Callable[[], Any], rng: Any = None
    ) -> list[Array]:
        key = tuple(key) if isinstance(key, list) else key
        program = self._program((key,), build, list(self.graphs.values.values()))
        with np.errstate(invalid="ignore"):
            return _floats(program(*(points[name] for name in self.free), rng=rng))

    def _constant(self, graph: Variable) -> Array:
        return Program([graph], (), self._data)()[0][0].astype(float)

    def _inside(self, positions: Array) -> Array:
        """Outside the domain the answer is discarded, but NaN could make a solver raise."""
        return np.where(np.isfinite(positions), positions, self.start)

    def _named(self, names: Collection[str]) -> list[Variable]:
        return [self.model[name] for name in names]

    def _copy(self, **changes: Any) -> ModelDensity:
        other = copy.copy(self)
        vars(other).update(changes, _programs={})
        vars(other).pop("perturbed", None)
        return other


def was_single(numbers: Any) -> bool:
    """Whether numbers were rounded to single precision: they fit in it, and need most of it."""
    numbers = np.asarray(numbers, dtype=float)
    long = (numbers * 2**8 % 1).any() and (np.frexp(numbers)[0] * 2**16 % 1).any()
    return bool(long and (numbers == numbers.astype(np.float32)).all())


def _floats(arrays: Sequence[np.ndarray]) -> list[Array]:
    return [x.astype(float, copy=False) for x in arrays]


def _impossible_if_nan(log_density: Array) -> Array:
    return np.where(np.isnan(log_density), -np.inf, log_density)


def _moved(value: Any, epsilon: float) -> Any:
    """Move fractions by a few units of round-off. Equal numbers stay equal."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    value = value.astype(float)
    with np.errstate(invalid="ignore"):
        wave = np.cos(1e3 * np.frexp(value)[0])
        shaken = value * (1 + epsilon * (np.sign(wave) + wave))
    return np.where(value == value.round(), value, shaken)
