import json
from contextlib import suppress
from functools import partial

import numpy as np
import pymc as pm
import pytest
import specimens
from scipy import stats
from specimens import BUGS, RIGHT, hmc, importance, metropolis
from tiers import slow

import bayestwin as bt
from bayestwin.comparisons.draws.moments import RunningMoments
from bayestwin.comparisons.studies.samplers.about import DEFAULT, TARGETS
from bayestwin.comparisons.studies.samplers.calls import call
from bayestwin.comparisons.studies.samplers.targets import Meter, problem_named

check = partial(bt.check_sampler, mean_resolution=0.2)
ON_ANY_TARGET = ("proposal ratio left out", "kinetic energy from the position")


def exact(target, draws, rng, chains=4, shrink=1.0):
    """Independent draws of a Gaussian target."""
    answer = next(iter(problem_named(target.name).claim.values()))
    x = answer.sample(chains * draws, rng).reshape(chains, draws, -1)
    return answer.mean + shrink * (x - answer.mean)


def said(result):
    return " ".join(result.hints)


@pytest.mark.slow
@pytest.mark.parametrize("name", TARGETS)
def test_each_targets_answer_is_its_models(name):
    problem = problem_named(name)
    assert bt.check(problem.model, problem.claim, sample=False)
    assert abs(problem.scores(problem.density.values(problem.examples)).std() - 1) < 0.1


@pytest.mark.slow
@pytest.mark.both_pymcs
@pytest.mark.parametrize("name", [*DEFAULT, "badly-scaled"])
def test_each_compiled_density_is_its_models_near_and_far(name):
    problem = problem_named(name)
    target, density = problem.target(Meter()), problem.density
    reach = np.geomspace(0.1, 4 if "constrained" in problem.traits else 40, 200)[:, None]
    x = reach * np.random.default_rng(0).normal(size=(200, target.dimension))
    wanted = density.log_density(x)
    near = (wanted > -500) | (name == "badly-scaled")  # PyMC 5's underflow.
    assert target.logp(x)[near] == pytest.approx(wanted[near], rel=1e-9)
    steps, x = 1e-5 * np.eye(target.dimension), x[near]
    slopes = (target.logp(x[:, None] + steps) - target.logp(x[:, None] - steps)) / 2e-5
    assert target.grad(x) == pytest.approx(slopes, rel=1e-5, abs=1e-3)
    assert not np.isnan(target.logp(1e4 * x)).any()


def test_logp_and_grad_are_the_unconstrained_density_in_any_layout():
    target = problem_named("bounded").target(meter := Meter())
    x, a, b = np.random.default_rng(0).normal(size=(3, 5, 2)), [2.2, 4], np.array([5, 1.8])
    p = 1 / (1 + np.exp(-x))
    assert target.logp(x) == pytest.approx((stats.beta.logpdf(p, a, b) + np.log(p - p**2)).sum(2))
    assert target.grad(x) == pytest.approx(a - (a + b) * p)
    assert meter.evaluations == 15
    assert target.logp([1, 2]) == target.logp(np.array([1, 0, 2], "f4")[::2]) < 0
    assert target.logp([np.nan, 0]) == -np.inf
    first = target.grad(x[0, 0])
    assert first is not target.grad(x[0, 1])
    assert first == pytest.approx(target.grad(x)[0, 0])
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        target.logp(np.zeros(3))


@pytest.mark.parametrize(
    "name",
    [
        "Metropolis",
        "importance",
        slow("Langevin"),
        slow("HMC"),
    ],
)
def test_a_right_sampler_agrees(name):
    result = check(RIGHT[name], ["normal", "bounded"])
    assert result, result
    assert list(result.to_frame().index) == list(result.targets) == ["normal", "bounded"]
    each = [part.resolution for part in result.targets.values()]
    assert result.resolution.mean == max(own.mean for own in each) <= 0.2
    assert result.resolution.variance == max(own.variance for own in each)
    assert result.hints == []


@pytest.mark.slow
@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_caught(name):
    result = bt.check_sampler(BUGS[name], "normal" if name in ON_ANY_TARGET else "correlated")
    assert (result.verdict, result.cause) == ("disagree", "sampler")


@pytest.mark.slow
def test_what_several_failures_share_is_named():
    result = check(specimens.no_jacobian, ["normal", "bounded", "simplex"])
    assert "Every target that fails is non-Gaussian, skewed and constrained" in said(result)


@pytest.mark.slow
def test_a_right_sampler_with_its_own_start_that_stays_in_one_mode_is_not_accused():
    def logp(x):
        return np.logaddexp(-(x**2) / 2, np.log(0.05) - (x - 30) ** 2 / 2)

    def in_one_mode(target, draws, rng):
        return rng.standard_normal((4, draws, 1))

    assert (
        bt.check_sampler(in_one_mode, bt.from_function(logp, {"x": ()})).verdict == "inconclusive"
    )


def test_a_missing_jacobian_is_named():
    result = check(specimens.no_jacobian, ["normal", "bounded"])
    assert list(result.to_frame().status) == ["pass", "fail"]
    assert "Every target that fails" not in said(result)  # One failure shows no common trait.
    assert "Jacobian removes the error on bounded" in said(result)


def test_another_bias_on_a_constrained_target_is_not_blamed_on_the_jacobian():
    result = check(partial(importance, power=0.3), "bounded")
    assert result.verdict == "disagree"
    assert "Jacobian" not in said(result)


@pytest.mark.parametrize(
    "sampler",
    [
        slow(partial(metropolis, chains=4, step=0.002)),
        partial(metropolis, chains=4, step=1e5),
        slow(partial(hmc, chains=4, step=0.8 * np.pi / 8, steps=8, jitter=0)),
    ],
    ids=["tiny steps", "stuck", "half a period"],
)
def test_slow_mixing_is_not_bias(sampler):
    result = check(sampler, "normal", max_seconds=1.5)
    assert result.verdict == "inconclusive"
    assert "mixes too slowly" in str(result)


def test_a_sampler_that_remembers_its_start_is_not_accused():
    def lingering(target, draws, rng):
        x = exact(target, draws, rng)
        x[..., 0] = 0.7 + 0.6 * (x[..., 0] - 0.7) + 0.8 * (target.start[0] - 0.7)
        return x  # It leaves exact draws exact, and no one run shows that it has not mixed.

    result = check(lingering, "normal")
    assert result.verdict == "inconclusive"
    assert "remember their start" in said(result)


def test_a_rare_trap_is_not_bias():
    furthest = problem_named("normal").examples[:, 0].max()

    def trapped(target, draws, rng):
        x = exact(target, 2 * draws, rng).reshape(-1, 4)
        x = x[x[:, 0] < 2.2][: 4 * draws].reshape(4, draws, 4)
        x[..., 0] = target.start[0] if target.start[0] == furthest else x[..., 0]
        return x  # The top 3% of x[0] is never entered, and its far end is never left.

    result = check(trapped, "normal")
    assert result.verdict == "inconclusive"
    assert "starts far out stays there" in said(result)


def test_a_bias_that_depends_on_the_start_is_still_bias():
    assert check(specimens.independence, "normal")
    assert check(partial(specimens.independence, ratio=False), "normal").verdict == "disagree"


def test_chains_that_run_away_are_biased_though_they_never_mix():
    result = check(partial(metropolis, chains=4, logp=lambda x: np.zeros(len(x))), "normal")
    assert result.verdict == "disagree"
    assert "run away" in said(result)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["two-modes", "funnel"])
def test_what_a_right_sampler_cannot_reach_is_a_doubt(name):
    def partly(target, draws, rng):
        rows = problem_named(name).exact.sample(12 * draws, rng)
        x = problem_named(name).density.positions(rows)
        return x[x[:, 0] > -2][: 4 * draws].reshape(4, draws, -1)

    result = check(partly, name)
    assert result.verdict == "inconclusive"
    assert "cannot reach" in said(result)


def test_error_bars_allow_for_walkers_that_move_together():
    rng, ratios = np.random.default_rng(0), []
    for shared in (0, 0.3):
        z = shared**0.5 * rng.normal(size=(1, 4000, 2))
        tally = RunningMoments(np.eye(2))
        tally.add(z + (1 - shared) ** 0.5 * rng.normal(size=(16, 4000, 2)))
        ratios.append(tally.error[0] ** 2 * tally.count / (1 + 15 * shared))
    assert ratios == pytest.approx([1, 1], rel=0.25)


@pytest.mark.parametrize(
    ("share", "shrink", "verdict"),
    [(0.003, 1, "agree"), (0.05, 1, "inconclusive"), (0.003, 0.8, "inconclusive")],
)
def test_divergences_matter_if_they_are_common_or_the_draws_are_off(share, shrink, verdict):
    def sampler(target, draws, rng):
        x = exact(target, draws, rng, shrink=shrink)
        return {"x": x, "diverging": rng.random(x.shape[:2]) < share}

    assert check(sampler, "normal").verdict == verdict


def test_heavy_weights_are_a_doubt():
    def narrow(target, draws, rng):
        z = rng.normal(size=(4, draws, target.dimension))
        return (x := target.start + 0.35 * z), target.logp(x) + (z**2).sum(axis=2) / 2

    result = check(narrow, "normal", max_seconds=5)
    assert result.verdict == "inconclusive"
    assert "Pareto" in said(result)


def test_an_approximation_gets_its_distance_and_a_page(tmp_path):
    result = check(partial(exact, shrink=0.8), "normal")
    row = result.distance().loc["normal", "sd of x[0]"]
    assert result.verdict == "disagree"
    assert abs(row.value + 0.2) < 4 * row.error
    assert "too narrow, by 36%" in said(result)
    assert len(result.estimates().loc["normal"]) == 4
    saved = json.loads(result.save(tmp_path).with_name("results.json").read_text())
    (whole,) = saved["cases"]
    assert [(part["name"], part["cause"]) for part in whole["parts"]] == [("normal", "sampler")]


@pytest.mark.slow
def test_a_model_is_a_target_and_draws_may_be_named():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, 5, 4])

    def named(target, draws, rng, shape=14):
        assert (target.model, target.dimension) == (model, 1)
        return {"rate": rng.gamma(shape, 1 / 4, (2, draws))}

    assert list(check(named, {"counts": model}).to_frame().status.items()) == [("counts", "pass")]
    assert check(partial(named, shape=13), [model]).verdict == "disagree"


FAULTS = {
    "raised ZeroDivisionError: division by zero. Mend line": lambda *_: 1 / 0,
    "returned None": lambda *_: None,
    "return positions[None]": lambda *given: exact(*given)[0],
    "swapaxes(0, 1)": lambda *given: exact(*given).swapaxes(0, 1),
    "do not flatten": lambda *given: np.vstack(exact(*given)),
    "should return (chain, draw, dimension)": lambda *given: exact(*given)[..., 1:],
    "same length": lambda *given: [x[i:] for i, x in enumerate(exact(*given))],
    "when asked for": lambda *given: exact(*given)[:, 100:],
    "NaN or infinity, first at chain 0": lambda *given: exact(*given) * np.nan,
    "have no 'x'": lambda *given: {"z": exact(*given)},
    "log_weights have shape": lambda *given: (exact(*given), 0.3),
    "another one gave the same": lambda t, n, _: exact(t, n, np.random.default_rng(1)),
    "ignores rng": lambda t, n, _: np.random.normal(size=(4, n, 4)),
    "the same one gave other": lambda t, n, _: exact(t, n, np.random.default_rng()),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_misbehaving_sampler_is_reported_and_the_other_targets_finish(words):
    def sampler(target, draws, rng):
        return (FAULTS[words] if target.name == "normal" else importance)(target, draws, rng)

    for targets in (["normal", "bounded"], ["bounded", "normal"]):
        result = check(sampler, targets)
        assert dict(result.to_frame().status) == {"normal": "doubt", "bounded": "pass"}
        assert words in said(result)


def test_a_loop_that_never_ends_is_stopped():
    def endless(target, draws, rng):
        while True:
            with suppress(Exception):
                target.logp(target.start)

    result = check(endless, "normal", max_seconds=0.2)
    assert result.verdict == "inconclusive"
    assert "max_seconds = 0.2" in said(result)


def test_a_seed_repeats_even_with_emcees_own_generator_and_leaves_the_global_one():
    before = np.random.get_state()[1].copy()
    problem = problem_named("normal")
    first, again, other = (
        call(specimens.ensemble, problem, 20, np.random.default_rng(seed)) for seed in (0, 0, 1)
    )
    assert (first.same_as(again), first.same_as(other)) == (True, False)
    assert (np.random.get_state()[1] == before).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.zeros(3),), "give a function"),
        ((exact, "bananas"), "Choose from: normal"),
        ((exact, []), "targets is empty"),
        ((exact, [3]), "give a pymc.Model"),
        ((exact, "normal", -1), "seed is -1"),
    ],
)
def test_bad_arguments_are_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        bt.check_sampler(*arguments)


def test_a_run_is_planned_to_reach_the_resolution_that_was_asked_for():
    lengths = []

    def counted(target, draws, rng):
        lengths.append(draws)
        return exact(target, draws, rng)

    result = bt.check_sampler(counted, "normal", mean_resolution=0.03)
    assert result.targets["normal"].to_frame().status["resolution"] == "pass"
    # A limit of about 4 standard errors, and 2.9 more for the power, over 4 chains.
    assert max(lengths) == pytest.approx((7 / 0.03) ** 2 / 4, rel=0.5)
