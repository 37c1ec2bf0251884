import json
import os
import signal
import time
from importlib.util import find_spec

import numpy as np
import pytest
from distributed import LocalCluster
from scipy import stats

from bayestwin.comparisons.backends.pymc.contenders import of_pymc
from bayestwin.comparisons.backends.pymc.contenders.names import CONTENDERS, contender
from bayestwin.comparisons.backends.pymc.state import isolated
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.league import league, scores_of
from bayestwin.comparisons.studies.samplers.calls import call
from bayestwin.comparisons.studies.samplers.errors import errors_of
from bayestwin.comparisons.studies.samplers.targets import Meter, problem_named
from bayestwin.jobs import matches, workers
from bayestwin.jobs.workers import stoppable

MINE = """
import time
import numpy as np

def exact(target, draws, rng, shrink=1.0):
    target.logp(np.zeros((draws, 4)))
    z = rng.normal(size=(4, draws, 4))
    return [0.7, -0.4, 1.2, -0.9] + shrink * z * [0.8, 0.9, 1.1, 1.2]

def narrow(target, draws, rng):
    return exact(target, draws, rng, 0.8)

def raises(target, draws, rng):
    raise KeyError("step")

def sleeps(target, draws, rng):
    print("zzz")
    time.sleep(1e4)
"""
SMALL = ["--target", "normal", "--draws", 800, "--seeds", 4, "--workers", 1]


def league_in(folder):
    rows = json.loads((folder / "results.json").read_text())["cases"][0]["league"]
    return {(row["sampler"], row["draws"]): row for row in rows}


@pytest.mark.slow
def test_a_league_ranks_resumes_and_stops_a_hang_on_dask(cli, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    both = ["compare", "mine.py:narrow", "mine.py:exact", *SMALL]
    first = cli(*both)
    assert first.returncode == 0
    assert first.stdout.index("mine.py:exact") < first.stdout.index("mine.py:narrow")
    assert "mine.py:narrow is more than its ESS claims" in first.stdout
    assert "mine.py:exact is the most accurate" in first.stdout
    assert "mine.py:exact is more" not in first.stdout
    local = league_in(tmp_path / "league")
    best = local["mine.py:exact", 800]
    assert (best["claimed"], best["evaluations"]) == (pytest.approx(3200**-0.5, rel=0.1), 800)
    assert local["mine.py:narrow", 800]["error"] == pytest.approx(0.18, rel=0.1)
    assert ">finished<" in (tmp_path / "league" / "index.html").read_text("utf-8")
    assert "2 of 2 pairs are already done" in cli(*both).stderr

    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        more = ["mine.py:raises", "mine.py:sleeps", "--max-seconds", 1, "--out", "dask"]
        found = cli(*both, *more, "--scheduler", cluster.scheduler_address)
    assert found.returncode == 3
    assert "raised KeyError" in found.stdout
    assert "stopped at the time limit of 1 s" in found.stdout
    dask = league_in(tmp_path / "dask")
    assert {key: row["error"] for key, row in dask.items()} == {
        key: row["error"] for key, row in local.items()
    }


@pytest.mark.slow
@pytest.mark.both_pymcs
@pytest.mark.parametrize("name", CONTENDERS)
def test_each_built_in_sampler_is_near_its_target_and_counts_its_work(name):
    if not find_spec(CONTENDERS[name][2]):
        pytest.skip("an optional extra")
    problem = problem_named("normal")
    with isolated():
        made = call(contender(name), problem, 200, np.random.default_rng(0))
    true, claimed = errors_of(problem, made)
    assert true < (0.1 if name == "pymc-advi" else 6 * claimed)
    assert made.evaluations >= 1600


def test_the_true_error_of_draws_that_are_shifted_and_narrowed():
    """Each mean is off by 0.3 sd, and each mean square by 0.3² + 0.8² − 1, whose sd is √2."""
    problem = problem_named("normal")
    (answer,) = problem.claim.values()

    def sampler(target, draws, rng):
        z = stats.zscore(rng.normal(size=(4, draws, 4)), axis=(0, 1))
        return answer.mean + answer.sd * (0.3 + 0.8 * z)

    true, claimed = errors_of(problem, call(sampler, problem, 500, np.random.default_rng(0)))
    assert true == pytest.approx((0.3**2 + 0.27**2 / 2) / 2)
    assert claimed == pytest.approx(1 / 2000, rel=0.2)


@pytest.mark.parametrize("seeds", [2, 5])
def test_intervals_over_seeds_cover_the_true_error(seeds):
    rng, covered = np.random.default_rng(0), []
    for squares in rng.chisquare(4, (400, seeds)) / 4:
        rest = {"draws": 1, "claimed": 1, "evaluations": 0, "seconds": 1}
        (score,) = scores_of("", "", [{"true": x, **rest} for x in squares])
        covered.append(score.low < 1 < score.high)
        assert score.high < 13 * score.low
    assert 0.91 < np.mean(covered) < 0.99


def test_intervals_for_speed_cover_the_true_speed():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        rest = {"draws": 1, "claimed": 1, "evaluations": 0}
        pairs = zip(rng.chisquare(4, 5) / 4, rng.gamma(9, 1 / 9, 5), strict=True)
        (score,) = scores_of("", "", [{"true": x, "seconds": t, **rest} for x, t in pairs])
        covered.append(score.speed.low < 1 < score.speed.high)
    assert 0.92 < np.mean(covered) < 0.995


@pytest.mark.parametrize(
    ("rival", "said"),
    [
        ((100, 1e-4, ""), ["a is the most accurate", "b is the fastest"]),
        ((1.1, 1, ""), ["overlaps that of b, so these runs do not show which is the most"]),
        ((0.01, 1, "it hung"), ["no other sampler", "did not finish: b."]),
    ],
)
def test_the_league_names_a_winner_only_if_there_is_one(rival, said):
    def record(error, seconds, failure):
        rest = {"draws": 1, "claimed": 1, "evaluations": 1, "seconds": seconds}
        return {"runs": [{"true": error * x, **rest} for x in (0.8, 1, 1.2)], "failure": failure}

    records = {("b", "normal"): record(*rival), ("a", "normal"): record(1, 1, "")}
    summary = league(records, Settings()).summary
    assert [words for words in said if words not in summary] == []


@pytest.mark.slow
@pytest.mark.both_pymcs
def test_compiling_is_not_counted_in_the_seconds_of_metropolis(monkeypatch):
    traces, sample = [], of_pymc.pm.sample
    monkeypatch.setattr(of_pymc, "WARM_UP", 10)
    monkeypatch.setattr(
        of_pymc.pm, "sample", lambda *a, **k: traces.append(sample(*a, **k)) or traces[-1]
    )
    run = matches._run(matches.Match("pymc-metropolis", "normal", 20, 2, 0, 600, ""), 20, 0)
    assert run["seconds"] == traces[0].posterior.attrs["sampling_time"]


def test_a_stoppable_process_is_kept_until_it_hangs_or_dies():
    first = stoppable(60, os.getpid)
    with pytest.raises(RuntimeError, match="invalid literal"):
        stoppable(60, int, "x")
    assert stoppable(60, os.getpid) == first
    with pytest.raises(TimeoutError):
        stoppable(0.1, time.sleep, 1e4)
    assert stoppable(60, os.getpid) != first
    with pytest.raises(ChildProcessError, match="status 7"):
        stoppable(60, lambda: (time.sleep(0.5), os._exit(7)))
    # One that dies before the pool has seen it start may leave no status.
    with pytest.raises(ChildProcessError, match="its process died"):
        stoppable(60, os._exit, 7)
    assert stoppable(60, abs, -1) == 1


def test_a_stoppable_process_that_dies_between_calls_is_replaced():
    first = stoppable(60, os.getpid)
    os.kill(first, signal.SIGKILL)
    deadline = time.monotonic() + 30
    while workers._this_thread.pool.is_active and time.monotonic() < deadline:
        time.sleep(0.01)
    assert stoppable(60, os.getpid) != first


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["gibbs"], "Choose from nutpie"),
        (["mine.py"], "mine.py:my_sampler"),
        (["other.py:f"], "no file other.py"),
        (["mine.py:absent"], "no function `absent`"),
        (["nutpie", "--target", "pear"], "no target named 'pear'"),
        (["nutpie", "--target", "mine.py"], "does not define `model`"),
    ],
)
def test_bad_input_is_refused_before_any_run(cli, tmp_path, arguments, words):
    (tmp_path / "mine.py").write_text(MINE)
    found = cli("compare", *arguments)
    assert (found.returncode, words in found.stderr) == (2, True)
    assert not (tmp_path / "league").exists()


@pytest.mark.slow
@pytest.mark.both_pymcs
def test_pymcs_nuts_starts_each_chain_at_its_own_point(monkeypatch):
    given = {}
    monkeypatch.setattr(of_pymc.pm, "sample", lambda *_, **options: given.update(options) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        of_pymc.nuts(problem_named("normal").target(Meter()), 10, np.random.default_rng(0))
    assert len({start["x"].tobytes() for start in given["initvals"]}) == 4
