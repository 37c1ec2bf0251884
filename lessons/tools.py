"""What the lessons import, so that their cells can be about the statistics."""

import re
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from markupsafe import Markup, escape
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.catalogue.data import PACE, YEAR, mauna_loa
from bayestwin.comparisons.draws.sampler import first_run
from bayestwin.comparisons.settings import QUICK
from bayestwin.lessons.exercises import EXERCISES, Exercise
from bayestwin.reports.drawing import COLOURS, STYLE, data_uri, legend_below

__all__ = [
    "ACCENT",
    "COARSE",
    "DATA",
    "EXACT",
    "OTHER",
    "PACE",
    "SAMPLED",
    "YEAR",
    "contours",
    "mark",
    "mauna_loa",
    "panels",
    "sample",
    "show",
]

EXACT, SAMPLED, DATA, OTHER, ACCENT = (
    COLOURS[role] for role in ("exact", "sampled", "data", "other", "accent")
)
COARSE = {
    "mean_resolution": QUICK.mean_resolution,
    "variance_resolution": QUICK.variance_resolution,
}


def sample(model: Any, draws: int, seed: int = 0) -> dict[str, Array]:
    """Four chains of NUTS, as a (chain, draw, ...) array for each variable and for "diverging".

    Args:
        model: A PyMC model.
        draws: The length of each chain.
        seed: The same seed gives the same draws.
    """
    with isolated():
        density, rng = density_of(model), np.random.default_rng(seed)
        drawn = first_run(density, draws, rng)
    return {**drawn.posterior, "diverging": drawn.stats["diverging"]}


def panels(count: int, x_label: str, y_label: str, **options: Any) -> tuple[Figure, Any]:
    """Labelled axes side by side, in the course's style.

    Args:
        count: How many.
        x_label: The name of each x axis.
        y_label: The name of each y axis.
        **options: For Matplotlib's `subplots`.
    """
    with plt.rc_context(STYLE):
        size = (3.8 + 1.9 * count, 3.3)
        figure, axes = plt.subplots(1, count, figsize=size, layout="constrained", **options)
    plt.setp(axes, xlabel=x_label, ylabel=y_label)
    return figure, axes


def contours(axes: Axes, gaussian: Gaussian) -> None:
    """The exact 1, 2 and 3 sd contours of a Gaussian in the plane.

    Args:
        axes: Where to draw them.
        gaussian: One from `bayestwin.analytic`.
    """
    angle = np.linspace(0, 2 * np.pi, 100)
    ring = gaussian.cholesky @ [np.cos(angle), np.sin(angle)]
    for radius in (1, 2, 3):
        axes.plot(
            *(gaussian.mean[:, None] + radius * ring),
            color=EXACT,
            lw=1,
            label="exact" * (radius == 1),
        )


def show(figure: Figure, caption: str) -> Markup:
    """As the last line of a cell, this displays a figure.

    Args:
        figure: A Matplotlib Figure.
        caption: Goes under it, and is also its alt text.
    """
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    with plt.rc_context(STYLE):
        legend_below(figure, list(entries.values()), list(entries))
    image = data_uri(figure)
    plt.close(figure)
    html = (
        '<figure><img class="panels-{2}" src="{0}" alt="{1}"'
        ' style="max-width:100%"><figcaption>{1}</figcaption></figure>'
    )
    return _Shown(Markup(html).format(image, caption, len(figure.axes)))


@dataclass(frozen=True, repr=False)
class Mark:
    """An attempt's verdict, with only the hints that were asked for."""

    verdict: str
    solved: bool
    lines: list[str]

    @property
    def heading(self) -> str:
        return "Solved." if self.solved else "Not solved yet."

    def __repr__(self) -> str:
        return "\n".join([self.heading, *self.lines])

    def _repr_html_(self) -> str:
        said = Markup().join(Markup("<p>{}</p>").format(_with_code(line)) for line in self.lines)
        return Markup('<div class="mark"><strong>{}</strong>{}</div>').format(self.heading, said)


def mark(result: Any, hints: int = 0, *, exercise: str | None = None) -> Mark:
    """Say whether an exercise is solved. The result's own display would give the answer away.

    Args:
        result: That of the check of an attempt.
        hints: How many hints to show.
        exercise: The name of one of the course's, for its hints and rules. If none is named, the
            hints are the check's own.
    """
    if exercise is not None and exercise not in EXERCISES:
        raise ValueError(f"There is no exercise {exercise!r}: choose from {', '.join(EXERCISES)}.")
    task = EXERCISES[exercise] if exercise else Exercise(tuple(result.hints))
    if result.verdict != "agree":
        reason = f"The check's verdict is `{result.verdict}`."
    elif broken := next(filter(None, (rule(result._outcome) for rule in task.rules)), None):
        reason = f"The check agrees, but {broken}."
    else:
        return Mark(result.verdict, True, [result._outcome.summary])
    given = [f"Hint {i}: {hint}" for i, hint in enumerate(task.hints[: max(hints, 0)], 1)]
    more = len(task.hints) > len(given)
    offer = f"Set `hints={len(given) + 1}` for a hint." if more else "There are no more hints."
    return Mark(result.verdict, False, [reason, *given, offer])


def _with_code(line: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(line))))


class _Shown(Markup):
    def _repr_html_(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return "<figure>"
