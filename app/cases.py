"""What a case of your own may use: settings, figures, tables and further checks."""

from bayestwin.comparisons.catalogue.parameters import Range
from bayestwin.comparisons.checks import identity, within_error
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import (
    Band,
    Drawing,
    Ellipses,
    Histogram,
    Line,
    Note,
    Panel,
    Picture,
    Points,
    Table,
)

__all__ = [
    "Band",
    "Drawing",
    "Ellipses",
    "Histogram",
    "Line",
    "Note",
    "Panel",
    "Picture",
    "Points",
    "Range",
    "Session",
    "Table",
    "identity",
    "within_error",
]
