"""Command-line options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from bayestwin.comparisons.settings import QUICK, Settings


class SamplerName(StrEnum):
    nutpie = "nutpie"
    pymc = "pymc"


class FigureFormat(StrEnum):
    pdf = "pdf"
    svg = "svg"
    png = "png"


Out = Annotated[Path, Option(metavar="DIR", help="The folder to write into.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same numbers.")]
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


def settings_from(seed: int, sampler: SamplerName, quick: bool, max_seconds: float) -> Settings:
    resolution = QUICK if quick else dict.fromkeys(QUICK)
    return Settings.asking(**resolution, seed=seed, sampler=sampler.value, max_seconds=max_seconds)
