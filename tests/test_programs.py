"""Every program in the manual and the examples runs, in today's version and in each release's.

Today's must print what its page shows, and a released one must give what it gave then. A program
that is the same in several versions is run once.
"""

import json
import re

import pytest
from manual import ROOT, Output, code_of, pages_in, programs_in, reads_as, run_command, run_program
from released import RELEASES, differences, outputs_of

# The changelog's upgrade steps, as edits to the released programs that need them.
UPGRADES = {
    ("0.1.0", "docs/fit.md"): ("predict=[2.5, 11]", "predict=[2.5, 11], integrate=False"),
    ("0.2.0", "docs/derive.md"): ("bt.derive(logistic)", "bt.derive(logistic, precision=1e-4)"),
}


def programs():
    """Each different program's name and text, and its outputs in the releases that had it."""
    found = {
        code_of(file): (name, name, file.read_text("utf-8"), {})
        for name, file in programs_in(ROOT).items()
    }
    for release in sorted(RELEASES.iterdir()):
        outputs = json.loads((release / "outputs.json").read_bytes())
        for name, file in programs_in(release).items():
            code = code_of(file).replace(*UPGRADES.get((release.name, name), ("", "")))
            *_, released = found.setdefault(code, (f"{name} of {release.name}", name, code, {}))
            released[release.name] = outputs[name]
    return [pytest.param(*program, id=title) for title, *program in found.values()]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "text", "released"), programs())
def test_a_program(name, text, released, request, monkeypatch, tmp_path):
    for library in ("numpyro", "stan"):
        if f"= bt.from_{library}(" in text:
            request.getfixturevalue(library)
    monkeypatch.chdir(tmp_path)
    run = run_program(name, text)
    for output in run.outputs:
        assert reads_as(output.expected, output.shown), output.printed
    for version, outputs in released.items():
        assert differences(outputs, outputs_of(run), version) == []


def test_a_stale_number_is_noticed():
    shown = "The mean is 1.118. Rules out a variance off by 2.6%."
    assert reads_as(shown.replace("2.6", "2.8"), shown)
    assert not reads_as(shown.replace("2.6", "5.2"), shown)
    assert not reads_as(shown.replace("1.118", "1.119"), shown)


def test_a_gap_in_an_output_stands_for_one_number():
    shown = "At mu = …, the shape is 8."
    assert reads_as("At mu = -1.5e-03, the shape is 8.", shown)
    assert not reads_as("At mu = nan, the shape is 8.", shown)
    assert not reads_as("At mu = 3, the shape is 9.", shown)


@pytest.mark.parametrize(("second", "same"), [("too low", True), ("too high", False)])
def test_a_shortened_output_is_compared_as_far_as_it_goes(second, same):
    printed = f"disagree: It differs.\n  - The mean is\n    {second}.\n  Failed: density\n"
    output = Output(printed, "disagree: It differs.\n  - The mean is too low.\n  ...\n", (0, 0))
    assert reads_as(output.expected, output.shown) == same


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ({"new": 1, "mean": [1.0001, 2], "KL": {"value": 0.25, "error": 0.01}}, 0),
        ({"verdict": "disagree"}, 1),
        ({"mean": [1.01, 2]}, 1),
        ({"mean": [1]}, 1),
        ({"KL": {"value": 0.3, "error": 0.01}}, 1),
        ({"KL": {"error": 0.01}}, 1),
    ],
)
def test_a_released_output_that_has_changed_is_noticed(change, count):
    then = {"verdict": "agree", "mean": [1, 2], "KL": {"value": 0.2, "error": 0.01}}
    assert len(differences(then, then | change)) == count


def test_a_command_that_fails_is_noticed():
    run_command("no_such_module  # exits with 1")
    with pytest.raises(AssertionError, match="no_such_module"):
        run_command("no_such_module")


@pytest.mark.parametrize("page", pages_in(ROOT), ids=lambda page: page.stem)
def test_links(page):
    text = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], file
