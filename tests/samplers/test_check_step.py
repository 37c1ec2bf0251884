"""`check_step`: right steps pass, slips fail, and what cannot be tested is refused or in doubt."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import gibbs
import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytest
from scipy import special

import bayestwin as bt
from bayestwin.comparisons.studies.steps.paired import Changes
from bayestwin.comparisons.studies.steps.trial import SecondStage, Trial

EXAMPLE = Path(__file__).parents[2] / "examples" / "gibbs_steps.py"
N = 5
coarse = partial(bt.check_step, mean_resolution=0.2, variance_resolution=0.45)


def normal_model(prior_sd=2.0, data=None):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, prior_sd)
        pm.Normal("y", mu, 1, observed=np.zeros(N) if data is None else data())
    return model


def normal_step(state, data, rng, prior_sd=2.0, shift=0.0, inflation=1.0):
    variance = 1 / (prior_sd**-2 + N)
    noise = shift + inflation**0.5 * rng.standard_normal()
    return {"mu": variance * data["y"].sum() + variance**0.5 * noise}


def codes(result):
    return [check.code for check in result.checks if check.status != "pass"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in gibbs.SAMPLERS if name != "lda"])
def test_published_samplers_pass_and_their_slips_fail(name):
    """LDA is slow. A smaller one is below, and benchmarks/steps.py has its slip."""
    model, updates, integrated_out = gibbs.SAMPLERS[name]()
    coarse(model, gibbs.sweep(updates), integrated_out).assert_agrees()
    model, updates, integrated_out = gibbs.SAMPLERS[name](slip=True)
    result = bt.check_step(model, gibbs.sweep(updates), integrated_out)
    assert (result.verdict, result.cause) == ("disagree", "sampler")
    assert not any("integrated_out" in hint or "`data`" in hint for hint in result.hints)


def test_the_wrong_step_is_named_and_the_result_is_reported(tmp_path):
    model, updates, _ = gibbs.pumps(slip=True)
    wrong, right = coarse(model, updates), coarse(normal_model(), normal_step)
    assert wrong.wrong_steps == ["beta"]
    assert not wrong
    assert wrong.resolution is None
    assert "The step 'beta' does not" in str(wrong)
    assert wrong.to_frame().loc["step rate", "status"] == "pass"
    assert right
    assert right.resolution.mean <= 0.2
    assert "does not test mixing" in str(right)
    bt.report({"wrong": wrong, "right": right}, tmp_path)
    cases = json.loads((tmp_path / "results.json").read_text())["cases"]
    assert [case["verdict"] for case in cases] == ["disagree", "agree"]
    assert cases[1]["resolution"]["mean"] == right.resolution.mean


@pytest.mark.slow
@pytest.mark.parametrize("prior_sd", [0.3, 1e6])
def test_errors_of_the_stated_size_show_however_vague_the_prior_is(prior_sd):
    model, step = normal_model(prior_sd), partial(normal_step, prior_sd=prior_sd)
    reached = coarse(model, step).resolution
    for slip in ({"shift": reached.mean}, {"inflation": 1 + reached.variance}):
        assert coarse(model, partial(step, **slip)).verdict == "disagree"


def test_the_same_seed_gives_the_same_result():
    first, again, other = (coarse(normal_model(), normal_step, seed=s).checks for s in (3, 3, 4))
    assert first == again != other


@pytest.mark.parametrize(
    ("jacobian", "size", "verdict"),
    [(1, 0.8, "agree"), (0, 0.8, "disagree"), (0, 1e-4, "inconclusive")],
)
def test_metropolis_on_the_log_scale(jacobian, size, verdict):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[1.0, 2.0])

    def step(state, data, rng):
        assert data["y"].dtype == np.int64
        old = state["rate"]
        new = old * np.exp(size * rng.standard_normal())
        log_ratio = (1 + jacobian + data["y"].sum()) * np.log(new / old) - 3 * (new - old)
        return {"rate": new} if np.log(rng.random()) < log_ratio else {}

    assert coarse(model, step).verdict == verdict


@pytest.mark.slow
@pytest.mark.both_pymcs
@pytest.mark.parametrize(
    ("precision", "data"),
    [
        ("float64", lambda: np.arange(N)),
        ("float64", lambda: pm.Data("given", np.arange(N))),
        ("float32", lambda: np.linspace(0, 1, N, dtype="float32")),
    ],
)
def test_the_type_of_the_real_data_does_not_matter(precision, data):
    with pytensor.config.change_flags(floatX=precision):
        model = normal_model(data=data)

    def step(state, data, rng, **slip):
        new = normal_step(state, data, rng, **slip)["mu"]
        data["y"][:] = 0  # Nor does what a step does to its arguments.
        state["mu"] = np.float32(new)
        return state

    coarse(model, step).assert_agrees()
    assert coarse(model, partial(step, inflation=2)).verdict == "disagree"
    assert [rv.name for rv in model.free_RVs] == ["mu"]


def test_a_support_that_depends_on_the_data_and_labelled_dimensions():
    with pm.Model(coords={"site": ["a", "b"], "visit": range(3)}) as model:
        top = pm.Pareto("top", 3, 1, dims="site")
        pm.Uniform("y", 0, top, observed=np.full((3, 2), 0.5), dims=("visit", "site"))

    def step(state, data, rng, largest=np.max):
        return {"top": np.maximum(largest(data["y"], axis=0), 1) * (1 + rng.pareto(6, 2))}

    coarse(model, step).assert_agrees()
    with pytest.raises(ValueError, match=r"(?s)left the model's support.*'y'.*state = .*data = "):
        coarse(model, partial(step, largest=np.mean))


@pytest.mark.parametrize("extra", [1.0, 0.0])
def test_a_collapsed_step_is_recognised_only_if_it_is_right(extra):
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Normal("mu", 0, 2), 1, shape=N)
        pm.Normal("y", effect, 1, observed=np.zeros(N))

    def step(state, data, rng):
        variance = 1 / (1 / 4 + N / (1 + extra))
        return {"mu": rng.normal(variance * data["y"].sum() / (1 + extra), variance**0.5)}

    result = coarse(model, step)
    assert result.verdict == "disagree"
    assert ("integrated_out=['effect']" in result.hints[0]) == bool(extra)
    assert bool(coarse(model, {"mu": step}, {"mu": ["effect"]})) == bool(extra)


@pytest.mark.slow
def test_sparse_priors_may_be_integrated_out_and_a_label_must_exist():
    model, updates, integrated_out = gibbs.lda(length=3, alpha=0.1, eta=0.01)
    coarse(model, updates, integrated_out).assert_agrees()
    with pytest.raises(ValueError, match="left the model's support"):
        coarse(model, lambda state, data, rng: {"z": state["z"] + 1}, integrated_out)
    with pytest.raises(ValueError, match="is in integrated_out is not in `state`"):
        coarse(model, lambda state, data, rng: state["theta"], integrated_out)


@pytest.mark.slow
def test_hints_for_a_step_that_was_set_up_wrongly():
    real = {"y": np.zeros(N)}
    result = coarse(normal_model(), lambda state, data, rng: normal_step(state, real, rng))
    assert result.verdict == "disagree"
    assert "must read them from `data`" in result.hints[0]

    model, updates, _ = gibbs.pumps()

    def step(state, data, rng):
        state["rate"][:] = updates["rate"](state, data, rng)["rate"]
        return updates["beta"](state, data, rng)

    assert "changes rate in place" in coarse(model, step).hints[0]


def test_a_step_that_cannot_be_tested_is_in_doubt():
    other = np.random.default_rng(0)
    steps = {
        "still": lambda state, data, rng: state,
        "reseeded": lambda state, data, rng: normal_step(state, data, np.random.default_rng(1)),
        "global": lambda state, data, rng: normal_step(state, data, other),
    }
    result = coarse(normal_model(), steps)
    assert result.verdict == "inconclusive"
    assert codes(result) == ["step.never_moves", "rng.unused", "rng.other_source"]
    late = bt.check_step(normal_model(), normal_step, max_seconds=1e-9)
    assert codes(late) == ["step.out_of_time"]
    assert "0.25 sd and 50% are needed" in late.hints[0]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda state, data, rng: 1 / 0, "raised ZeroDivisionError at line"),
        (lambda state, data, rng: data["x"], "`data` holds 'y'"),
        (lambda state, rng: state, "three arguments"),
        (lambda state, data, rng: None, "returned None"),
        (lambda state, data, rng: {"m": 1}, "'m', which is not a free variable"),
        (lambda state, data, rng: {"mu": [1]}, r"shape \(1,\)"),
        (lambda state, data, rng: {"mu": "1"}, "real numbers"),
        (lambda state, data, rng: {"mu": np.nan}, "not finite"),
    ],
)
def test_a_broken_step_is_refused_with_its_state(step, message):
    with pytest.raises(ValueError, match=rf"{message}.*\n  state = {{'mu': -?\d.*\n  data = "):
        coarse(normal_model(), step)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"step": 3}, "give a function"),
        ({"step": {"a": None}}, "give a function"),
        ({"integrated_out": ["y"]}, "not a free variable"),
        ({"integrated_out": "mu"}, "every free variable"),
        ({"integrated_out": {"a": []}}, "not the name of a step"),
        ({"sweeps": 0}, "1 or more"),
        ({"model": None}, "give a pymc.Model"),
        ({"model": normal_model(data=lambda: np.zeros(10_000))}, "fewer rows"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        bt.check_step(**{"model": normal_model(), "step": normal_step, **arguments})


def custom(sd=None):
    """A standard normal's density, with draws that have this sd."""
    draw = sd and (lambda rng=None, size=None: rng.normal(0, sd, size))
    return pm.CustomDist("mu", logp=lambda x: -(x**2) / 2, random=draw)


def with_potential():
    mu = pm.Normal("mu")
    pm.Potential("tilt", 2 * mu)
    return mu


def ordered():
    order = pm.distributions.transforms.ordered
    return pm.Normal("mu", shape=2, transform=order, initval=[0, 1]).sum()


@pytest.mark.parametrize(
    ("mean", "message"),
    [
        (lambda: pm.Flat("mu"), "improper"),
        (lambda: pm.Gamma("mu", 0.001, 0.001), "too vague"),
        (lambda: pm.Poisson("n", pm.math.exp(pm.Normal("mu", 0, 100))), "too vague"),
        (with_potential, "Potential 'tilt'"),
        (ordered, r"transform of 'mu' \(ordered\)"),
        (custom, "cannot draw 'mu'"),
        (partial(custom, 1.1), "do not follow the model's log density"),
    ],
)
def test_a_prior_that_cannot_be_simulated_is_refused(mean, message):
    with pm.Model() as model:
        pm.Normal("y", mean(), 1, observed=np.zeros(N))
    with pytest.raises(ValueError, match=message):
        coarse(model, lambda state, data, rng: {})


@pytest.mark.slow
def test_a_sound_custom_prior_and_a_constant_potential_are_accepted():
    with pm.Model() as model:
        pm.Normal("y", custom(1.0), 1, observed=np.zeros(N))
        pm.Potential("constant", pm.math.constant(3.0))
    coarse(model, partial(normal_step, prior_sd=1)).assert_agrees()


@pytest.mark.parametrize(
    ("first_z", "second_z", "verdict"),
    [(6, -9, "agree"), (6, 3.3, "inconclusive"), (6, 5, "disagree"), (-6, -5, "disagree")],
)
def test_only_the_second_stage_can_fail_a_step(monkeypatch, first_z, second_z, verdict):
    def run(trial):
        seen = trial._batch(2000)
        first, second = (replace(seen, sums=z * np.sqrt(seen.squares)) for z in (first_z, second_z))
        return first, [SecondStage(np.array([0]), first, second)]

    monkeypatch.setattr(Trial, "run", run)
    result = bt.check_step(normal_model(), normal_step)
    assert result.verdict == verdict
    assert "second run" in str(result).lower()


def test_a_model_of_labelled_tensors():
    with pm.Model(coords={"row": range(N)}) as model:
        y = pmd.as_xtensor(np.zeros(N), dims=("row",))
        pmd.Normal("y", pmd.Normal("mu", 0, 2), 1, observed=y, dims="row")
    coarse(model, normal_step).assert_agrees()
    assert coarse(model, partial(normal_step, shift=0.5)).verdict == "disagree"


def test_updating_all_sites_from_the_old_state_fails():
    with pm.Model() as model:
        pm.Bernoulli("b", 0.1 + 0.8 * pm.Bernoulli("a", 0.5))

    def step(state, data, rng):
        return {x: rng.random() < 0.1 + 0.8 * state[y] for x, y in ("ab", "ba")}

    assert coarse(model, step).verdict == "disagree"


def test_sums_of_products_are_those_computed_directly():
    before, after = special.expit(np.random.default_rng(0).standard_normal((2, 50, 4)))
    i, j = pairs = np.triu_indices(4, 1)
    direct = Changes.of(after[:, i] * after[:, j] - before[:, i] * before[:, j])
    assert Changes.of_products(before, after, pairs).z == pytest.approx(direct.z)


@pytest.mark.slow
def test_the_command_takes_a_file_with_a_step(cli, tmp_path):
    done = cli("check", EXAMPLE, "--quick")
    assert done.returncode == 0
    assert "does not test mixing" in done.stdout
    (tmp_path / "slip.py").write_text(EXAMPLE.read_text().replace("prior_rate + ", ""))
    done = cli("check", "slip.py", "--quick")
    assert done.returncode == 1
    assert "The step 'beta' does not" in done.stdout


def test_a_variable_that_barely_moves_does_not_hide_behind_another():
    def sweep(state, data, rng):
        return normal_step(state, data, rng) | {"other": state["other"] + 1e-12 * rng.normal()}

    with normal_model() as model:
        pm.Normal("other")
    result = coarse(model, sweep)
    assert codes(result) == ["step.barely_moves"]
    assert result.checks[-1].finding.sluggish == ["other"]


def test_a_flip_that_undoes_itself_in_two_calls_is_not_passed_over():
    def sweep(state, data, rng):
        return normal_step(state, data, rng) | {"flag": 1 - state["flag"]}

    with normal_model() as model:
        pm.Bernoulli("flag", 0.2)
    assert codes(coarse(model, sweep)) == ["step.barely_moves"]
    assert coarse(model, sweep, sweeps=1).verdict == "disagree"


@pytest.mark.slow
@pytest.mark.both_pymcs
def test_observed_shares_and_partly_observed_vectors_are_drawn_faithfully():
    def from_prior(state, data, rng):
        return {"mu": rng.normal()}

    with pm.Model() as shares:
        pm.Normal("mu")
        pm.Dirichlet("y", [2.0, 3, 4], observed=[0.2, 0.3, 0.5])
    with pm.Model() as partly:
        pm.Normal("mu")
    with partly, pytest.warns(UserWarning, match="imputed"):
        pm.MvNormal("y", [0, 0], [[1, 0.9], [0.9, 1]], observed=np.array([1, np.nan]))
    coarse(shares, from_prior).assert_agrees()
    coarse(partly, from_prior).assert_agrees()
