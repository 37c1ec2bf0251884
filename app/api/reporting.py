"""Several results in one report."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

from bayestwin.api.checking import check
from bayestwin.api.deriving import Exact
from bayestwin.api.result import Result
from bayestwin.api.sampling import SamplerResult
from bayestwin.comparisons.case import Case
from bayestwin.reports.publish import FIGURES, require_report_room
from bayestwin.reports.report import write_report
from bayestwin.reports.sections import section, with_parts


def report(
    results: Mapping[str, Result | Exact | Case],
    out: str | PathLike[str],
    title: str | None = None,
    figures: str | None = None,
) -> Path:
    """Write one index.html and results.json into the folder `out`, and return the page's path.

    Args:
        results: Maps the name to show to a result of any of this package's functions, or to a
            `Case`, which is then checked.
        out: The folder.
        title: The page's heading.
        figures: "pdf", "svg" or "png", to write each figure as a file as well, and each table as
            CSV and LaTeX.
    """
    if not isinstance(results, Mapping) or not results:
        raise ValueError('results must be a dict of one or more, such as {"first try": result}.')
    for name, result in results.items():
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"A result is named {name!r}: give each some text as its name.")
        if not isinstance(result, Result | Exact | Case):
            raise ValueError(
                f"results[{name!r}] is a {type(result).__name__}: give what bt.fit, bt.check or "
                "another of the checks, such as bt.check_step, returns. A bt.Case, or what "
                "bt.derive returns, will do too."
            )
    if figures not in (None, *FIGURES):
        raise ValueError(f"figures is {figures!r}: choose from {', '.join(FIGURES)}.")
    require_report_room(Path(out), figures=figures)

    made = {name: _as_result(each) for name, each in results.items()}
    folder = "{}/" if len(made) > 1 else ""
    sections = []
    for name, result in made.items():
        part = section(replace(result._outcome, name=name), figures=figures)
        if isinstance(result, SamplerResult):
            each = (section(t._outcome, False, figures, not t) for t in result.targets.values())
            part = with_parts(part, list(each))
        own = {folder + file: content for file, content in result._files().items()}
        sections.append(replace(part, files={**own, **part.files}))
    calls = "\n".join(result._call for result in made.values())
    first = next(iter(made.values()))._outcome.settings
    return write_report(Path(out), sections, first, calls, title=title)


def _as_result(given: Result | Exact | Case) -> Result:
    if isinstance(given, Exact):
        return Result(given._outcome, f"bt.derive(model, seed={given._settings.seed})")
    return check(given) if isinstance(given, Case) else given
