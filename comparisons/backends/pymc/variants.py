"""Parts of a PyMC model written in other ways, to test a suspected slip."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.gp.util import JITTER_DEFAULT
from pytensor.graph import Constant, Variable

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import Limits, Variant, scale_variants
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.backends.pymc import graphs
from bayestwin.comparisons.backends.pymc.programs import Programs
from bayestwin.comparisons.backends.pymc.symbolic import family_of

# Which input of each family is its scale, counting from the end, and what its users call that.
SCALES = {
    **dict.fromkeys(["Normal", "HalfNormal", "LogNormal", "StudentT", "HalfStudentT"], (-1, "sd")),
    **dict.fromkeys(["Cauchy", "HalfCauchy", "Laplace", "Logistic", "Gumbel"], (-1, "scale")),
    **dict.fromkeys(["Gamma", "Exponential", "InvGamma"], (-1, "rate")),
    "TruncatedNormal": (-3, "sd"),
}


def variants(programs: Programs, term: str, limits: Sequence[Limits]) -> Iterator[Variant]:
    """Of a variable's own term: with its scale to another power, or with or without truncation."""
    rv = programs.graphs.model[term]
    op, inputs, family = rv.owner.op, list(rv.owner.inputs), family_of(rv)

    def changed(key: Hashable, dist: Callable[[], Variable]) -> Callable[[Values], Array]:
        def build() -> list[Variable]:
            return programs.graphs.valued([pm.logp(dist(), rv, warn_rvs=False).sum()])

        return lambda points: programs.at(points, ("variant", term, key), build)[0]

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
            yield Variant("truncated", changed(ends, cut))
    if family in SCALES:
        place, role = SCALES[family]
        # Some families keep their generator and size before their parameters, and some after.
        numbers = [i for i, x in enumerate(inputs) if isinstance(x.type, pt.TensorType)]
        place = numbers[place]

        def raised(power: float) -> Callable[[Values], Array]:
            scale = lambda: pt.cast(inputs[place], "float64") ** np.float64(power)  # noqa: E731
            return changed(power, lambda: remade([*inputs[:place], scale(), *inputs[place + 1 :]]))

        yield from scale_variants(role, raised)


def zeros_for_jitter(model: pm.Model) -> dict[Variable, Variable]:
    """PyMC's Gaussian processes add an identity matrix times `JITTER_DEFAULT`."""
    nodes = graphs.nodes_of([*model.basic_RVs, *model.potentials])
    if not any(type(node.op).__name__ in ("Eye", "AllocDiag") for node in nodes):
        return {}
    return {
        x: x.type.make_constant(np.zeros_like(x.data))
        for node in nodes
        for x in node.inputs
        if isinstance(x, Constant) and np.array_equal(np.squeeze(x.data), JITTER_DEFAULT)
    }
