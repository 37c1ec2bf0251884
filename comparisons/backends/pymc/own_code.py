"""The parts of a PyMC model that its author wrote twice: an operation and its gradient, or a
distribution's density and its draws. Both are run as PyMC itself would run them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile import SharedVariable
from pytensor.graph import Apply, ancestors
from pytensor.tensor.random.type import RandomType

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.capabilities import Gradient, TwoHalves
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.backends.pymc import graphs
from bayestwin.comparisons.backends.pymc.copying import model_for_pymc
from bayestwin.comparisons.backends.pymc.programs import Programs
from bayestwin.comparisons.backends.pymc.state import interpreted

# PyTensor's operations that leave a value alone and change its gradient.
CHANGING_GRADIENT = ("ZeroGrad", "DisconnectedGrad", "GradClip", "GradScale")


def gradient(programs: Programs) -> Gradient | None:
    """None if PyTensor derives all of it, or if there is none."""
    own = programs.graphs
    if not any(map(_may_have_own_gradient, programs.total.steps)):
        return None
    model = model_for_pymc(programs)
    real = [name for name in own.rvs if "float" in model[name].dtype]
    values = {name: model.rvs_to_values[model[name]] for name in own.rvs}
    try:
        with interpreted():
            function = model.compile_dlogp([model[name] for name in real])
    except Exception:  # Each operation has its own way of saying that it has none.
        return None
    columns = np.concatenate([np.r_[own.spans[name]] for name in real])

    def at(positions: Array) -> Array:
        slopes = np.zeros(positions.shape)
        for row, position in zip(slopes, positions, strict=True):
            point = {
                x.name: position[own.spans[k]].reshape(own.position_shapes[k]).astype(x.dtype)
                for k, x in values.items()
            }
            row[columns] = function(point)
        return slopes

    return at


def distributions(programs: Programs) -> Iterator[TwoHalves]:
    own = programs.graphs
    for name in (*own.rvs, *own.data):
        op = own.model[name].owner.op
        if type(op).__name__.startswith("CustomDist") or graphs.is_foreign(op):
            yield TwoHalves(
                name, partial(_draw, programs, name), partial(_log_density, programs, name)
            )


def _may_have_own_gradient(node: Apply) -> bool:
    op = getattr(node.op, "core_op", getattr(node.op, "scalar_op", node.op))
    return graphs.is_opaque(op) or type(op).__name__ in CHANGING_GRADIENT


def _draw(programs: Programs, name: str, point: Values, count: int, seed: int) -> Array:
    """With generators of its own, since PyMC reseeds those of whatever it draws."""
    own = programs.graphs
    given = {**programs.data, **{x: point[k][0] for k, x in own.values.items()}}
    with interpreted():
        draw = own.draw_of(name)
        inputs = {
            x: pytensor.shared(np.random.default_rng())
            if isinstance(x.type, RandomType)
            else x.type.make_constant(np.asarray(given[x], x.dtype))
            for x in ancestors([draw])
            if x in given or (isinstance(x, SharedVariable) and isinstance(x.type, RandomType))
        }
        graph = graphs.substituted([draw], inputs)[0]
        return np.asarray(pm.draw(graph, count, random_seed=seed, mode="FAST_COMPILE"), float)


def _log_density(programs: Programs, name: str, point: Values, rows: Array) -> Array:
    own = programs.graphs
    points = {k: np.broadcast_to(x, (len(rows), *x.shape[1:])) for k, x in point.items()}
    factor, data = (
        own.factors[own.term_names.index(name)],
        {name: rows} if name in own.data else None,
    )
    return programs.at(points | {name: rows}, ("pointwise", name), lambda: [factor], data=data)[0]
