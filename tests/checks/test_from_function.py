"""A plain log density goes wherever a PyMC model does."""

import numpy as np
import pytest
from scipy import stats

import bayestwin as bt

QUICK = {"mean_resolution": 0.1, "variance_resolution": 0.2}
POSITIVE = {"rate": (0, np.inf)}


def model_of(y, shape, prior_rate):
    def logp(rate):
        return (shape + y.sum() - 1) * np.log(rate) - (prior_rate + len(y)) * rate

    return bt.from_function(logp, {"rate": ()}, POSITIVE)


def claim_of(y, shape, prior_rate):
    return {"rate": stats.gamma(shape + y.sum(), scale=1 / (prior_rate + len(y)))}


EXAMPLE = {"y": np.array([3, 5, 4]), "shape": 2.0, "prior_rate": 1.0}


def test_check(tmp_path):
    result = bt.assert_agrees(model_of(**EXAMPLE), claim_of(**EXAMPLE), **QUICK)
    assert "prior_rate + len(y)" in result.save(tmp_path).read_text("utf-8")
    wrong = bt.check(model_of(**EXAMPLE), {"rate": stats.gamma(14, scale=4)}, sample=False)
    assert (wrong.cause, "rate used as a scale" in wrong.hints[0]) == ("mismatch", True)


def test_derive_with_every_kind_of_bound():
    def logp(w, p, below):
        return -((w - [1, 2]) ** 2).sum() / 2 + np.log(p - 1) + 2 * np.log(3 - p) + 2 * below

    model = bt.from_function(
        logp, {"w": 2, "p": (), "below": ()}, {"p": (1, 3), "below": (None, 4)}
    )
    exact = bt.derive(model)
    assert exact.summary()["mean"].to_numpy() == pytest.approx([1, 2, 1.8, 3.5], abs=exact.error)
    assert exact.log_normaliser == pytest.approx(np.log(2 * np.pi * 4 / 3 / 2) + 8, abs=exact.error)
    positions = np.array([[0.3, -1.2, 0.8, -0.4]])
    assert model.positions(model.values(positions)) == pytest.approx(positions)


@pytest.mark.parametrize(("scale", "verdict"), [(1, "agree"), (1.3, "disagree")])
def test_a_marginal_that_cannot_be_derived_is_judged_by_metropolis_chains(scale, verdict):
    def logp(x):
        return -5 * np.log1p(x @ x / 6)

    model = bt.from_function(logp, {"x": (4,)})
    result = bt.check(
        model, {"x[0]": stats.t(6, 0, scale)}, mean_resolution=0.2, variance_resolution=0.4
    )
    assert (result.verdict, result.to_frame().detail["sampler"]) == (
        verdict,
        "many Metropolis chains",
    )


def test_check_formula():
    result = bt.check_formula(model_of, claim_of, EXAMPLE, trials=4)
    assert result.verdict == "agree", result
    wrong = bt.check_formula(model_of, lambda y, **s: claim_of(y + 1, **s), EXAMPLE, trials=2)
    assert wrong.cause == "mismatch"


@pytest.mark.parametrize(("jacobian", "verdict"), [(0, "agree"), (-4, "disagree")])
def test_check_sampler(jacobian, verdict):
    def by_a_table(target, draws, rng):
        x = np.linspace(-2, 4, 601)
        weights = np.exp(target.logp(x[:, None]) + jacobian * x)
        assert target.grad([1.0]) == pytest.approx([14 - 4 * np.e])
        size = (4, draws, 1)
        return rng.choice(x, size, p=weights / weights.sum()) + rng.uniform(-0.005, 0.005, size)

    assert bt.check_sampler(by_a_table, model_of(**EXAMPLE)).verdict == verdict


def test_round_off_inside_the_function_accuses_nobody():
    y = 1e6 + np.array([0.3, -0.2, 0.5])
    model = bt.from_function(
        lambda x: -(y @ y - 2 * (x + 1e6) * y.sum() + 3 * (x + 1e6) ** 2) / 2, {"x": ()}
    )
    assert bt.check(model, {"x": stats.norm(0.2, 3**-0.5)}, sample=False).verdict == "agree"
    assert bt.check(model, {"x": stats.norm(0.9, 3**-0.5)}, sample=False).verdict == "disagree"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, {"x": ()}), "logp is a int"),
        ((np.sum, ["x"]), "shapes must be a dict"),
        ((np.sum, {"x": (0,)}), r"shapes has 'x': \(0,\)"),
        ((lambda x: x, {"x": (2,)}), "one real number.*Return the sum"),
        ((lambda y: y, {"x": ()}), "raised TypeError.* as a keyword"),
        ((lambda x: x, {"x": ()}, {"y": (0, 1)}), "with keys from: x"),
        ((lambda x: x, {"x": ()}, {"x": (1, 0)}), "low below high"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        bt.from_function(*arguments)
