from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from bayestwin.cli import options, terminal
from bayestwin.comparisons.settings import FIT, Settings
from bayestwin.reports.publish import require_report_room


class Model(StrEnum):
    linear = "linear"
    polynomial = "polynomial"
    gp = "gp"


def _in(panel: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, rich_help_panel=panel, metavar=metavar)


REGRESSION, PROCESS, READING = "Regression", "Gaussian process", "Reading the table"


def fit(
    data: Annotated[Path, typer.Argument(help="A CSV, TSV, space-separated or xlsx table.")],
    x: Annotated[
        list[str],
        typer.Option(
            "--x", metavar="COL", help="An input, by name or position from 1. Repeat it for more."
        ),
    ],
    y: Annotated[str, typer.Option("--y", metavar="COL", help="The column to predict.")],
    model: Annotated[Model, typer.Option(help="What to fit.")] = Model.linear,
    noise_variance: Annotated[
        float | None, typer.Option(help="In the units of y, squared.")
    ] = None,
    integrate: Annotated[
        bool | None,
        typer.Option(
            "--integrate/--plug-in",
            help="Integrate out the values left out (the default), or tune them and take them as"
            " known, as the lectures do.",
            show_default=False,
        ),
    ] = None,
    log: Annotated[
        bool, typer.Option("--log", help="Fit the log of y, and predict in the units of y.")
    ] = False,
    predict: Annotated[
        list[str] | None,
        typer.Option(
            metavar="POINTS|FILE",
            help="Such as 2016,2020. With several inputs, one point each time.",
        ),
    ] = None,
    degree: Annotated[
        str | None,
        _in(REGRESSION, "If auto or left out, the probable degrees are averaged over.", "N|auto"),
    ] = None,
    prior_variance: Annotated[float | None, _in(REGRESSION, "Of each weight; inf is flat.")] = None,
    x_range: Annotated[
        tuple[str, str] | None, _in(REGRESSION, "Mapped to -1 and 1.", "LO HI")
    ] = None,
    kernel: Annotated[
        str | None,
        _in(
            PROCESS,
            "matern32 (the default), matern12, matern52, squared-exponential, rational-quadratic,"
            " periodic or linear; or several joined by + and *.",
        ),
    ] = None,
    variance: Annotated[
        float | None, _in(PROCESS, "The kernel's, in the units of y, squared.")
    ] = None,
    lengthscale: Annotated[
        float | None,
        _in(PROCESS, "In the units of x, or years for dates. The periodic kernel's has none."),
    ] = None,
    period: Annotated[
        str | None, _in(PROCESS, "Of the periodic kernel, written as for --season.")
    ] = None,
    shape: Annotated[float | None, _in(PROCESS, "Of the rational-quadratic kernel.")] = None,
    trend: Annotated[int | None, _in(PROCESS, "Add a polynomial to the mean.", "DEGREE")] = None,
    season: Annotated[
        str | None,
        _in(
            PROCESS,
            "Add a cycle to the mean. In the units of x; for dates, 'year', '7 days' or a number of"
            " time steps.",
            "PERIOD",
        ),
    ] = None,
    encoding: Annotated[str, _in(READING, "Such as cp1252 or utf-16.")] = "utf-8",
    decimal: Annotated[str | None, _in(READING, "The decimal mark, if it is ambiguous.")] = None,
    date_format: Annotated[str | None, _in(READING, "Such as %d/%m/%Y.")] = None,
    missing: Annotated[
        list[str] | None,
        _in(
            READING,
            "What stands for a missing value, or NAME=VALUE for one column. Repeat it for more.",
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        _in(READING, "A number that looks like a code for a missing value, but was observed."),
    ] = None,
    sheet: Annotated[
        str | None, _in(READING, "A workbook's sheet, by name or position from 1.")
    ] = None,
    rows: Annotated[
        str | None,
        _in(READING, "Read only these rows of the file, such as 61-96 or 61-.", "FIRST-LAST"),
    ] = None,
    exact_only: Annotated[
        bool,
        typer.Option(
            "--exact-only", help="Skip NUTS. The result is unchecked, so the exit status is 3."
        ),
    ] = False,
    out: options.Out = Path("report"),
    seed: options.Seed = Settings.seed,
    sampler: options.Sampler = options.SamplerName.nutpie,
    quick: options.Quick = False,
    false_alarm_rate: options.FalseAlarmRate = Settings.false_alarm_rate,
    mean_resolution: options.MeanResolution = None,
    variance_resolution: options.VarianceResolution = None,
    max_seconds: options.MaxSeconds = FIT.max_seconds,
    save_draws: options.SaveDraws = False,
    figures: options.Figures = None,
) -> None:
    """Fit your own table exactly, check the fit by NUTS, and write a report and predictions.

    Values that you give are used as given. Those left out are integrated out, or with
    --plug-in are chosen by the evidence.
    """
    mean_resolution, variance_resolution = options.resolutions(
        quick, mean_resolution, variance_resolution
    )
    passed = {
        k: v for k, v in locals().items() if k not in ("out", "quick", "save_draws", "figures")
    }
    require_report_room(out, ["predictions.csv", *(["fit.nc"] if save_draws else [])], figures)

    from bayestwin.fitting.fit import fit as fit_table
    from bayestwin.reports.sections import section

    passed |= {"model": model.value, "sampler": sampler.value, "predict": _points(predict, len(x))}
    with terminal.progress() as progress:
        fit = fit_table(**passed, progress=progress)  # type: ignore[arg-type]
        progress("drawing")
        sections = [section(fit._outcome, save_draws, figures)]
    terminal.say("\n".join([*fit._notes_to_print(), ""]))
    terminal.finish(out, sections, fit._outcome.settings, fit._files())


def _points(given: list[str] | None, inputs: int) -> Any:
    from bayestwin.fitting.predictions import is_file_name

    if not given:
        return None
    if len(given) == 1 and is_file_name(given[0]):
        return Path(given[0])
    points = [text.split(",") for text in given]
    if inputs > 1 and any(len(point) != inputs for point in points):
        raise ValueError(
            f"Each --predict needs {inputs} values with commas between, one for each --x."
        )
    return [value for point in points for value in point]
