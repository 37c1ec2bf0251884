"""Command-line options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from bayestwin.comparisons.settings import QUICK


class SamplerName(StrEnum):
    nutpie = "nutpie"
    pymc = "pymc"


class FigureFormat(StrEnum):
    pdf = "pdf"
    svg = "svg"
    png = "png"


Out = Annotated[Path, Option(metavar="DIR", help="The folder to write into.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same numbers.")]
FalseAlarmRate = Annotated[
    float, Option(help='The chance of "disagree" when all is right, for the whole run.')
]
MeanResolution = Annotated[
    float | None, Option(help='"agree" rules out a mean off by this many posterior sd.')
]
VarianceResolution = Annotated[
    float | None, Option(help='"agree" rules out a variance off by this fraction.')
]
Sampler = Annotated[SamplerName, Option(help="Whose NUTS to run.")]
Quick = Annotated[
    bool, Option("--quick", help="Rule out only 0.1 sd in a mean and 20% in a variance.")
]
MaxSeconds = Annotated[
    float, Option(help="Stop sampling a case after this long, and report the resolution reached.")
]
SaveDraws = Annotated[
    bool, Option("--save-draws", help="Also write the draws, as NetCDF that ArviZ opens.")
]
Workers = Annotated[int, Option(min=1, help="Local processes.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Figures = Annotated[
    FigureFormat | None,
    Option(help="Also write each figure as a file, and each table as CSV and LaTeX."),
]


def resolutions(
    quick: bool, mean: float | None, variance: float | None
) -> tuple[float | None, float | None]:
    """--quick asks for each resolution that was not given."""
    if not quick:
        return mean, variance
    return (
        QUICK.mean_resolution if mean is None else mean,
        QUICK.variance_resolution if variance is None else variance,
    )
