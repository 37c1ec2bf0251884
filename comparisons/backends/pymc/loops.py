"""A rule for a loop (PyTensor's Scan): each pass of its body is run for all the points together."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pytensor.graph import Apply

from bayestwin.comparisons.backends.pymc.rules import Flags, spread

# From the body's inputs, which of them are batched, and the number of points: its results, each
# with whether that is batched.
Body = Callable[[Sequence[Any], Flags, int], list[tuple[Any, bool]]]
# Each operation of each pass takes some microseconds, however few the points are. After this many,
# the loop would have been worth compiling, and the rule declines batches of FEW points.
PATIENCE, FEW = 2e6, 200


def is_plain_loop(node: Apply) -> bool:
    """Whether it has a fixed length, and keeps no state besides its outputs."""
    op, info = node.op, node.op.info
    traced = len(_taps(node)) + info.n_nit_sot
    return not info.as_while and len(node.outputs) == traced and not op.destroy_map


class Loop:
    """A `Rule`. The `body` has so many `operations`, and was last run so many `passes`."""

    def __init__(self, node: Apply, body: Body, operations: int) -> None:
        self._info, self._taps, self._body = node.op.info, _taps(node), body
        self._operations, self._done, self.passes = operations, 0, 0

    def __call__(self, arguments: list[Any], flags: Flags, size: int) -> list[Any] | None:
        if flags[0] or (size < FEW and self._done > PATIENCE):
            return None
        self.passes = int(arguments[0])
        self._done += self.passes * self._operations
        ends = np.cumsum([1, self._info.n_seqs, len(self._taps), self._info.n_nit_sot])
        sequences, states, _, others = map(range, ends, [*ends[1:], len(arguments)])
        series = [_by_time(arguments[i]) if flags[i] else arguments[i] for i in sequences]
        kept = [_by_time(spread(arguments[i], flags[i], size)) for i in states]
        recorded: list[list[Any]] = [[] for _ in range(self._info.n_nit_sot)]
        reads = [(x, tap) for x, (taps, _) in zip(kept, self._taps, strict=True) for tap in taps]
        writes = [(x, tap) for x, (_, taps) in zip(kept, self._taps, strict=True) for tap in taps]
        inner = [*(flags[i] for i in sequences), *[True] * len(reads), *(flags[i] for i in others)]
        for t in range(self.passes):
            given = [*(x[t, ...] for x in series), *(x[t + tap].copy("K") for x, tap in reads)]
            results = self._body([*given, *(arguments[i] for i in others)], inner, size)
            for (x, tap), (value, _) in zip(writes, results, strict=False):
                x[t + tap] = value
            for each, (value, is_batched) in zip(recorded, results[len(writes) :], strict=True):
                each.append(spread(value, is_batched, size))
        return [np.asarray(x).swapaxes(0, 1) for x in (*kept, *recorded)]


def _by_time(batch: np.ndarray) -> np.ndarray:
    """A copy as (time, point, …), with the points next to each other in memory."""
    return np.moveaxis(np.moveaxis(batch, 0, -1).copy(), -1, 1)


def _taps(node: Apply) -> list[tuple[list[int], list[int]]]:
    """For each output that is fed back, the places that the first pass reads and writes."""
    info = node.op.info
    pairs = [
        *zip(info.mit_mot_in_slices, info.mit_mot_out_slices, strict=True),
        *((reads, [0]) for reads in (*info.mit_sot_in_slices, *info.sit_sot_in_slices)),
    ]
    return [
        ([tap - min(reads) for tap in reads], [tap - min(reads) for tap in writes])
        for reads, writes in pairs
    ]
