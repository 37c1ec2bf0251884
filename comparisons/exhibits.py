"""Pictures and tables as plain data: a case says what to show, and `reports` draws it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import ArrayLike

# Each role has one colour everywhere. "other" and "accent" are for third and fourth things.
Role = Literal["exact", "sampled", "data", "other", "accent"]


@dataclass(frozen=True)
class Line:
    """One curve, or a faint family of them.

    Args:
        x: The positions along the axis.
        y: The heights, or a row of them for each curve.
        role: Its colour: "exact", "sampled", "data", "other" or "accent".
        label: Its entry in the legend.
        dashed: Whether to draw it dashed.
    """

    x: ArrayLike
    y: ArrayLike
    role: Role = "exact"
    label: str = ""
    dashed: bool = False


@dataclass(frozen=True)
class Band:
    """The region between two curves.

    Args:
        x: The positions along the axis.
        low: The lower curve.
        high: The upper curve.
        role: Its colour, as for `Line`.
        label: Its entry in the legend.
    """

    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    role: Role = "exact"
    label: str = ""


@dataclass(frozen=True)
class Points:
    """A scatter.

    Args:
        x: The positions along the axis.
        y: The heights.
        role: Its colour, as for `Line`.
        label: Its entry in the legend.
        error: The half-height of each point's error bar.
    """

    x: ArrayLike
    y: ArrayLike
    role: Role = "data"
    label: str = ""
    error: ArrayLike | None = None


@dataclass(frozen=True)
class Histogram:
    """A histogram, scaled as a density.

    Args:
        values: The numbers to count.
        role: Its colour, as for `Line`.
        label: Its entry in the legend.
    """

    values: ArrayLike
    role: Role = "sampled"
    label: str = ""


@dataclass(frozen=True)
class Ellipses:
    """The 1, 2 and 3 sd contours of a Gaussian in the plane.

    Args:
        mean: Two numbers.
        covariance: A 2 × 2 matrix.
        role: Its colour, as for `Line`.
        label: Its entry in the legend.
    """

    mean: ArrayLike
    covariance: ArrayLike
    role: Role = "exact"
    label: str = ""


@dataclass(frozen=True)
class Series:
    """One of many rivals, whose `index` gives it a colour and a marker: measured points with
    their intervals, and a dotted line for what was `claimed`."""

    x: ArrayLike
    y: ArrayLike
    low: ArrayLike
    high: ArrayLike
    claimed: ArrayLike
    index: int = 0
    label: str = ""
    role: Role = "data"


Layer = Line | Band | Points | Histogram | Ellipses | Series


@dataclass(frozen=True)
class Panel:
    """One pair of axes. All text is shown as typed; x values may be `datetime64`.

    Args:
        x_label: The name of the x axis.
        y_label: The name of the y axis.
        layers: The lines, bands and so on, from the back to the front.
        title: Goes above the axes.
        x_limits: The ends of the x axis.
        y_limits: The ends of the y axis.
        log_x: Whether the x axis is logarithmic.
        log_y: Whether the y axis is.
    """

    x_label: str
    y_label: str
    layers: Sequence[Layer]
    title: str = ""
    x_limits: tuple[float, float] | None = None
    y_limits: tuple[float, float] | None = None
    log_x: bool = False
    log_y: bool = False


@dataclass(frozen=True)
class Picture:
    """Panels side by side.

    Args:
        caption: Goes under it, and is also its alt text.
        panels: Each `Panel`.
    """

    caption: str
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Table:
    """Rows of numbers or text.

    Args:
        caption: Goes under it.
        columns: Their names.
        rows: A sequence of cells for each. The first cell names the row.
    """

    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Note:
    """A paragraph.

    Args:
        text: Its words.
        heading: Goes above it, if it starts a new subject.
    """

    text: str
    heading: str = ""


@dataclass(frozen=True)
class Listing:
    """A program's text. `language` is "python", "stan" or "text"."""

    title: str
    code: str
    language: str = "python"


@dataclass(frozen=True)
class Listings:
    """Programs side by side."""

    parts: Sequence[Listing]


@dataclass(frozen=True)
class Drawing:
    """A figure of your own.

    Args:
        caption: Goes under it, and is also its alt text.
        figure: A Matplotlib Figure.
    """

    caption: str
    figure: Any


Exhibit = Picture | Drawing | Table | Note | Listings


def require_exhibits(items: Iterable[object]) -> None:
    for item in items:
        if not isinstance(item, Exhibit):
            raise ValueError(
                f"A case cannot show a {type(item).__name__}. Give a Picture, a Table or a Note "
                "from bayestwin.cases, or Drawing(caption, figure) for a Matplotlib figure."
            )
