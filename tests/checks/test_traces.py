"""Every part of a user's trace is checked, or is listed as not checked."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import stats
from scipy.stats import qmc

import bayestwin as bt
from bayestwin.reports.conclusions import advice

Y, SHAPE = np.array([0.3, 1.2, -0.4, 2.0, 0.9]), (4, 1000)
POSTERIOR = stats.norm(Y.sum() / 6, 6**-0.5)
GRID = np.linspace(0, 1, 300)


@pytest.fixture(scope="module")
def model():
    with pm.Model(coords={"row": list("abcde")}) as model:
        mu = pm.Normal("mu")
        pm.Deterministic("curve", mu * GRID)
        pm.Deterministic("sign", pt.switch(mu > 0.5, 1, 0))
        pm.Normal("y", mu, 1, observed=Y, dims="row")
    return model


def groups(seed=0):
    rng = np.random.default_rng(seed)
    mu, rows = POSTERIOR.rvs(SHAPE, rng), ("chain", "draw", "row")
    labels = {"chain": range(4), "draw": range(1000), "row": list("abcde")}
    posterior = {
        "mu": (rows[:2], mu),
        "curve": ((*rows[:2], "x"), mu[..., None] * GRID),
        "sign": (rows[:2], 1 * (mu > 0.5)),
    }
    return {
        "posterior": xr.Dataset(posterior, {dim: labels[dim] for dim in rows[:2]}),
        "observed_data": xr.Dataset({"y": ("row", Y.copy())}, {"row": labels["row"]}),
        "log_likelihood": xr.Dataset({"y": (rows, stats.norm.logpdf(Y, mu[..., None]))}, labels),
        "posterior_predictive": xr.Dataset(
            {"y": (rows, rng.normal(mu[..., None], 1, (*SHAPE, 5)))}, labels
        ),
    }


def checked(model, parts):
    return bt.check(model, {"mu": POSTERIOR}, draws=xr.DataTree.from_dict(parts))


def test_a_right_trace_agrees_and_the_rest_is_listed(model):
    parts = groups() | {"prior": groups()["posterior"]}
    parts["posterior"]["other"] = parts["posterior"]["mu"]
    result = checked(model, parts)
    passed = {check.name for check in result.checks if check.status == "pass"}
    assert result.verdict == "agree"
    assert {"curve recomputed", "observed_data of y", "posterior_predictive of y"} <= passed
    assert "log_likelihood of y recomputed" in passed
    assert "nothing was checked of other and prior" in str(result)


@pytest.mark.parametrize(
    "change",
    [
        lambda parts: {k: x.astype("float32") for k, x in parts.items()},
        lambda parts: parts | {"posterior": parts["posterior"].isel(draw=slice(200, None))},
        lambda parts: {
            k: x.isel(row=[3, 1, 0, 4, 2], missing_dims="ignore") for k, x in parts.items()
        },
        lambda parts: (
            parts
            | {"posterior_predictive": parts["posterior_predictive"].isel(draw=slice(0, None, 7))}
        ),
    ],
    ids=["single precision", "warm-up dropped", "rows reordered", "predictions thinned"],
)
def test_a_right_trace_as_people_keep_it(model, change):
    assert checked(model, change(groups())).verdict == "agree"


def spoil_five(x):
    x[1, 3:8] = -1e6
    return x


@pytest.mark.parametrize(
    ("group", "name", "change"),
    [
        ("log_likelihood", "y", lambda x: 2 * x),
        ("log_likelihood", "y", lambda x: x + np.log(2 * np.pi) / 2),
        ("log_likelihood", "y", lambda x: x[::-1]),
        ("observed_data", "y", lambda x: x + 0.01 * (np.arange(5) == 3)),
        ("posterior_predictive", "y", lambda x: x + 3),
        ("posterior_predictive", "y", lambda x: x.mean() + 1.2 * (x - x.mean())),
        ("posterior_predictive", "y", lambda x: x[..., :1].repeat(5, axis=2)),
        ("posterior_predictive", "y", lambda x: x[::-1]),
        ("posterior_predictive", "y", lambda x: 2 * np.round(x / 2)),
        ("posterior_predictive", "y", lambda x: np.where(x == x.max(), np.nan, x)),
        ("posterior", "curve", lambda x: x + 0.1 * (GRID == 1)),
        ("posterior_predictive", "y", lambda x: np.where(x == x.max(), 1e6, x)),
        ("posterior", "curve", lambda x: np.nan * x),
        ("posterior", "curve", spoil_five),
        ("posterior", "sign", lambda x: 1 - x),
    ],
)
def test_a_wrong_part_is_named(model, group, name, change):
    parts = groups()
    parts[group][name].data = change(parts[group][name].data)
    result = checked(model, parts)
    assert (result.verdict, result.cause) == ("disagree", "sampler")
    assert result.hints[0].startswith(name if group == "posterior" else f"{group} of {name}")
    assert not advice(result._outcome)


@pytest.mark.parametrize("group", ["observed_data", "log_likelihood", "posterior_predictive"])
def test_a_group_of_another_shape_is_refused(model, group):
    parts = groups()
    parts[group] = parts[group].isel(row=slice(4)).drop_vars("row")
    with pytest.raises(ValueError, match=rf"In {group}, 'y' has shape \(4,\)"):
        checked(model, parts)


@pytest.fixture(scope="module")
def standard():
    with pm.Model() as model:
        pm.Normal("x", shape=2)
    return model


def test_draws_that_are_wrong_only_at_odd_places(standard):
    x = np.random.default_rng(0).standard_normal((4, 30_000, 2))
    x[:, 1::2, 1] = 0.6 * x[:, 1::2, 0] + 0.8 * x[:, 1::2, 1]
    assert bt.check(standard, {"x": stats.norm()}, draws={"x": x}).verdict == "disagree"


def test_sobol_draws_are_not_accused(standard):
    x = np.array([stats.norm.ppf(qmc.Sobol(2, rng=chain).random(2**15)) for chain in range(4)])
    assert bt.check(standard, draws={"x": x}).verdict != "disagree"


def test_the_first_draws_of_each_chain_count():
    x = np.random.default_rng(0).standard_normal((4, 1008))
    x[:, :8] = 7.5
    assert bt.check(None, {"x": stats.norm()}, draws={"x": x}).verdict != "agree"


def test_one_impossible_draw_among_many():
    with pm.Model() as model:
        pm.Potential("hole", pt.switch(pt.abs(pm.Normal("x") - 6.5) < 0.1, -np.inf, 0))
    x = np.random.default_rng(0).standard_normal((4, 20_000))
    x[2, 777] = 6.5
    assert "zero density at 1 of 80,000" in " ".join(
        bt.check(model, {"x": stats.norm()}, draws={"x": x}).hints
    )


def test_labels_that_could_be_positions_are_refused():
    with pm.Model() as model:
        pm.Normal("u", [0, 5, 10], 1)
    x = np.random.default_rng(0).normal([0, 5, 10], 1, (*SHAPE, 3))
    draws = xr.Dataset({"u": (("chain", "draw", "k"), x)}, {"k": [2, 0, 1]})
    with pytest.raises(ValueError, match="positions or only names"):
        bt.check(model, draws=draws)


def test_a_resolution_names_its_scale():
    claim, rng = stats.lognorm(1.5), np.random.default_rng(0)
    result = bt.check(None, {"x": claim}, draws={"x": claim.rvs((4, 2000), rng)})
    assert "on the scale of normal scores. On a variable's own scale" in " ".join(
        str(result).split()
    )
    plain = bt.check(None, {"x": stats.norm()}, draws={"x": rng.standard_normal((4, 2000))})
    assert plain.resolution.scale == "own"


def test_a_claim_that_is_far_off_does_not_blame_the_mixing():
    draws = {"x": np.random.default_rng(0).gamma(3, size=(4, 2000))}
    result = bt.check(None, {"x": stats.gamma(300)}, draws=draws)
    assert "give the model too" in " ".join(str(result).split())
    assert not any("mixing" in check.detail for check in result.checks)


def test_a_result_leads_with_five_hints_at_most():
    with pm.Model() as model:
        pm.Normal("x", shape=12)
    claim = {f"x[{i}]": stats.norm(0.1 * i + 0.3, 1.7) for i in range(12)}
    hints = bt.check(model, claim, sample=False).hints
    assert len(hints) == 5
    assert "posterior" in hints[-1]


def test_a_large_offset_hides_no_difference():
    start = 1.7e9
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("y", pm.Deterministic("time", start + mu), 1, observed=start + Y)
    mu, dims = groups()["posterior"]["mu"], ("row",)
    for sign, status in ((1, "pass"), (-1, "fail")):
        parts = {
            "posterior": xr.Dataset({"mu": mu, "time": start + sign * mu}),
            "observed_data": xr.Dataset({"y": (dims, start + sign * Y)}),
        }
        statuses = checked(model, parts).to_frame().status
        assert list(statuses[["time recomputed", "observed_data of y"]]) == [status] * 2


def test_shares_that_underflow_to_zero_are_not_wild():
    prior, counts = np.array([0.01, 0.02, 1, 0.01]), np.array([0, 5, 3, 0])
    with pm.Model() as model:
        pm.Multinomial("y", 8, pm.Dirichlet("p", prior), observed=counts)
    draws = np.random.default_rng(0).dirichlet(prior + counts, (4, 1500))
    assert (draws == 0).any()
    assert bt.check(model, draws={"p": draws}).verdict == "agree"
