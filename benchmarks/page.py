"""Writes every measured figure into docs/measurements.md and the README.

    make measure [STUDIES="awkward speed"]

A study is a module whose `tables()` yields names with tables or sentences. Each replaces what lies
between `<!-- NAME -->` and `<!-- end -->`. Problems that went amiss are described as they are met.
"""

import platform
import re
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from measure import ROOT, timed

PAGES = [ROOT / "docs" / "measurements.md", ROOT / "README.md"]
ERROR_RATES = "generated awkward composed traces approximations verdict samplers steps equivalence"
STUDIES = [*ERROR_RATES.split(), "derived", "pymc_fits", "fitting", "speed", "peers", "large"]
LIBRARIES = {"bayestwin": "bayestwin", "pymc": "PyMC", "nutpie": "nutpie"}
LIBRARIES["scikit-learn"] = "scikit-learn"


def as_text(cell):
    if isinstance(cell, float):
        rounded = float(f"{cell:.2g}")
        return f"{rounded:,g}" if abs(rounded) >= 1e-3 else f"{rounded:.0e}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def as_markdown(table):
    rows = [[table.index.name or "", *table.columns], *table.itertuples(name=None)]
    lines = [f"| {' | '.join(map(as_text, row))} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def write(name, content):
    text = as_markdown(content) if isinstance(content, pd.DataFrame) else content
    block = re.compile(rf"(?s)(<!-- {re.escape(name)} -->\n).*?(<!-- end -->)")
    pages = [page for page in PAGES if block.search(page.read_text("utf-8"))]
    if not pages:
        sys.exit(f"No page has a place for {name!r}.")
    for page in pages:
        filled = block.sub(
            lambda found: f"{found[1]}\n{text}\n\n{found[2]}", page.read_text("utf-8")
        )
        page.write_text(filled, "utf-8")


def setting():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    libraries = ", ".join(f"{title} {version(name)}" for name, title in LIBRARIES.items())
    machine = processor[1] if processor else platform.machine()
    return (
        f"Measured with Python {platform.python_version()}, {libraries}, on two cores ({machine})."
    )


if __name__ == "__main__":
    write("setting", setting())
    for study in sys.argv[1:] or STUDIES:
        tables = import_module(study).tables
        seconds, _ = timed(lambda tables=tables: [write(*table) for table in tables()])
        print(f"{study} took {seconds:.0f} s", flush=True)
