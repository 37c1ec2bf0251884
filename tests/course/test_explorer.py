"""The explorer's targets, and its page in a browser."""

import json
from itertools import product

import numpy as np
import pytest

from bayestwin.lessons.explorer import _banana, _bend, build_explorer

# Where the last point of the true error is drawn, as a number on the printed scale.
DRAWN_ERROR = """() => {
    const ticks = [...document.querySelectorAll("#errors text.y")];
    const [low, high] = [ticks[0], ticks.at(-1)]
        .map(t => [+t.textContent, t.getAttribute("y") - 4]);
    const y = document.querySelector("#errors .sampled").getAttribute("d").split(" ").at(-1);
    return [low[0] + (high[0] - low[0]) * (y - low[1]) / (high[1] - low[1]), high[0]];
}"""
ON_THE_SCALE = """() => [...document.querySelectorAll(".charts svg")].every(svg => {
    const frame = svg.querySelector(".axis").getBBox();
    return [...svg.querySelectorAll("path")].slice(1, -2).map(p => p.getBBox()).every(b =>
        b.x >= frame.x && b.x + b.width <= frame.x + frame.width + 0.1
        && b.y >= frame.y && b.y + b.height <= frame.y + frame.height + 0.1);
})"""

FILLED = """() => {
    const frame = document.querySelector("#plane .axis").getBBox();
    const outer = document.querySelectorAll("#plane .exact")[2].getBBox();
    return Math.min(outer.width / frame.width, outer.height / frame.height);
}"""


@pytest.fixture(scope="module")
def explorer(tmp_path_factory):
    path = tmp_path_factory.mktemp("course") / "explorer.html"
    path.write_bytes(build_explorer()["explorer.html"])
    path.with_name("index.html").write_text("<p>The course</p>")
    return path


def printed_error(page):
    return float(page.inner_text("#reading").split("true error is ")[1].split()[0])


def test_the_bananas_contours_and_gradient_belong_to_its_density():
    z, step = np.array([[0.7, -1.3]]), 1e-6
    (point,) = _bend(z)
    value, gradient = _banana(point)
    assert value == pytest.approx(-(z**2).sum() / 2)
    slopes = [(_banana(point + step * axis)[0] - value) / step for axis in np.eye(2)]
    assert gradient == pytest.approx(slopes, abs=1e-4)


def test_the_keyboard_and_back(explorer, browse):
    seen = browse(explorer, 390)
    page, press = seen.page, seen.page.keyboard.press
    for focus in ("page", "link", "sampler", "target", "quantity", "play", "count"):
        press("End")
        assert page.inner_text("#reading").startswith("After 3000 draws"), focus
        press("Home")
        assert page.inner_text("#reading").startswith("After 20 draws"), focus
        press("Space")
        page.wait_for_function("document.getElementById('count').value > 20")
        press("Space")
        assert page.inner_text("#play") == "Play", focus
        for _ in range({"sampler": 3, "quantity": 1}.get(focus, 0)):
            press("ArrowDown")
        press("Tab" if focus != "count" else "End")

    runs = json.loads(page.text_content("#recorded"))["targets"]["Round"]["runs"]
    error = np.mean(np.array(runs[page.input_value("#sampler")]["draws"])[:, 0] ** 2) - 1
    assert error > 0.1, "the Langevin sampler's bias shows"
    assert printed_error(page) == pytest.approx(error, abs=2e-3)
    assert page.get_attribute("#plane .dots", "d").count("M") == 3000
    assert page.locator(".player").bounding_box()["height"] < page.viewport_size["height"]
    assert (seen.faults, seen.errors) == ([], [])

    shown = page.inner_text("#reading")
    page.click("nav a")
    page.go_back()
    page.wait_for_function("t => document.getElementById('reading').innerText == t", arg=shown)
    assert (page.input_value("#quantity"), page.input_value("#count")) == ("x²", "3000")


def test_every_run_is_drawn_where_it_is_printed(explorer, browse):
    seen = browse(explorer)
    page, names = seen.page, ("#target", "#sampler", "#quantity")
    targets = json.loads(page.text_content("#recorded"))["targets"]
    for choice in product(*(page.locator(f"{name} option").all_inner_texts() for name in names)):
        for name, value in zip(names, choice, strict=True):
            page.select_option(name, value)
        for key in ("Home", "End"):
            page.keyboard.press(key)
            drawn, top = page.evaluate(DRAWN_ERROR)
            assert drawn == pytest.approx(printed_error(page), abs=1e-3 * (1 + top)), choice
        assert page.evaluate(ON_THE_SCALE), choice
        assert page.evaluate(FILLED) > 0.6, choice
        draws = np.array(targets[choice[0]]["runs"][choice[1]]["draws"])
        note = "".join(page.locator("#beyond").all_text_contents()) or "0"
        assert int(note.split()[0]) == (np.abs(draws) > 4).any(axis=1).sum(), choice
    assert (seen.faults, seen.errors) == ([], [])


def test_a_small_window_a_held_key_and_the_opening_sentence(explorer, browse):
    page = browse(explorer).page
    page.set_viewport_size({"width": 640, "height": 300})
    for chart in ("#plane", "#errors"):
        assert page.locator(f"{chart} .axis").bounding_box()["height"] > 200
    for _ in range(4):  # After the first, these are the repeats of a key that is held down.
        page.keyboard.down("Space")
        assert page.inner_text("#play") == "Pause"

    targets = json.loads(page.text_content("#recorded"))["targets"].values()
    honest, biased = [], []
    for name, run in (item for target in targets for item in target["runs"].items()):
        sizes = [abs(errors[-1][0] / errors[-1][1]) for errors in run["errors"].values()]
        (biased if "Langevin" in name else honest).extend(sizes)
    opening = page.inner_text("h1 + p")
    assert f"in {sum(size <= 2 for size in honest)} of their 18 estimates" in opening
    assert f"as many as {max(biased):.0f}." in opening
    assert max(honest) < 4 < max(biased)


def test_on_a_phone_the_charts_are_in_view_at_once(explorer, browse):
    page = browse(explorer, 390).page
    for chart in ("#plane", "#errors"):
        box = page.locator(chart).bounding_box()
        assert box["y"] + box["height"] < page.viewport_size["height"]
