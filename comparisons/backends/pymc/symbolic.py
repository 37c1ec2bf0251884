"""A PyMC model as graphs in double precision, with its variables and its data as inputs."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import conditional_logp
from pytensor.graph import Variable, ancestors

from bayestwin.comparisons.backends.pymc import graphs
from bayestwin.comparisons.backends.pymc.graphs import Bound, as_tensors, blank, labelled_like
from bayestwin.comparisons.backends.pymc.interpreter import Program
from bayestwin.comparisons.backends.pymc.log_sums import stabilised
from bayestwin.comparisons.backends.pymc.state import interpreted, uncollected
from bayestwin.comparisons.backends.pymc.transforms import Cholesky, NonCentred

FLAT = ("Flat", "HalfFlat")


class Symbolic:
    """Each free variable has an input in `values`, on the user's scale, and a span of `position`,
    the vector of unconstrained numbers. Each observed variable has an input in `data`.

    The variables and potentials in `without` are left out. If `as_written`, the graphs keep the
    precision that PyMC gave them. Some of the model's `constants` may be replaced by others. The
    `non_centred` variables have as their position their distance from their location, in scales."""

    def __init__(
        self,
        model: pm.Model,
        without: Collection[str],
        snapshot: Bound,
        as_written: bool,
        constants: Mapping[Variable, Variable],
        non_centred: Collection[str] = (),
    ) -> None:
        self.model, self.as_written, self.constants = model, as_written, constants
        self._copy = graphs.substituted if as_written else graphs.in_double
        self._potentials = [v for v in model.potentials if v.name not in without]
        parents = [x for rv in model.basic_RVs for x in rv.owner.inputs]
        used = set(ancestors(parents + model.potentials))
        # An improper prior on which nothing depends would make the whole posterior improper.
        unused = [rv for rv in model.free_RVs if family_of(rv) in FLAT and rv not in used]
        dropped = {*unused, *(model[name] for name in without)}
        if dropped >= set(model.free_RVs):
            dropped -= set(unused)
        self.rvs = {rv.name: rv for rv in model.free_RVs if rv not in dropped}
        self.transforms = {
            rv: model.rvs_to_transforms[rv]
            or (Cholesky(int(rv.shape[-1].eval())) if family_of(rv) == "Wishart" else None)
            for rv in model.free_RVs
        } | {model[name]: NonCentred() for name in non_centred}
        self.values = {
            name: blank(rv, "float64" if graphs.is_single(rv) else None)
            for name, rv in self.rvs.items()
        }
        observed = [rv for rv in model.observed_RVs if rv not in dropped]
        self.data = {rv.name: blank(model.rvs_to_values[rv]) for rv in observed}
        self._inputs = {
            model[name]: labelled_like(x, model[name])
            for name, x in (self.values | self.data).items()
        } | dict(constants)
        self.deterministics = [
            v.name for v in model.deterministics if not self.is_random(self.valued([v]))
        ]
        self.term_names = [*self.rvs, *self.data, *(v.name for v in self._potentials)]
        factors = self._factors()
        stable, mixtures = zip(*map(stabilised, factors), strict=True)
        self.factors = factors if as_written else list(stable)
        self.mixtures = dict(zip(self.term_names, mixtures, strict=True))

        starts = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=dict.fromkeys(model.free_RVs),
            initval_strategies=model.rvs_to_initial_values,
        )
        kept = [x for rv, x in zip(model.free_RVs, starts, strict=True) if rv not in dropped]
        constrained_start = Program(self._copy(as_tensors(kept)), (), snapshot, as_written)(
            rng=np.random.default_rng(0)
        )
        forward = [self.unconstrained(name) for name in self.rvs]
        constrained_start = Program(forward, list(self.values.values()), snapshot, as_written)(
            *constrained_start
        )
        self.start = np.concatenate([x.ravel() for x in constrained_start]).astype(float)
        self.start[~np.isfinite(self.start)] = 0  # PyMC's formula for a typical value may overflow.
        self.position = pt.tensor(dtype="float64", shape=self.start.shape)
        edges = np.cumsum([0] + [x.size for x in constrained_start]).tolist()
        self.spans = {name: slice(*edges[i : i + 2]) for i, name in enumerate(self.rvs)}
        self.position_shapes = {
            k: x.shape[1:] for k, x in zip(self.rvs, constrained_start, strict=True)
        }

    def valued(self, outputs: Sequence[Variable]) -> list[Variable]:
        """Parts of the model, in terms of `values` and `data`."""
        return self._copy(as_tensors(self._copy(outputs, self._inputs)))

    def is_random(self, outputs: Sequence[Variable]) -> bool:
        return any(map(graphs.is_random, graphs.nodes_of(outputs)))

    @cached_property
    def constrained(self) -> tuple[dict[Variable, Variable], Variable]:
        """Each of `values`, and the log Jacobians of them all, in terms of `position`."""
        by_input: dict[Variable, Variable] = {}
        jacobians = []
        for name, rv in self.rvs.items():
            value = self.position[self.spans[name]].reshape(self.position_shapes[name])
            jacobian = pt.constant(0.0, dtype="float64")
            if self.transforms[rv]:
                value, jacobian = self._copy(self._backward(name, value), by_input)
            wanted = self.values[name].type
            by_input[self.values[name]] = pt.specify_shape(value.astype(wanted.dtype), wanted.shape)
            jacobians.append(jacobian.sum())
        return by_input, pt.stack(jacobians)

    def unconstrained(self, name: str) -> Variable:
        """One span of `position`, in terms of `values`."""
        rv = self.rvs[name]
        transform = self.transforms[rv]
        return self.valued([transform.forward(rv, *rv.owner.inputs) if transform else rv])[0]

    def round_trip(self, name: str) -> list[Variable]:
        """In terms of `values`: a transformed variable's span of `position`, the value which that
        gives back, and the log Jacobian there."""
        position = self.unconstrained(name)
        back, jacobian = self._backward(name, position)
        return [position, back, jacobian.sum()]

    def _backward(self, name: str, position: Variable) -> list[Variable]:
        rv = self.rvs[name]
        transform, own = self.transforms[rv], labelled_like(position, self.model.rvs_to_values[rv])
        assert transform
        pair = (transform.backward, transform.log_jac_det)
        return self.valued([function(own, *rv.owner.inputs) for function in pair])

    @cached_property
    def total(self) -> Variable:
        """The log density that a sampler explores, in terms of `position`."""
        values, jacobians = self.constrained
        return pt.add(jacobians.sum(), *(x.sum() for x in self._copy(self.factors, values)))

    @cached_property
    def gradient(self) -> Variable | None:
        """None if some part of the model has none."""
        try:
            with interpreted(), uncollected():
                gradient = pytensor.grad(self.total, self.position, disconnected_inputs="ignore")
        except Exception:  # Each operation has its own way of saying that it has none.
            return None
        return self._copy([gradient])[0]

    def draw_of(self, name: str) -> Variable:
        """A random draw of one variable, given `values` and `data` for the others."""
        rv = self.model[name]
        given = {other: x for other, x in self._inputs.items() if other is not rv}
        draw = self._copy(as_tensors(self._copy([rv], given)))
        if graphs.has_random_loop(draw):
            raise NotImplementedError(f"{name} cannot be drawn at many points at once.")
        return draw[0]

    def _factors(self) -> list[Variable]:
        """The log density of each of `term_names`, not yet summed."""
        inputs = self.values | self.data
        # PyMC folds constants as it derives the density, so their precision is raised first.
        rvs = self._copy([self.model[name] for name in inputs], self.constants)
        typed = [blank(x, rv.type.dtype) for x, rv in zip(inputs.values(), rvs, strict=True)]
        given = {rv: labelled_like(x, rv) for rv, x in zip(rvs, typed, strict=True)}
        by_value = conditional_logp(given, warn_rvs=False)
        factors = as_tensors([by_value[x] for x in given.values()])
        swapped = {
            x: new if new.type.dtype == x.type.dtype or graphs.is_single(x) else new.astype(x.dtype)
            for x, new in zip(typed, inputs.values(), strict=True)
        }
        return [*self._copy(factors, swapped), *self.valued(self._potentials)]


def family_of(rv: Variable) -> str:
    """The class of a variable's distribution, such as "Normal". The name that PyMC gives it is no
    guide: ICAR goes by "multivariate_normal"."""
    op = getattr(rv.owner.op, "core_op", rv.owner.op)
    return type(op).__name__.removeprefix("PyMC").removesuffix("RV")
