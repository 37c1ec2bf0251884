"""Every program in the README and the manual runs, and prints the output shown after it."""

import re

import pytest
from manual import ROOT, Output, reads_as, run_command, run_page

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The pages that describe each function run on both versions of PyMC. These add no code to those.
ONCE = [*(ROOT / "docs" / "how-to").glob("*.md"), ROOT / "docs/bugs.md", ROOT / "docs/tutorial.md"]


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def skip_without_its_libraries(text):
    if "bt.from_numpyro(" in text:
        pytest.importorskip("numpyro", reason="NumPyro is not installed")
    if "bt.from_stan(" in text:
        cmdstanpy = pytest.importorskip("cmdstanpy", reason="CmdStanPy is not installed")
        if not cmdstanpy.cmdstan_version():
            pytest.skip("CmdStan is not installed")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=name_of(page), marks=[pytest.mark.once] if page in ONCE else [])
        for page in PAGES
        if "```python" in page.read_text("utf-8")
    ],
)
def test_examples(page, monkeypatch, tmp_path):
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8"))
    skip_without_its_libraries("".join(blocks))
    monkeypatch.chdir(tmp_path)
    outputs, _ = run_page(page)
    for output in outputs:
        assert reads_as(output.expected, output.shown), output.printed


def test_a_stale_number_is_noticed():
    shown = "The mean is 1.118. Rules out a variance off by 2.6%."
    assert reads_as(shown.replace("2.6", "2.8"), shown)
    assert not reads_as(shown.replace("2.6", "5.2"), shown)
    assert not reads_as(shown.replace("1.118", "1.119"), shown)


@pytest.mark.parametrize(("second", "same"), [("too low", True), ("too high", False)])
def test_a_shortened_output_is_compared_as_far_as_it_goes(second, same):
    printed = f"disagree: It differs.\n  - The mean is\n    {second}.\n  Failed: density\n"
    output = Output(printed, "disagree: It differs.\n  - The mean is too low.\n  ...\n", (0, 0))
    assert reads_as(output.expected, output.shown) == same


def test_a_command_that_fails_is_noticed():
    run_command("no_such_module  # exits with 1")
    with pytest.raises(AssertionError, match="no_such_module"):
        run_command("no_such_module")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    text = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], file
