"""A model's branches: the places where its density changes from one formula to another.

Random points cannot find a narrow region, but a model's own formulas say where any must lie. There
are two kinds of branch. A *comparison* has two sides, and its *margin* is a number whose sign says
which one a point is on: for `abs(x) < 0.01` it is 0.01 − |x|. A *mixture* is a sum of components,
any of which may have a peak of its own. An operation on a whole array is one branch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Values


@dataclass(frozen=True)
class Branch:
    """An `operation` in one of the model's terms. If it `is_check`, it is only the library's test
    that a distribution's parameters are valid. A smooth one may count `only_if_steep`."""

    term: str
    operation: str
    is_check: bool = False
    only_if_steep: bool = False

    def __str__(self) -> str:
        return f"the {self.operation} in {self.term}"


@dataclass(frozen=True)
class Branches:
    """At each point, `margins` gives an array for each of the `comparisons`, and `components` one
    for each of the `mixtures`, with the log of each component along its last axis. Comparisons that
    can only go one way are left out. Unless it `is_complete`, the model may have other branches.

    Each of the `roundings` has a step wherever its array of `arguments` is a whole number. Each
    of the `waves` is a periodic function of its array of `phases`. `marked` are values of a
    variable that the model singles out, as `k == 7` or a table's knots do. The `joint`
    comparisons are of many discrete numbers together, and have `joint_margins`. The `unread`
    branches have more sides than can be visited."""

    comparisons: Sequence[Branch] = ()
    margins: Callable[[Values], list[Array]] = lambda points: []
    mixtures: Sequence[Branch] = ()
    components: Callable[[Values], list[Array]] = lambda points: []
    roundings: Sequence[Branch] = ()
    arguments: Callable[[Values], list[Array]] = lambda points: []
    waves: Sequence[Branch] = ()
    phases: Callable[[Values], list[Array]] = lambda points: []
    marked: Mapping[str, Array] = field(default_factory=dict)
    joint: Sequence[Branch] = ()
    joint_margins: Callable[[Values], list[Array]] = lambda points: []
    unread: Sequence[Branch] = ()
    is_complete: bool = False
