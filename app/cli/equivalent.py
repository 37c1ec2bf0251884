from pathlib import Path
from typing import Annotated, Any

import typer

from bayestwin.cli import options, terminal
from bayestwin.comparisons.settings import EQUIVALENCE, Settings, settings_for
from bayestwin.reports.publish import require_report_room


def equivalent(
    first: Annotated[Path, typer.Argument(help="A .py file that defines model, or a .stan file.")],
    second: Annotated[Path, typer.Argument(help="Another.")],
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.json", help="For a Stan program, or a model that is a function."
        ),
    ] = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--name", help="A variable to compare. By default, all that both have."),
    ] = None,
    out: options.Out = Path("report"),
    seed: options.Seed = Settings.seed,
    sampler: options.Sampler = options.SamplerName.nutpie,
    quick: options.Quick = False,
    false_alarm_rate: options.FalseAlarmRate = Settings.false_alarm_rate,
    mean_resolution: options.MeanResolution = None,
    variance_resolution: options.VarianceResolution = None,
    max_seconds: options.MaxSeconds = EQUIVALENCE.max_seconds,
    figures: options.Figures = None,
) -> None:
    """Check that two models have the same posterior. A .py file is executed, with no sandbox.

    Its `model` is a PyMC model, or what bt.from_numpyro returns. It may also be a function that
    takes the entries of --data as keywords: a NumPyro model, or one that returns a PyMC model.
    Either file may define `names`, `mapping` and `tolerance`.
    """
    asked = options.resolutions(quick, mean_resolution, variance_resolution)
    settings = settings_for(EQUIVALENCE, seed, false_alarm_rate, *asked, max_seconds, sampler.value)
    for file in (first, second):
        if not file.is_file() or file.suffix not in (".py", ".stan"):
            raise ValueError(f"{file} is not a .py or a .stan file. Give one of those.")
    require_report_room(out, figures=figures)

    from bayestwin.api import equivalence
    from bayestwin.comparisons.backends.stan.density import read_data
    from bayestwin.comparisons.exhibits import Listing
    from bayestwin.comparisons.studies.equivalence.check import run_equivalence
    from bayestwin.reports.sections import section

    given, models = read_data(data) if data else {}, []
    defined: dict[str, Any] = {}
    with terminal.progress() as progress:
        for file in (first, second):
            progress(f"{'compiling' if file.suffix == '.stan' else 'reading'} {file}")
            own = _defined_in(file, given)
            defined |= own
            models.append(own["model"])
        chosen, tolerance = names or defined.get("names"), defined.get("tolerance", 0.0)
        found = run_equivalence(
            models, chosen, defined.get("mapping"), settings, True, tolerance, progress
        )
        sources = [
            Listing(f"{title}: {file.name}", file.read_text("utf-8", "replace"), file.suffix[1:])
            for title, file in (("First", first), ("Second", second))
        ]
        progress("finding the posteriors")
        outcome = equivalence.as_outcome(
            f"{first.name} and {second.name}", found, settings, sources
        )
        part = section(outcome, figures=figures)
    terminal.finish(out, [part], settings, table=False, conclude=True)


def _defined_in(file: Path, data: Any) -> dict[str, Any]:
    import inspect

    import numpy as np

    from bayestwin.comparisons.backends.reading import from_numpyro
    from bayestwin.comparisons.backends.stan.density import from_stan
    from bayestwin.comparisons.catalogue.user_files import execute, require

    if file.suffix == ".stan":
        return {"model": from_stan(file, data)}
    defined = execute(file)
    require(file, defined, "model")
    if inspect.isfunction(inspect.unwrap(model := defined["model"])):
        wanted = inspect.signature(model).parameters
        given = {
            k: np.array(x) if isinstance(x, list) else x for k, x in data.items() if k in wanted
        }
        if missing := [k for k, p in wanted.items() if k not in given and p.default is p.empty]:
            raise ValueError(
                f"The model in {file} needs `{missing[0]}`. Give it in --data FILE.json."
            )
        homes = (inspect.getmodule(x) for x in defined.values())
        is_numpyro = any(home and home.__name__.startswith("numpyro") for home in homes)
        defined["model"] = from_numpyro(model, **given) if is_numpyro else model(**given)
    return defined
