"""A PyMC model as graphs in double precision, with its variables and its data as inputs."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import conditional_logp
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable, ancestors

from bayestwin.comparisons.backend import graphs
from bayestwin.comparisons.backend.graphs import as_tensors, blank, in_double, labelled_like
from bayestwin.comparisons.backend.interpreter import Program
from bayestwin.comparisons.backend.state import interpreted

FLAT = ("Flat", "HalfFlat")


class Symbolic:
    """Each free variable has an input in `values`, on the user's scale, and a span of `position`,
    the vector of unconstrained numbers. Each observed variable has an input in `data`."""

    def __init__(self, model: pm.Model, without: Collection[str] = ()) -> None:
        self.model = model
        others = [*model.basic_RVs, *model.potentials]
        used = set(ancestors([x for v in others for x in v.owner.inputs] + model.potentials))
        # An improper prior on which nothing depends would make the whole posterior improper.
        unused = [rv for rv in model.free_RVs if family_of(rv) in FLAT and rv not in used]
        dropped = {*unused, *(model[name] for name in without)}
        self.rvs = {rv.name: rv for rv in model.free_RVs if rv not in dropped}
        if not self.rvs:
            raise ValueError("The model has no free variables, so it has no posterior to check.")
        self.transforms = {
            rv: model.rvs_to_transforms[rv]
            or (_Cholesky(int(rv.shape[-1].eval())) if family_of(rv) == "Wishart" else None)
            for rv in model.free_RVs
        }
        self.values = {
            name: blank(rv, "float64" if graphs.is_single(rv) else None)
            for name, rv in self.rvs.items()
        }
        self.data = {rv.name: blank(model.rvs_to_values[rv]) for rv in model.observed_RVs}
        self._inputs = {
            model[name]: labelled_like(x, model[name])
            for name, x in (self.values | self.data).items()
        }
        self.deterministics = [
            v.name for v in model.deterministics if not self.is_random(self.valued([v]))
        ]
        self.term_names = [*self.rvs, *self.data, *(v.name for v in model.potentials)]
        self.factors = self._factors()

        starts = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=dict.fromkeys(model.free_RVs),
            initval_strategies=model.rvs_to_initial_values,
        )
        kept = [x for rv, x in zip(model.free_RVs, starts, strict=True) if rv not in dropped]
        found = Program(in_double(as_tensors(kept)))(rng=np.random.default_rng(0))
        forward = [self.unconstrained(name) for name in self.rvs]
        found = Program(forward, list(self.values.values()))(*found)
        self.start = np.concatenate([x.ravel() for x in found]).astype(float)
        self.position = pt.tensor(dtype="float64", shape=self.start.shape)
        edges = np.cumsum([0] + [x.size for x in found]).tolist()
        self.spans = {name: slice(*edges[i : i + 2]) for i, name in enumerate(self.rvs)}
        self._parts = {
            name: self.position[self.spans[name]].reshape(x.shape[1:])
            for name, x in zip(self.rvs, found, strict=True)
        }

    def valued(self, outputs: Sequence[Variable]) -> list[Variable]:
        """Parts of the model, in terms of `values` and `data`."""
        return in_double(as_tensors(in_double(outputs, self._inputs)))

    def is_random(self, outputs: Sequence[Variable]) -> bool:
        return any(map(graphs.is_random, graphs.nodes_of(outputs)))

    @cached_property
    def constrained(self) -> tuple[dict[Variable, Variable], Variable]:
        """Each of `values`, and the log Jacobians of them all, in terms of `position`."""
        found: dict[Variable, Variable] = {}
        jacobians = []
        for name, rv in self.rvs.items():
            value, jacobian = self._parts[name], pt.constant(0.0, dtype="float64")
            if transform := self.transforms[rv]:
                own = labelled_like(value, self.model.rvs_to_values[rv])
                pair = [
                    f(own, *rv.owner.inputs) for f in (transform.backward, transform.log_jac_det)
                ]
                value, jacobian = in_double(self.valued(pair), found)
            wanted = self.values[name].type
            found[self.values[name]] = pt.specify_shape(value.astype(wanted.dtype), wanted.shape)
            jacobians.append(jacobian.sum())
        return found, pt.stack(jacobians)

    def unconstrained(self, name: str) -> Variable:
        """One span of `position`, in terms of `values`."""
        rv = self.rvs[name]
        transform = self.transforms[rv]
        return self.valued([transform.forward(rv, *rv.owner.inputs) if transform else rv])[0]

    @cached_property
    def total(self) -> Variable:
        """The log density that a sampler explores, in terms of `position`."""
        values, jacobians = self.constrained
        return pt.add(jacobians.sum(), *(x.sum() for x in in_double(self.factors, values)))

    @cached_property
    def gradient(self) -> Variable | None:
        """None if some part of the model has none."""
        try:
            with interpreted():
                found = pytensor.grad(self.total, self.position, disconnected_inputs="ignore")
        except (NotImplementedError, TypeError):
            return None
        return in_double([found])[0]

    def draw_of(self, name: str) -> Variable:
        """A random draw of one variable, given `values` and `data` for the others."""
        rv = self.model[name]
        given = {other: x for other, x in self._inputs.items() if other is not rv}
        return in_double(as_tensors(in_double([rv], given)))[0]

    def _factors(self) -> list[Variable]:
        """The log density of each of `term_names`, not yet summed."""
        inputs = self.values | self.data
        # PyMC folds constants as it derives the density, so their precision is raised first.
        rvs = in_double([self.model[name] for name in inputs])
        typed = [blank(x, rv.type.dtype) for x, rv in zip(inputs.values(), rvs, strict=True)]
        given = {rv: labelled_like(x, rv) for rv, x in zip(rvs, typed, strict=True)}
        found = conditional_logp(given, warn_rvs=False)
        factors = as_tensors([found[x] for x in given.values()])
        swapped = {
            x: new if new.type.dtype == x.type.dtype or graphs.is_single(x) else new.astype(x.dtype)
            for x, new in zip(typed, inputs.values(), strict=True)
        }
        return [*in_double(factors, swapped), *self.valued(self.model.potentials)]


class _Cholesky(Transform):
    """A positive definite matrix by its Cholesky factor, with the logarithm of the diagonal.
    PyMC 5 gives its Wishart no transform, and so cannot sample it."""

    name = "cholesky"

    def __init__(self, size: int) -> None:
        self.size, (self.rows, self.columns) = size, np.tril_indices(size)
        self.diagonal = self.rows == self.columns

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        entries = pt.linalg.cholesky(value, on_error="nan")[self.rows, self.columns]
        return pt.where(self.diagonal, pt.log(entries), entries)

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        # An overflow in the branch that is not taken would still make the gradient NaN.
        entries = pt.where(self.diagonal, pt.exp(value * self.diagonal), value)
        lower = pt.zeros((self.size, self.size))[self.rows, self.columns].set(entries)
        product = lower @ lower.T
        return (product + product.T) / 2

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        powers = self.diagonal * (self.size + 1.0 - self.rows)
        return (value * powers).sum() + self.size * np.log(2)


def family_of(rv: Variable) -> str:
    """The class of a variable's distribution, such as "Normal". The name that PyMC gives it is no
    guide: ICAR goes by "multivariate_normal"."""
    op = getattr(rv.owner.op, "core_op", rv.owner.op)
    return type(op).__name__.removeprefix("PyMC").removesuffix("RV")
