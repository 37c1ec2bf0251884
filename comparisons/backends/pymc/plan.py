"""The order of a program's work, decided once so that each call has little left to decide."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Op, Variable
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.op import RandomVariable

from bayestwin.comparisons.backends.pymc import rules
from bayestwin.comparisons.backends.pymc.graphs import Bound


@dataclass(slots=True)
class Step:
    """A node, run on `inputs`. Its `kind` is "random", "graph", "shape" or "ordinary". It has no
    `rule` if there is none, or if that failed its audit.

    The `spent` inputs are not needed after it. If one of them can take its result, that is the
    `spare` one, and `into` is the function that writes there."""

    node: Apply
    op: Op
    kind: str
    inputs: list[Variable]
    rule: rules.Rule | None
    may_cancel: bool
    spent: list[Variable] = field(default_factory=list)
    spare: Variable | None = None
    into: Callable[..., np.ndarray] | None = None


def step_of(node: Apply, inputs: list[Variable], plain: bool) -> Step:
    op = node.op
    if isinstance(op, Blockwise) and not op.batch_ndim(node):
        op = op.core_op
    kind = "shape" if type(op).__name__ in ("Shape", "Shape_i") else "ordinary"
    if isinstance(op, RandomVariable | OpFromGraph):
        kind = "random" if isinstance(op, RandomVariable) else "graph"
    rule = None if plain or kind != "ordinary" else rules.rule_of(node)
    return Step(node, op, kind, inputs, rule, rules.may_cancel(node))


def planned(
    nodes: Sequence[Apply], outputs: Sequence[Variable], fixed: Bound, plain: bool
) -> tuple[list[Step], list[Variable]]:
    """The steps, and the variables that hold the outputs. A gradient repeats much of its density,
    so a node that repeats an earlier one is left out."""
    same: dict[Variable, Variable] = {}
    first: dict[Hashable, Variable] = {}
    for x, value in fixed.items():
        if isinstance(value, np.ndarray) and value.size == 1:
            same[x] = first.setdefault((value.dtype, value.shape, value.tobytes()), x)
    steps = []
    for node in nodes:
        inputs, result = [same.get(x, x) for x in node.inputs], node.outputs[0]
        if isinstance(node.op, Elemwise | DimShuffle) and len(node.outputs) == 1:
            same[result] = first.setdefault((node.op, *inputs), result)
        if same.get(result, result) is result:
            steps.append(step_of(node, inputs, plain))
    results = [same.get(x, x) for x in outputs]
    _reuse_memory(steps, results)
    return steps, results


def _reuse_memory(steps: Sequence[Step], kept: Sequence[Variable]) -> None:
    """An array that is used again at once is still in the processor's cache."""
    last_uses = {x: step for step in steps for x in step.inputs if x not in kept}
    for x, step in last_uses.items():
        step.spent.append(x)
    uses = Counter(x for step in steps for x in set(step.inputs))
    owners = [step for step in steps if step.rule and rules.has_own_memory(step.node)]
    fresh = {step.node.outputs[0] for step in owners}
    for step in owners:
        wanted = step.node.outputs[0].type.broadcastable
        for x in step.spent:
            is_free = x in fresh and uses[x] == 1 and not step.may_cancel
            if is_free and x.type.broadcastable == wanted:
                step.spare, step.into = x, rules.elementwise(step.node)
