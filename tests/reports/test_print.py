"""Each kind of report, printed to A4, still has its verdict, its diagnostics and every column."""

import io
import re
import unicodedata
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pypdf import PdfReader
from scipy import stats

import bayestwin as bt
from bayestwin.comparisons.catalogue.cases import CASES, load
from bayestwin.comparisons.exhibits import Table
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.calibration.study import Study
from bayestwin.comparisons.studies.league import league
from bayestwin.lessons.tools import COARSE

SCHOOLS = """
import pymc as pm
names = "Choate Deerfield Andover Exeter Hotchkiss Lawrenceville Paul Hermon".split()
with pm.Model(coords={"school": names}) as model:
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), dims="school")
    pm.Normal("y", theta, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12])
"""
LOGISTIC = """
import numpy as np, pymc as pm
x = np.random.default_rng(0).normal(size=(80, 5))
with pm.Model() as model:
    pm.Bernoulli("y", logit_p=x[:, :4] @ pm.Normal("w", shape=4), observed=x[:, 4] > x[:, 0])
"""
KEY = """
import pymc as pm
with pm.Model() as model:
    pm.Poisson("counts", pm.Gamma("rate", 2, 0.5), observed=[3, 5, 4])
"""
# The last cell of each row, as it is on screen.
ROWS = """() => [...document.querySelectorAll("tr:not(.print-only tr)")]
    .map(row => row.cells[row.cells.length - 1].textContent)"""
# The 184 mm that the margins leave of A4, in CSS pixels.
PRINTABLE = 695
OVERHANGING = f"""() => [...document.querySelectorAll("table, pre, img, math")]
    .filter(e => e.getBoundingClientRect().right > {PRINTABLE} + 1)
    .map(e => e.textContent.slice(0, 60))"""


def mean_model(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=y)
    return model


def saved(outcome, out):
    bt.Result(outcome, "a call").save(out)


def check_page(cli, out):
    with pm.Model(coords={"site": ["north", "south", "east"]}) as model:
        pm.Normal("y", pm.Normal("mu", 0, 1, dims="site"), 0.5, observed=[1.0, -0.5, 0.0])
    draws = {"mu": stats.multivariate_normal([0.8, -0.4, 0], 0.2).rvs((4, 3000), random_state=0)}
    claims = {"right": [0.2] * 3, "too wide": [0.2, 0.2, 0.4]}
    results = {
        name: bt.check(
            model, {"mu": stats.multivariate_normal([0.8, -0.4, 0], cov)}, draws=draws, **COARSE
        )
        for name, cov in claims.items()
    }
    bt.report(results, out)


def formula_page(cli, out):
    def forgets_n(y):
        return {"mu": stats.norm(y.sum() / 2, 0.5**0.5)}

    bt.check_formula(mean_model, forgets_n, {"y": np.array([1.0])}).save(out)


def sampler_page(cli, out):
    def too_wide(target, draws, rng):
        return rng.normal(0.5, 1, (4, draws, 1))

    bt.check_sampler(too_wide, {"mean": mean_model([1.0])}, mean_resolution=0.2).save(out)


def derive_page(cli, out):
    (out / "schools.py").write_text(SCHOOLS)
    cli("derive", out / "schools.py", "--out", out)


def numerical_page(cli, out):
    (out / "logistic.py").write_text(LOGISTIC)
    cli("derive", out / "logistic.py", "--out", out)


def step_page(cli, out):
    def too_wide(state, data, rng):
        return {"mu": rng.normal(data["y"].sum() / 2, 1)}

    bt.check_step(mean_model([1.0]), too_wide).save(out)


def equivalent_page(cli, out):
    bt.check_equivalent(mean_model([1.0]), mean_model([1.0, 2.0]), **COARSE).save(out)


def marks_page(cli, out):
    (out / "key.py").write_text(KEY)
    answers = {"right": "1 / 3.5", "rounded": "0.286", "wrong": "1 / 3"}
    for name, scale in answers.items():
        text = f"from scipy import stats\nclaim = {{'rate': stats.gamma(14, scale={scale})}}"
        (out / f"{name}.py").write_text(text)
    files = [out / f"{name}.py" for name in answers]
    cli("check", *files, "--model", out / "key.py", "--quick", "--out", out)


def fit_page(cli, out):
    rng = np.random.default_rng(0)
    inputs = [f"measurement_{letter}" for letter in "abcdefg"]
    table = pd.DataFrame(rng.normal(size=(60, 8)), columns=[*inputs, "y"])
    bt.fit(table, inputs, "y", predict=table[inputs][:3], exact_only=True).save(out)


def league_page(cli, out):
    rng = np.random.default_rng(0)

    def runs(inefficiency):
        return [
            {
                "draws": n,
                "true": inefficiency * rng.chisquare(8) / 8 / n,
                "claimed": inefficiency / n,
                "evaluations": 100_000 + 40 * n,
                "seconds": rng.uniform(1, 1.2) * (1 + n / 1000),
            }
            for n in (50, 200, 800)
            for _ in range(5)
        ]

    samplers = {"nutpie": 1, "pymc-nuts": 1.1, "my_samplers.py:random_walk_metropolis": 30}
    records = {(name, "banana"): {"runs": runs(x), "failure": ""} for name, x in samplers.items()}
    saved(league(records, Settings()), out)


def calibration_page(cli, out):
    study = Study("intercept", partial(load, "intercept"), Settings(), 40, 2, 0)
    caught = np.ones((len(study.errors), 6), int).tolist()
    full = {"p": 0.5, "caught": caught, "alarms": [0] * 6, "verdict": "agree", "draws": 90_000}
    saved(study.conclude([{"p": p} for p in np.linspace(0.02, 1, 40)] + [full] * 2), out)


def wide_page(cli, out):
    columns = [f"a_long_name_for_column_{i}" for i in range(30)]
    rows = [
        ["a_long_row_name" * 6, *(i + j / 7 for j in range(28)), "Words that wrap. " * 9]
        for i in range(3)
    ]
    saved(Outcome("wide", Settings(), exhibits=[Table("Wide.", columns, rows)]), out)


# What writes each kind of page, its badge, and words that it must have and must not.
KINDS = {
    "check": (
        check_page,
        "disagree",
        ["Of 2 cases, 1 agrees and 1 disagrees (too wide)", "r_hat", "mu[2], site east"],
        [],
    ),
    "formula": (formula_page, "disagree: mismatch", ["derived from the model"], ["`"]),
    "sampler": (sampler_page, "disagree: sampler", ["Summary by ArviZ"], []),
    "derive": (
        derive_page,
        "derived",
        ["theta[7], school Hermon"],
        ["agree", "false alarm", "It shows"],
    ),
    "numerical": (numerical_page, "derived", ["numerical reference", "99.9%"], ["exact", "Exact"]),
    "step": (step_page, "disagree: sampler", ["false alarm"], ["formula", "warm-up"]),
    "equivalent": (equivalent_page, "disagree: mismatch", ["2 values, observed"], ["formula"]),
    "marks": (
        marks_page,
        "disagree",
        ["1 is right apart from rounding (rounded)", "The log density matches to within"],
        ["The draws rule out", "The draws agree with"],
    ),
    "fit": (fit_page, "inconclusive", ["predictions.csv"], ["false alarm"]),
    "league": (league_page, "finished", ["interval overlaps", "ran 5 times"], ["false alarm"]),
    "calibration": (calibration_page, "agree", ["no excess of false alarms"], ["bias"]),
    "wide": (wide_page, "inconclusive", [], []),
}


def squeezed(text):
    """Without what printing may change: line breaks and ligatures."""
    return re.sub(r"\s", "", unicodedata.normalize("NFKC", text))


def printed(page):
    pdf = PdfReader(io.BytesIO(page.pdf(format="A4")))
    return squeezed("".join(sheet.extract_text() for sheet in pdf.pages))


def lost_in_print(page):
    """The last cells of rows that the PDF lacks, and whatever passes the edge of the paper."""
    text = printed(page)
    missing = [cell for cell in page.evaluate(ROWS) if squeezed(cell) not in text]
    page.set_viewport_size({"width": PRINTABLE, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    return missing + page.evaluate(OVERHANGING)


def assert_nothing_is_lost(seen, label, wanted, unwanted):
    page = seen.page
    assert seen.faults == []
    assert page.inner_text("h1 .badge") == label
    conclusion = page.locator("main p").first
    assert conclusion.evaluate("p => p.parentNode.matches('.finding')")
    for box in page.locator(".cut:has(.numbers)").all():
        box.evaluate("box => box.scrollLeft = box.scrollWidth")
        name = box.locator("tbody th").first.bounding_box()
        assert 0 <= name["x"] < name["x"] + name["width"] < 390 * 0.6

    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = false)")
    text = printed(page)
    expected = [label, conclusion.inner_text(), *wanted]
    assert [words for words in expected if squeezed(words) not in text] == []
    assert [words for words in unwanted if squeezed(words) in text] == []
    assert page.locator("details[open]").count() == 0
    assert lost_in_print(page) == []


@pytest.mark.usefixtures("no_workers")
@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_lost_on_a_phone_or_on_paper(cli, browse, tmp_path, kind):
    write, *expected = KINDS[kind]
    write(cli, tmp_path)
    assert_nothing_is_lost(browse(tmp_path / "index.html", 390), *expected)


def test_nothing_of_a_case_in_the_catalogue_is_lost(catalogue_run, browse):
    seen = browse(catalogue_run.folder / "index.html", 390)
    # All the cases have one layout, and reading back a hundred sheets would take a minute.
    for name in set(CASES) - {"overdetermined-line"}:
        seen.page.locator(f"#{name}").evaluate("section => section.remove()")
    assert_nothing_is_lost(seen, "agree", ["Summary by ArviZ", "r_hat", "false alarm"], [])


def test_without_the_print_style_columns_are_lost(cli, browse, tmp_path):
    wide_page(cli, tmp_path)
    path = tmp_path / "index.html"
    path.write_text(path.read_text("utf-8").replace("@media print", "@media not all"), "utf-8")
    assert "a_long_name_for_column_29" in lost_in_print(browse(path).page)
