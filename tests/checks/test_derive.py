"""`derive`: against hand-written answers and independent quadratures, and its refusals."""

import json
import runpy

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayestwin as bt
from generator import derivation_error, trial
from generator.families import FAMILIES
from generator.references import REFERENCES, near_a_family, true_error

QUICK = {"mean_resolution": 0.1, "variance_resolution": 0.2}


def poisson():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.5), observed=[3, 5, 4])
    return model


def test_a_named_family():
    exact = bt.derive(poisson())
    assert str(exact).startswith("rate | y ~ Gamma(shape=14, rate=3.5)\n")
    assert exact.distribution("rate").cdf(4) == pytest.approx(stats.gamma.cdf(14, 14))
    assert exact.summary().loc["rate", "mean"] == pytest.approx(4)
    assert bt.check(poisson(), exact, log_evidence=exact.log_evidence, sample=False)


Y = np.array([0.4, 2.2, 1.3])
CONJUGATE = {
    "Beta(a=9, b=9)": lambda: pm.NegativeBinomial(
        "y", n=3.5, p=pm.Beta("x", 2, 3), observed=[1, 5]
    ),
    "Beta(a=4, b=4)": lambda: pm.Bernoulli("y", pm.Beta("x", 2, 3), observed=[1, 0, 1]),
    "Beta(a=3, b=2)": lambda: pm.Bernoulli("y", pm.Uniform("x"), observed=[1, 0, 1]),
    "Dirichlet(alpha=[2, 2, 5])": lambda: pm.Categorical(
        "y", pm.Dirichlet("x", [1, 2, 3]), observed=[0, 2, 2]
    ),
    "Gamma(shape=8, rate=6.9)": lambda: pm.Gamma("y", 2, pm.Gamma("x", 2, 3), observed=Y),
    "Gamma(shape=3.5, rate=6.345)": lambda: pm.Normal("y", 0, tau=pm.Gamma("x", 2, 3), observed=Y),
    "Gamma(shape=5, rate=6.9)": lambda: pm.Laplace("y", 0, 1 / pm.Gamma("x", 2, 3), observed=Y),
    "Gamma(shape=5, rate=9.69)": lambda: pm.Weibull(
        "y", 2, pm.Gamma("x", 2, 3) ** -0.5, observed=Y
    ),
    "Gamma(shape=4, rate=3.9)": lambda: pm.Exponential("y", pm.HalfFlat("x"), observed=Y),
    "InverseGamma(shape=8, scale=6.9)": lambda: pm.Gamma(
        "y", 2, 1 / pm.InverseGamma("x", 2, 3), observed=Y
    ),
    "LogNormal(mu=1, sigma=2)": lambda: pm.Normal(
        "y", pm.math.log(pm.LogNormal("x", 0, 8**0.5)), 8**0.5, observed=2
    ),
    "VonMises(mu=0.927295, kappa=5)": lambda: pm.VonMises(
        "y", pm.VonMises("x", 0, 3), 4, observed=np.pi / 2
    ),
    "Normal(mean=1.3, sd=1)": lambda: pm.Normal("y", pm.Flat("x"), 3**0.5, observed=Y),
    "Normal(mean=0.5, sd=0.707107)": lambda: pm.LogNormal("y", pm.Normal("x"), 1, observed=np.e),
}


@pytest.mark.parametrize("formula", CONJUGATE)
def test_conjugate_pairs(formula):
    with pm.Model() as model:
        CONJUGATE[formula]()
    exact = bt.derive(model)
    assert list(exact.formulas.values()) == [f"x | y ~ {formula}"]
    assert (exact.log_evidence is None) == ("Flat" in str(model["x"].owner.op.name).title())


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "family"), list(enumerate(FAMILIES)))
def test_the_generated_families(seed, family):
    error, allowed = derivation_error(trial(seed, family))
    assert error <= allowed < 1e-2


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCES)
def test_against_an_independent_quadrature(name):
    model, reference = REFERENCES[name]()
    exact = bt.derive(model)
    assert true_error(exact, reference) <= exact.moment_error < 1e-5
    assert exact.moment_error <= exact.error, "which also covers the quantiles"


@pytest.mark.slow
def test_exact_draws_pass_the_models_own_identities():
    model = REFERENCES["eight schools, centred"]()[0]
    draws = {k: v.reshape(4, -1, *v.shape[1:]) for k, v in bt.derive(model).sample(8000, 1).items()}
    bt.assert_agrees(model, draws=draws)
    assert bt.check(model, draws=draws | {"tau": 1.3 * draws["tau"]}).cause == "sampler"


@pytest.mark.parametrize("seed", [0, 4, 8])  # Each family once, and each flaw.
def test_a_model_near_a_family_is_not_given_it(seed):
    near, conjugate = near_a_family(seed)
    assert bt.derive(conjugate).formulas
    assert not bt.derive(near).formulas


@pytest.mark.slow
def test_each_row_of_a_transition_matrix_is_a_dirichlet():
    states = np.array([0, 0, 1, 2, 2, 2, 0, 1])
    with pm.Model() as model:
        moves = pm.Dirichlet("P", [1, 2, 3], shape=(3, 3))
        pm.Categorical("y", moves[states[:-1]], observed=states[1:])
    exact, alpha = bt.derive(model), np.array([[2, 4, 3], [1, 2, 4], [2, 2, 5]])
    assert str(exact).startswith("P | y ~ Dirichlet(alpha=[[2, 4, 3], [1, 2, 4], [2, 2, 5]])")
    assert exact.summary()["mean"].to_numpy() == pytest.approx((alpha.T / alpha.sum(1)).T.ravel())
    assert exact.distribution("P")[2].alpha == pytest.approx(alpha[2])
    assert bt.check(model, draws={"P": exact.sample(8000)["P"].reshape(4, -1, 3, 3)}, **QUICK)


@pytest.mark.filterwarnings("ignore:.*missing values")
def test_what_is_observed_beside_a_missing_value_is_a_constant():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sd"), observed=np.array([1, np.nan, 2, 4]))
    summary = bt.derive(model).summary()
    assert summary.loc["y[2]"].to_numpy() == pytest.approx([2, 0, 2, 2, 2])
    assert summary.loc["y[1]", "mean"] == pytest.approx(summary.loc["mu", "mean"])


def test_a_seed_gives_the_same_draws_however_round_off_falls():
    def draws(sd):
        with pm.Model() as model:
            pm.Normal("x", 0, sd, shape=4)
        return bt.derive(model).sample(5)["x"]

    assert draws(1.0) == pytest.approx(draws(1 + 1e-12))


@pytest.mark.slow
def test_round_off_far_down_a_tail_is_not_taken_for_a_peak():
    """Near a = b = e³⁵ the beta-binomial's terms cancel to a density far above the real peak."""
    hits = np.array([0, 0, 1, 1, 2, 2, 3, 4, 4, 5, 6, 9, 1, 0, 7, 3])
    with pm.Model() as model:
        shapes = pm.HalfFlat("shapes", shape=2)
        pm.Potential("prior", -2.5 * pm.math.log(shapes.sum()))
        pm.Deterministic("share", shapes[0] / shapes.sum())
        pm.BetaBinomial("y", n=20, alpha=shapes[0], beta=shapes[1], observed=hits)
    logit, log_size = np.meshgrid(np.linspace(-6, 3, 300), np.linspace(-6, 22, 400))
    share, size = special.expit(logit), np.exp(log_size)
    given = stats.betabinom(20, share * size, (1 - share) * size)
    weights = given.pmf(hits[:, None, None]).prod(axis=0) * share * (1 - share) * size**-0.5
    summary = bt.derive(model).summary()
    assert summary.loc["share", "mean"] == pytest.approx(np.average(share, weights=weights))
    assert np.isnan(summary.loc["shapes[0]", "mean"])


def test_counts_with_a_fixed_total_are_enumerated():
    with pm.Model() as model:
        pm.Poisson("y", 1 + pm.Multinomial("n", 5, [0.2, 0.3, 0.5])[0], observed=4)
    weights = stats.binom.pmf(range(6), 5, 0.2) * stats.poisson.pmf(4, range(1, 7))
    assert bt.derive(model).log_evidence == pytest.approx(np.log(weights.sum()))


def test_a_count_whose_range_depends_on_another_is_enumerated():
    with pm.Model() as model:
        pm.Poisson("y", 1 + pm.Binomial("k", pm.DiscreteUniform("n", 1, 6), 0.4), observed=4)
    n, k = np.arange(1, 7)[:, None], np.arange(7)
    weights = stats.binom.pmf(k, n, 0.4) / 6 * stats.poisson.pmf(4, 1 + k)
    assert bt.derive(model).log_evidence == pytest.approx(np.log(weights.sum()))


def test_each_discrete_marginal_of_a_vector_is_compared_with_its_own():
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("z", [0.2, 0.7]).sum(), 1, observed=2)
    joint = np.outer([0.8, 0.2], [0.3, 0.7]) * stats.norm.pdf(2, [[0, 1], [1, 2]])
    chances = np.array([joint[1].sum(), joint[:, 1].sum()]) / joint.sum()
    bt.assert_agrees(model, {"z": stats.bernoulli(chances)}, sample=False)
    assert bt.check(model, {"z": stats.bernoulli(chances[::-1])}, sample=False).cause == "mismatch"


def positive(name, mean):
    """A normal prior that is cut off at 0, and not normalised."""
    return pm.Normal(name, mean, transform=pm.distributions.transforms.log, initval=1)


@pytest.mark.slow
def test_the_evidence_is_divided_by_the_mass_of_a_prior_with_grandparents():
    with pm.Model() as model:
        positive("x", pm.Normal("parent", pm.Normal("grandparent")))
        pm.Normal("y", pm.Normal("other"), observed=0.5)
    exact = bt.derive(model)
    assert exact.log_evidence == pytest.approx(stats.norm.logpdf(0.5, 0, 2**0.5), abs=exact.error)


def test_bridge_sampling_divides_by_the_priors_mass_too():
    with pm.Model() as model:
        x = positive("x", 0)
        pm.Normal("y", pm.Normal("w", x) - x, observed=0.5)
    rng, evidence = np.random.default_rng(0), stats.norm.logpdf(0.5, 0, 2**0.5)
    x = np.abs(rng.normal(size=(4, 1000)))
    draws = {"x": x, "w": rng.normal(x + 0.25, 0.5**0.5)}
    result = bt.check(model, {"x": stats.halfnorm()}, draws=draws, log_evidence=evidence)
    assert result.to_frame().status["log evidence by bridge sampling"] == "pass"


def test_both_modes_are_found():
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("mu", 2, 10)), 0.1, observed=[3, 3.1, 2.9])
    assert bt.derive(model).distribution("mu").cdf(0) == pytest.approx(1 / (1 + np.exp(0.12)), 1e-4)


def test_the_marginal_and_the_draws_of_a_gaussian_block_over_a_grid():
    with pm.Model() as model:
        variance = pm.Gamma("variance", 3, 0.5)
        pm.Potential("keeps x in the model", 0 * pm.Normal("x", 1, variance**0.5))
        pm.Potential("tilt", pm.math.log(1 + variance))
    exact, points = bt.derive(model), np.array([-3, 0.2, 1.5, 6])
    # The tilt makes the variance a mixture of two gammas, in the ratio of 1 to the first's mean.
    shapes, shares = np.array([3, 4]), np.array([1, 6]) / 7
    grid = np.linspace(0, 150, 30_001)[1:, None]
    weights = stats.gamma.pdf(grid, shapes, scale=2) @ shares * grid[0]
    wanted = weights @ stats.norm.pdf(points, 1, grid**0.5)
    assert exact.distribution("x").pdf(points) == pytest.approx(wanted, rel=1e-4)
    drawn = exact.sample(20_000)["variance"]
    levels = stats.gamma.cdf(drawn[:, None], shapes, scale=2) @ shares
    assert stats.kstest(levels, "uniform").pvalue > 1e-4
    assert stats.binomtest((np.abs(levels - 0.5) > 0.495).sum(), len(levels), 0.01).pvalue > 1e-4


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pm.StudentT("w", 4, shape=40), "no exact route: w are not Gaussian"),
        (
            lambda: pm.Normal("y", pm.Flat("a") + pm.Flat("b"), observed=1),
            "is improper: along b,",
        ),
        (
            lambda: pm.Bernoulli("y", logit_p=pm.Flat("a"), observed=[1, 1]),
            "is improper: along a,",
        ),
        (lambda: pm.Normal("y", 0, pm.HalfFlat("s"), observed=1.0), "improper"),
        (lambda: pm.Normal("w", shape=5000), "too large to derive: w"),
        (
            lambda: pm.Normal("y", pm.Bernoulli("z", 0.5, shape=40), observed=np.ones(40)),
            "z can take",
        ),
    ],
)
def test_refusals(build, message):
    with pm.Model() as model:
        build()
    with pytest.raises(ValueError, match=message):
        bt.derive(model)


@pytest.mark.parametrize(("spread", "verdict"), [(1, "inconclusive"), (1.2, "disagree")])
def test_with_no_route_draws_can_only_be_convicted(spread, verdict):
    with pm.Model() as model:
        pm.Potential("nothing", 0 * pm.Logistic("w", shape=40).sum())
    draws = {"w": spread * np.random.default_rng(0).logistic(size=(4, 1000, 40))}
    assert bt.check(model, draws=draws, **QUICK).verdict == verdict


def test_a_mismatch_gives_the_right_answer(tmp_path):
    result = bt.check(poisson(), {"rate": stats.gamma(9)}, sample=False)
    assert "Gamma(shape=14, rate=3.5)" in result.hints[-1]
    assert "derived from its density" in result.save(tmp_path).read_text("utf-8")


def test_the_command(cli, browse, root, tmp_path):
    done = cli("derive", root / "examples" / "beta_binomial.py")
    assert (done.returncode, "~ Beta(a=" in done.stdout) == (0, True), done.stderr
    (case,) = json.loads((tmp_path / "report" / "results.json").read_bytes())["cases"]
    assert case["derived"]["summary"][0]["mean"] == pytest.approx(
        runpy.run_path(root / "examples" / "beta_binomial.py")["claim"]["p"].mean()
    )
    assert browse(tmp_path / "report" / "index.html", 390).faults == []
    (tmp_path / "wide.py").write_text(
        "import pymc as pm\nwith pm.Model() as model: pm.Cauchy('w', 0, 1, shape=90)"
    )
    done = cli("derive", "wide.py")
    assert (done.returncode, "no exact route: w" in done.stderr) == (2, True)
    assert "Beta" in (tmp_path / "report" / "index.html").read_text("utf-8")


def test_the_limit_on_time_holds_for_quantiles_that_are_asked_for_later():
    with pm.Model() as model:
        pm.StudentT("y", 3, mu=pm.Normal("mu"), observed=[0.3, 2.0])
    exact = bt.derive(model)
    exact._seconds = 0
    with pytest.raises(ValueError, match="stopped at max_seconds"):
        exact.summary()
