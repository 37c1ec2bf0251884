"""Two PyMC models: rewritten, with a slip, with extra variables, and given badly."""

import json

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from tiers import slow

import bayestwin as bt
from bayestwin.comparisons.exhibits import Table
from generator import pairs

rng = np.random.default_rng(1)
GROUP, X = np.arange(24) % 6, np.column_stack([np.ones(24), 1990 + rng.normal(size=(24, 2))])
Y = rng.normal(rng.normal(size=6)[GROUP] + 1, 0.5)


def model(write, *arguments):
    with pm.Model() as made:
        write(*arguments)
    return made


def questions(result):
    return [hint for hint in result.hints if hint.endswith("?")]


def centred():
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2)
    pm.Normal("y", pm.Normal("a", mu, tau, shape=6)[GROUP], 0.5, observed=Y)


def non_centred(slip):
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2)
    a = pm.Deterministic("a", mu + (tau**2 if slip else tau) * pm.Normal("z", shape=6))
    pm.Normal("y", a[GROUP], 0.5, observed=Y)


def regression():
    pm.Normal("y", X @ pm.Normal("w", 0, 10, shape=3), pm.HalfNormal("sd", 1), observed=Y)


def rotated(slip):
    q, r = np.linalg.qr(X)
    theta = pm.Normal("theta", 0, 10, shape=3) if slip else pm.Flat("theta", shape=3)
    w = pm.Deterministic("w", pt.linalg.solve_triangular(r, theta))
    if not slip:
        pm.Potential("prior", pm.logp(pm.Normal.dist(0, 10), w).sum())
    pm.Normal("y", q @ theta, pm.HalfNormal("sd", 1), observed=Y)


def rows(y=Y):
    pm.Normal("y", pm.Normal("mu", 0, 5), pm.Gamma("sd", 2, 3), observed=y)


def on_log_scale(slip):
    log_sd = pm.Flat("log_sd")
    sd = pm.Deterministic("sd", pt.exp(log_sd))
    pm.Potential("prior", pm.logp(pm.Gamma.dist(2, 3), sd) + (0 if slip else log_sd))
    pm.Normal("y", pm.Normal("mu", 0, 5), sd, observed=Y)


def sufficient(slip):
    mu, sd, n = pm.Normal("mu", 0, 5), pm.Gamma("sd", 2, 3), len(Y)
    pm.Normal("mean", mu, sd / n**0.5, observed=Y.mean())
    pm.Gamma("squares", (n - (not slip)) / 2, 0.5 / sd**2, observed=n * Y.var())


def labelled():
    p, mu = pm.Dirichlet("p", [2, 2, 3]), pm.Normal("mu", [-1, 1, 3], 2)
    pm.Normal("y", mu[pm.Categorical("label", p, shape=len(Y))], 0.7, observed=Y)


def summed(slip):
    p, mu = pm.Dirichlet("p", [2, 2, 3]), pm.Normal("mu", [-1, 1, 3], 2)
    pm.NormalMixture("y", np.full(3, 1 / 3) if slip else p, mu, sigma=0.7, observed=Y)


def marginal(slip):
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2)
    shared = np.eye(24) if slip else GROUP[:, None] == GROUP
    pm.MvNormal("y", mu * np.ones(24), tau**2 * shared + 0.25 * np.eye(24), observed=Y)


def zero_sum():
    pm.Normal("y", pm.ZeroSumNormal("a", 2, shape=6)[GROUP], 0.5, observed=Y)


def by_hand(slip):
    free = (
        pm.Normal("free", 0, 2, shape=5)
        if slip
        else pm.MvNormal("free", 0, 4 * (np.eye(5) - 1 / 6))
    )
    a = pm.Deterministic("a", pt.concatenate([free, -free.sum(keepdims=True)]))
    pm.Normal("y", a[GROUP], 0.5, observed=Y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (centred, non_centred, "variance given as an sd in the second"),
        (regression, rotated, None),
        (rows, on_log_scale, "Jacobian"),
        (rows, sufficient, None),
        (labelled, summed, None),
        (centred, marginal, None),
        (zero_sum, by_hand, None),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_rewritten_model_agrees_by_its_density_and_a_near_miss_does_not(first, second, cause):
    same = bt.check_equivalent(model(first), model(second, False))
    same.assert_agrees()
    assert same.to_frame().status.to_dict() == {"log densities": "pass", "draws": "skipped"}
    near = bt.check_equivalent(model(first), model(second, True), sample=False)
    assert (near.cause, near.offset) == ("mismatch", None)
    assert [cause in question for question in questions(near)] == [True] * bool(cause), near


def test_a_constant_is_the_difference_of_the_log_evidences():
    first, second = model(rows), model(sufficient, False)
    result = bt.check_equivalent(first, second)
    evidences = [bt.derive(each).log_evidence for each in (first, second)]
    assert result.offset == pytest.approx(evidences[0] - evidences[1], abs=1e-6)
    assert "log evidences differ" in " ".join(str(result).split())
    assert bt.check_equivalent(model(centred), model(marginal, False)).offset == pytest.approx(
        0, abs=1e-8
    )


@pytest.mark.slow
@pytest.mark.parametrize(("chance", "verdict"), [(0.3, "agree"), (0.31, "disagree")])
def test_a_discrete_variable_beside_many_continuous_ones(chance, verdict):
    def switched(chance):
        effects = pm.Normal("effects", shape=len(Y))
        pm.Normal("y", effects + pm.Bernoulli("is_shifted", chance), 3, observed=Y)

    models = model(switched, 0.3), model(switched, chance)
    assert bt.check_equivalent(*models, sample=False).verdict == verdict


def line(slope=True, prior=3.0, x=X[:, 1] - 1990, y=Y):
    a, b = pm.Normal("a", 0, prior), pm.Normal("b", 0, 2)
    pm.Normal("y", a + b * x if slope else a, pm.HalfNormal("sd", 1), observed=y)


def changed(values, row):
    return np.where(np.arange(len(values)) == row, 7.5, values)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((False,), "never uses b"),
        ((True, 9.0), "variance given as an sd in the second"),
        ((True, 3.0, X[:, 1] - 1990, changed(Y, 17)), "y[17] is"),
        slow((True, 3.0, changed(X[:, 1] - 1990, 4)), "row 4"),
    ],
)
def test_a_cause_is_named(arguments, said):
    result = bt.check_equivalent(model(line), model(line, *arguments), sample=False)
    (question,) = questions(result)
    assert said in question


@pytest.mark.parametrize("arguments", [(False, 4.0), (True, 4.0, X[:, 1] - 1990, changed(Y, 17))])
@pytest.mark.slow
def test_no_cause_is_named_unless_its_repair_alone_is_enough(arguments):
    result = bt.check_equivalent(model(line), model(line, *arguments), sample=False)
    assert (result.cause, questions(result)) == ("mismatch", [])


@pytest.mark.slow
def test_a_failure_gives_the_variables_the_term_and_the_distance():
    first, second = model(line), model(line, True, 0.2)
    result = bt.check_equivalent(first, second)
    hints = " ".join(result.hints)
    assert "depends on a, and not on b and sd" in hints
    assert "The difference is in the prior of a. The other terms match." in hints
    own, other = (bt.derive(each).summary().loc["a"] for each in (first, second))
    shift = (other["mean"] - own["mean"]) / own["sd"]
    assert result.distance().value["mean of a"] == pytest.approx(shift, rel=1e-4)
    assert f"the mean of a is {-shift:.2g} sd lower" in hints


def bounded(is_truncated, mean=None):
    mu = pm.Normal("mu", 0, 1) if mean is None else mean
    if is_truncated:
        x = pm.TruncatedNormal("x", mu, 1, lower=0)
    else:
        x = pm.Normal("x", mu, 1, transform=pm.distributions.transforms.log, initval=1)
    pm.Normal("y", x, 1, observed=0.4)


@pytest.mark.slow
def test_a_bound_without_its_truncation_matters_only_if_the_probability_varies():
    result = bt.check_equivalent(model(bounded, True), model(bounded, False))
    assert ["second model have a bound without" in each for each in questions(result)] == [True]
    constant = bt.check_equivalent(model(bounded, True, 0.0), model(bounded, False, 0.0))
    assert constant.offset == pytest.approx(np.log(2))


def test_a_variables_transform_makes_no_difference():
    softplus = {"default_transform": pm.distributions.transforms.log_exp_m1}
    first, second = (model(lambda own=own: pm.Gamma("x", 3, 2, **own)) for own in ({}, softplus))
    assert bt.check_equivalent(first, second, sample=False).offset == pytest.approx(0, abs=1e-9)


def test_a_mean_for_each_of_many_rows_is_compared_but_not_tabulated():
    x = np.linspace(-1, 1, 6000)

    def line(sd):
        mean = pm.Deterministic("mean", pm.Normal("w", 0, sd) * x)
        pm.Normal("y", mean, 30, observed=2 * x)

    result = bt.check_equivalent(model(line, 3), model(line, 1))
    assert result.verdict == "disagree"
    assert "9 times as heavily" in result.hints[0]
    _, note, table, _ = result._outcome.exhibits
    assert "too many numbers in mean" in note.text
    assert [row[0] for row in table.rows] == ["w"]
    exact = bt.derive(model(line, 1))
    assert list(exact.sample(3, names="w")) == ["w"]
    with pytest.raises(ValueError, match="no variable 'v'"):
        exact.sample(3, names=["v"])


def test_a_missing_jacobian_is_put_down_to_the_right_model_and_both_are_tabulated():
    def without_jacobian():
        x = pm.Deterministic("x", pt.exp(pm.Flat("log_x")))
        pm.Potential("prior", pm.logp(pm.Gamma.dist(5, 2), x))

    result = bt.check_equivalent(model(lambda: pm.Gamma("x", 5, 2)), model(without_jacobian))
    assert "The first model's density is the second's times the Jacobian" in result.hints[0]
    (table,) = (each for each in result._outcome.exhibits if isinstance(each, Table))
    shown = dict(zip(table.columns, table.rows[0], strict=True))
    wanted = {"first mean": 2.5, "second mean": 2, "first sd": 5**0.5 / 2, "second sd": 1}
    assert {key: shown[key] for key in wanted} == pytest.approx(wanted, rel=1e-4)


def test_supports_that_differ_are_a_mismatch():
    half, whole = (
        model(lambda f=f: pm.Normal("y", f("x"), observed=2)) for f in (pm.HalfNormal, pm.Normal)
    )
    for pair in ((half, whole), (whole, half)):
        result = bt.check_equivalent(*pair)
        assert result.cause == "mismatch"
        assert "has mass at x = -" in result.hints[0]


def test_mass_that_a_deterministic_cannot_reach_is_never_agreed_to():
    def positive():
        x = pm.Deterministic("x", pt.exp(log_x := pm.Flat("log_x")))
        pm.Potential("density", log_x - (x - 1) ** 2 / 2)

    assert (
        bt.check_equivalent(model(positive), model(lambda: pm.Normal("x", 1))).verdict == "disagree"
    )


@pytest.mark.slow
def test_a_fold_is_not_taken_for_a_change_of_variables():
    """x² of N(1, 1) and of N(−1, 1) are alike, though their densities differ at every x."""
    first, second = (
        model(lambda name=name, mean=mean: pm.Deterministic("s", pm.Normal(name, mean) ** 2))
        for name, mean in (("x", 1), ("z", -1))
    )
    result = bt.check_equivalent(first, second)
    result.assert_agrees()
    assert result.offset is None
    assert result.resolution.mean <= 0.05


def variance_model():
    pm.Normal("y", pm.Normal("m", 0, 5), pm.InverseGamma("v", 3, 2) ** 0.5, observed=Y)


def precision_model(shape=3):
    pm.Normal("y", pm.Normal("mean", 0, 5), tau=pm.Gamma("precision", shape, 2), observed=Y)


@pytest.mark.slow
def test_a_mapping_joins_other_names_and_scales():
    def mapping(values):
        return {"mean": values["m"], "precision": 1 / values["v"]}

    first = model(variance_model)
    bt.check_equivalent(first, model(precision_model), mapping=mapping).assert_agrees()
    assert (
        bt.check_equivalent(first, model(precision_model, 4), mapping=mapping).cause == "mismatch"
    )
    # With only the means in common, the rest is integrated out.
    bt.check_equivalent(first, model(precision_model), mapping={"m": "mean"}).assert_agrees()
    assert (
        bt.check_equivalent(first, model(precision_model, 4), mapping={"m": "mean"}).cause
        == "mismatch"
    )


def test_names_limit_what_must_agree():
    def two(sd):
        pm.Normal("y", pm.Normal("a", 0, 1), 1, observed=1.0)
        pm.Normal("z", pm.Normal("b", 0, sd), 1, observed=2.0)

    first, second = model(two, 1), model(two, 2)
    bt.check_equivalent(first, second, names=["a"]).assert_agrees()
    assert bt.check_equivalent(first, second, names=["b"]).cause == "mismatch"


@pytest.mark.parametrize("sds", [(1, 1.02), (1.02, 1)])
def test_derived_posteriors_that_differ_either_way_are_a_mismatch(sds):
    """A sum has no density of its own in either model."""

    def total(name, sd):
        pm.Deterministic("total", pm.Normal(name, 0, sd, shape=2).sum())

    result = bt.check_equivalent(model(total, "a", sds[0]), model(total, "b", sds[1]), sample=False)
    assert (result.cause, result.to_frame().status["log densities"]) == ("mismatch", "skipped")


def test_a_deterministic_that_is_computed_differently_is_a_mismatch():
    first, second = (
        model(lambda k=k: pm.Deterministic("d", k * pm.Normal("x"))) for k in (1, 1.001)
    )
    assert "compute d differently" in bt.check_equivalent(first, second).hints[0]


def robust(as_mixture, nu=4):
    mu, y = pm.Normal("mu", 0, 5), Y[:8]
    if as_mixture:
        pm.Normal("y", mu, tau=pm.Gamma("weight", 2, 2, shape=8), observed=y)
    else:
        pm.StudentT("y", nu=nu, mu=mu, sigma=1, observed=y)


@pytest.mark.slow
def test_extra_variables_that_are_not_gaussian_are_left_to_draws():
    mixture = model(robust, True)
    result = bt.check_equivalent(mixture, model(robust, False))
    result.assert_agrees()
    assert result.to_frame().status["log densities"] == "skipped"
    assert bt.check_equivalent(mixture, model(robust, False, 1)).verdict == "disagree"


@pytest.mark.slow
def test_with_no_sampler_and_no_derivation_the_answer_is_inconclusive():
    def wide(name):
        pm.Deterministic("total", (w := pm.Gamma(name, 2, 2, shape=40)).sum())
        pm.StudentT("y", nu=3, mu=w[0] * w[1:].sum(), observed=30)

    result = bt.check_equivalent(model(wide, "w"), model(wide, "v"), sample=False)
    assert result.verdict == "inconclusive"
    assert "without sample=False" in " ".join(result.hints)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no variable in common"),
        ({"mapping": lambda v: {"mean": v["nothing"]}}, "mapping raised KeyError"),
        ({"mapping": lambda v: {"mean": [1, 2]}}, r"shape \(2,\)"),
        ({"mapping": lambda v: v["m"]}, "must return a dict"),
        ({"mapping": lambda v: {"mean": v["m"], "precison": 1}}, "'precison', which the second"),
        ({"mapping": lambda v: {"mean": abs(v["m"] - 1), "precision": v["v"]}}, "not one to one"),
        ({"mapping": lambda v: {"mean": v["m"] % 0.1, "precision": v["v"]}}, "not one to one"),
        ({"mapping": lambda v: {"mean": v["v"], "precision": v["v"]}}, "not one to one"),
        ({"mapping": {"m": "mean"}, "names": ["man"]}, "Did you mean 'mean'"),
        ({"mapping": 3}, "give a function"),
    ],
)
def test_bad_input_names_its_remedy(options, message):
    with pytest.raises(ValueError, match=message):
        bt.check_equivalent(model(variance_model), model(precision_model), **options)


def test_different_shapes_are_refused():
    first, second = (model(lambda n=n: pm.Normal("x", shape=n)) for n in (2, 3))
    with pytest.raises(ValueError, match=r"shape \(2,\) in the first model and \(3,\)"):
        bt.check_equivalent(first, second)


@pytest.mark.slow
def test_the_command_reports_both_sources_and_both_posteriors(cli, tmp_path):
    for name, sd in (("one", 2), ("two", 4)):
        (tmp_path / f"{name}.py").write_text(
            f"import pymc as pm  # <{name}>\nwith pm.Model() as model:\n"
            f"    pm.Normal('y', pm.Normal('mu', 0, {sd}), observed=[1.0, 2.0])\n"
        )
    assert cli("equivalent", "one.py", "one.py").returncode == 0
    done = cli("equivalent", "one.py", "two.py")
    assert (done.returncode, "variance given as an sd" in done.stdout) == (1, True)
    page = (tmp_path / "report" / "index.html").read_text("utf-8")
    assert all(text in page for text in ("&lt;one&gt;", "&lt;two&gt;", "second mean", "<img"))
    (case,) = json.loads((tmp_path / "report" / "results.json").read_bytes())["cases"]
    assert (case["names"], case["offset"]) == (["mu"], None)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 11])
def test_generated_pairs(seed):
    """Two with repairs that no other test needs. benchmarks/equivalence.py has many more."""
    pair = pairs.generate(seed)
    result = bt.check_equivalent(pair.first, pair.second, sample=False)
    assert (result.cause or result.verdict) == ("mismatch" if pair.slip else "agree"), result
    assert pairs.named_causes(result.hints) == {pair.cause} - {None}, result


def vague_logit(is_by_hand, successes, sd=30):
    """Under this prior, p often rounds to 1."""
    if is_by_hand:
        p = pm.Deterministic("p", pm.math.invlogit(pm.Normal("x", 0, sd)))
    else:
        p = pm.LogitNormal("p", 0, sd)
    pm.Binomial("y", 5, p, observed=successes)


@pytest.mark.slow
@pytest.mark.parametrize(("sd", "verdict"), [(30, "agree"), (29, "disagree")])
def test_a_probability_that_rounds_to_one_only_in_the_prior_is_compared(sd, verdict):
    models = model(vague_logit, False, 3), model(vague_logit, True, 3, sd)
    assert bt.check_equivalent(*models, sample=False).verdict == verdict


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_probability_that_rounds_to_one_in_the_posterior_is_a_doubt_with_its_reason(seed):
    models = model(vague_logit, False, 5), model(vague_logit, True, 5)
    result = bt.check_equivalent(*models, sample=False, seed=seed)
    assert result.verdict == "inconclusive"
    statuses = result.to_frame().status.to_dict()
    # Where PyMC builds a LogitNormal as a CustomDist, that is listed too.
    assert statuses.pop("random and logp of p of the first model", "skipped") == "skipped"
    assert statuses == {"log densities": "skipped", "draws": "doubt"}
    assert "digits" in result.to_frame().detail["log densities"]


@pytest.mark.parametrize(
    ("centre", "verdict"), [(3, "agree"), (3 - 2 * np.pi, "agree"), (2.9, "disagree")]
)
def test_angles_are_compared_within_one_turn(centre, verdict):
    first, second = (model(lambda mu=mu: pm.VonMises("m", mu, 2)) for mu in (3, centre))
    assert bt.check_equivalent(first, second, sample=False).verdict == verdict


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        (lambda x: 1e-13 * x, lambda x: 2e-13 * x, "disagree"),
        (lambda x: 1e4 + x, lambda x: 1e4 + x + 0.005, "disagree"),
        (lambda x: 1e9 + x, lambda x: 1e9 + x / 3 + 2 * x / 3, "agree"),
        (lambda x: (x - x.mean()).sum(), lambda x: (x / 3 - x.mean() / 3).sum(), "agree"),
    ],
)
def test_a_computed_variable_is_compared_in_its_own_units(first, second, verdict):
    models = (
        model(lambda f=f: pm.Deterministic("d", f(pm.Normal("x", shape=3))))
        for f in (first, second)
    )
    assert bt.check_equivalent(*models, sample=False).verdict == verdict


def test_labelled_variables_are_compared_label_by_label():
    def doses(order, coded_by):
        pm.modelcontext(None).add_coord("dose", order)
        codes = np.array([coded_by.index(dose) for dose in ["low", "mid", "high"] * 8])
        pm.Normal("y", pm.Normal("effect", dims="dose")[codes], observed=Y)

    usual, other = ["low", "mid", "high"], ["high", "low", "mid"]
    first = model(doses, usual, usual)
    bt.check_equivalent(first, model(doses, other, other)).assert_agrees()
    stale = bt.check_equivalent(first, model(doses, other, usual))
    assert stale.cause == "mismatch"
    assert any("in different orders" in hint for hint in stale.hints)
    means = stale.estimates()
    assert means.first_mean.to_numpy() == pytest.approx(np.roll(means.second_mean, 1))


def test_a_small_difference_is_sized_without_draws_and_a_tolerance_accepts_it():
    first, second = model(line), model(line, True, 3.001)
    assert "The posteriors are close" in " ".join(bt.check_equivalent(first, second).hints)
    bt.check_equivalent(first, second, tolerance=1e-3).assert_agrees()


def scale_and_its_log(is_free, shift=0.0):
    if is_free:
        pm.Deterministic("log_sigma", pt.log(pm.LogNormal("sigma", 0, 1)))
    else:
        pm.Deterministic("sigma", pt.exp(pm.Normal("log_sigma", shift, 1)))


@pytest.mark.parametrize(("shift", "verdict"), [(0.0, "agree"), (-1.0, "disagree")])
def test_each_model_records_what_the_other_has_free(shift, verdict):
    """The shift of -1 is what leaving out the Jacobian would make up for."""
    models = model(scale_and_its_log, True), model(scale_and_its_log, False, shift)
    assert bt.check_equivalent(*models, sample=False).verdict == verdict


def with_root(family, factor=1.0):
    pm.Deterministic("root", factor * pt.sqrt(family("v", sigma=1)))


@pytest.mark.parametrize(
    ("other", "verdict"),
    [((pm.Normal,), "agree"), ((pm.HalfNormal,), "disagree"), ((pm.Normal, 2.0), "disagree")],
)
def test_a_deterministic_that_is_sometimes_nan_hides_no_difference(other, verdict):
    models = model(with_root, pm.Normal), model(with_root, *other)
    assert bt.check_equivalent(*models, sample=False).verdict == verdict


@pytest.mark.slow
def test_a_cut_in_a_wide_and_low_mode_is_found():
    def spike_and_slab(is_cut):
        parts = [pm.MvNormal.dist(np.zeros(5), sd**2 * np.eye(5)) for sd in (1e-6, 100)]
        x = pm.Mixture("x", [0.5, 0.5], parts)
        pm.Potential("cut", pt.switch(x[0] > 5, -np.inf if is_cut else 0.0, 0))

    models = model(spike_and_slab, False), model(spike_and_slab, True)
    assert bt.check_equivalent(*models, sample=False).verdict == "disagree"


def test_a_renamed_variable_is_not_also_matched_by_its_old_name():
    first = model(lambda: pm.Normal("mu"))
    second = model(lambda: pm.Deterministic("mu", pt.exp(pm.Normal("log_mu"))))
    bt.check_equivalent(first, second, mapping={"mu": "log_mu"}, sample=False).assert_agrees()


@pytest.mark.parametrize("mapping", [None, lambda v: {**v}], ids=["plain", "passed on"])
def test_dimensions_and_labels_are_matched_by_name(mapping):
    def table(rows, dims, means):
        with pm.Model(coords={"row": rows, "column": ["u", "v"]}) as made:
            pm.Normal("x", np.array(means), dims=dims)
        return made

    first = table(["a", "b"], ("row", "column"), [[1, 2], [3, 4]])
    for means, verdict in (([[3, 1], [4, 2]], "agree"), ([[1, 2], [3, 4]], "disagree")):
        second = table(["b", "a"], ("column", "row"), means)
        assert bt.check_equivalent(first, second, mapping=mapping, sample=False).verdict == verdict
