"""A lecturer's own cases: from Python, from a file, and as a folder."""

import csv
import json
import re
import shutil

import numpy as np
import pymc as pm
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bayestwin as bt
from bayestwin.cases import Drawing, Table, identity
from bayestwin.comparisons.catalogue import intercept
from bayestwin.comparisons.catalogue.cases import load, share_out, sources_in
from bayestwin.reports.markup import markdown
from bayestwin.reports.sections import described

MODE = """
'A coin, whose chance is $p$'
import pymc as pm
import bayestwin as bt

def build(heads: int = 6, slip=0, name="p", loud=False):
    with pm.Model() as model:
        pm.Binomial("y", 9, pm.Beta(name, 2, 3), observed=heads)
    return bt.Case(model, {name: (heads + 1 + slip) / 12}, method="mode")
"""


def write(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text, "utf-8")
    return str(folder)


def cases_in(folder):
    return json.loads((folder / "results.json").read_bytes())["cases"]


def normal():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 1, 2), 2, observed=3.0)
    return model


def test_settings_are_read_by_their_kind(cli, tmp_path):
    (source,) = sources_in([write(tmp_path, my_coin=MODE, _helper="1 / 0")])
    given = {"heads": "3", "slip": "0.5", "name": "q", "loud": "True"}
    values = {"heads": 3, "slip": 0.5, "name": "q", "loud": True}
    assert share_out([source], given) == {source: values}
    assert load(source, **values).claim == {"q": 4.5 / 12}
    for name, text in (("heads", "2.5"), ("slip", "nan"), ("loud", "2")):
        with pytest.raises(ValueError, match=f"{name} is '{text}': give"):
            share_out([source], {name: text})
    assert "heads=6" in cli("list", source).stdout
    assert cli("list", tmp_path).stdout == "my-coin  A coin, whose chance is $p$\n"


@pytest.mark.slow
def test_files_that_fail_are_named_while_the_others_finish(cli, tmp_path):
    broken = {"b": "x = 1", "c": "def build():\n    1 / 0", "d": "def build(): return 3"}
    done = cli("run", write(tmp_path / "own", a=MODE, **broken), "--set", "heads=2")
    first, *others = cases_in(tmp_path / "report")
    assert (done.returncode, first["verdict"], first["parameters"]["heads"]) == (2, "agree", 2)
    said = ("has no function build()", "at line 2: ZeroDivisionError", "return a bt.Case")
    assert all(words in case["error"] for words, case in zip(said, others, strict=True))
    assert (
        "Your source" in (tmp_path / "report" / "index.html").read_text("utf-8").split('id="c"')[1]
    )


@pytest.mark.slow
def test_a_copy_of_a_built_in_case_gives_the_same_section(cli, tmp_path):
    def section(source):
        assert cli("run", source, "--quick").returncode == 0
        page = (tmp_path / "report" / "index.html").read_text("utf-8")
        return re.search(r"(?s)<section.*</section>", page)[0]

    assert section(shutil.copy(intercept.__file__, tmp_path)) == section("intercept")


@pytest.mark.slow
def test_a_case_is_checked_and_reported_with_all_that_it_holds(tmp_path):
    figure = Figure()
    figure.add_subplot().plot([0, 1])
    case = bt.Case(
        normal(),
        {"x": stats.norm(2, 2**0.5)},
        statement="It is **exact**.",
        claim_math=r"x \sim N(2, 2)",
        exhibits=[Drawing("My line.", figure), Table("My table.", ["a"], [[1]])],
        extras=lambda session: [],
    )
    result = bt.check(case, sample=False)
    assert (result.verdict, "extras" in str(result)) == ("agree", True)
    page = bt.report({"a": result, "b": bt.derive(case.model)}, tmp_path).read_text("utf-8")
    assert all(text in page for text in ("<strong>exact", "<math", "My line.", "My table."))
    assert [each["verdict"] for each in cases_in(tmp_path)] == ["agree", None]
    with pytest.raises(ValueError, match="holds its own claim"):
        bt.check(case, case.claim)
    with pytest.raises(ValueError, match="Drawing"):
        bt.Case(case.model, case.claim, exhibits=figure)


@pytest.mark.parametrize(("claim", "method"), [(stats.norm(2, 2**0.5), None), (2.0, "mode")])
def test_checks_that_need_no_draws_run_without_any(claim, method):
    def checked(*own):
        case = bt.Case(normal(), {"x": claim}, method=method, checks=lambda rng, rate: own)
        return bt.check(case, sample=False)

    assert checked(identity("halves", 0.5 + 0.5, 1.0)).verdict == "agree"
    wrong = checked(identity("halves", 0.5 + 0.5, 1.1))
    assert (wrong.verdict, "halves" in str(wrong)) == ("disagree", True)
    with pytest.raises(ValueError, match="give figures as `exhibits`"):
        checked(Table("My table.", ["a"], [[1]]))


@pytest.mark.parametrize(
    "text",
    [
        "<b>a</b>",
        r"$\text{<b>a</b>}$",
        r"$\href{javascript:a}{b}$",
        "[a](javascript:b)",
        "![a](b.png)",
    ],
)
def test_markup_in_prose_stays_text(text):
    assert not re.search(r'<b>|<img|href="javascript', markdown(text))


@pytest.mark.parametrize("latex", [r"\frac{a}{", r"\nonsense a", "a^b^c"])
def test_mathematics_that_cannot_be_typeset_is_shown_as_typed(latex):
    with pytest.warns(UserWarning, match="could not be typeset"):
        assert f"<code>{latex}</code>" in markdown(f"${latex}$")
    assert "<math" not in markdown("It costs $5 or $6.")


def test_a_precision_is_written_plainly():
    with pm.Model() as model:
        pm.Normal("x", 0, tau=0.4 * pm.Gamma("t", 2, 1))
    assert "sigma=1 / sqrt(0.4 * t)" in described(model)


@pytest.mark.slow
def test_a_wrong_conditional_is_drawn_beside_the_models():
    with pm.Model() as model:
        pm.Normal("b", pm.Normal("a"))
    result = bt.check(model, {"a": lambda b: stats.norm(b / 2, 0.5)}, sample=False)
    peaks = [line.get_ydata().max() for line in result.plot().axes[0].lines]
    assert peaks == pytest.approx(stats.norm.pdf(0, 0, [0.5, 0.5**0.5]), rel=0.01)
    assert "<img" in result._repr_html_()
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_wrong_mean_is_not_blamed_on_the_covariance(tmp_path):
    draws = {"x": np.random.default_rng(0).normal(size=(4, 5000, 2))}
    result = bt.check(None, {"x": stats.multivariate_normal([1, -1])}, draws=draws)
    assert result.verdict == "disagree"
    assert "Every cell is within the limit" in result.save(tmp_path).read_text("utf-8")


KEY = """
import pymc as pm
from scipy import stats

with pm.Model() as model:
    pm.Normal("b", pm.Normal("a"))
    pm.Normal("y", pm.Normal("c"), observed=1.0)
"""
ANSWER = """
from scipy import stats

claim = {("a", "b"): stats.multivariate_normal([0, 0], [[1, 1], [1, 2]])}
claim["c"] = stats.norm(0.5, 0.5**0.5)
log_evidence = stats.norm.logpdf(1, 0, 2**0.5)
"""


@pytest.mark.slow
def test_each_part_has_its_own_mark(cli, tmp_path):
    answers = {
        "right": ANSWER,
        "wrong_c": f"{ANSWER}claim['c'] = stats.norm(0.9, 0.6)",
        "no_evidence": f"{ANSWER}del log_evidence",
        "marginals": f"{ANSWER}claim = dict(a=stats.norm(), b=stats.norm(0, 2**0.5), c=claim['c'])",
    }
    write(tmp_path, key=KEY + ANSWER, **answers)
    cli("check", *(f"{name}.py" for name in answers), "--model", "key.py", "--quick")
    with (tmp_path / "report" / "marks.csv").open(encoding="utf-8") as file:
        columns = ("verdict", "part: (a, b)", "part: c", "part: log evidence")
        assert [[row[x] for x in columns] for row in csv.DictReader(file)] == [
            ["agree", "agree", "agree", "agree"],
            ["disagree", "agree", "disagree", "agree"],
            ["inconclusive", "agree", "agree", "missing"],
            ["inconclusive", "missing", "agree", "agree"],
        ]


def test_an_aligned_derivation_has_a_row_for_each_line():
    assert markdown(r"$$\begin{aligned} a &= b \\ &= c \end{aligned}$$").count("<mtr") == 2


@pytest.mark.slow
def test_a_quick_run_does_not_loosen_an_approximation(cli, tmp_path):
    folder = write(tmp_path / "own", a=MODE)
    assert cli("run", folder, "--quick", "--set", "slip=0.05").returncode == 1
