"""Evaluating a PyTensor graph at many points at once, in NumPy and with no compiler.

An operation is run for all the points together if `rules.py` has a rule for it, and if that rule
gives what PyTensor's own code does. Any other is run point by point, by PyTensor's code.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant, Variable
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise

from bayestwin.comparisons.backends.deadline import require_time
from bayestwin.comparisons.backends.pymc import rules
from bayestwin.comparisons.backends.pymc.graphs import Bound, has_random_loop, is_random, nodes_of
from bayestwin.comparisons.backends.pymc.log_sums import stabilised
from bayestwin.comparisons.backends.pymc.loops import Loop, is_plain_loop
from bayestwin.comparisons.backends.pymc.operations import Thunk, cost_of, thunk_of
from bayestwin.comparisons.backends.pymc.plan import Step, planned, step_of
from bayestwin.comparisons.backends.pymc.rules import Flags, spread
from bayestwin.comparisons.backends.pymc.state import THREADS, interpreted

# Intermediate numbers in one batch. A loop repeats its overhead at every pass, so it gets more.
MEMORY, LOOP_MEMORY = 2**23, 2**24
# In a batch of the usual size, each operation's overhead is this many numbers for each point.
STEP_COST = 5
# Full batches on several threads take this many times less than the usual cost.
IN_BULK = 4
# Rules are checked on a program's first point and on its first batch, at one row or at this many
# elements of an elementwise result.
AUDITED_ELEMENTS = 4
# A rule is right if it is within this fraction of PyTensor's result. An ill-conditioned solve may
# not be, and then loses only speed.
AUDIT_TOLERANCE = 1e-10
# The errors by which an operation refuses a point.
REFUSALS = (ValueError, IndexError, ArithmeticError, AssertionError, RuntimeError)
SUMS = ("Sum", "CumOp")
# A thunk keeps its arguments in its own storage, so threads take turns at them.
_one_thunk = threading.RLock()


class _Ragged(Exception):
    """A result's shape depends on the point, as that of `y[:k]` does. `groups` has a number for
    each row, which is the same for rows of the same shape."""

    def __init__(self, groups: np.ndarray) -> None:
        self.groups = groups


class Program:
    """`outputs` as functions of `inputs`. What does not depend on those is worked out once, into
    `fixed`, with the values in `bound` taken as given. The rest are the `steps`, whose inputs and
    results are passed through `perturb`. A `plain` program uses none of our rules."""

    def __init__(
        self,
        outputs: Sequence[Variable],
        inputs: Sequence[Variable] = (),
        bound: Bound | None = None,
        plain: bool = False,
        perturb: Callable[[Any], Any] | None = None,
    ) -> None:
        self.outputs, self.inputs = list(outputs), list(inputs)
        self.plain, self.perturb = plain, perturb
        self.fixed: dict[Variable, Any] = {}
        self.steps: list[Apply] = []
        self.work = 0  # Numbers computed for each point, known after the first call.
        self._call_cost = 0  # Of the operations that are run point by point.
        self._is_audited = False
        self._doubted: set[Apply] = set()  # Those whose rule failed its audit.
        self._thunks: dict[Apply, Thunk] = {}
        self._inner: dict[Apply, Program] = {}
        self._shapes: dict[Variable, tuple[int, ...]] = {}
        with interpreted(), np.errstate(all="ignore"):
            self._fold(bound or {})
        self._plan, self._results = planned(self.steps, self.outputs, self.fixed, plain)
        self._loops = [self._as_loop(step) for step in self._plan if self._can_loop(step)]
        needed = {*self._results, *(x for step in self._plan for x in step.inputs)}
        self._needed = [x in needed for x in self.inputs]

    def __call__(
        self, *batches: np.ndarray, count: int = 1, rng: np.random.Generator | None = None
    ) -> list[np.ndarray]:
        """Each output for each row of the inputs. Random variables are drawn from `rng`."""
        count = len(batches[0]) if batches else count
        if not count:
            self(*(np.zeros((1, *x.shape[1:])) for x in batches), rng=rng)
            return [np.empty((0, *self._shapes[x])) for x in self._results]

        def batch(rows: slice) -> list[np.ndarray]:
            require_time()
            given = [
                x[rows].astype(variable.type.dtype, copy=False) if used else None
                for x, variable, used in zip(batches, self.inputs, self._needed, strict=True)
            ]
            with np.errstate(all="ignore"):
                return self._by_shape(given, min(rows.stop, count) - rows.start, rng)

        with interpreted():
            parts = [] if self.work else [batch(slice(0, 1))]  # It shows what a point costs.
            # Rules are audited until there has been a batch of more than one.
            size = max((LOOP_MEMORY if self._loops else MEMORY) // self.work, 2)
            slices = [slice(first, first + size) for first in range(len(parts), count, size)]
            if not self._is_audited and slices:
                parts.append(batch(slices.pop(0)))
            # NumPy lets other threads run while it computes. Python's own code would not.
            if len(slices) > 1 and THREADS > 1 and not (rng or self.cost_in_python):
                with ThreadPoolExecutor(THREADS) as pool:
                    for part in pool.map(batch, slices):
                        require_time()
                        parts.append(part)
            else:
                parts += map(batch, slices)
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    @property
    def cost(self) -> int:
        """The time that a point takes, in numbers computed."""
        inner = sum(program.cost - program.cost_in_python for program in self._inner.values())
        return self.work + STEP_COST * len(self._plan) + inner + self.cost_in_python

    @property
    def cost_in_bulk(self) -> float:
        """The same among very many points, once whatever would run point by point is compiled."""
        return self.cost / IN_BULK

    @property
    def cost_in_python(self) -> int:
        """The part of `cost` that is spent point by point, or in a loop."""
        inner = sum(program.cost_in_python for program in self._inner.values())
        return self._call_cost + inner + sum(loop.passes * body.cost for loop, body in self._loops)

    def _fold(self, bound: Bound) -> None:
        varying = set(self.inputs)
        nodes = nodes_of(self.outputs, [*self.inputs, *bound])
        for x in {*self.outputs, *(x for node in nodes for x in node.inputs)} - varying:
            if x in bound:
                self.fixed[x] = bound[x]
            elif x.owner is None:
                self.fixed[x] = x.data if isinstance(x, Constant) else x.get_value()
        for node in nodes:
            if is_random(node) or not varying.isdisjoint(node.inputs):
                varying.update(node.outputs)
                self.steps.append(node)
                continue
            arguments = [self.fixed[x] for x in node.inputs]
            results = self._unbatched(step_of(node, node.inputs, self.plain), arguments)
            self.fixed.update(zip(node.outputs, self._perturbed(node, results), strict=True))

    def _can_loop(self, step: Step) -> bool:
        if self.plain or not isinstance(step.node.op, Scan) or not is_plain_loop(step.node):
            return False
        return not has_random_loop(step.node.outputs)

    def _as_loop(self, step: Step) -> tuple[Loop, "Program"]:
        """Gives the step its rule. Returns that, and the loop's body."""
        op: Any = step.op
        with interpreted():
            body = Program([stabilised(x)[0] for x in op.inner_outputs], op.inner_inputs)
        step.rule = loop = Loop(
            step.node,
            lambda given, flags, size: body._run(given, size, None, flags),
            len(body.steps),
        )
        return loop, body

    def _by_shape(
        self, given: Sequence[Any], size: int, rng: np.random.Generator | None
    ) -> list[np.ndarray]:
        """Rows at which some result has different shapes are run apart."""
        try:
            return [spread(x, flag, size) for x, flag in self._run(given, size, rng)]
        except _Ragged as ragged:
            groups = [np.flatnonzero(ragged.groups == g) for g in np.unique(ragged.groups)]
        parts = [
            self._by_shape([x if x is None else x[rows] for x in given], len(rows), rng)
            for rows in groups
        ]
        order = np.argsort(np.concatenate(groups))
        return [np.concatenate(column)[order] for column in zip(*parts, strict=True)]

    def _run(
        self,
        given: Sequence[object],
        size: int,
        rng: np.random.Generator | None,
        flags: Flags | None = None,
    ) -> list[tuple[Any, bool]]:
        given = [x if x is None else self.perturb(x) for x in given] if self.perturb else given
        values = self.fixed | dict(zip(self.inputs, given, strict=True))
        batched = {
            x
            for i, x in enumerate(self.inputs)
            if given[i] is not None and (flags is None or flags[i])
        }
        for step in self._plan:
            arguments, outputs = [values[x] for x in step.inputs], step.node.outputs
            if self._is_audited and step.spare in batched and _is_written(step, arguments, values):
                results = [values[step.spare]]
                flag: bool | list[bool] = True
            else:
                own = [x in batched for x in step.inputs]
                results, flag = self._step(step, arguments, own, size, rng)
            values.update(zip(outputs, self._perturbed(step.node, results), strict=True))
            if flag:
                batched.update(outputs if flag is True else compress(outputs, flag))
            for x in step.spent if self.work else ():
                values[x] = None
        if not self.work:
            self._shapes = {
                x: np.shape(values[x])[x in batched :] for x in [*batched, *self._results]
            }
            self.work = 1 + sum(np.size(values[x]) for x in batched) // size
        self._is_audited |= size > 1
        return [(values[x], x in batched) for x in self._results]

    def _perturbed(self, node: Apply, results: list[Any]) -> list[Any]:
        return list(map(self.perturb, results)) if self.perturb and rules.rounds(node) else results

    def _step(
        self,
        step: Step,
        arguments: list[Any],
        flags: Flags,
        size: int,
        rng: np.random.Generator | None,
    ) -> tuple[list[Any], bool | list[bool]]:
        """A node's outputs, and whether they are batched."""
        node, op = step.node, step.op
        if step.kind == "random":
            return [rng, rules.draw(op, arguments, flags, size, rng)], [False, True]
        if step.kind == "graph":
            if node not in self._inner:
                self._inner[node] = Program(op.inner_outputs, op.inner_inputs, plain=self.plain)
            results, batched = zip(
                *self._inner[node]._run(arguments, size, rng, flags), strict=True
            )
            return list(results), list(batched)
        if not any(flags):
            return self._unbatched(step, arguments), False
        if step.kind == "shape":
            return self._at_one_point(node, [arguments[0][0]]), False
        if (together := self._by_rule(step, arguments, flags, size)) is not None:
            return [rules.without_cancelled(together[0])] if step.may_cancel else together, True
        # An index that is the same at every point is not batched after all.
        same = [
            flag and size > 1 and _is_one_index(x) for x, flag in zip(arguments, flags, strict=True)
        ]
        if any(same) and not self.plain:
            arguments = [
                np.asarray(x[0]) if own else x for x, own in zip(arguments, same, strict=True)
            ]
            flags = [flag and not own for flag, own in zip(flags, same, strict=True)]
            with suppress(*REFUSALS):
                return self._step(step, arguments, flags, size, rng)
        return self._point_by_point(node, arguments, flags, size), True

    def _by_rule(
        self, step: Step, arguments: list[Any], flags: Flags, size: int
    ) -> list[Any] | None:
        try:
            found = step.rule(arguments, flags, size) if step.rule else None
        except Exception:  # It met a case that it was not written for.
            return None
        if found is None:
            return None
        results = found if isinstance(found, list) else [found]
        if self._is_audited or self._audit(step.node, arguments, flags, results):
            return results
        step.rule = step.spare = None
        self._doubted.add(step.node)
        return None

    def _audit(self, node: Apply, arguments: list[Any], flags: Flags, results: list[Any]) -> bool:
        """Whether a rule's results are PyTensor's, as far as PyTensor gives any."""
        try:
            if isinstance(node.op, Elemwise):
                return _elements_match(node, arguments, results[0])
            own = _row(arguments, flags, -1)
            wanted = self._at_one_point(node, own)
        except Exception:
            return True
        size = np.abs(own[0]).max(initial=0) if type(node.op).__name__ in SUMS else 0
        return all(_is_close(x[-1], y, size) for x, y in zip(results, wanted, strict=True))

    def _point_by_point(
        self, node: Apply, arguments: list[Any], flags: Flags, size: int
    ) -> list[Any]:
        rows = []
        for row in range(size):
            require_time()
            try:
                rows.append(self._at_one_point(node, _row(arguments, flags, row)))
            except REFUSALS:
                if not self.work:  # It has never worked, so the point may not be what is wrong.
                    raise
                rows.append([np.full(self._shapes.get(x, ()), np.nan) for x in node.outputs])
        if not self.work or (node in self._doubted and not self._is_audited):
            self._call_cost += cost_of(node, rows[0])
        numbers: dict[Any, int] = {}
        groups = [numbers.setdefault(tuple(map(np.shape, row)), len(numbers)) for row in rows]
        if len(numbers) > 1:
            raise _Ragged(np.array(groups))
        return [np.array(column) for column in zip(*rows, strict=True)]

    def _unbatched(self, step: Step, arguments: list[Any]) -> list[Any]:
        """PyTensor's elementwise code can loop in Python, which is too slow for long data."""
        if isinstance(step.op, Elemwise):
            flags = [False] * len(arguments)
            if (results := self._by_rule(step, arguments, flags, 1)) is not None:
                return results
        return self._at_one_point(step.node, arguments)

    def _at_one_point(self, node: Apply, arguments: list[Any]) -> list[Any]:
        op = node.op
        if isinstance(op, OpFromGraph):
            bound = dict(zip(op.inner_inputs, arguments, strict=True))
            return [x[0] for x in Program(op.inner_outputs, (), bound, self.plain)()]
        with _one_thunk:
            if node not in self._thunks:
                self._thunks[node] = thunk_of(node)
            return self._thunks[node](arguments)


def _is_written(step: Step, arguments: list[Any], values: dict[Variable, Any]) -> bool:
    """Writes the step's result over its spare input, unless that proves to have another shape."""
    assert step.into
    try:
        step.into(*arguments, out=values[step.spare])
    except (ValueError, TypeError):
        return False
    return True


def _row(arguments: list[Any], flags: Flags, row: int) -> list[Any]:
    return [np.asarray(x[row]) if flag else x for x, flag in zip(arguments, flags, strict=True)]


def _is_one_index(batch: np.ndarray) -> bool:
    return batch.dtype.kind in "iub" and bool((batch == batch[0]).all())


def _elements_match(node: Apply, arguments: list[Any], result: np.ndarray) -> bool:
    """Whether a few elements are what PyTensor's scalar operation gives."""
    if not result.size:
        return True
    kind = np.dtype(node.outputs[0].type.dtype).kind
    for place in {i * (result.size - 1) // (AUDITED_ELEMENTS - 1) for i in range(AUDITED_ELEMENTS)}:
        index = np.unravel_index(place, result.shape)
        scalars = [_element(np.asarray(x), index) for x in arguments]
        if node.outputs[0].type.dtype == "float64":
            scalars = [np.float64(x) for x in scalars]
        ours, theirs = result[index], node.op.scalar_op.impl(*scalars)
        if kind != "f":
            theirs = np.asarray(theirs).astype(result.dtype)
        if ours != theirs and not _is_close(ours, theirs, 0):
            return False
    return True


def _element(values: np.ndarray, index: tuple[Any, ...]) -> Any:
    """The element that is broadcast to this index."""
    own = index[len(index) - values.ndim :]
    return values[
        tuple(i if length > 1 else 0 for i, length in zip(own, values.shape, strict=True))
    ]


def _is_close(ours: object, theirs: object, size: float) -> bool:
    """`size` is that of the numbers that may have cancelled to give these."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    if ours.shape != theirs.shape:
        return False
    known = np.isfinite(theirs)
    size = np.fmax(size, np.abs(theirs[known]).max(initial=0))
    return bool((np.abs(ours - theirs)[known] <= AUDIT_TOLERANCE * size).all())
