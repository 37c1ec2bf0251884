"""Runs the manual's pages and the examples as a reader would, in the current folder.

On a page, a `python` block is executed after those before it, and a `text` block directly below it
shows what it prints. If that ends in a line of three dots, it shows only the start. The mark …
stands for a number that differs from one machine to another. A block whose first line is a comment
with just a file's name is saved as that file. The commands in a `console` block are run, and must
exit with 0 unless a comment says "exits with N".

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
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import bayestwin as bt

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?")
FILE_NAME = re.compile(r"(?:#|//) ([\w/.-]+\.\w+)\n")
# Resolutions, the draws needed to reach them and the number of test points depend on draws that
# differ between the supported versions of the libraries. Every other number must be as it is shown.
ESTIMATED = re.compile(
    r"(?<=off by )\d[\d.,]*\d|(?<=about )\d[\d,]*\d(?= more)|(?<=all )\d[\d,]*\d(?= points)"
)
NUMBER = r"-?\d(?:[\d.,]*\d)?(?:e[-+]\d+)?"
# A finding in a printed result starts a line with one of these, and may wrap over several.
FINDING = re.compile(r"(?m)^(?=\S|  - |  [A-Z]\w+:|  Skipped |  In doubt:|  Second run:)")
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


@dataclass(frozen=True)
class Run:
    """A program's `outputs` that its page shows, every value that it `printed`, and the `names`
    that it defined."""

    outputs: list = field(default_factory=list)
    printed: list = field(default_factory=list)
    names: dict = field(default_factory=lambda: {"__name__": "example"})

    def execute(self, code, title):
        """Return the text that the code prints."""

        def record(*values, **options):
            self.printed.extend(values)
            print(*values, **options)

        self.names["print"] = record
        with contextlib.redirect_stdout(io.StringIO()) as text:
            exec(compile(code, title, "exec"), self.names)
        return text.getvalue()


def findings(text):
    return [part for part in FINDING.split(text) if part]


def reads_as(printed, shown):
    printed, shown = (" ".join(text.split()) for text in (printed, shown))
    words = [re.escape(part).replace("…", f"(?:…|{NUMBER})") for part in ESTIMATED.split(shown)]
    match = re.fullmatch(f"({NUMBER})".join(words), printed)
    if not match:
        return False
    found, given = (
        [float(number.replace(",", "")) for number in numbers]
        for numbers in (match.groups(), ESTIMATED.findall(shown))
    )
    return found == pytest.approx(given, rel=0.25)


def pages_in(folder):
    return sorted([*folder.glob("*.md"), *folder.glob("docs/**/*.md")])


def programs_in(folder):
    """The pages with Python on them and the examples, of a checkout or a release, by name."""
    pages = [page for page in pages_in(folder) if "```python" in page.read_text("utf-8")]
    files = [*pages, *sorted(folder.glob("examples/*.py*"))]
    return {file.relative_to(folder).as_posix().removesuffix(".txt"): file for file in files}


def code_of(file):
    """All that is run or saved: a page without its prose and outputs, or a whole example."""
    text = file.read_text("utf-8")
    if file.suffix != ".md":
        return text
    return "\n".join(
        f"```{language}\n{code}```\n"
        for language, code, _ in BLOCK.findall(text)
        if language in ("python", "console") or FILE_NAME.match(code)
    )


def run_program(name, text):
    return run_page(name, text) if name.endswith(".md") else run_example(name, text)


def run_page(name, text):
    run = Run()
    for block in BLOCK.finditer(text):
        language, code, shown = block.groups()
        if named := FILE_NAME.match(code):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(code, "utf-8")
        elif language == "console":
            for line in code.splitlines():
                run_command(line.removeprefix("$ "))
        elif language == "python":
            printed = run.execute(code, name)
            if shown:
                run.outputs.append(Output(printed, shown, block.span(3)))
    return run


def run_example(name, text):
    """Its tests are called. If it is a file for `bayestwin check`, what it defines must agree."""
    run = Run()
    run.execute(text, name)
    names = run.names
    for test in [names[key] for key in names if key.startswith("test_")]:
        test()
    if "claim" in names:
        given = {key: names.get(key) for key in ("model", "claim", "log_evidence")}
        bt.assert_agrees(**given, sample=False)
    elif "claim_of" in names:
        given = {key: names[key] for key in ("model_of", "claim_of", "example")}
        bt.check_formula(**given, trials=3).assert_agrees()
    elif "step" in names:
        coarse = {"mean_resolution": 0.2, "variance_resolution": 0.45}
        bt.check_step(names["model"], names["step"], **coarse).assert_agrees()
    return run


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
        run = run_page(page.name, text)
        for figure, name in re.findall(r"\]\((figures/(\w+)-[\w-]+\.png)\)", text):
            bt.report({name: run.names[name]}, name, figures="png")
            shutil.copy(Path(name, figure), page.parent / figure)
    for output in reversed(run.outputs):
        if not reads_as(output.expected, output.shown):
            text = text[: output.span[0]] + output.expected + text[output.span[1] :]
            print(f"{page.name}:\n{output.expected}")
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        refresh(Path(argument).resolve())
