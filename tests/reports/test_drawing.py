from itertools import pairwise

import pytest

from bayestwin.comparisons.exhibits import Panel, Series
from bayestwin.reports.drawing import draw
from bayestwin.reports.markup import prose


@pytest.mark.parametrize(
    "ends",
    [(1.2e4, 2e5), (0.14, 2.7), (1.1e5, 9e5), (31, 38), (1e-3, 1e4), (1.02e5, 1.32e5), (2e6, 9e7)],
)
@pytest.mark.parametrize("log", [True, False])
def test_an_axis_has_labels_that_do_not_collide(ends, log):
    ones = [1.0, 1.0]
    figure = draw(Panel("x", "y", [Series(ends, ones, ones, ones, ones, 0, "a")], log_x=log))
    figure.draw_without_rendering()
    (axes,) = figure.axes
    low, high = axes.get_xlim()
    shown = [x for x in axes.get_xticklabels(which="both") if low <= x.get_position()[0] <= high]
    boxes = sorted(tuple(x.get_window_extent().intervalx) for x in shown if x.get_text())
    assert len(boxes) >= 2
    assert all(left[1] < right[0] for left, right in pairwise(boxes))


def test_a_name_that_starts_with_an_underscore_is_in_the_legend():
    figure = draw(Panel("x", "y", [Series([1], [1], [1], [1], [1], 0, "_mine.py:f")]))
    assert [text.get_text().strip() for text in figure.legends[0].texts] == ["_mine.py:f"]


def test_a_small_number_is_kept_on_one_line_and_text_stays_text():
    assert prose("<b> 1e-07") == '&lt;b&gt; <span style="white-space: nowrap">1e-07</span>'
