"""Logarithms of sums of exponentials in a graph, which is how a mixture's density is written."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.graph import Apply, Variable

from bayestwin.comparisons.backends.pymc.graphs import kind_of, nodes_of, substituted


def stabilised(output: Variable) -> tuple[Variable, list[Variable]]:
    """The graph with log Σ exp computed so that it cannot underflow, as PyMC's compiler arranges.
    Also the logarithms of each such sum's components, which lie along the last axis."""
    new: dict[Variable, Variable] = {}
    mixtures = []
    for node in nodes_of([output]):
        if (components := _components(node)) is None:
            continue
        mixtures += substituted([components], new)
        if kind_of(node) == "Log" and _is_unweighted(node.inputs[0].owner):
            new[node.outputs[0]] = _log_sum_exp(mixtures[-1])
    return substituted([output], new)[0], mixtures


def _components(node: Apply) -> Variable | None:
    if kind_of(node) == "LogSumExp":
        return _along_last(node.inputs[0], node.op.axis)
    if kind_of(node) == "LogAddExp":
        return _stacked(node.inputs)
    total = node.inputs[0].owner if kind_of(node) == "Log" else None
    if total is None or kind_of(total) not in ("Sum", "Add"):
        return None
    logs = [_log_of(part) for part in total.inputs]
    if any(log is None for log in logs):
        return None
    return _along_last(logs[0], total.op.axis) if kind_of(total) == "Sum" else _stacked(logs)


def _log_of(x: Variable) -> Variable | None:
    """Of an exponential, or of one times a weight. None for anything else."""
    kind = kind_of(x.owner)
    if kind == "Exp":
        return x.owner.inputs[0]
    known = [_log_of(factor) for factor in x.owner.inputs] if kind in ("Mul", "TrueDiv") else []
    if all(log is None for log in known):
        return None
    pairs = zip(x.owner.inputs, known, strict=True)
    logs = [pt.log(factor) if log is None else log for factor, log in pairs]
    return pt.add(*logs) if kind == "Mul" else logs[0] - logs[1]


def _is_unweighted(total: Apply) -> bool:
    """A weight may be negative, so a sum that has any is left as it was written."""
    return all(kind_of(part.owner) == "Exp" for part in total.inputs)


def _log_sum_exp(components: Variable) -> Variable:
    largest = components.max(axis=-1)
    shift = pt.where(pt.isinf(largest), 0, largest)
    return shift + pt.log(pt.exp(components - shift[..., None]).sum(axis=-1))


def _stacked(parts: Sequence[Variable]) -> Variable:
    return pt.stack(pt.broadcast_arrays(*parts), axis=-1)


def _along_last(x: Variable, axes: Sequence[int] | None) -> Variable:
    summed = list(range(x.ndim) if axes is None else axes)
    kept = [axis for axis in range(x.ndim) if axis not in summed]
    x = x.dimshuffle(kept + summed)
    return x if len(summed) == 1 else x.flatten(len(kept) + 1)
