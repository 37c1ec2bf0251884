"""What a PyMC model's graph shows of how the model is put together."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cached_property

import numpy as np
from pymc.distributions.transforms import _default_transform
from pytensor.graph import Variable, ancestors
from pytensor.scan.op import Scan

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.branches import Branches
from bayestwin.comparisons.backends.coordinates import bounds_of
from bayestwin.comparisons.backends.precision import came_back
from bayestwin.comparisons.backends.protocol import Density, Values, impossible_if_nan
from bayestwin.comparisons.backends.pymc import graphs
from bayestwin.comparisons.backends.pymc.branches import branches_of
from bayestwin.comparisons.backends.pymc.curvature import CONCAVE, Curvatures
from bayestwin.comparisons.backends.pymc.interpreter import Program
from bayestwin.comparisons.backends.pymc.programs import Programs
from bayestwin.comparisons.backends.pymc.ranges import ANY, Range, Ranges
from bayestwin.comparisons.backends.pymc.symbolic import FLAT, family_of
from bayestwin.comparisons.backends.structure import Concave, PriorKind, Structure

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
# So many variables are tried one by one for a concave block.
MOST_TRIED = 8
ARITHMETIC = ("Add", "Sub", "Mul", "Pow", "Sqr")
RANGES = {"log": (0, np.inf), "logodds": (0, 1), "simplex": (0, 1), "circular": (-np.pi, np.pi)}
WITH_POINT_MASSES = ("Censored", "DiracDelta", "_Hurdle")


class PyMCStructure(Structure):
    """`reduced` gives the density of the same model with some of its terms left out."""

    def __init__(
        self, density: Density, programs: Programs, reduced: Callable[[Collection[str]], Density]
    ) -> None:
        super().__init__(density)
        self._programs, self._reduced = programs, reduced
        self._graphs, self._model = programs.graphs, programs.graphs.model

    @property
    def has_loops(self) -> bool:  # type: ignore[override]
        return any(isinstance(node.op, Scan) for node in self._programs.total.steps)

    def family(self, name: str) -> str:
        variable = self._model[name]
        return family_of(variable) if variable.owner else ""

    def parameters(self, name: str) -> list[Array | None]:
        own, node = self._graphs, self._model[name].owner
        inputs = set(own.values.values())
        given = node.op.dist_params(node) if hasattr(node.op, "dist_params") else node.inputs[-2:]
        return [
            Program([x], (), self._programs.data)()[0][0].astype(float)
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

    def coordinates(self, name: str) -> list[tuple[str, Sequence[Hashable] | None]]:
        model = self._model
        dims = model.named_vars_to_dims.get(name, ())
        return [(dim or f"{name}_dim_{i}", model.coords.get(dim)) for i, dim in enumerate(dims)]

    @property
    def observed(self) -> dict[str, Array]:
        return {name: self._programs.data[x] for name, x in self._graphs.data.items()}

    @cached_property
    def branches(self) -> Branches:
        point = self.density.values(self.density.start[None])
        return branches_of(self._programs, self._real, self._ranges, point)

    @cached_property
    def concave(self) -> Concave:
        """In all the variables that have no transform, or failing that the largest that will do."""
        spans, own = self.density.spans, self._graphs
        plain = [name for name in self._real if not self.density.transform(name)]

        def among(names: Sequence[str]) -> Concave | None:
            moving = [own.values[name] for name in names]
            found = Curvatures(self._programs.factors.steps, self._ranges, moving)
            is_concave = all(CONCAVE in found[factor] for factor in own.factors)
            return Concave(names, found.is_quadratic) if is_concave else None

        if whole := among(plain):
            return whole
        best = Concave()
        for name in sorted(plain, key=lambda k: spans[k].start - spans[k].stop)[:MOST_TRIED]:
            best = among([*best.names, name]) or best
        return best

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
        model = self._model
        for node in graphs.nodes_of([*model.basic_RVs, *model.potentials]):
            kind = type(getattr(node.op, "scalar_op", None)).__name__
            if kind not in ARITHMETIC or not node.outputs[0].type.dtype.startswith(("int", "uint")):
                continue
            if not self._graphs.is_random(node.inputs):
                program = Program(
                    graphs.as_tensors([*node.outputs, *node.inputs]), (), self._programs.data
                )
                result, *arguments = (x.astype(float) for x in program())
                if not np.allclose(result, node.op.scalar_op.impl(*arguments), 1e-6, 0.5):
                    return node.outputs[0].type.dtype
        return ""

    def depends_on(self, names: Collection[str]) -> list[str]:
        model = self._model
        if all(name in self.density.spans for name in names):
            return super().depends_on(names)
        parents = set(ancestors([model[name] for name in names], blockers=model.basic_RVs))
        return [name for name in self.density.free if model[name] in parents]

    def variables_in(self, term: str) -> Collection[str]:
        return self._variables_by_term[term]

    def some_terms(self, points: Values, names: Sequence[str]) -> Array:
        factors = self._graphs.factors
        index = self.density.term_names.index
        key = ("terms", *names)
        sums = self._programs.at(points, key, lambda: [factors[index(n)].sum() for n in names])
        return impossible_if_nan(np.column_stack(sums))

    def some_positions(self, points: Values, names: Sequence[str]) -> tuple[np.ndarray, Array]:
        count = len(points[self.density.free[0]])
        inside, jacobian = np.ones(count, bool), np.zeros(count)
        for name in names:
            if self.density.transform(name):
                build = lambda name=name: self._graphs.round_trip(name)  # noqa: E731
                position, back, own = self._programs.at(points, ("round trip", name), build)
                inside &= came_back(points[name], position, back)
                jacobian += own
            else:
                inside &= np.isfinite(points[name]).reshape(count, -1).all(axis=1)
        return inside, jacobian

    def pointwise(self, points: Values, name: str) -> Array:
        factor = self._graphs.factors[self.density.term_names.index(name)]
        return self._programs.at(points, ("pointwise", name), lambda: [factor])[0]

    def integrable(self, kept: Collection[str]) -> list[str]:
        needed = set(ancestors([self._model[name] for name in kept], self._always_needed))
        return [name for name in self._spare if self._model[name] not in needed]

    @property
    def simulable(self) -> list[str]:
        model, unmovable = self._model, {*self.density.integers, *self.point_masses}
        roots = {model[name] for name in self._spare if name in unmovable}
        return [name for name in self._spare if not roots.isdisjoint(ancestors([model[name]]))]

    def without(self, names: Collection[str]) -> Density | None:
        if set(names) >= set(self.density.free):
            return None
        return self._reduced(names) if names else self.density

    @cached_property
    def _variables_by_term(self) -> dict[str, set[str]]:
        own = self._graphs
        names = {x: name for name, x in own.values.items()}
        return {
            term: {names[x] for x in ancestors([factor]) if x in names} | {term} & own.values.keys()
            for term, factor in zip(own.term_names, own.factors, strict=True)
        }

    @cached_property
    def _always_needed(self) -> set[Variable]:
        """All that the data, the potentials and priors that cannot be left out depend on."""
        model, free = self._model, self.density.free
        drawable = NORMALISED | {*WITH_POINT_MASSES}
        staying = [name for name in self.density.term_names if name not in free] + [
            name
            for name in free
            if not (self._families_within(name) <= drawable and self._keeps_support(name))
        ]
        return set(ancestors([model[name] for name in staying]))

    @cached_property
    def _spare(self) -> list[str]:
        model = self._model
        return [name for name in self.density.free if model[name] not in self._always_needed]

    @property
    def _real(self) -> list[str]:
        return [name for name in self.density.free if name not in self.density.integers]

    @cached_property
    def _ranges(self) -> Ranges:
        program, inputs = self._programs.factors, self._graphs.values
        return Ranges(program.steps, program.fixed, {inputs[k]: self._range(k) for k in self._real})

    def _range(self, name: str) -> Range:
        """As far as its transform proves. Bounds that depend on other variables prove nothing."""
        transform = self.density.transform(name)
        if transform == "interval" and set(self.variables_in(name)) == {name}:
            return bounds_of(self.density)[name]
        return RANGES.get(transform, ANY)

    def _families_within(self, name: str) -> set[str]:
        """A variable's own family, and those of the unnamed distributions that it is built from."""
        model = self._model
        others = (rv for rv in model.basic_RVs if rv is not model[name])
        nodes = graphs.nodes_of([model[name]], others)
        return {family_of(node.outputs[-1]) for node in nodes if graphs.is_random(node)}

    def _keeps_support(self, name: str) -> bool:
        """Whether its transform is none or the usual one. Another, such as `ordered`, may cut
        away part of the distribution's mass."""
        rv = self._model[name]
        transform = self._model.rvs_to_transforms[rv]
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
