"""Right claims and ordinary models, which must be neither accused nor refused."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import sparse, stats

import bayestwin as bt
from bayestwin.comparisons.backends.pymc.state import interpreted
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.draws.sampler import MOST_SAMPLED

QUICK = {"mean_resolution": 0.1, "variance_resolution": 0.2}
Y = np.array([0.3, -1.2, 0.8, 2.2, 1.1, 3.4])


def poisson():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.5), observed=[3, 5, 4])
    return model, {"rate": stats.gamma(14, scale=1 / 3.5)}


def test_a_list_of_von_mises():
    with pm.Model() as model:
        pm.VonMises("x", [3.0, -1], [2.0, 5])
    draws = {"x": np.random.default_rng(0).vonmises([3, -1], [2, 5], (4, 3000, 2))}
    for kappa, verdict in ((5, "agree"), (5.1, "disagree")):
        claim = {"x": [stats.vonmises(2, 3), stats.vonmises(kappa, -1)]}
        assert bt.check(model, claim, draws=draws, **QUICK).verdict == verdict


@pytest.mark.slow
def test_a_list_of_dirichlets():
    alpha = np.array([[1.0, 2, 3], [4, 2, 2]])
    with pm.Model() as model:
        pm.Dirichlet("p", alpha)
    rng = np.random.default_rng(0)
    draws = {"p": np.stack([rng.dirichlet(row, (4, 3000)) for row in alpha], axis=2)}
    assert bt.check(model, {"p": list(map(stats.dirichlet, alpha))}, draws=draws, **QUICK)
    assert bt.check(model, {"p": list(map(stats.dirichlet, alpha + 0.01))}, sample=False).cause


def test_a_poisson_binomial_is_one_variable():
    chances = [0.2, 0.5, 0.9]
    with pm.Model() as model:
        pm.Deterministic("total", pm.Bernoulli("z", chances).sum())
    assert bt.check(model, {"total": stats.poisson_binom(chances)}, sample=False)
    assert bt.check(model, {"total": stats.poisson_binom([0.2, 0.5, 0.8])}, sample=False).cause


def test_with_no_model_labels_give_no_order():
    values = np.random.default_rng(0).normal([0, 5, 10], 1, (4, 3000, 3))
    draws = xr.Dataset({"x": (("chain", "draw", "site"), values)}, {"site": [2, 0, 1]})
    assert bt.check(None, {"x": stats.norm([0, 5, 10])}, draws=draws, **QUICK)


def test_a_table_of_fractions_is_refused():
    table = stats.rv_discrete(values=(np.arange(5) / 4, np.full(5, 0.2)))
    draws = {"x": np.random.default_rng(0).integers(5, size=(4, 3000)) / 4}
    with pytest.raises(ValueError, match="not all whole numbers"):
        bt.check(None, {"x": table}, draws=draws)


def test_an_estimated_evidence():
    model, right = poisson()[0], bt.derive(poisson()[0]).log_evidence

    def check(shift, **error):
        return bt.check(model, log_evidence=right + shift, sample=False, **error)

    assert "log_evidence_error" in check(-0.008).hints[-1]
    assert "log_evidence_error" not in str(
        check(-80.3).hints + check(0.1, log_evidence_error=0.01).hints
    )
    assert check(-0.008, log_evidence_error=0.01)
    assert check(-0.08, log_evidence_error=0.01).cause == "mismatch"
    with pytest.raises(ValueError, match="log_evidence_error is -1"):
        check(0, log_evidence_error=-1)


@pytest.mark.parametrize(("length", "jitter"), [(1, 1e-6), (1, 0), (1.001, 1e-6)])
def test_pymcs_jitter_is_named_only_if_it_is_the_whole_difference(length, jitter):
    x = np.linspace(0, 5, 6)[:, None]
    with pm.Model() as model:
        process = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, 1.0))
        process.marginal_likelihood("y", x, Y, sigma=0.1, jitter=jitter)
        process.conditional("f", np.array([[0.5], [2.2]]), jitter=jitter)
    points = np.append(x, [0.5, 2.2])
    kernel = np.exp(-(np.subtract.outer(points, points) ** 2) / 2 / length**2)
    gain = np.linalg.solve(kernel[:6, :6] + 0.01 * np.eye(6), kernel[:6, 6:]).T
    claim = {"f": stats.multivariate_normal(gain @ Y, kernel[6:, 6:] - gain @ kernel[:6, 6:])}
    result = bt.check(model, claim, sample=False)
    assert bool(result) == (not jitter), result
    assert ("jitter=0" in str(result.hints)) == (length == 1 and jitter > 0)


def test_a_constant_potential():
    with pm.Model() as model:
        pm.Normal("x")
        pm.Potential("c", pt.as_tensor(39.26))
    assert bt.check(model, {"x": stats.norm()}, log_evidence=39.26, sample=False)


def sliced():
    k = pm.DiscreteUniform("k", 0, 6)
    pm.Potential("y", pt.as_tensor(Y)[:k].sum())
    weights = np.exp(np.append(0, Y.cumsum()))
    return {"k": stats.rv_discrete(values=(range(7), weights / weights.sum()))}


def masked():
    c, y = pm.Normal("c"), pt.as_tensor(Y)
    pm.Potential("y", 0.1 * y[y > c].sum())
    return {"c": lambda c: -(c**2) / 2 + 0.1 * Y[c < Y].sum()}


def vectorised():
    doubled = pt.vectorize(lambda row: pt.concatenate([row, 2 * row]), signature="(n)->(m)")
    pm.Normal("y", doubled(pm.Normal("x", shape=(3, 1))), 1, observed=Y.reshape(3, 2))
    return {"x": stats.norm(Y.reshape(3, 2) @ [[1], [2]] / 6, 6**-0.5)}


def ordered_logistic():
    pm.OrderedLogistic("y", pm.Normal("x"), np.array([-1.0, 1]), observed=[0, 2, 2])
    edge = stats.logistic.logcdf
    return {"x": lambda x: -(x**2) / 2 + edge(-1 - x) + 2 * edge(x - 1)}


@pytest.mark.slow
@pytest.mark.both_pymcs
@pytest.mark.parametrize("build", [sliced, masked, vectorised, ordered_logistic])
def test_graphs_that_our_rules_do_not_cover(build):
    with pm.Model() as model:
        claim = build()
    bt.assert_agrees(model, claim, sample=False)
    assert bt.derive(model).error < 1e-4


@pytest.mark.slow
def test_an_ordered_logistic_with_no_claim():
    with pm.Model() as model:
        ordered_logistic()
    bt.assert_agrees(model, draws={"x": bt.derive(model).sample(4000)["x"].reshape(4, -1)})


def garch(unknown=1):
    with pm.Model() as model:
        others = [pm.Uniform(name, 0, 0.5) for name in "abc"[: unknown - 1]] + [0.2, 0.3]
        data = np.random.default_rng(0).normal(size=20)
        pm.GARCH11("y", pm.HalfNormal("omega"), *others[:2], 1.0, observed=data)
        if unknown > 3:
            pm.Normal("z", others[2], 1, observed=0.2)
    return model


@pytest.mark.slow
@pytest.mark.both_pymcs
def test_a_loop_is_derived_and_left_undamaged():
    model = garch()
    exact = bt.derive(model)
    grid = np.linspace(1e-3, 6, 600)
    with interpreted():
        logp, slope = model.compile_logp(jacobian=False), model.compile_dlogp()
    weights = np.exp([logp({"omega_log__": np.log(x)}) for x in grid])
    assert exact.summary()["mean"]["omega"] == pytest.approx(weights @ grid / weights.sum(), 1e-6)
    assert np.isfinite(slope(model.initial_point())).all()
    with pytest.raises(ValueError, match="make 4 numbers"):  # By the exact routes alone.
        bt.Exact(Exploration(density_of(garch(4)), np.random.default_rng(0)))


@pytest.mark.slow
def test_a_differential_equation_is_refused_at_once():
    solver = pm.ode.DifferentialEquation(
        lambda y, t, p: -p[0] * y[0], np.arange(1.0, 7), n_states=1, n_theta=1
    )
    with pm.Model() as model:
        pm.Normal("y", solver([2.0], [pm.HalfNormal("k")])[:, 0], 1, observed=Y)
    with pytest.raises(ValueError, match="too slow to derive"):
        bt.derive(model)


@pytest.mark.slow
@pytest.mark.both_pymcs
def test_sparse_matrices_are_sampled_and_share_no_code():
    for scale in (1.0, 3.0):
        design = sparse.csr_matrix(scale * np.eye(6, 2))
        with pm.Model() as model:
            w = pm.Normal("w", shape=(2, 1))
            mean = pytensor.sparse.structured_dot(pytensor.sparse.as_sparse_variable(design), w)
            pm.Normal("y", mean[:, 0], 1, observed=Y)
        claim = stats.norm(scale * Y[:2, None] / (1 + scale**2), (1 + scale**2) ** -0.5)
        bt.assert_agrees(model, {"w": claim}, mean_resolution=0.2, variance_resolution=0.4)


def test_a_log_density_of_two_numbers_with_no_model():
    draws = {"x": np.random.default_rng(0).normal(size=(4, 1000, 2))}
    result = bt.check(None, {"x": lambda x: -x @ x / 2}, draws=draws)
    assert (result.verdict, "only for one continuous number" in result.hints[0]) == (
        "inconclusive",
        True,
    )


@pytest.mark.slow
def test_a_small_part_of_more_numbers_than_can_be_sampled():
    with pm.Model() as model:
        pm.Normal("w", shape=MOST_SAMPLED + 1)
    result = bt.check(model, {"w[:10]": stats.norm()})
    assert (result.verdict, result.to_frame().status["draws"]) == ("agree", "skipped")


def test_exact_draws_of_a_sparse_dirichlet_whose_shares_underflow():
    counts, rng = np.array([9, 0, 0, 3]), np.random.default_rng(0)
    with pm.Model() as model:
        pm.Multinomial("y", 12, pm.Dirichlet("p", np.full(4, 0.002)), observed=counts)
    for concentration, wanted in ((0.002, "agree"), (0.004, "disagree")):
        draws = {"p": rng.dirichlet(counts + concentration, (4, 1000))}
        assert bt.check(model, draws=draws).verdict == wanted
