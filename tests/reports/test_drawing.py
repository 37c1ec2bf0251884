from itertools import pairwise

import pytest

from bayestwin.comparisons.exhibits import Panel, Series
from bayestwin.reports.drawing import draw


@pytest.mark.parametrize("ends", [(1.2e4, 2e5), (0.14, 2.7), (1.1e5, 9e5), (31, 38), (1e-3, 1e4)])
def test_a_log_axis_has_labels_that_do_not_collide(ends):
    ones = [1.0, 1.0]
    figure = draw(Panel("x", "y", [Series(ends, ones, ones, ones, ones, 0, "a")], log_x=True))
    figure.draw_without_rendering()
    (axes,) = figure.axes
    low, high = axes.get_xlim()
    shown = [x for x in axes.get_xticklabels(which="both") if low <= x.get_position()[0] <= high]
    boxes = sorted(tuple(x.get_window_extent().intervalx) for x in shown if x.get_text())
    assert len(boxes) >= 2
    assert all(left[1] < right[0] for left, right in pairwise(boxes))
