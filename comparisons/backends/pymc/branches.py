"""Reading a PyMC model's branches from its graph: its comparisons, and its mixtures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.branches import Branch, Branches
from bayestwin.comparisons.backends.protocol import Values
from bayestwin.comparisons.backends.pymc.graphs import is_opaque, kind_of, nodes_of
from bayestwin.comparisons.backends.pymc.interpreter import Program
from bayestwin.comparisons.backends.pymc.programs import Programs
from bayestwin.comparisons.backends.pymc.ranges import Ranges
from bayestwin.comparisons.backends.pymc.state import interpreted

# By operation: what a person would call it, and the pairs of inputs that it compares. None is 0.
COMPARED: dict[str, tuple[str, Sequence[tuple[int, int | None]]]] = {
    **dict.fromkeys(["GT", "GE"], ("comparison", [(0, 1)])),
    **dict.fromkeys(["LT", "LE"], ("comparison", [(1, 0)])),
    **dict.fromkeys(["Maximum", "ScalarMaximum"], ("maximum", [(0, 1)])),
    **dict.fromkeys(["Minimum", "ScalarMinimum"], ("minimum", [(0, 1)])),
    "Clip": ("clip", [(0, 1), (0, 2)]),
    "Abs": ("absolute value", [(0, None)]),
    "Sign": ("sign", [(0, None)]),
}
# These are how people write a comparison that has a gradient. Outside a Potential they are mostly
# link functions, which hide nothing.
SOFT = ("Sigmoid", "Tanh", "Erf", "Erfc", "Softplus", "ArcTan")
# These choose a place in a table. Each of up to so many entries is a comparison of its own.
LOOK_UPS, MOST_ENTRIES = ("SearchsortedOp", "Argmax", "ArgSortOp"), 48
# These have a step wherever their argument, less this, is a whole number.
STEPPED = {
    **dict.fromkeys(["Floor", "Ceil", "Trunc", "Cast", "IntDiv", "Mod"], 0.0),
    **dict.fromkeys(["RoundHalfToEven", "RoundHalfAwayFromZero"], 0.5),
}
# These make one number of many.
POOLING = ("Sum", "Dot", "Blockwise", "Prod", "All", "Any", "Max", "Min")


def branches_of(programs: Programs, real: Sequence[str], ranges: Ranges, point: Values) -> Branches:
    """`real` are the continuous free variables. What a single discrete number decides is
    no branch, since its values are listed one by one, with any that are marked. Any `point` will
    show the shapes of arrays."""
    own, program = programs.graphs, programs.factors
    inputs = [own.values[name] for name in real]
    reader = _Reader(
        program.steps,
        ranges,
        inputs,
        lambda x: programs.at(point, x, lambda: [x])[0].shape[1:],
    )
    comparisons: list[tuple[Branch, Variable]] = []
    mixtures: list[tuple[Branch, Variable]] = []
    roundings: list[tuple[Branch, Variable]] = []
    waves: dict[Variable, Branch] = {}
    joint: list[tuple[Branch, Variable]] = []
    pooled = _pooled(program.steps, [x for x in program.inputs if x not in inputs])
    with interpreted():
        for term, factor in zip(own.term_names, own.factors, strict=True):
            comparisons += reader.comparisons(term, factor, term not in {*own.rvs, *own.data})
            roundings += [(Branch(term, "rounding"), x) for x in reader.rounded(factor)]
            waves |= dict.fromkeys(reader.phases(factor), Branch(term, "periodic function"))
            joint += [(Branch(term, "condition"), x) for x in reader.conditions(factor, pooled)]
            parts = [x for x in own.mixtures[term] if reader.varies(x)]
            mixtures += [(Branch(term, "mixture"), x) for x in parts or reader.bumps(factor)]
    return Branches(
        [branch for branch, _ in comparisons],
        lambda points: programs.at(points, "margins", lambda: [x for _, x in comparisons]),
        [branch for branch, _ in mixtures],
        lambda points: programs.at(points, "components", lambda: [x for _, x in mixtures]),
        [branch for branch, _ in roundings],
        lambda points: programs.at(points, "arguments", lambda: [x for _, x in roundings]),
        list(waves.values()),
        lambda points: programs.at(points, "phases", lambda: list(waves)),
        _marked(program, own.values),
        [branch for branch, _ in joint],
        lambda points: programs.at(points, "joint margins", lambda: [x for _, x in joint]),
        reader.unread,
        is_complete=not any(isinstance(n.op, Scan) or is_opaque(n.op) for n in program.steps),
    )


def _pooled(steps: Sequence[Apply], discrete: Sequence[Variable]) -> set[Variable]:
    """What is computed from many elements of these variables together."""
    following, pooled = {x for x in discrete if x.type.ndim}, set[Variable]()
    for node in (node for node in steps if not kind_of(node).startswith("Shape")):
        if not following.isdisjoint(node.inputs):
            following.update(node.outputs)
            if kind_of(node) in POOLING or not pooled.isdisjoint(node.inputs):
                pooled.update(node.outputs)
    return pooled


def _marked(program: Program, inputs: Mapping[str, Variable]) -> dict[str, Array]:
    """The constants that a discrete variable is compared with, and an interpolation's knots."""
    names = {x: name for name, x in inputs.items()}
    found: dict[str, list[Array]] = {}
    for node in program.steps:
        kind, name = kind_of(node), next((names[x] for x in node.inputs if x in names), None)
        if name and kind in ("DimShuffle", "Cast"):
            names[node.outputs[0]] = name
        elif name and kind == "SplineWrapper":
            found.setdefault(name, []).append(node.op.spline.get_knots())
        elif name and kind in (*COMPARED, "EQ", "NEQ") and "int" in inputs[name].dtype:
            constants = [program.fixed[x] for x in node.inputs if x in program.fixed]
            found.setdefault(name, []).extend(
                np.round(x) + step for x in constants for step in (-1.0, 0.0, 1.0)
            )
    return {
        name: np.unique(np.concatenate(each, axis=None)) for name, each in found.items() if each
    }


class _Reader:
    """It reads each node once, for the first term that has it."""

    def __init__(
        self,
        steps: Sequence[Apply],
        ranges: Ranges,
        inputs: Sequence[Variable],
        shape_of: Callable[[Variable], tuple[int, ...]],
    ) -> None:
        self.unread: list[Branch] = []
        self._shape_of = shape_of
        self._ranges, self._varying = ranges, set(inputs)
        self._stepped: set[Variable] = set()
        self._conditions: dict[Variable, Variable] = {}  # The margin of each.
        self._read: set[Apply] = set()
        for node in steps:
            if not kind_of(node).startswith("Shape") and not self._varying.isdisjoint(node.inputs):
                self._varying.update(node.outputs)
                if _is_stepped(node) or not self._stepped.isdisjoint(node.inputs):
                    self._stepped.update(node.outputs)

    def varies(self, x: Variable) -> bool:
        return not self._varying.isdisjoint([x, *(n.outputs[0] for n in nodes_of([x]))])

    def comparisons(
        self, term: str, factor: Variable, is_potential: bool
    ) -> Iterator[tuple[Branch, Variable]]:
        nodes = [n for n in nodes_of([factor]) if n.outputs[0] in self._varying]
        in_value = _in_value(factor)
        for node in (node for node in nodes if node not in self._read):
            self._read.add(node)
            result = node.outputs[0]
            if result not in in_value and getattr(result, "dtype", "") != "bool":
                continue
            if kind_of(node) in SOFT and self._ranges.can_cross(node.inputs[0]):
                yield Branch(term, "smooth step", only_if_steep=not is_potential), node.inputs[0]
            for base in self._dips(node):
                yield Branch(term, "denominator", only_if_steep=True), base
            if kind_of(node) in LOOK_UPS:
                yield from self._entries(Branch(term, "look-up"), node)
            for operation, margin in self._margins(node):
                if result.dtype == "bool":
                    self._conditions[result] = margin
                yield Branch(term, operation, is_check=result not in in_value), margin

    def conditions(self, factor: Variable, pooled: set[Variable]) -> Iterator[Variable]:
        """The margin of each one that only the `pooled` discrete numbers decide."""
        own = (pooled & _in_value(factor)) - self._varying if pooled else pooled
        for node in (node for node in nodes_of([factor]) if node.outputs[0] in own):
            kind, first = kind_of(node), node.inputs[0]
            if kind in ("GT", "LE"):
                yield _real(first) - node.inputs[1]
            elif kind in ("LT", "GE"):
                yield _real(node.inputs[1]) - first
            elif kind in ("EQ", "NEQ"):
                yield pt.abs(_real(first) - node.inputs[1])
            elif kind in ("All", "Prod", "Min", "Any", "Max") and "float" not in first.type.dtype:
                is_against = pt.neq if kind in ("Any", "Max") else pt.eq
                yield _real(is_against(first, 0).sum(node.op.axis))

    def rounded(self, factor: Variable) -> list[Variable]:
        nodes = (node for node in nodes_of([factor]) if node.outputs[0] in self._stepped)
        return [_rounded(node) for node in nodes if _is_stepped(node)]

    def phases(self, factor: Variable) -> list[Variable]:
        nodes = (node for node in nodes_of([factor]) if kind_of(node) in ("Sin", "Cos", "Tan"))
        return [node.inputs[0] for node in nodes if node.inputs[0] in self._varying]

    def bumps(self, factor: Variable) -> list[Variable]:
        """The exponent of a bump such as exp(−x²), as the one component of a mixture."""
        return [
            node.inputs[0][..., None]
            for node in nodes_of([factor])
            if kind_of(node) == "Exp"
            and node.inputs[0] in self._varying
            and node.inputs[0].ndim <= 1
            and self._ranges[node.inputs[0]][1] < np.inf
        ]

    def _dips(self, node: Apply) -> Iterator[Variable]:
        """The u of a divisor such as 1 + u², which makes a peak where u is 0."""
        if kind_of(node) in ("TrueDiv", "Reciprocal") and kind_of(node.inputs[-1].owner) == "Add":
            for power in (x.owner for x in node.inputs[-1].owner.inputs if x in self._varying):
                if kind_of(power) in ("Sqr", "Pow") and self._ranges.can_cross(power.inputs[0]):
                    yield power.inputs[0]

    def _entries(self, branch: Branch, node: Apply) -> Iterator[tuple[Branch, Variable]]:
        """A margin for each entry that a look-up may choose."""
        table, kind = node.inputs[0], kind_of(node)
        if kind == "Argmax":
            axes = node.op.axis or range(table.ndim)
            table = table.ravel() if len(axes) > 1 else pt.moveaxis(table, axes[0], 0)
        if kind == "ArgSortOp" or (count := self._shape_of(table)[0]) > MOST_ENTRIES:
            self.unread.append(branch)
        elif kind == "SearchsortedOp":
            yield from ((branch, _real(node.inputs[1]) - table[i]) for i in range(count))
        elif count > 1:
            for i in range(count):
                yield branch, table[i] - table[np.delete(np.arange(count), i)].max(axis=0)

    def _margins(self, node: Apply) -> Iterator[tuple[str, Variable]]:
        kind, inputs = kind_of(node), node.inputs
        if kind in COMPARED:
            operation, pairs = COMPARED[kind]
            for left, right in ((inputs[i], None if j is None else inputs[j]) for i, j in pairs):
                if self._ranges.can_cross(left, right):
                    other = pt.zeros(()) if right is None else right
                    # A minimum has a slope along only one element, so they are also taken together.
                    if (elements := _elements(left)) is not None and not other.ndim:
                        yield operation, elements - other
                    elif (elements := _elements(other)) is not None and not left.ndim:
                        yield operation, left - elements
                    yield operation, _real(left) - other
        elif _is_stepped(node):
            yield "rounding", pt.sin(np.pi * _rounded(node))
        elif kind in ("EQ", "NEQ") and node.outputs[0] in self._stepped:
            distance = pt.abs(_real(inputs[0]) - inputs[1])
            yield "comparison", 0.5 - distance if kind == "EQ" else distance - 0.5
        elif kind in ("Invert", "DimShuffle") and inputs[0] in self._conditions:
            margin = self._conditions[inputs[0]]
            self._conditions[node.outputs[0]] = -margin if kind == "Invert" else node.op(margin)
        elif kind in ("AND", "OR", "Mul") and all(x in self._conditions for x in inputs):
            sign = -1 if kind == "OR" else 1
            yield "comparison", sign * reduce(_both, [sign * self._conditions[x] for x in inputs])


def _in_value(factor: Variable) -> set[Variable]:
    """What its value is computed from, as opposed to a check that the parameters are valid."""
    found = {factor}
    for node in reversed(nodes_of([factor])):
        if not found.isdisjoint(node.outputs):
            found.update(node.inputs[: 1 if isinstance(node.op, CheckAndRaise) else None])
    return found


def _elements(x: Variable) -> Variable | None:
    """The array of which this is the least or the greatest element, if there is one."""
    kind = kind_of(x.owner)
    if kind == "Neg" and (inner := _elements(x.owner.inputs[0])) is not None:
        return -inner
    return _real(x.owner.inputs[0]) if kind in ("Max", "Min") and not x.type.ndim else None


def _both(a: Variable, b: Variable) -> Variable:
    """The margin of two conditions together. Outside, it is the distance to where both hold."""
    shortfall = pt.sqrt(pt.minimum(a, 0) ** 2 + pt.minimum(b, 0) ** 2)
    return pt.maximum(pt.minimum(a, b), 0) - shortfall


def _rounded(node: Apply) -> Variable:
    return reduce(pt.true_div, node.inputs) - STEPPED[kind_of(node)]


def _real(x: Variable) -> Variable:
    return pt.cast(x, "float64")


def _is_stepped(node: Apply) -> bool:
    kind = kind_of(node)
    if kind not in STEPPED or not any("float" in x.type.dtype for x in node.inputs):
        return False
    return kind != "Cast" or "int" in node.outputs[0].type.dtype
