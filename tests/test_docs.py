"""Every Python example in the README and the docs runs, and prints the output shown after it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(?ms)^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.name
)
def test_examples(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    examples = EXAMPLE.findall(page.read_text())
    assert len(examples) == page.read_text().count("```python")
    for code, shown in examples:
        exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        # Monte Carlo figures differ between the supported versions of the sampler.
        assert not shown or without_numbers(printed) == without_numbers(shown), printed


def without_numbers(text):
    return re.sub(r"\d[\d.,]*", "#", text).split()


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []
