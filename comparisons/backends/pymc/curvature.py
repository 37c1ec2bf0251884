"""Proving from a graph that a log density is concave in some variables, whatever the others are.

A concave log density has one mode, so there is no other to search for. The proof is by the rules of
disciplined convex programming (Grant, Boyd and Ye, 2006): each operation's curvature follows from
its inputs'. An operation with no rule here proves nothing.
"""

from collections.abc import Collection, Sequence
from enum import Flag
from functools import reduce
from operator import and_

from pytensor.graph import Apply, Variable
from pytensor.raise_op import CheckAndRaise

from bayestwin.comparisons.backends.pymc.graphs import core_kind_of, kind_of
from bayestwin.comparisons.backends.pymc.ranges import Ranges


class Curvature(Flag):
    """A sum has what its terms have in common: `a & b`."""

    UNKNOWN = 0
    CONVEX = 1
    CONCAVE = 2
    AFFINE = 3
    CONSTANT = 7


UNKNOWN, CONVEX, CONCAVE, AFFINE, CONSTANT = map(Curvature, (0, 1, 2, 3, 7))
# These only move the numbers of their first input, as the others direct.
INDEXING = ("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")
MOVING = ("DimShuffle", "Reshape", "Alloc", "SpecifyShape", "Identity", "ViewOp", *INDEXING)
ADDING = ("Add", "Sum", "Join", "MakeVector")
# These are convex and increasing, and those have a concave logarithm.
GROWING, LOG_CONCAVE = ("Exp", "Softplus"), ("Sigmoid", "Erfc")


class Curvatures:
    """Of everything that the `steps` compute, as a function of the `moving` inputs. It
    `is_quadratic` if they are only ever added, scaled and squared."""

    def __init__(self, steps: Sequence[Apply], ranges: Ranges, moving: Collection[Variable]):
        self._ranges, self._known = ranges, dict.fromkeys(moving, AFFINE)
        self._of_log: dict[Variable, Curvature] = {}
        self.is_quadratic = True
        for node in steps:
            if self._known.keys().isdisjoint(node.inputs) or kind_of(node).startswith("Shape"):
                continue
            self.is_quadratic &= kind_of(node) not in (*GROWING, *LOG_CONCAVE, "Log")
            if (curvature := self._result(node)) != CONSTANT:
                self._known |= dict.fromkeys(node.outputs, curvature)
                self._of_log[node.outputs[0]] = self._log_result(node)

    def __getitem__(self, x: Variable) -> Curvature:
        return self._known.get(x, CONSTANT)

    def _result(self, node: Apply) -> Curvature:
        kind, inputs = core_kind_of(node), node.inputs
        first, *others = own = [self[x] for x in inputs]
        only_first = all(each == CONSTANT for each in others)
        if self._only_moves(node):
            return first
        match kind:
            case _ if kind in ADDING:
                return reduce(and_, own)
            case "Neg":
                return _negated(first)
            case "Sub":
                return first & _negated(others[0])
            case "Switch" if first == CONSTANT:
                return others[0] & others[1]
            case "Mul" if own.count(CONSTANT) == len(own) - 1:
                return self._scaled(inputs)
            case "TrueDiv" if only_first:
                return self._scaled(inputs)
            case "Dot" if set(own) == {AFFINE, CONSTANT}:
                return AFFINE
            case "SolveTriangular" if own == [CONSTANT, AFFINE]:
                return AFFINE
            case "CumOp" if getattr(node.op, "mode", "") == "add":
                return first
            case "Sqr" if first == AFFINE:
                return CONVEX
            case "Pow" if own == [AFFINE, CONSTANT] and self._ranges[inputs[1]] == (2, 2):
                return CONVEX
            case "Log":
                return self._of_log.get(inputs[0], UNKNOWN)
            case "Log1p" if kind_of(inputs[0].owner) == "Neg":
                (p,) = inputs[0].owner.inputs  # 1 − p is the sigmoid of minus the same.
                return self._of_log.get(p, UNKNOWN) if kind_of(p.owner) == "Sigmoid" else UNKNOWN
            case _ if kind in GROWING:
                return first & CONVEX
            case "GT" | "GE" | "LT" | "LE" if not self._ranges.can_cross(*inputs):
                # Another function, such as max(x, 0), might rest on its bound.
                is_smooth = all(self[x] or self._of_log.get(x) for x in inputs)
                return CONSTANT if is_smooth else UNKNOWN
            case "EQ" | "NEQ" if UNKNOWN not in own:
                return CONSTANT  # Smooth functions are equal everywhere, or almost nowhere.
        return UNKNOWN

    def _log_result(self, node: Apply) -> Curvature:
        """Of its logarithm. It is known only of what is positive."""
        kind, first, last = kind_of(node), node.inputs[0], node.inputs[-1]
        if self._only_moves(node):
            return self._of_log.get(first, UNKNOWN)
        if kind == "Exp":
            return self[first]
        if kind in LOG_CONCAVE and self[first] == AFFINE:
            return CONCAVE
        if kind == "Sub" and self._ranges[first] == (1, 1) and kind_of(last.owner) == "Sigmoid":
            return self._of_log.get(last, UNKNOWN)  # It is the sigmoid of minus the same.
        if kind == "Mul":
            moving = [x for x in node.inputs if self[x] != CONSTANT]
            if all(self._ranges[x][0] >= 0 for x in node.inputs):
                return reduce(and_, [self._of_log.get(x, UNKNOWN) for x in moving])
        return UNKNOWN

    def _only_moves(self, node: Apply) -> bool:
        is_widened = kind_of(node) == "Cast" and node.outputs[0].type.dtype == "float64"
        moves = kind_of(node) in MOVING or isinstance(node.op, CheckAndRaise) or is_widened
        return moves and all(self[x] == CONSTANT for x in node.inputs[1:])

    def _scaled(self, inputs: Sequence[Variable]) -> Curvature:
        """Of the one input that is not constant, times or over the others."""
        curvature = reduce(and_, [self[x] for x in inputs])
        for low, high in (self._ranges[x] for x in inputs if self[x] == CONSTANT):
            if low < 0:
                curvature = _negated(curvature) if high <= 0 else curvature & _negated(curvature)
        return curvature


def _negated(curvature: Curvature) -> Curvature:
    return {CONVEX: CONCAVE, CONCAVE: CONVEX}.get(curvature, curvature)
