"""Regions that random points cannot find, and that a model's own formulas point to."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats
from tiers import slow_if

import bayestwin as bt
from generator import composed, stars


def model_of(write):
    with pm.Model() as model:
        write()
    return model


def assert_moment(exact, name, mean=None, sd=None, known_to=1e-5):
    means, sds = exact.moments(name)
    allowed = exact.moment_error * sds[0] + known_to
    assert mean is None or means[0] == pytest.approx(mean, abs=allowed)
    assert sd is None or sds[0] == pytest.approx(sd, abs=allowed)


def vector_mixture(prior_sd, data, weights, sds):
    eye = np.eye(len(data))
    b = pm.Normal("b", 0, prior_sd, shape=len(data))
    parts = [pm.MvNormal.dist(mu, sd**2 * eye) for mu, sd in zip([b, 0 * eye[0]], sds, strict=True)]
    pm.Mixture("y", weights, parts, observed=np.array(data))


def with_potential(potential, shape=()):
    def write():
        x = pm.Normal("x", 0, 1, shape=shape)
        pm.Normal("y", x, 1, observed=np.full(shape, 0.5))
        pm.Potential("rule", potential(x))

    return model_of(write)


def hierarchy():
    mu, s = pm.Normal("mu", 0, 2), pm.HalfNormal("s", 1)
    pm.Poisson("y", pt.exp(pm.Normal("a", mu, s, shape=5)), observed=[3, 5, 2, 9, 4])


def exact_draws_of_hierarchy(count, rng):
    """By rejection from the prior."""
    y, parts = np.array([3, 5, 2, 9, 4]), []
    while sum(map(len, parts)) < count:
        mu, s = rng.normal(0, 2, (10**6, 1)), np.abs(rng.normal(size=(10**6, 1)))
        a = mu + s * rng.normal(size=(10**6, 5))
        fall = (y * (a - np.log(y)) - np.exp(a) + y).sum(axis=1)
        parts.append(np.hstack([mu, s, a])[fall > -rng.exponential(size=10**6)])
    rows = np.vstack(parts)[:count].reshape(4, -1, 7)
    return {"mu": rows[..., 0], "s": rows[..., 1], "a": rows[..., 2:]}


@pytest.mark.slow
def test_a_narrow_component_of_a_vector_is_derived():
    model = model_of(lambda: vector_mixture(1, [1.5] * 6, [0.5, 0.5], [0.01, 2]))
    assert_moment(bt.derive(model), "b", 0.43253)


@pytest.mark.slow
def test_a_prior_and_data_that_disagree_are_both_searched():
    def write():
        b = pm.MvStudentT("b", nu=10, mu=np.zeros(5), scale=np.eye(5))
        pm.MvStudentT("y", nu=3, mu=b, scale=1e-4 * np.eye(5), observed=np.full(5, 15.0))

    assert_moment(bt.derive(model_of(write)), "b", 12.166, known_to=1e-3)


def test_a_forbidden_interval_is_derived_and_not_overlooked():
    model = with_potential(lambda x: pt.switch(pt.abs(x) < 0.01, -np.inf, 0.0))
    exact = bt.derive(model)
    assert exact.summary().loc["x", "50%"] == pytest.approx(0.259394, abs=exact.error + 1e-6)
    assert bt.check(model, {"x": stats.norm(0.25, 0.5**0.5)}, sample=False).cause == "mismatch"


@pytest.mark.slow
def test_a_funnels_neck_is_integrated_and_exact_draws_are_not_accused():
    model = model_of(hierarchy)
    exact = bt.derive(model)
    assert_moment(exact, "s", 0.49044, known_to=1e-4)
    assert exact.distribution("s").cdf(0.02) == pytest.approx(0.022, abs=0.002)
    draws = exact_draws_of_hierarchy(8000, np.random.default_rng(0))
    assert bt.check(model, draws=draws).verdict == "agree"


@pytest.mark.slow
def test_a_tail_that_only_just_has_a_variance():
    exact = bt.derive(model_of(lambda: pm.StudentT("x", 2.1)))
    assert_moment(exact, "x", 0, 21**0.5, known_to=0)
    assert np.isinf(bt.derive(model_of(lambda: pm.StudentT("x", 2))).moments("x")[1])
    with pytest.raises(ValueError, match="double precision"):
        bt.derive(model_of(lambda: pm.StudentT("x", 2.03)))


@pytest.mark.parametrize(
    ("ends", "mean"),
    [
        ({"lower": 1}, 3.022),
        ({"upper": 6}, 3.458),
        ({"lower": 2, "upper": 6}, 2.758),
        (None, 3.022),
    ],
)
def test_truncated_and_hurdle_counts(ends, mean):
    with pm.Model() as model:
        rate, y = pm.Gamma("rate", 3, 1), [2, 3, 2, 5, 4]
        if ends:
            pm.Truncated("y", pm.Poisson.dist(rate), **ends, observed=y)
        else:
            pm.HurdlePoisson("y", 0.7, rate, observed=[0, *y])
    assert_moment(bt.derive(model), "rate", mean, known_to=5e-4)


@pytest.mark.parametrize("centre", [0, 37])
def test_data_that_allow_only_a_sliver_of_the_prior(centre):
    with pm.Model() as model:
        x = pm.Normal("x", 0, 100)
        pm.Uniform("y", x - 0.5, x + 0.5, observed=centre + np.array([-0.499, 0.499]))
    assert_moment(bt.derive(model), "x", centre, 0.002 / 12**0.5, known_to=2e-9)


def test_a_mixture_does_not_underflow_at_an_outlier():
    with pm.Model() as model:
        b = pm.Normal("b", 0, 1)
        pm.NormalMixture("y", [0.5, 0.5], pt.stack([b, b]), 1, observed=[200.0])
    assert bt.check(model, {"b": stats.norm(100, 0.5**0.5)}, sample=False)


def test_a_component_that_the_claim_leaves_out():
    model = model_of(lambda: vector_mixture(10, [4.0, -7.0, 2.0], [0.9, 0.1], [0.01, 20]))
    claim = {"b": stats.multivariate_normal(np.zeros(3), 100)}
    assert bt.check(model, claim, sample=False).cause == "mismatch"


@pytest.mark.parametrize(
    "potential",
    [
        lambda x: pt.switch(pt.all(pt.abs(x - 1) < 1e-3), 5.0, 0.0),
        lambda x: pt.switch((x[0] > 1) & (x[0] < 1.001) & (x[1] > -1) & (x[1] < -0.999), 5.0, 0.0),
        lambda x: pt.switch(((x - 1) ** 2).sum() < 1e-6, -np.inf, 0.0),
        lambda x: pt.maximum(0, 1 - 1e4 * pt.abs(x[0] - x[1] - 1)),
        lambda x: pt.clip(x[2], 5.0, 6.0),
        lambda x: 5 * pt.exp(-1e6 * ((x - 1) ** 2).sum()),
        lambda x: pt.switch(x.sum() > 30, 1000.0, 0.0),
    ],
)
def test_a_gaussian_claim_fails_in_any_region_that_the_model_marks_out(potential):
    claim = {"x": stats.multivariate_normal(np.full(3, 0.25), 0.5)}
    assert bt.check(with_potential(potential, (3,)), claim, sample=False).cause == "mismatch"


def test_a_comparison_that_changes_nothing_is_no_obstacle():
    model = with_potential(lambda x: pt.switch(x**2 - 2 * x + 2 > 0, pt.abs(x) * 0, -np.inf))
    assert bt.check(model, {"x": stats.norm(0.25, 0.5**0.5)}, sample=False)
    assert bt.derive(model).route == "a named family"


def test_a_branch_that_is_never_reached_is_named():
    model = with_potential(lambda x: pt.switch(pt.eq(pt.floor(x), 1000), 1e7, 0.0))
    with pytest.raises(ValueError, match="the comparison in rule"):
        bt.derive(model)
    result = bt.check(model, {"x": stats.norm(0.25, 0.5**0.5)}, sample=False)
    assert result.verdict == "inconclusive"
    assert "the comparison in rule" in result.hints[0]


@pytest.mark.slow
def test_a_thin_slanting_hole_in_a_plane():
    exact = bt.derive(
        with_potential(lambda x: pt.switch(pt.abs(x.sum()) < 0.004, -np.inf, 0), (2,))
    )
    total = stats.norm(0.5, 1)
    lost = [integrate.quad(lambda t, k=k: t**k * total.pdf(t), -0.004, 0.004)[0] for k in (0, 1)]
    assert_moment(exact, "x", (0.5 - lost[1]) / (1 - lost[0]) / 2, known_to=0)


def test_a_model_that_cannot_be_read_says_what_was_searched():
    model = bt.from_function(lambda x: -(x**2) / 2, {"x": ()})
    assert "could not all be read" in repr(bt.derive(model))
    assert "could not all be read" in " ".join(
        str(bt.check(model, {"x": stats.norm()}, sample=False)).split()
    )


@pytest.mark.parametrize(("first", "verdict"), [(2060, "agree"), (2061, "disagree")])
def test_the_first_value_of_a_discrete_claim(first, verdict):
    with pm.Model() as model:
        pm.DiscreteUniform("y", 1, pm.DiscreteUniform("n", 1, 10_000), observed=[2060, 1900, 400])
    n = np.arange(first, 10_001)
    claim = stats.rv_discrete(values=(n, n**-3.0 / (n**-3.0).sum()))
    assert bt.check(model, {"n": claim}, sample=False).verdict == verdict


@pytest.mark.parametrize(
    ("scale", "verdict"), [(9.4, "agree"), (9.41, "disagree"), (9.4001, "disagree")]
)
def test_the_edge_of_a_continuous_claim(scale, verdict):
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("top", 2, 1), observed=[3.1, 9.4, 7.0])
    assert bt.check(model, {"top": stats.pareto(5, scale=scale)}, sample=False).verdict == verdict


@pytest.mark.parametrize("seed", slow_if(bool, range(3)))
def test_a_bound_far_out_in_a_heavy_tail(seed):
    def write(prior):
        pm.Normal("y", 0, pt.sqrt(1 + prior() ** 2), observed=3.0)

    whole = model_of(lambda: write(lambda: pm.HalfCauchy("t", 1)))
    cut = model_of(lambda: write(lambda: pm.Truncated("t", pm.HalfCauchy.dist(1), upper=1000)))
    for pair in ((whole, cut), (cut, whole)):
        assert bt.check_equivalent(*pair, sample=False, seed=seed).cause == "mismatch"


@pytest.mark.slow
def test_a_bound_is_tested_though_a_conditional_is_divided_out():
    with pm.Model() as model:
        pm.Normal("b", pm.TruncatedNormal("a", 0, 1, upper=1.7), 1)
        pm.Potential("flat", 0 * model["b"])
    for marginal, verdict in ((stats.truncnorm(-np.inf, 1.7), "agree"), (stats.norm(), "disagree")):
        claim = {"a": marginal, "b": lambda a: stats.norm(a)}
        assert bt.check(model, claim, sample=False).verdict == verdict


@pytest.mark.slow
def test_a_conditional_is_tested_across_a_thin_slanting_hole():
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Potential("hole", pt.switch(pt.abs(pm.Normal("b", a) - 0.3 * a) < 1e-6, -np.inf, 0))
    assert bt.check(model, {"b": lambda a: stats.norm(a)}, sample=False).cause == "mismatch"


@pytest.mark.parametrize("inside", [16.0, -np.inf])
def test_a_small_box_ties_separate_claims_together(inside):
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Potential("box", pt.switch((abs(a - 1) < 1e-3) & (abs(b - 0.3) < 1e-3), inside, 0))
    assert not bt.check(model, {"a": stats.norm(), "b": stats.norm()}, sample=False)


@pytest.mark.slow
def test_every_period_of_a_remainder_has_its_mode():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 10, 3) % 2.5, 1e-3, observed=0.7)
    modes = np.arange(-20, 30) * 2.5 + 0.7
    weights = stats.norm.pdf(modes, 10, 3) / stats.norm.pdf(modes, 10, 3).sum()
    assert_moment(
        bt.derive(model), "x", weights @ modes, (weights @ (modes - weights @ modes) ** 2) ** 0.5
    )


def test_a_table_with_too_many_entries_to_visit_is_refused():
    with pm.Model() as model:
        table = pt.as_tensor(9.0 * (np.arange(100_001) == 80_000))
        pm.Potential("table", table[(1e5 * pm.Beta("x", 2, 2)).astype("int64")])
    with pytest.raises(ValueError, match="the rounding in table"):
        bt.derive(model)


def test_a_discrete_value_that_the_model_singles_out():
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, 999_999)
        pm.Bernoulli("y", pt.switch(pt.eq(k, 424_242), 0.9, 1e-6), observed=1)
    assert bt.check(model, {"k": stats.randint(0, 10**6)}, sample=False).cause == "mismatch"


@pytest.mark.slow
def test_a_spike_between_the_knots_of_an_interpolation():
    with pm.Model() as model:
        pm.Interpolated(
            "x", np.array([0, 3.3, 3.30001, 3.30002, 10]), np.array([1, 1, 2e5, 1, 1.0])
        )
    assert bt.check(model, {"x": stats.uniform(0, 10)}, sample=False).cause == "mismatch"
    assert_moment(bt.derive(model), "x", (50 + 2 * 3.30001) / 12, known_to=1e-4)


def test_a_window_with_smooth_sides():
    model = with_potential(
        lambda x: 12 * pt.sigmoid((x - 0.8) * 1e7) * pt.sigmoid((0.80001 - x) * 1e7)
    )
    assert bt.check(model, {"x": stats.norm(0.25, 0.5**0.5)}, sample=False).cause == "mismatch"


def probit_window(x):
    return pm.math.invprobit((x - 1.2) * 1e6) - pm.math.invprobit((x - 1.20001) * 1e6)


PEAK = pt.as_tensor([0, 0, 1.0, 0, 0])
WINDOWS = {
    "tanh": lambda x: (pt.tanh((x - 0.9) * 1e6) - pt.tanh((x - 0.90002) * 1e6)) / 2,
    "probit": probit_window,
    "divisor": lambda x: 1 / (1 + ((x - 1.3) / 1e-6) ** 8),
    "searchsorted": lambda x: PEAK[pt.searchsorted(np.array([-1, 0.4, 0.40001, 2]), x)],
    "argmin": lambda x: PEAK[pt.argmin((x - np.array([-1, 0.69999, 0.7, 0.70001, 2])) ** 2)],
}


@pytest.mark.parametrize("kind", slow_if(lambda kind: kind != "tanh", WINDOWS))
def test_a_narrow_window_in_a_likelihood(kind):
    model = model_of(lambda: pm.Normal("y", 6 * WINDOWS[kind](pm.Normal("x")), 1, observed=6.0))
    assert bt.check(model, {"x": stats.norm()}, sample=False).cause == "mismatch"


def test_a_look_up_with_too_many_entries_to_visit_is_refused():
    with pm.Model() as model:
        place = pt.searchsorted(np.linspace(-3, 3, 500), pm.Normal("x"))
        pm.Potential("table", pt.as_tensor(9.0 * (np.arange(501) == 490))[place])
    with pytest.raises(ValueError, match="the look-up in table"):
        bt.derive(model)


def test_a_comparison_of_a_minimum_leads_to_its_corner():
    model = with_potential(lambda x: pt.switch(pt.min(x) > 3, 40.0, 0.0), shape=4)
    claim = stats.multivariate_normal(np.full(4, 0.25), 0.5)
    assert bt.check(model, {"x": claim}, sample=False).cause == "mismatch"


def test_a_far_component_with_no_mass_but_half_of_the_variance():
    model = model_of(lambda: pm.NormalMixture("x", [1 - 1e-12, 1e-12], [0, 1e6], sigma=1))
    assert_moment(bt.derive(model), "x", sd=2**0.5)


@pytest.mark.slow
def test_a_tail_of_values_that_lie_far_apart():
    with pm.Model() as model:
        n = pm.Geometric("n", 0.005, initval=5)
        pm.Potential("rule", pt.switch(pt.eq(n % 301, 5), 0, -np.inf))
    steps = stats.geom(1 - 0.995**301, loc=-1)
    assert_moment(bt.derive(model), "n", 5 + 301 * steps.mean(), 301 * steps.std())


@pytest.mark.slow
def test_a_hole_that_round_off_moves_far_out_is_no_fault_of_the_model():
    made = composed.problem(1137)
    draws = made.draws(np.random.default_rng(1137))
    assert bt.check(made.model, draws=draws, seed=1137).verdict != "disagree"


@pytest.mark.slow
def test_the_shoulder_of_a_normal_prior_is_no_heavy_tail():
    star = stars.star("mixture", 6)
    exact = bt.derive(star.model)
    assert stars.true_errors(exact, star)[0] <= exact.moment_error


def switches_with(condition, gain):
    return model_of(
        lambda: pm.Potential("rule", gain * condition(pm.Bernoulli("z", 0.5, shape=20)))
    )


@pytest.mark.parametrize(
    ("condition", "gain", "agrees"),
    [
        (lambda z: pt.all(pt.eq(z, np.arange(20) % 2)), 14, False),
        (lambda z: z.sum() > 19, 14, False),
        (lambda z: z.sum() > 20, 14, True),
        (lambda z: z.sum() > 19, 0, True),
        (lambda z: pt.eq(z @ 2 ** np.arange(20), 723451), 14, False),
    ],
)
def test_a_condition_on_many_discrete_numbers_together(condition, gain, agrees):
    claim = {"z": stats.bernoulli(np.full(20, 0.5))}
    assert bool(bt.check(switches_with(condition, gain), claim, sample=False)) == agrees


def test_a_spike_that_is_a_few_thousand_last_bits_wide():
    exact = bt.derive(
        model_of(
            lambda: pm.Normal("y", 0, pt.sqrt(1e-24 + (pm.Normal("x") - 1.1) ** 2), observed=0)
        )
    )
    # With x = 1.1 + 1e-12 sinh(u), the likelihood cancels the Jacobian.
    x = 1.1 + 1e-12 * np.sinh(np.linspace(-31, 31, 20_001))
    weights = stats.norm.pdf(x) / stats.norm.pdf(x).sum()
    assert_moment(exact, "x", weights @ x, np.cov(x, aweights=weights, ddof=0) ** 0.5, 1e-9)


@pytest.mark.parametrize("rows", slow_if(lambda rows: rows > 30, [30, 365]))
def test_every_alias_of_an_unknown_frequency(rows):
    t = np.arange(rows)
    y = 1.5 * np.sin(2 * np.pi * 0.23 * t + 1) + np.random.default_rng(15).normal(0, 0.3, rows)

    def write():
        phase, b = 2 * np.pi * pm.HalfNormal("f", 1) * t, pm.Normal("b", 0, 2, shape=2)
        pm.Normal("y", b[0] * pt.sin(phase) + b[1] * pt.cos(phase), 0.3, observed=y)

    # The likelihood is the same at k ± f for every whole k, and has one narrow peak below ½.
    near = 0.23 + np.linspace(-0.5, 0.5, 2001) / rows
    design = np.stack([wave(2 * np.pi * np.outer(near, t)) for wave in (np.sin, np.cos)], axis=2)
    precision, pull = design.mT @ design / 0.09 + np.eye(2) / 4, design.mT @ y[:, None] / 0.09
    fit = (pull * np.linalg.solve(precision, pull)).sum((1, 2)) - np.linalg.slogdet(precision)[1]
    f = np.abs(np.arange(-9, 10)[:, None] + near)
    weights = (np.exp((fit - fit.max()) / 2) * stats.norm.pdf(f)).ravel()
    mean, sd = (
        np.average(f.ravel(), None, weights),
        np.cov(f.ravel(), aweights=weights, ddof=0) ** 0.5,
    )
    assert_moment(bt.derive(model_of(write)), "f", mean, sd, 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("prior_sd", [1, 2, 3])
@pytest.mark.parametrize(("wave", "y", "noise"), [("tan", 5, 0.1), ("sin", 0.5, 0.003)])
def test_a_narrow_mode_in_every_period(wave, y, noise, prior_sd):
    def write():
        pm.Normal("y", getattr(pt, wave)(pm.Normal("x", 0, prior_sd)), noise, observed=y)

    # Integrate over the wave's value u, and sum over every x that gives it.
    u, turns = y + noise * np.linspace(-10, 10, 2001), np.arange(-20, 21)[:, None]
    x = turns * np.pi + (np.arctan(u) if wave == "tan" else (-1.0) ** turns * np.arcsin(u))
    slope = 1 + u**2 if wave == "tan" else np.sqrt(1 - u**2)
    weights = (stats.norm.pdf(u, y, noise) * stats.norm.pdf(x, 0, prior_sd) / slope).ravel()
    mean, variance = (
        np.average(x.ravel(), None, weights),
        np.cov(x.ravel(), aweights=weights, ddof=0),
    )
    assert_moment(bt.derive(model_of(write)), "x", mean, variance**0.5, 1e-10)
