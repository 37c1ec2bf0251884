"""Models as people really write them: in integers, uncentred, labelled, improper, unnormalised."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from scipy import stats

import bayestwin as bt
from bayestwin.comparisons.backends.pymc.density import PyMCDensity
from bayestwin.comparisons.draws.bridge import bridge
from bayestwin.comparisons.draws.chains import Draws

COARSE = {"mean_resolution": 0.1, "variance_resolution": 0.2}
UNIT = {"x": stats.norm()}


def prior(family, *parameters, name="x", coords=None, **options):
    with pm.Model(coords=coords) as model:
        family(name, *parameters, **options)
    return model


def verdict(model, claim, **options):
    return bt.check(model, claim, sample=False, **options).verdict


@pytest.mark.parametrize(("a", "b"), [(3, 0.5), (127, 3)])
def test_small_literals_lose_no_digits(a, b):
    y = [3, 5, 4]
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("r", a, b), observed=y)
    right = stats.gamma(a + 12, scale=1 / (b + 3))
    evidence = (
        stats.gamma.logpdf(4, a, scale=1 / b) + stats.poisson.logpmf(y, 4).sum() - right.logpdf(4)
    )
    assert verdict(model, {"r": right}, log_evidence=evidence) == "agree"
    assert verdict(model, {"r": right}, log_evidence=evidence + 1e-5) == "disagree"


@pytest.mark.slow
@pytest.mark.both_pymcs
def test_single_precision_is_held_to_its_own_digits():
    y = np.random.default_rng(0).normal(3.3, 0.7, 200)
    with pytensor.config.change_flags(floatX="float32"):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu", 0.1, 2.3), 0.7, observed=y)
        precision = 200 / 0.49 + 2.3**-2
        mean, sd = (y.sum() / 0.49 + 0.1 / 2.3**2) / precision, precision**-0.5
        bt.assert_agrees(model, {"mu": stats.norm(mean, sd)}, **COARSE)
        assert verdict(model, {"mu": stats.norm(mean + 0.01 * sd, sd)}) == "disagree"


@pytest.mark.parametrize(("a", "trials"), [(0.2, 10), (0.1, 0)])
def test_digits_lost_at_a_bound_accuse_nobody(a, trials):
    with pm.Model() as model:
        p = pm.Beta("p", a, a)
        if trials:
            pm.Binomial("k", trials, p, observed=trials)
    claim = {"p": stats.beta(a + trials, a)}
    assert "lose its digits at a bound" in bt.assert_agrees(model, claim).checks[-1].detail
    assert verdict(model, {"p": stats.beta(a + trials, 1.01 * a)}) == "disagree"


@pytest.mark.parametrize("alpha", [-3, 4, 20])
def test_digits_lost_in_a_tail_accuse_nobody(alpha):
    model = prior(lambda name: pm.SkewNormal(name, alpha=alpha, mu=-0.8, sigma=1.6))
    assert verdict(model, {"x": stats.skewnorm(alpha, -0.8, 1.6)}) == "agree"
    assert verdict(model, {"x": stats.skewnorm(alpha, -0.8, 1.601)}) == "disagree"


@pytest.mark.slow
def test_a_term_is_not_taken_to_be_normalised():
    with pm.Model() as model:
        path = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
        pm.ICAR("z", W=path, sigma=pm.Gamma("s", 30, 30))
    # Given s, z is Gaussian with a precision whose determinant falls as s⁻⁴.
    exact = bt.derive(model).distribution("s")
    assert (exact.mean(), exact.var()) == pytest.approx((32 / 30, 32 / 900))
    for shape in (30, 32):
        assert verdict(model, {"s": stats.gamma(shape, scale=1 / 30)}) == "inconclusive"
    draws = {k: v.reshape(4, -1, *v.shape[1:]) for k, v in bt.derive(model).sample(4000).items()}
    for shape, wanted in ((32, "agree"), (30, "disagree")):
        assert (
            bt.check(model, {"s": stats.gamma(shape, scale=1 / 30)}, draws=draws).verdict == wanted
        )


@pytest.mark.filterwarnings("ignore")
def test_imputed_multivariate_data():
    with pm.Model() as model:
        mean = pm.Normal("mu") * np.ones(2)
        pm.MvNormal("y", mean, np.array([[1, 0.8], [0.8, 1]]), observed=np.array([1, np.nan]))
    assert verdict(model, {"mu": stats.norm(0.5, 0.5**0.5)}) == "agree"
    assert verdict(model, {"mu": stats.norm(0.5, 0.5)}) == "disagree"


def test_an_angle_has_the_evidence_of_one_turn():
    with pm.Model() as model:
        pm.VonMises("angle", 0, 0.5)
        pm.Deterministic("size", pt.exp(pm.Normal("x")))
    rng = np.random.default_rng(0)
    draws = {"angle": rng.vonmises(0, 0.5, (4, 3000)), "x": rng.standard_normal((4, 3000))}
    for evidence, status in ((0.0, "pass"), (0.079, "fail")):
        result = bt.check(model, {"size": stats.lognorm(1)}, draws=draws, log_evidence=evidence)
        assert result.to_frame().status["log evidence"] == status
    estimate = bridge(PyMCDensity(model), Draws(draws), rng)
    assert abs(estimate.value) < 4 * estimate.error < 0.079


@pytest.mark.slow
@pytest.mark.both_pymcs
@pytest.mark.filterwarnings("ignore")
def test_labelled_tensors():
    import pymc.dims as pmd

    with pm.Model(coords={"g": ["a", "b"]}) as model:
        x = pmd.Normal("x", 0, 1, dims="g")
        pmd.Deterministic("total", x.sum("g"))
        pmd.Normal("y", x, 1, observed=pmd.as_xtensor(np.array([2.0, -4.0]), dims=("g",)))
    bt.assert_agrees(model, {"x": stats.norm([1, -2], 0.5**0.5), "total": stats.norm(-1)}, **COARSE)


@pytest.mark.slow
def test_what_is_not_claimed_does_not_get_in_the_way():
    with pm.Model() as model:
        pm.Flat("unused")
        pm.Deterministic("sometimes_nan", pt.log(pm.Normal("x")))
    result = bt.assert_agrees(model, UNIT, **COARSE)
    bt.assert_agrees(model, UNIT, draws=result.draws, **COARSE)
    with pytest.raises(ValueError, match="'sometimes_nan' is NaN or infinite at some draws"):
        bt.check(model, {"sometimes_nan": stats.norm()})


def test_minibatches_are_refused():
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("x"), observed=pm.Minibatch(np.ones(50), batch_size=5), total_size=50
        )
    with pytest.raises(ValueError, match="uses minibatches"):
        bt.check(model, UNIT)


def test_a_likelihood_with_no_gradient():
    @wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def likelihood(x):
        return np.asarray(-(x**2) / 2)

    with pm.Model() as model:
        pm.Potential("y", likelihood(pm.Normal("x")))
    right = stats.norm(0, 0.5**0.5)
    result = bt.assert_agrees(model, {"x": right}, **COARSE)
    assert result.to_frame().detail["sampler"].startswith("exact draws")
    bt.assert_agrees(model, {"x": right}, draws={"x": right.rvs((4, 3000), 0)}, **COARSE)
