"""The manual that `make docs` built, in a browser at a phone's width."""

import pytest

CUT_OFF = """[...document.querySelectorAll("article table")]
    .filter(table => table.scrollWidth > table.parentElement.clientWidth + 1).length"""


@pytest.fixture(scope="module")
def site(root):
    if not (folder := root / "build" / "manual").is_dir():
        pytest.skip("the manual has not been built: run `make docs`")
    return folder


@pytest.mark.parametrize("name", ["checking", "fit", "measurements"])
def test_tables_fit_and_code_can_be_copied(site, browse, name):
    seen = browse(site / f"{name}.html", 390)
    assert (seen.errors, seen.overflows, seen.page.evaluate(CUT_OFF)) == ([], False, 0)
    programs = seen.page.locator(".highlight-python, .highlight-sh").count()
    assert seen.page.locator(".copybtn").count() == programs


@pytest.mark.parametrize(
    ("query", "first"), [("bt.check", "bayestwin.check"), ("rhat", "Glossary")]
)
def test_a_search_for_a_name_as_it_is_typed(site, browse, query, first):
    page = browse(site / "search.html", 390).page
    page.goto(f"{page.url}?q={query}")
    assert page.locator("ul.search li a").first.inner_text() == first
