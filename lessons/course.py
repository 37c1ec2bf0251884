"""The lessons' sources, which are Markdown with Python cells, and their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HOME = Path(__file__).parent
NAMES = sorted((path.stem for path in HOME.glob("*.md")), key=lambda name: int(name.split("-")[0]))


@dataclass(frozen=True)
class Cell:
    """`kind` is "prose", "code", "exercise" or "claims". Claims are assertions that tie the prose
    to the numbers. The build runs them, and neither the page nor the notebook shows them."""

    kind: str
    text: str


def read(path: Path) -> list[Cell]:
    parts = re.split(r"(?ms)^```python(?: (exercise|claims))?\n(.*?)^```$", path.read_text("utf-8"))
    cells = [Cell("prose", parts[0].strip())]
    for kind, code, prose in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        cells += [Cell(kind or "code", code.strip()), Cell("prose", prose.strip())]
    return [cell for cell in cells if cell.text]


def cells_of(name: str) -> list[Cell]:
    return read(HOME / f"{name}.md")


def solutions_of(name: str) -> list[Cell]:
    heading = Cell("prose", f"# Solutions: {title_of(name)}")
    return [heading, *read(HOME / "solutions" / f"{name}.md")]


def title_of(name: str) -> str:
    return cells_of(name)[0].text.splitlines()[0].removeprefix("# ")


def conclusion_of(name: str) -> str:
    """The sentence under the title."""
    return " ".join(cells_of(name)[0].text.split("\n\n")[1].split())


def uses_explorer(name: str) -> bool:
    return any("](explorer.html)" in cell.text for cell in cells_of(name))


def choose(asked: Sequence[str]) -> list[str]:
    """The lessons meant by "8", "eight-schools" or "8-eight-schools". None means them all."""
    known = {form: name for name in NAMES for form in (name, *name.split("-", 1))}
    if unknown := [text for text in asked if text not in known]:
        raise ValueError(
            f"There is no lesson {' or '.join(map(repr, unknown))}. Give the number or the name "
            f"of one of these: {', '.join(NAMES)}."
        )
    return sorted({known[text] for text in asked}, key=NAMES.index) or list(NAMES)
