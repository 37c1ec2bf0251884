"""A page shows where a claim went wrong, and a rounded answer is told from a wrong one."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from matplotlib.colors import to_rgb
from pygments.styles import get_style_by_name
from pygments.token import Generic
from scipy import stats

import bayestwin as bt
from bayestwin.comparisons.exhibits import Note
from bayestwin.comparisons.explain.rounding import rounded_numbers
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.lessons.tools import COARSE
from bayestwin.reports import comparison, markup
from bayestwin.reports.heat_map import heat_map
from bayestwin.reports.sections import section

# The posterior of `pair`, whose precision is [[3, 1], [1, 2]].
MEAN, COVARIANCE = np.array([0.413, 0.161]), np.array([[0.4, -0.2], [-0.2, 0.6]])


@cache
def model_of(name):
    with pm.Model() as model:
        if name == "rate":  # Gamma(14, rate 3.5)
            pm.Poisson("y", pm.Gamma("rate", 2, 0.5), observed=[3, 5, 4])
        elif name == "mu":  # Mean 5/6, variance 1/3
            pm.Normal("y", pm.Normal("mu"), 1, observed=[1.0, 1.5])
        else:
            pair = pm.Normal("pair", shape=2)
            pm.Normal("y", np.array([[1.0, 1], [1, 0]]) @ pair, 1, observed=[0.735, 0.665])
    return model


@pytest.mark.parametrize(
    ("name", "claim", "count"),
    [
        ("rate", stats.gamma(14, scale=0.29), 1),
        ("rate", stats.gamma(14, scale=0.28), 0),  # Close, but not rounded.
        ("rate", stats.gamma(13, scale=0.29), 0),  # Wrong as well.
        ("rate", stats.norm(4, 1.07), 0),  # The right moments in the wrong family.
        ("mu", stats.norm(0.83, 0.33**0.5), 2),
        ("mu", stats.norm(0.83, 0.33), 0),  # A variance for an sd.
        ("pair", stats.multivariate_normal(MEAN.round(2), COVARIANCE), 2),
        ("pair", stats.multivariate_normal(MEAN.round(2), np.diag([0.4, 0.6])), 0),
    ],
)
def test_only_the_right_numbers_rounded_are_called_rounded(name, claim, count):
    outcome = bt.check(model_of(name), {name: claim}, sample=False)._outcome
    assert outcome.cause == "mismatch"
    assert len(rounded_numbers(outcome.entries, outcome.checks, outcome.derived)) == count


@pytest.mark.parametrize(("shift", "count"), [(0, 1), (0.02, 0)])
def test_a_log_evidence_may_be_rounded_too(shift, count):
    evidence = stats.multivariate_normal([0, 0], np.eye(2) + 1).logpdf([1, 1.5]).round(2) + shift
    claim = {"mu": stats.norm(5 / 6, 3**-0.5)}
    outcome = bt.check(model_of("mu"), claim, log_evidence=evidence, sample=False)._outcome
    assert len(rounded_numbers(outcome.entries, outcome.checks, None)) == count


def test_the_derived_posterior_is_drawn_beside_the_number_that_is_most_wrong():
    claim = stats.multivariate_normal(MEAN + np.array([0, 1]), COVARIANCE)
    outcome = bt.check(model_of("pair"), {"pair": claim}, sample=False)._outcome
    picture, table = comparison.without_draws(outcome.entries, outcome.derived, "your")
    assert table.rows[1] == ["pair[1]", pytest.approx(MEAN[1] + 1), pytest.approx(0.6**0.5)]
    yours, derived = picture.panels[0].layers
    assert picture.panels[0].x_label == "pair[1]"
    assert derived.y == pytest.approx(stats.norm.pdf(derived.x, MEAN[1], 0.6**0.5))
    assert yours.y == pytest.approx(stats.norm.pdf(yours.x, MEAN[1] + 1, 0.6**0.5))


@pytest.mark.parametrize(("size", "sd"), [(3, 1.0), (3, 0.8), (12, 1.2)])
def test_the_heat_map_gives_the_value_of_its_worst_cell(size, sd):
    x = np.random.default_rng(0).normal(size=(4, 2000, size))
    x[..., 1] *= sd
    sampling = bt.check(None, {"x": stats.norm()}, draws={"x": x}, **COARSE)._outcome.sampling
    plot = heat_map(sampling, "your", {})
    axes, worst = plot.figure.axes[0], f"{sampling.covariance_deviations[1, 1]:+.3g}"
    marks = " ".join([axes.get_title(), *(text.get_text() for text in axes.texts)])
    assert (f"{worst}, for the variance of x[1]" in plot.caption, worst in marks) == (sd != 1,) * 2


def test_the_number_that_failed_is_among_the_few_that_are_shown():
    x = np.random.default_rng(0).normal(size=(4, 2000, 20)) + 0.5 * (np.arange(20) == 13)
    result = bt.check(None, {"x": stats.norm()}, draws={"x": x}, **COARSE)
    page = section(result._outcome, diagnostics=False).html
    assert '<th scope="row">x[13]</th>' in page
    assert "density against x[13]" in page
    assert "It shows 2 of the 20 marginals" in page


def test_backticks_become_code_and_a_file_beside_the_page_a_link(tmp_path):
    class WithFile(bt.Result):
        def _files(self):
            return {"a #1.csv": b""}

    note = Note("See `a #1.csv`, `<b>` and `other.csv`.")
    result = WithFile(Outcome("x", Settings(), exhibits=[note]), "")
    linked = '<a href="{}a%20%231.csv"><code>a #1.csv</code></a>, <code>&lt;b&gt;</code> and <code>'
    assert linked.format("") in result.save(tmp_path / "one").read_text("utf-8")
    page = bt.report({"p": result, "q": result}, tmp_path / "two").read_text("utf-8")
    assert all(linked.format(folder) in page for folder in ("p/", "q/"))


def test_every_colour_of_code_has_enough_contrast():
    def luminance(colour):  # As the Web Content Accessibility Guidelines define it.
        rgb = np.array(to_rgb(f"#{colour}"))
        linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    style = get_style_by_name(markup.CODE_STYLE)
    colours = [own["color"] for token, own in style if own["color"] and token not in Generic]
    assert luminance("f5f7f9") / max(map(luminance, colours)) >= 4.5
