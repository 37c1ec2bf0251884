"""Every Python example in the README and the docs runs, and prints the output shown after it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Resolutions, and the draws needed to reach them, are estimated from draws that differ between the
# supported versions of the sampler. Every other number must be printed as it is shown.
ESTIMATED = re.compile(r"(?<=off by )\d[\d.,]*\d|(?<=about )\d[\d,]*\d(?= more)")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_examples(page, run_examples):
    for printed, shown in run_examples(page):
        assert reads_as(printed, shown), printed


def reads_as(printed, shown):
    texts = [" ".join(text.split()) for text in (printed, shown)]
    found, given = ([float(n.replace(",", "")) for n in ESTIMATED.findall(t)] for t in texts)
    same_words = ESTIMATED.split(texts[0]) == ESTIMATED.split(texts[1])
    return same_words and found == pytest.approx(given, rel=0.25)


def test_a_stale_number_is_noticed():
    shown = "The mean is 1.118. Rules out a variance off by 2.6%."
    assert reads_as(shown.replace("2.6", "2.8"), shown)
    assert not reads_as(shown.replace("2.6", "5.2"), shown)
    assert not reads_as(shown.replace("1.118", "1.119"), shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    text = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], file
