"""Every state of a report, as a reader meets it on a phone and on a desktop."""

import csv
import json
import shutil
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayestwin as bt
from bayestwin.comparisons.exhibits import Histogram, Line, Panel, Table
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.reports import drawing, export
from bayestwin.reports.diagnostics import diagnose

COARSE = {"mean_resolution": 0.1, "variance_resolution": 0.2}
HOSTILE = "=1+1 <script>alert(1)</script> & $x_1$ \\input{a} 50% #~^ ../[b]"
STATES = {
    "agree": "agree",
    "mismatch": "disagree: mismatch",
    "sampler": "disagree: sampler",
    "unknown": "disagree: unknown",
    "inconclusive": "inconclusive",
    "unchecked": "inconclusive",
    "crashed": "inconclusive: crashed",
}


@cache
def result_of(state):
    if state == "crashed":
        return bt.Result(Outcome("check", Settings(), crash=f"ValueError: {HOSTILE}"), "")
    if state == "unchecked":
        table = pd.DataFrame({HOSTILE: [1, 2, 3, 4, 5], "y": [1.1, 1.9, 3.2, 3.9, 5.1]})
        return bt.fit(table, HOSTILE, "y", exact_only=True)
    with pm.Model(coords={"site": ["north", "south"]}) as model:
        pm.Normal("y", pm.Normal("mu", 0, 1, dims="site"), 0.5, observed=[1.0, -0.5])
    right = stats.multivariate_normal([0.8, -0.4], 0.2)
    draws = right.rvs((4, 50 if state == "inconclusive" else 3000), random_state=0)
    if state in ("sampler", "unknown"):
        draws += 0.2
    claim = stats.multivariate_normal([2 / 3, -1 / 3], 1 / 3) if state == "mismatch" else right
    return bt.check(
        None if state == "unknown" else model, {"mu": claim}, draws={"mu": draws}, **COARSE
    )


@pytest.mark.parametrize("state", STATES)
def test_the_first_screen_gives_the_finding_and_what_to_try(browse, tmp_path, state):
    result = result_of(state)
    path = result.save(tmp_path)
    # What is on a phone's first screen is on any other's.
    for width in (390, 1280) if state == "mismatch" else (390,):
        seen = browse(path, width)
        assert seen.faults == []
        assert seen.page.locator("h1 .badge").inner_text() == STATES[state]
        finding = seen.page.locator(".finding")
        assert all(hint in finding.inner_text() for hint in result.hints)
        assert ("What to try" in finding.inner_text()) == (state in ("mismatch", "sampler"))
        for part in finding.locator("p, li:nth-child(-n + 2)").all():
            box = part.bounding_box()
            assert box["y"] + box["height"] < seen.page.viewport_size["height"]
    if state == "mismatch":
        text = seen.page.inner_text("main")
        assert "exact" not in text.lower()
        assert all(
            part in text
            for part in ("your mean", "mu ~ Normal(mu=0, sigma=1)", "mu[1], site south")
        )


def test_several_results_share_a_page_and_export_their_figures(browse, tmp_path):
    results = {
        "summary": result_of("agree"),
        HOSTILE: result_of("mismatch"),
        "a fit": result_of("unchecked"),
        "A/fit": result_of("unchecked"),
        "lost": result_of("crashed"),
    }
    path = bt.report(results, tmp_path, title=HOSTILE, figures="pdf")
    saved = json.loads((tmp_path / "results.json").read_bytes())
    assert (saved["verdict"], [c["name"] for c in saved["cases"]]) == ("disagree", list(results))
    for width in (390, 1280):
        seen = browse(path, width)
        page = seen.page
        assert seen.faults == []
        assert page.inner_text("h1").startswith(HOSTILE)
        # Only two of the five results made a statistical test.
        assert "on this page is at most 0.002" in page.inner_text("main")
        for name in results:
            page.get_by_role("link", name=name, exact=True).click()
            assert page.inner_text(":target h2").startswith(name)
            page.locator(":target > :last-child").scroll_into_view_if_needed()
            back = page.locator(":target header a")
            assert 0 <= back.bounding_box()["y"] < page.viewport_size["height"]
            back.click()
            assert page.evaluate("scrollY") < 40

    figures, tables = (sorted((tmp_path / name).iterdir()) for name in ("figures", "tables"))
    assert len(figures) == page.locator("img").count()
    assert len(tables) == 2 * page.locator("table:visible").count()
    assert all(figure.read_bytes().startswith(b"%PDF") for figure in figures)
    assert tmp_path / "figures" / "summary-2-trace.pdf" in figures
    assert len(list(tmp_path.glob("*/predictions.csv"))) == 2
    with (tmp_path / "tables" / "summary.csv").open(encoding="utf-8") as file:
        assert [row["name"] for row in csv.DictReader(file)][:2] == ["summary", f"'{HOSTILE}"]

    figures[0].write_bytes(b"edited")
    with pytest.raises(ValueError, match="will not be replaced"):
        bt.report(results, tmp_path, figures="pdf")


def mean_model(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=y)
    return model


def forgets_n(y):
    return {"mu": stats.norm(y.sum() / 2, 0.5**0.5)}


def too_wide(target, draws, rng):
    return rng.normal(0.5, 1, (4, draws, 1))


@pytest.mark.slow
def test_every_kind_of_result_has_its_own_exhibits(browse, tmp_path):
    rng, model = np.random.default_rng(0), mean_model([1.0])
    a = rng.normal(size=(4, 3000))
    given = {"b": lambda a: stats.norm(a, 1.3)}
    counts = {"n": rng.poisson(3, a.shape)}
    results = {
        "intercept": bt.check(model, {"mu": stats.norm(0.25, 2)}, sample=False),
        "formula": bt.check_formula(mean_model, forgets_n, {"y": np.array([1.0])}),
        "sampler": bt.check_sampler(too_wide, {"mean": model}, mean_resolution=0.2),
        "conditional": bt.check(None, given, draws={"a": a, "b": rng.normal(a)}, **COARSE),
        "derived": bt.check(model, draws={"mu": 0.5 + 0.5**0.5 * a}, **COARSE),
        "counts": bt.check(None, {"n": stats.poisson(3)}, draws=counts, **COARSE),
    }
    path = bt.report(results, tmp_path, figures="svg")
    for width in (390, 1280):
        seen = browse(path, width)
        assert seen.faults == []
    for name, parts in {
        "intercept": ["your mean", "0.25", "The model's own posterior"],
        "formula": ["counterexample", "def forgets_n"],
        "sampler": ["mean disagree", "target sd"],
        "conditional": ["stats.norm(a, 1.3)", "standardised by the conditional"],
        "derived": ["derived mean"],
    }.items():
        text = " ".join(seen.page.inner_text(f"#{name}").split())
        assert [part for part in parts if part not in text] == []
    assert "completing the square" not in seen.page.inner_text("main"), "a built-in case's words"
    figures = {file.name for file in (tmp_path / "figures").iterdir()}
    assert len(figures) == seen.page.locator("img").count()
    assert {"sampler-mean-density-by-mu.svg", "counts-probability-by-n.svg"} < figures
    (part,) = json.loads((tmp_path / "results.json").read_bytes())["cases"][2]["parts"]
    assert (part["name"], part["verdict"]) == ("mean", "disagree")


def test_a_histogram_of_whole_numbers_shows_their_probabilities():
    figure = drawing.draw(Panel("n", "p", [Histogram(np.repeat([0, 1, 3], [500, 300, 200]))]))
    heights, edges, _ = figure.axes[0].patches[0].get_data()
    assert (list(heights), edges[0]) == ([0.5, 0.3, 0, 0.2], -0.5)


def test_the_browser_notices_what_it_is_meant_to(browse, tmp_path):
    wide = "<div style='overflow: auto'><div style='width: 900px'>wide</div></div>"
    (tmp_path / "bad.html").write_text(f"{wide}<a href='#no'>a</a><a href='no.html'>b</a>")
    assert browse(tmp_path / "bad.html", 390).faults == [
        "cut off: wide",
        "no such place: #no",
        "no such place: no.html",
    ]


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        ({}, {}, "dict of one or more"),
        ({"a": "agree"}, {}, "is a str"),
        ({1: None}, {}, "is named 1"),
        ({"a": result_of("crashed")}, {"figures": "jpg"}, "pdf, svg, png"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, results, options, message):
    with pytest.raises(ValueError, match=message):
        bt.report(results, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_no_legend_covers_data_or_text():
    outcome = result_of("agree")._outcome
    energy = np.random.default_rng(0).normal(size=outcome.draws.shape)
    draws = type(outcome.draws)(outcome.draws.posterior, {"energy": energy})
    lines = [Line([0, 1], [i, 0], label=f"the curve numbered {i}") for i in range(7)]
    figures = [
        diagnose(outcome.sampling.entries, draws, {}).plots[-1].figure,
        drawing.draw(Panel("long " * 25, "y", lines, "title " * 12)),
    ]
    for figure in figures:
        (legend,) = figure.legends
        assert not any(legend.get_tightbbox().overlaps(a.get_tightbbox()) for a in figure.axes)


TABLE = Table(
    "Two\nlines", ["[x]", "σ² ≤ Φᵀ"], [["*a--b", -0.5], ["-2+3", "-1.5"], [HOSTILE, None]]
)


def test_text_stays_text_in_a_spreadsheet():
    rows = list(csv.reader(export.to_csv(TABLE).decode().splitlines()))
    assert export.to_csv(Table("", [" =1+1"], [])).startswith(b"' =")
    assert rows[1:] == [["*a--b", "-0.5"], ["'-2+3", "-1.5"], [f"'{HOSTILE}", ""]]


def test_text_stays_text_in_latex():
    lines = export.to_latex(TABLE).decode().splitlines()
    assert lines[0] == "% Two lines"
    assert lines[3] == r"{[}x] & $\sigma$\textsuperscript{2} $\le$ $\Phi$\textsuperscript{T} \\"
    assert lines[5] == r"{*}a-{}-b & $-$0.5 \\"
    assert r"\& \$x\_1\$ \textbackslash{}input\{a\} 50\% \#\textasciitilde{}" in lines[7]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on the PATH")
def test_latex_compiles_every_symbol_that_is_translated(tmp_path):
    symbols = "".join([*export.MATHEMATICS, *export.TEXT, "⁻¹₂±×–é"])
    (tmp_path / "t.tex").write_bytes(
        export.to_latex(Table("", ["a", "b"], [*TABLE.rows, [symbols, 1]]))
    )
    document = r"\documentclass{article}\begin{document}\input{t}\end{document}"
    line = ["pdflatex", "-halt-on-error", "-draftmode", document]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout
