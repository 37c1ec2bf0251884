"""What a PyMC model's graph shows of how the model is put together."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.gp.util import JITTER_DEFAULT
from pytensor.graph import Constant, Variable, ancestors

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.precision import came_back
from bayestwin.comparisons.backends.protocol import Values, impossible_if_nan
from bayestwin.comparisons.backends.pymc import graphs
from bayestwin.comparisons.backends.pymc.interpreter import Program
from bayestwin.comparisons.backends.pymc.symbolic import FLAT, family_of
from bayestwin.comparisons.backends.structure import PriorKind, Structure, Variant, scale_variants

if TYPE_CHECKING:
    from bayestwin.comparisons.backends.pymc.density import PyMCDensity

# The families whose density PyMC normalises, which a test confirms by integration. Others may leave
# out a factor that depends on their parameters, as ICAR does. These can be drawn from too.
NORMALISED = frozenset(
    "Normal MvNormal PrecisionMvNormal StudentT MvStudentT Cauchy Laplace Logistic Gumbel "  # noqa: SIM905
    "SkewNormal MatrixNormal Bernoulli Binomial BetaBinomial Poisson NegBinomial NegativeBinomial "
    "Geometric Categorical Multinomial DirichletMultinomial DiscreteUniform Gamma InvGamma "
    "Exponential HalfNormal HalfCauchy HalfStudentT LogNormal WeibullBeta Beta BetaClipped "
    "Kumaraswamy Dirichlet VonMises Uniform Triangular Pareto TruncatedNormal Wald Moyal "
    "AsymmetricLaplace LogitNormal ExGaussian HyperGeometric".split()
)
# These are normalised if the distributions that they are built from are.
BUILT_FROM_OTHERS = ("Mixture", "MarginalMixture", "Truncated", "RandomWalk")
# These are normalised too, but are not left out of a model to be drawn afterwards.
NOT_DRAWN = ("ZeroSumNormal", "Wishart")
# A transform that forbids a sign or an order lets so many random values by once in 2⁶⁴ times.
HUGE_VALUES = 64
ARITHMETIC = ("Add", "Sub", "Mul", "Pow", "Sqr")
WITH_POINT_MASSES = ("Censored", "DiracDelta", "_Hurdle")
# Which input of each family is its scale, counting from the end, and what its users call that.
SCALES = {
    **dict.fromkeys(["Normal", "HalfNormal", "LogNormal", "StudentT", "HalfStudentT"], (-1, "sd")),
    **dict.fromkeys(["Cauchy", "HalfCauchy", "Laplace", "Logistic", "Gumbel"], (-1, "scale")),
    **dict.fromkeys(["Gamma", "Exponential", "InvGamma"], (-1, "rate")),
    "TruncatedNormal": (-3, "sd"),
}


class PyMCStructure(Structure):
    density: PyMCDensity

    def family(self, name: str) -> str:
        variable = self.density.model[name]
        return family_of(variable) if variable.owner else ""

    def parameters(self, name: str) -> list[Array | None]:
        own, node = self.density.graphs, self.density.model[name].owner
        inputs = set(own.values.values())
        given = node.op.dist_params(node) if hasattr(node.op, "dist_params") else node.inputs[-2:]
        return [
            Program([x], (), self.density.data)()[0][0].astype(float)
            if inputs.isdisjoint(ancestors([x]))
            else None
            for x in own.valued(given)
        ]

    def prior_kind(self, name: str) -> PriorKind:
        families = self._families_within(name)
        if families & {*FLAT, "ICAR"} and "Truncated" not in families:
            return "improper"
        known = families <= {*NORMALISED, *BUILT_FROM_OTHERS, *NOT_DRAWN} and self._keeps_support(
            name
        )
        return "normalised" if known else "unknown"

    def coordinates(self, name: str) -> list[tuple[str, Any]]:
        model = self.density.model
        dims = model.named_vars_to_dims.get(name, ())
        return [(dim or f"{name}_dim_{i}", model.coords.get(dim)) for i, dim in enumerate(dims)]

    @property
    def observed(self) -> dict[str, Array]:
        return {name: self.density.data[x] for name, x in self.density.graphs.data.items()}

    @property
    def data(self) -> dict[Any, Array]:
        density = self.density
        arrays = {
            x.name if x.name in density.model.named_vars else x: density.data[x]
            for x, value in density.snapshot.items()
            if isinstance(value, np.ndarray)
            and value.size > 1
            and x not in density.model.rvs_to_values.values()
        }
        return {**self.observed, **arrays}

    @cached_property
    def point_masses(self) -> list[str]:
        density = self.density
        return [
            name
            for name in density.free
            if name not in density.integers and self._families_within(name) & {*WITH_POINT_MASSES}
        ]

    @property
    def overflowed_type(self) -> str:
        model = self.density.model
        for node in graphs.nodes_of([*model.basic_RVs, *model.potentials]):
            kind = type(getattr(node.op, "scalar_op", None)).__name__
            if kind not in ARITHMETIC or not node.outputs[0].type.dtype.startswith(("int", "uint")):
                continue
            if not self.density.graphs.is_random(node.inputs):
                program = Program(
                    graphs.as_tensors([*node.outputs, *node.inputs]), (), self.density.data
                )
                result, *arguments = (x.astype(float) for x in program())
                if not np.allclose(result, node.op.scalar_op.impl(*arguments), 1e-6, 0.5):
                    return node.outputs[0].type.dtype
        return ""

    def depends_on(self, names: Collection[str]) -> list[str]:
        model = self.density.model
        if all(name in self.density.spans for name in names):
            return super().depends_on(names)
        parents = set(ancestors([model[name] for name in names], blockers=model.basic_RVs))
        return [name for name in self.density.free if model[name] in parents]

    def variables_in(self, term: str) -> Collection[str]:
        return self._variables_by_term[term]

    def some_terms(self, points: Values, names: Sequence[str]) -> Array:
        factors = self.density.graphs.factors
        index = self.density.term_names.index
        key = ("terms", *names)
        sums = self.density.at(points, key, lambda: [factors[index(n)].sum() for n in names])
        return impossible_if_nan(np.column_stack(sums))

    def some_positions(self, points: Values, names: Sequence[str]) -> tuple[np.ndarray, Array]:
        count = len(points[self.density.free[0]])
        inside, jacobian = np.ones(count, bool), np.zeros(count)
        for name in names:
            if self.density.transform(name):
                build = lambda name=name: self.density.graphs.round_trip(name)  # noqa: E731
                position, back, own = self.density.at(points, ("round trip", name), build)
                inside &= came_back(points[name], position, back)
                jacobian += own
            else:
                inside &= np.isfinite(points[name]).reshape(count, -1).all(axis=1)
        return inside, jacobian

    def pointwise(self, points: Values, name: str) -> Array:
        factor = self.density.graphs.factors[self.density.term_names.index(name)]
        return self.density.at(points, ("pointwise", name), lambda: [factor])[0]

    def integrable(self, kept: Collection[str]) -> list[str]:
        needed = set(ancestors([self.density.model[name] for name in kept], self._always_needed))
        return [name for name in self._spare if self.density.model[name] not in needed]

    @property
    def simulable(self) -> list[str]:
        model, unmovable = self.density.model, {*self.density.integers, *self.point_masses}
        roots = {model[name] for name in self._spare if name in unmovable}
        return [name for name in self._spare if not roots.isdisjoint(ancestors([model[name]]))]

    def without(self, names: Collection[str]) -> PyMCDensity | None:
        if set(names) >= set(self.density.free):
            return None
        return self.density.without(names) if names else self.density

    def with_data(self, data: Mapping[Any, Any] | None) -> PyMCDensity:
        density, given = self.density, data or {}
        inputs = {
            key: density.graphs.data.get(key, density.model[key]) if isinstance(key, str) else key
            for key in given
        }
        return density.with_inputs({x: np.asarray(given[k], x.dtype) for k, x in inputs.items()})

    def variants(self, term: str, limits: Sequence[tuple[float, float]]) -> Iterator[Variant]:
        density, family = self.density, self.family(term)
        if term in self.potentials:
            return
        rv = density.model[term]
        op, inputs = rv.owner.op, list(rv.owner.inputs)

        def changed(key: Any, dist: Callable[[], Variable]) -> Callable[[Values], Array]:
            def build() -> list[Variable]:
                return density.graphs.valued([pm.logp(dist(), rv, warn_rvs=False).sum()])

            return lambda points: density.at(points, ("variant", term, key), build)[0]

        def remade(inputs: Sequence[Variable]) -> Variable:
            return op.make_node(*inputs).outputs[rv.owner.outputs.index(rv)]

        def whole() -> Variable:
            if family == "TruncatedNormal":
                return pm.Normal.dist(*inputs[-4:-2])
            return op.base_rv_op.make_node(*inputs[:-2]).default_output()

        if family in ("Truncated", "TruncatedNormal"):
            yield Variant("untruncated", changed("untruncated", whole))
        else:
            for ends in limits:
                low, high = (end if np.isfinite(end) else None for end in ends)
                cut = lambda a=low, b=high: pm.Truncated.dist(remade(inputs), a, b)  # noqa: E731
                yield Variant("truncated", changed(ends, cut), limits=ends)
        if family in SCALES:
            place, role = SCALES[family]
            # Some families keep their generator and size before their parameters, and some after.
            numbers = [i for i, x in enumerate(inputs) if isinstance(x.type, pt.TensorType)]
            place = numbers[place]

            def raised(power: float) -> Callable[[Values], Array]:
                scale = lambda: pt.cast(inputs[place], "float64") ** np.float64(power)  # noqa: E731
                return changed(
                    power, lambda: remade([*inputs[:place], scale(), *inputs[place + 1 :]])
                )

            yield from scale_variants(role, raised)

    def without_jitter(self) -> PyMCDensity | None:
        """PyMC's Gaussian processes add an identity matrix times `JITTER_DEFAULT`."""
        nodes = graphs.nodes_of([*self.density.model.basic_RVs, *self.density.model.potentials])
        jitters = {
            x: x.type.make_constant(np.zeros_like(x.data))
            for node in nodes
            for x in node.inputs
            if isinstance(x, Constant) and np.array_equal(np.squeeze(x.data), JITTER_DEFAULT)
        }
        if not any(type(node.op).__name__ in ("Eye", "AllocDiag") for node in nodes):
            return None
        return self.density.with_constants(jitters) if jitters else None

    @cached_property
    def _variables_by_term(self) -> dict[str, set[str]]:
        own = self.density.graphs
        names = {x: name for name, x in own.values.items()}
        return {
            term: {names[x] for x in ancestors([factor]) if x in names} | {term} & own.values.keys()
            for term, factor in zip(own.term_names, own.factors, strict=True)
        }

    @cached_property
    def _always_needed(self) -> set[Variable]:
        """All that the data, the potentials and priors that cannot be left out depend on."""
        model, free = self.density.model, self.density.free
        drawable = NORMALISED | {*WITH_POINT_MASSES}
        staying = [name for name in self.density.term_names if name not in free] + [
            name
            for name in free
            if not (self._families_within(name) <= drawable and self._keeps_support(name))
        ]
        return set(ancestors([model[name] for name in staying]))

    @cached_property
    def _spare(self) -> list[str]:
        model = self.density.model
        return [name for name in self.density.free if model[name] not in self._always_needed]

    def _families_within(self, name: str) -> set[str]:
        """A variable's own family, and those of the unnamed distributions that it is built from."""
        model = self.density.model
        others = (rv for rv in model.basic_RVs if rv is not model[name])
        nodes = graphs.nodes_of([model[name]], others)
        return {family_of(node.outputs[-1]) for node in nodes if graphs.is_random(node)}

    def _keeps_support(self, name: str) -> bool:
        """Whether its transform is none or the usual one. Another, such as `ordered`, may cut
        away part of the distribution's mass."""
        rv = self.density.model[name]
        transform = self.density.model.rvs_to_transforms[rv]
        if transform is None:
            return True
        if hasattr(rv.type, "dims"):
            return getattr(transform, "name", "") in ("log", "logodds", "simplex", "zerosum")
        usual = _default_transform(rv.owner.op, rv)
        if usual is None:
            return self._reaches_everywhere(name)
        if type(transform) is not type(usual):
            return False
        bounds = [
            getattr(getattr(t, "args_fn", None), "__code__", None) for t in (transform, usual)
        ]
        return bounds[0] is bounds[1]

    def _reaches_everywhere(self, name: str) -> bool:
        """Whether a transform of the user's own takes huge values, of every sign and order."""
        density, rng = self.density, np.random.default_rng(0)
        points = density.values(np.tile(density.start, (HUGE_VALUES, 1)))
        shape = points[name].shape
        points[name] = rng.choice([-1, 1], shape) * 1e30 * rng.uniform(1, 2, shape)
        return bool(self.some_positions(points, [name])[0].all())
