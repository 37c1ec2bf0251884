"""Bounds on what each part of a graph can be, by interval arithmetic.

They prove that most of a model's comparisons, such as σ > 0, can only ever go one way.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np
from pytensor.graph import Apply, Variable
from scipy import special

from bayestwin.comparisons.backends.pymc.graphs import Bound, kind_of

# The least and the greatest that any element of an array can be.
Range = tuple[float, float]
ANY: Range = (-np.inf, np.inf)
INCREASING: dict[str, Callable[[float], float]] = {
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": lambda x: np.log(max(x, 0)),
    "Log1p": lambda x: np.log1p(max(x, -1)),
    "Sqrt": lambda x: np.sqrt(max(x, 0)),
    "Sigmoid": special.expit,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Tanh": np.tanh,
    "Erf": special.erf,
}
WITHIN = {"Softmax": (0, 1), "Erfc": (0, 2), "Sin": (-1, 1), "Cos": (-1, 1)}
# These only move or choose the numbers of their first input.
REARRANGING = [
    "DimShuffle",
    "Reshape",
    "Alloc",
    "SpecifyShape",
    "Subtensor",
    "AdvancedSubtensor",
    "AdvancedSubtensor1",
    "Identity",
    "ViewOp",
    "CheckParameterValue",
    "CheckAndRaise",
    "Assert",
    "Max",
    "Min",
    "ExtractDiag",
]


class Ranges:
    """`fixed` has the values that never change, and `inputs` the ranges of those that do."""

    @np.errstate(all="ignore")
    def __init__(self, steps: Sequence[Apply], fixed: Bound, inputs: Mapping[Variable, Range]):
        self._fixed, self._known = fixed, dict(inputs)
        for node in steps:
            low, high = self._result(node)
            self._known[node.outputs[0]] = ANY if np.isnan(low) or np.isnan(high) else (low, high)

    def __getitem__(self, x: Variable) -> Range:
        value = self._fixed.get(x)
        if x not in self._known and isinstance(value, np.ndarray) and value.size:
            self._known[x] = float(value.min()), float(value.max())
        return self._known.get(x, ANY)

    def can_cross(self, left: Variable, right: Variable | None = None) -> bool:
        """Whether `left` may lie on either side of `right`, or of 0."""
        low, high = self[left] if right is None else _sum(self[left], _negated(self[right]))
        return not (low >= 0 or high <= 0)

    def _result(self, node: Apply) -> Range:
        kind, own = kind_of(node), [self[x] for x in node.inputs]
        if kind in INCREASING:
            return INCREASING[kind](own[0][0]), INCREASING[kind](own[0][1])
        if kind in REARRANGING or (kind == "Cast" and "float" in node.outputs[0].type.dtype):
            return own[0]
        match kind:
            case "Add":
                return reduce(_sum, own)
            case "Sub":
                return _sum(own[0], _negated(own[1]))
            case "Neg":
                return _negated(own[0])
            case "Mul":
                return reduce(_product, own)
            case "TrueDiv":
                return _product(own[0], _power(own[1], -1))
            case "Abs":
                return _size(own[0])
            case "Sqr" | "Reciprocal":
                return _power(own[0], 2 if kind == "Sqr" else -1)
            case "Pow" if own[1][0] == own[1][1]:
                return _power(own[0], own[1][0])
            case "Sum":
                return _product(own[0], (0, np.inf))
            case "Switch" | "Second" | "Clip":
                return _union(own[1:])
            case "MakeVector" | "Join":
                return _union(own[kind == "Join" and not hasattr(node.op, "axis") :])
            case "Maximum" | "Minimum":
                pick = max if kind == "Maximum" else min
                return pick(x[0] for x in own), pick(x[1] for x in own)
        return WITHIN.get(kind, ANY)


def _sum(a: Range, b: Range) -> Range:
    return a[0] + b[0], a[1] + b[1]


def _negated(a: Range) -> Range:
    return -a[1], -a[0]


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0.0 for x in a for y in b]
    return min(corners), max(corners)


def _size(a: Range) -> Range:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


def _power(a: Range, exponent: float) -> Range:
    a = _size(a) if exponent % 2 == 0 else a
    if a[0] < 0:
        return ANY
    ends = np.abs(np.array(a, float)) ** exponent
    return ends.min(), ends.max()


def _union(ranges: Sequence[Range]) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)
