"""Rewriting PyTensor graphs: into plain tensors, and into double precision.

PyTensor 2 types the literal 7 as int8 and 0.5 as float32, and then takes their logarithms and
reciprocals in single precision. Under floatX="float32" it does everything in single precision.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, FunctionGraph, Op, Variable, ancestors, rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.scalar import Cast
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.random.type import RandomType

SINGLE = ("float16", "float32")
# Values for some of a graph's variables: arrays, sparse matrices, slices or generators.
Bound = Mapping[Variable, Any]


def nodes_of(outputs: Sequence[Variable], inputs: Iterable[Variable] = ()) -> list[Apply]:
    """The operations between these variables, each after those that it needs."""
    return list(toposort(outputs, blockers=list(inputs)))


def unshared(node: Apply) -> Apply:
    """The node with its own copy of any inner graph. PyTensor 2 rewrites the inner graphs of what
    it compiles, which would damage the user's model. In PyTensor 3 they cannot change."""
    op = getattr(node.op, "core_op", node.op)
    is_changeable = isinstance(getattr(op, "fgraph", None), FunctionGraph)
    return node.clone(clone_inner_graph=True) if is_changeable else node


def is_random(node: Apply) -> bool:
    return isinstance(node.op, RNGConsumerOp)


def kind_of(node: Apply | None) -> str:
    """The name of its operation's class, such as "Exp" or "Sum"."""
    if node is None:
        return ""
    return type(node.op.scalar_op if isinstance(node.op, Elemwise) else node.op).__name__


def core_kind_of(node: Apply) -> str:
    """Like `kind_of`, but an operation on a stack of matrices counts as the one on a matrix."""
    return type(node.op.core_op).__name__ if kind_of(node) == "Blockwise" else kind_of(node)


def is_foreign(op: Op) -> bool:
    """Whether neither PyTensor nor PyMC has it."""
    return not type(op).__module__.startswith(("pytensor.", "pymc."))


def is_opaque(op: Op) -> bool:
    """Whether it runs code that the user wrote, and that the graph does not show."""
    op = getattr(op, "core_op", op)
    return is_foreign(op) or type(op).__name__ in ("FromFunctionOp", "JAXOp", "OpFromGraph")


def has_random_loop(outputs: Sequence[Variable]) -> bool:
    """Whether a Scan makes draws. It would make the same ones at every point."""
    for node in nodes_of(outputs):
        if isinstance(node.op, Scan) and any(isinstance(x.type, RandomType) for x in node.inputs):
            return True
        if isinstance(node.op, OpFromGraph) and has_random_loop(node.op.inner_outputs):
            return True
    return False


def is_single(variable: Variable) -> bool:
    return getattr(variable.type, "dtype", None) in SINGLE


def snapshot(outputs: Sequence[Variable]) -> Bound:
    """Copies of a graph's data and arrays, which their owner may change later."""
    return {
        x: x.get_value() if isinstance(x, SharedVariable) else x.data.copy()
        for x in ancestors(outputs)
        if hasattr(x.type, "dtype")
        and (isinstance(x, SharedVariable) or (isinstance(x, pt.TensorConstant) and x.ndim))
    }


def in_double(
    outputs: Sequence[Variable], replace: Mapping[Variable, Variable] | None = None
) -> list[Variable]:
    """A copy of the graph with these replacements, in float64 wherever its operations allow."""
    return substituted(outputs, replace, raise_precision=True)


def substituted(
    outputs: Sequence[Variable],
    replace: Mapping[Variable, Variable] | None = None,
    raise_precision: bool = False,
) -> list[Variable]:
    """A copy of the graph with these replacements."""
    new = dict(replace or {})
    for node in nodes_of(outputs, new):
        inputs = [new.get(old, old) for old in node.inputs]
        if raise_precision and isinstance(node.op, Elemwise) and is_single(node.outputs[0]):
            raised = [_double(x) for x in inputs]
            results = raised if isinstance(node.op.scalar_op, Cast) else [node.op(*raised)]
        elif all(a is b for a, b in zip(inputs, node.inputs, strict=True)):
            continue
        else:
            results = _remade(node, inputs)
        for old, result in zip(node.outputs, results, strict=True):
            new.setdefault(old, result)
    return [new.get(output, output) for output in outputs]


def as_tensors(outputs: Sequence[Variable]) -> list[Variable]:
    """Without the labelled tensors of `pymc.dims`, which cannot be evaluated as they are."""
    plain = [x.values if hasattr(x.type, "dims") else x for x in outputs]
    if any(hasattr(x.type, "dims") for node in nodes_of(plain) for x in node.inputs):
        copy = FunctionGraph(outputs=plain, copy_inputs=False, copy_orphans=False)
        return list(rewrite_graph(copy, include=("lower_xtensor",)).outputs)
    return plain


def labelled_like(tensor: Variable, original: Variable) -> Variable:
    """`tensor`, with the dimension names of `original` if it has any."""
    if not hasattr(original.type, "dims"):
        return tensor
    from pytensor.xtensor import as_xtensor

    return as_xtensor(tensor, dims=original.type.dims)


def blank(like: Variable, dtype: str | None = None) -> Variable:
    """A new input of the same shape."""
    return pt.tensor(dtype=dtype or like.type.dtype, shape=like.type.shape)


def _double(variable: Variable) -> Variable:
    if isinstance(variable, pt.TensorConstant):
        return pt.constant(np.asarray(variable.data, dtype=float), dtype="float64")
    return pt.cast(variable, "float64")


def _remade(node: Apply, inputs: list[Variable]) -> list[Variable]:
    pairs = list(zip(inputs, node.inputs, strict=True))
    if all(old.type.in_same_class(new.type) for new, old in pairs):
        return node.clone_with_new_inputs(inputs).outputs
    if isinstance(node.op, pt.basic.MakeVector):
        return [pt.stack(inputs)]
    try:
        return node.op.make_node(*inputs).outputs
    except TypeError:  # It takes only the types that it was made for.
        fitted = [new.astype(old.type.dtype) if is_single(old) else new for new, old in pairs]
        return node.clone_with_new_inputs(fitted).outputs
