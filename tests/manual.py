"""Runs the programs on a page of the manual, as a reader would, in the current folder.

A `python` block is executed after those before it, and a `text` block directly below it shows what
it prints. If that ends in a line of three dots, it shows only the start. A block whose first line
is a comment with just a file's name is saved as that file. The commands in a `console` block are
run, and must exit with 0 unless a comment says "exits with N".

`python tests/manual.py PAGE...` rewrites the outputs that are out of date, and a page's figures.
"""

import contextlib
import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?")
FILE_NAME = re.compile(r"(?:#|//) ([\w/.-]+\.\w+)\n")
# Resolutions, the draws needed to reach them and the number of test points depend on draws that
# differ between the supported versions of the libraries. Every other number must be as it is shown.
ESTIMATED = re.compile(
    r"(?<=off by )\d[\d.,]*\d|(?<=about )\d[\d,]*\d(?= more)|(?<=all )\d[\d,]*\d(?= points)"
)
# A finding in a printed result starts a line with one of these, and may wrap over several.
FINDING = re.compile(r"(?m)^(?=\S|  - |  [A-Z]\w+:|  Skipped |  In doubt:)")
MORE = "  ...\n"


@dataclass(frozen=True)
class Output:
    """What a block printed, and what the page shows between the two positions in `span`."""

    printed: str
    shown: str
    span: tuple[int, int]

    @property
    def expected(self):
        """What the page should show."""
        if not self.shown.endswith(MORE):
            return self.printed
        count = len(findings(self.shown.removesuffix(MORE)))
        return "".join(findings(self.printed)[:count]) + MORE


def findings(text):
    return [part for part in FINDING.split(text) if part]


def reads_as(printed, shown):
    texts = [" ".join(text.split()) for text in (printed, shown)]
    found, given = ([float(n.replace(",", "")) for n in ESTIMATED.findall(t)] for t in texts)
    same_words = ESTIMATED.split(texts[0]) == ESTIMATED.split(texts[1])
    return same_words and found == pytest.approx(given, rel=0.25)


def run_page(page):
    """Return the outputs that the page shows, and the names that its programs define."""
    names, outputs = {"__name__": "example"}, []
    for block in BLOCK.finditer(page.read_text("utf-8")):
        language, code, shown = block.groups()
        if named := FILE_NAME.match(code):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(code, "utf-8")
        elif language == "console":
            for line in code.splitlines():
                run_command(line.removeprefix("$ "))
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, page.name, "exec"), names)
            if shown:
                outputs.append(Output(printed.getvalue(), shown, block.span(3)))
    return outputs, names


def run_command(line):
    """The program is a module of this Python's, and the shell expands the wildcards."""
    done = subprocess.run(
        f"{shlex.quote(sys.executable)} -m {line}", shell=True, capture_output=True, text=True
    )
    stated = re.search(r"# exits with (\d)", line)
    assert done.returncode == (int(stated[1]) if stated else 0), done.stdout + done.stderr


def refresh(page):
    """The picture `figures/NAME-SUBJECT.png` comes from the report of the result called NAME."""
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        outputs, names = run_page(page)
        for figure, name in re.findall(r"\]\((figures/(\w+)-[\w-]+\.png)\)", text):
            names["bt"].report({name: names[name]}, name, figures="png")
            shutil.copy(Path(name, figure), page.parent / figure)
    for output in reversed(outputs):
        if not reads_as(output.expected, output.shown):
            text = text[: output.span[0]] + output.expected + text[output.span[1] :]
            print(f"{page.name}:\n{output.expected}")
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        refresh(Path(argument).resolve())
