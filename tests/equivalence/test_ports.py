"""The same models in PyMC, NumPyro and Stan."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import ports
import pymc as pm
import pytest
from scipy import special, stats

import bayestwin as bt

STAN = Path(__file__).with_name("stan")
QUICK = {"mean_resolution": 0.1, "variance_resolution": 0.2}
# The language in which each slip is planted, and the cause that its hint must name.
SLIPS = {
    "regression": ("numpyro", "variance given as an sd"),
    "schools": ("pymc", "Jacobian"),
    "ordinal": ("numpyro", "term with slope left out"),
    "truncated": ("numpyro", "bound without its truncation"),
    "pumps": ("numpyro", "rate given as a scale"),
}
pytestmark = pytest.mark.slow


@cache
def port(name, language, slip=0):
    data = {**ports.DATA["features" if name in ports.PARTS else name], "slip": slip}
    if language == "stan":
        return bt.from_stan(STAN / f"{name}.stan", data)
    if language == "numpyro":
        return bt.from_numpyro(getattr(ports, f"numpyro_{name}"), **data)
    with pm.Model() as model:
        getattr(ports, f"pymc_{name}")(**data)
    return model


@pytest.mark.parametrize("language", ["pymc", "stan"])
def test_ports_agree(language, request, numpyro):
    if language == "stan":
        request.getfixturevalue("stan")
    models = port("features", language), port("features", "numpyro")
    result = bt.check_equivalent(*models, sample=False)
    assert result.offset is not None, result
    result.assert_agrees()


def assert_caught(slipped, right, cause):
    result = bt.check_equivalent(slipped, right, sample=False)
    assert result.cause == "mismatch", result
    questions = [hint for hint in result.hints if hint.endswith("?")]
    assert [cause in question for question in questions] == [True], result


@pytest.mark.parametrize(("slip", "part"), [(1, "regression"), (2, "schools")])
def test_a_slip_in_stan_is_caught_and_named(slip, part, stan, numpyro):
    assert_caught(port("features", "stan", slip), port("features", "numpyro"), SLIPS[part][1])


@pytest.mark.parametrize("part", SLIPS)
def test_a_slip_between_pymc_and_numpyro_is_caught_and_named(part, numpyro):
    language, cause = SLIPS[part]
    (other,) = {"pymc", "numpyro"} - {language}
    assert_caught(port(part, language, 1), port(part, other), cause)


@pytest.mark.parametrize(("language", "sampler"), [("numpyro", "NumPyro's"), ("stan", "Stan's")])
def test_a_claim_is_checked_by_the_library_s_own_sampler(language, sampler, stan, numpyro):
    model, counts = port("shares", language), ports.DATA["shares"]["counts"]
    result = bt.assert_agrees(model, {"p": stats.dirichlet(2 + counts)}, **QUICK)
    assert sampler in result.to_frame().detail["sampler"]
    assert bt.check(model, {"p": stats.dirichlet(1 + counts)}, sample=False).cause == "mismatch"


def test_a_stan_model_has_no_evidence_and_gives_its_own_indices(stan):
    model = port("shares", "stan")
    assert bt.derive(model).log_evidence is None
    counts = ports.DATA["shares"]["counts"]
    claim = {"p": stats.dirichlet(2 + counts)}
    assert bt.check(model, claim, log_evidence=-7.0, sample=False).verdict == "inconclusive"
    wrong = bt.check(model, {"p": stats.dirichlet(2 + counts + [0, 0, 5, 0])}, sample=False)
    assert "p[2] (p[3] in Stan)" in " ".join(wrong.hints)
    other = bt.from_stan(STAN / "shares.stan", {"K": 4, "counts": [7, 1, 11, 3]})
    hint = bt.check_equivalent(model, other, sample=False).hints[0]
    assert "counts[1] (counts[2] in Stan) is 0 in the first and 1 in the second" in hint


def test_our_calls_give_what_cmdstan_s_own_method_does(stan):
    import cmdstanpy

    model, shares = port("shares", "stan"), np.array([[0.1, 0.2, 0.3, 0.4], [0.5, 0.1, 0.1, 0.3]])
    library = cmdstanpy.CmdStanModel(exe_file=model.program.executable)
    theirs = [library.log_prob({"p": p}, model.program.data, sig_figs=18) for p in shares]
    positions = model.positions({"p": shares})
    log_densities, slopes = np.split(np.vstack(theirs), [1], axis=1)
    assert np.diff(model.log_density(positions)) == pytest.approx(np.diff(log_densities[:, 0]))
    assert model.gradient()(positions) == pytest.approx(slopes)


def test_bad_stan_input_is_refused_and_nothing_is_written_beside_the_program(stan, tmp_path):
    file = tmp_path / "my model.stan"
    file.write_text("parameters { real x } model { }")
    with pytest.raises(ValueError, match=r"(?s)does not compile.*line 1"):
        bt.from_stan(file)
    file.write_text("// Other comments need no new build.\n" + (STAN / "shares.stan").read_text())
    with pytest.raises(ValueError, match="needs `counts`, which is not in its data"):
        bt.from_stan(file, {"K": 4})
    with pytest.raises(ValueError, match=r"refused its data.*counts"):
        bt.from_stan(file, {"K": 4, "counts": [1, 2]})
    with pytest.raises(ValueError, match="cannot be read as data"):
        bt.from_stan(file, tmp_path / "absent.json")
    assert list(tmp_path.iterdir()) == [file]


def test_the_command_compares_a_numpyro_function_with_a_stan_program(stan, numpyro, cli, tmp_path):
    (tmp_path / "data.json").write_text(json.dumps({"K": 4, "counts": [7, 0, 12, 3]}))
    (tmp_path / "mine.py").write_text(
        "import numpy as np\nimport numpyro\nfrom numpyro.distributions import *\n"
        "def model(K, counts):\n"
        "    p = numpyro.sample('p', Dirichlet(np.full(K, 2.0)))\n"
        "    numpyro.sample('counts', Multinomial(22, p), obs=counts)\n"
    )
    done = cli("equivalent", "mine.py", STAN / "shares.stan", "--data", "data.json")
    assert done.returncode == 0, done.stdout + done.stderr
    page = (tmp_path / "report" / "index.html").read_text("utf-8")
    assert "simplex" in page
    assert "Multinomial" in page
    assert "needs `K`" in cli("equivalent", "mine.py", STAN / "shares.stan").stderr


def test_numpyro_runs_in_double_precision_and_leaves_jax_as_it_was(numpyro):
    import jax

    def model(y, sd=1.0):
        mu = numpyro.sample("mu", numpyro.distributions.Normal(1e6, 10))
        numpyro.sample("y", numpyro.distributions.Normal(mu, sd), obs=y)

    with jax.enable_x64(False):
        exact = bt.derive(bt.from_numpyro(model, np.array([1e6 + 0.01]), sd=0.001))
        assert not jax.config.jax_enable_x64
    assert exact.summary()["mean"]["mu"] - 1e6 == pytest.approx(0.01, rel=1e-5)
    assert exact.log_evidence == pytest.approx(stats.norm(0, 10).logpdf(0.01), abs=1e-5)
    with pytest.raises(ValueError, match="missing a required argument: 'y'"):
        bt.from_numpyro(model)


def test_a_base_install_needs_neither_library_and_names_the_extras():
    code = (
        "import sys, bayestwin as bt\n"
        "sys.modules.update(jax=None, numpyro=None, cmdstanpy=None)\n"
        "bt.check_equivalent\n"
        "for load in (lambda: bt.from_numpyro(print), lambda: "
        f"bt.from_stan({str(STAN / 'shares.stan')!r})):\n"
        "    try: load()\n"
        "    except ValueError as error: print(error)\n"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "bayestwin[numpyro]" in done.stdout, done.stderr
    assert "bayestwin[stan]" in done.stdout


def test_the_error_in_jax_s_log_beta_function_is_allowed_for(numpyro):
    import jax

    from bayestwin.comparisons.backends.numpyro import BETALN_ERROR

    a, b = np.meshgrid(np.geomspace(0.01, 1e3, 300), np.arange(1.0, 300))
    with jax.enable_x64(True):
        assert np.abs(jax.scipy.special.betaln(a, b) - special.betaln(a, b)).max() < BETALN_ERROR
    y = np.random.default_rng(0).negative_binomial(5, 0.3, 80)

    def counts(rate):
        dist = numpyro.distributions
        mean = numpyro.sample("mean", dist.Exponential(0.1))
        alpha = numpyro.sample("alpha", dist.Exponential(rate))
        numpyro.sample("y", dist.NegativeBinomial2(mean, alpha), obs=y)

    with pm.Model() as model:
        mean, alpha = pm.Exponential("mean", 0.1), pm.Exponential("alpha", 0.5)
        pm.NegativeBinomial("y", mu=mean, alpha=alpha, observed=y)
    bt.check_equivalent(model, bt.from_numpyro(counts, 0.5), sample=False).assert_agrees()
    assert (
        bt.check_equivalent(model, bt.from_numpyro(counts, 0.51), sample=False).cause == "mismatch"
    )


AWKWARD = {
    "y": [2.0, 3.0, 4.0],
    "index": 1,
    "sd": 1.0,
    "is_random": 0,
    "top": "Inf",
    "pair": (1.5, [1, 2]),
}


@pytest.fixture
def awkward(stan):
    return lambda **data: bt.from_stan(STAN / "awkward.stan", AWKWARD | data)


def test_a_jacobian_in_an_included_file(awkward):
    claims = {shape: {"u": stats.loggamma(shape)} for shape in (2, 3)}
    verdicts = [bt.check(awkward(), claim, sample=False).verdict for claim in claims.values()]
    assert verdicts == ["disagree", "agree"]


def test_generated_quantities_are_compared_only_if_they_are_not_random(awkward):
    model = awkward()
    assert {"positive", "log_lik"} <= model.shapes.keys()
    assert model.integers == ["positive"]
    result = bt.check_equivalent(model, awkward(), names=None, sample=False)
    assert result.verdict == "agree", result
    assert "the first model's above" in " ".join(str(result).split())
    asked = bt.check_equivalent(model, awkward(), names=["mu", "u", "p", "z"], sample=False)
    assert "log_lik" in str(asked)


def test_draws_at_cmdstan_s_own_precision(awkward):
    rng, shape = np.random.default_rng(0), (4, 1000)
    z = rng.standard_normal((*shape, 3))
    draws = {
        "mu": rng.normal(9 / 4, 0.5, shape),
        "u": np.log(rng.gamma(3, size=shape)),
        "p": rng.dirichlet([2, 3, 4], shape),
        "z": 50 * (z - z.mean(axis=2, keepdims=True)),
    }
    saved = {name: np.char.mod("%.8g", x).astype(float) for name, x in draws.items()}
    result = bt.check(awkward(), {"mu": stats.norm(9 / 4, 0.5)}, draws=saved)
    assert result.verdict == "agree", result


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ({"index": 0}, r"cannot evaluate awkward.stan.*index 0 out of range"),
        ({"sd": -1.0}, r"cannot evaluate awkward.stan.*Scale parameter is -1"),
        ({"is_random": 1}, "random numbers in its transformed data"),
    ],
)
def test_a_stan_program_that_has_no_one_density(awkward, data, said):
    with pytest.raises(ValueError, match=said):
        awkward(**data)


COVARIANCE, COUNTS = np.array([[2.0, 1], [1, 2]]), np.array([30, 70, 110], np.int32)


def test_the_user_s_own_jax_still_runs_before_and_after(numpyro):
    import jax

    def model():
        b = numpyro.sample("b", numpyro.distributions.MultivariateNormal(np.zeros(2), COVARIANCE))
        numpyro.sample("y", numpyro.distributions.Normal(b * COVARIANCE[0]), obs=np.ones(2))

    def own():
        return jax.jit(lambda b: numpyro.infer.util.log_density(model, (), {}, {"b": b})[0])

    with jax.enable_x64(False):
        before, ours = own(), bt.from_numpyro(model)
        value = before(np.ones(2))
        again = bt.from_numpyro(model)
        assert own()(np.ones(2)) == value
    assert (
        again.log_density(np.ones((1, 2)))
        == ours.log_density(np.ones((1, 2)))
        == pytest.approx([float(value)])
    )


def test_numpyro_s_handlers_and_loops(numpyro):
    import jax.numpy as jnp
    from numpyro.contrib.control_flow import scan
    from numpyro.infer.reparam import LocScaleReparam

    dist = numpyro.distributions

    @numpyro.handlers.reparam(config={"m": LocScaleReparam(0)})
    def model():
        m = numpyro.sample("m", dist.Normal(-2, 0.5))
        numpyro.sample("y", dist.Poisson(jnp.exp(m + jnp.log(COUNTS))), obs=np.array([4, 9, 15]))
        numpyro.deterministic("c", 2.0)
        with numpyro.handlers.scale(scale=0.5):
            numpyro.sample("s", dist.Gamma(3, 2))
        scan(
            lambda last, _: (numpyro.sample("x", dist.LogNormal(jnp.log(last), 1)),) * 2,
            1.0,
            None,
            3,
        )

    with pm.Model() as twin:
        pm.Poisson("y", COUNTS * np.exp(pm.Normal("m", -2, 0.5)), observed=[4, 9, 15])
        pm.Gamma("s", 2, 1)
        pm.Deterministic("x", np.exp(pm.Normal("steps", shape=3).cumsum()))
    result = bt.check_equivalent(twin, bt.from_numpyro(model), sample=False)
    assert result.verdict == "agree", result
    assert result.checks[0].limit < 1e-6


@pytest.mark.parametrize("fault", ["none", "sign", "NaN"])
def test_a_gradient_in_jax(numpyro, fault):
    import jax
    import jax.numpy as jnp

    @jax.custom_jvp
    def softplus(x):
        return jnp.logaddexp(0, x)

    softplus.defjvps(lambda step, _, x: step * jax.nn.sigmoid(-x if fault == "sign" else x))

    def model():
        numpyro.sample("other", numpyro.distributions.Normal())
        m = numpyro.sample("m", numpyro.distributions.Normal())
        root = jnp.where(m > 0, jnp.sqrt(m if fault == "NaN" else jnp.abs(m)), 0)
        numpyro.sample("y", numpyro.distributions.Normal(softplus(m) + root), obs=1.0)

    result = bt.check(bt.from_numpyro(model), {"other": stats.norm()}, sample=False)
    assert result.cause == (None if fault == "none" else "model"), result
    assert fault == "none" or "along m," in result.hints[0]
