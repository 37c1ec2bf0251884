"""The figures and tables of a page, kept as files of their own when that is asked for."""

import re
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from bayestwin.comparisons.exhibits import Panel, Table
from bayestwin.reports.drawing import data_uri, draw, saved
from bayestwin.reports.export import slug, to_csv, to_latex


@dataclass(frozen=True)
class Gallery:
    """`figures` is the format to keep them in. In the names of `files`, {} stands for the case."""

    figures: str | None = None
    files: dict[str, bytes] = field(default_factory=dict)

    def image(self, figure: Figure, about: str) -> str:
        """What a page gives as the image's source."""
        if self.figures:
            name = self._name("figures", about, self.figures)
            self.files[f"{name}.{self.figures}"] = saved(figure, self.figures, dpi=250)
        return data_uri(figure)

    def panel(self, panel: Panel, wide: bool) -> str:
        y, x = (label.partition(" (")[0] for label in (panel.y_label, panel.x_label))
        return self.image(draw(panel, wide), f"{y} {panel.title or f'by {x}'}")

    def table(self, table: Table) -> Table:
        if self.figures:
            name = self._name("tables", re.split("[.,:] ", table.caption)[0], "csv")
            self.files.update({f"{name}.csv": to_csv(table), f"{name}.tex": to_latex(table)})
        return table

    def _name(self, folder: str, about: str, suffix: str) -> str:
        start = f"{folder}/{{}}-"
        taken = {name.removeprefix(start).removesuffix(f".{suffix}") for name in self.files}
        return start + slug(about.lower(), taken)
