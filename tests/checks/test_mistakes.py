"""Slips from public bug reports. The right value agrees; the wrong one is caught and named."""

import numpy as np
import pymc as pm
import pytest
from scipy import linalg, stats

import bayestwin as bt

mvn = stats.multivariate_normal


def caught(model, right, *wrongs):
    """The right claim agrees. Return the hints for each wrong one."""
    bt.assert_agrees(model, right, sample=False)
    return [mismatch(model, wrong) for wrong in wrongs]


def mismatch(model, claim):
    result = bt.check(model, claim, sample=False)
    print(result)
    assert (result.verdict, result.cause) == ("disagree", "mismatch")
    return " ".join(result.hints)


def normal_mean(y, noise_variance, prior_variance, prior_mean=0.0):
    precision = len(y) / noise_variance + 1 / prior_variance
    mean = (np.sum(y) / noise_variance + prior_mean / prior_variance) / precision
    return {"mu": stats.norm(mean, precision**-0.5)}


def test_sd_variance_and_precision():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), tau=4, observed=[1.0])
    claims = [normal_mean([1], variance, 1) for variance in (0.25, 16, 0.5, 4, 0.0625, 2)]
    assert [round(claim["mu"].mean(), 3) for claim in claims[:2]] == [0.8, 0.059]
    hints = caught(model, *claims, {"mu": stats.norm(0.059, 0.970)}, {"mu": stats.norm(0.8, 0.2)})
    assert "weights the likelihood by 0.0156" in hints[0]
    assert "was a precision used as a standard deviation?" in hints[0]
    assert "by 0.5: was a standard deviation used as a variance?" in hints[1]
    assert "was a precision used as a variance" in hints[2]
    assert "was a variance used as a standard deviation?" in hints[3]
    assert "was a standard deviation used as a precision?" in hints[4]
    assert "was a precision used as a standard deviation?" in hints[5]
    assert "Your sd is the model's variance" in hints[6]


def test_biased_sampler_with_healthy_rhat():
    covariance = np.array([[1.0, 1.0], [1.0, 4.0]])
    with pm.Model() as model:
        pm.MvNormal("x", np.zeros(2), covariance)
    claim = {"x": mvn(np.zeros(2), covariance)}
    exact = claim["x"].rvs((4, 15_000), random_state=0)
    bt.assert_agrees(model, claim, draws={"x": exact})
    for given, cause in ((model, "sampler"), (None, "unknown")):
        result = bt.check(given, claim, draws={"x": exact * 0.9**0.5})
        print(result)
        assert (result.verdict, result.cause) == ("disagree", cause)
        assert result.to_frame().status["R-hat"] == "pass"
        assert "The means of x agree." in result.hints
        assert any("every variance of x is" in hint for hint in result.hints)


def test_transpose_inverse_and_rank():
    covariance = np.array([[1.0, 0.8], [0.8, 1.0]])
    lower = np.linalg.cholesky(covariance)
    with pm.Model() as model:
        pm.MvNormal("x", np.zeros(2), covariance)
    tried = (
        lower @ lower.T,
        lower.T @ lower,
        np.linalg.inv(covariance),
        np.eye(2),
        np.ones((2, 2)),
    )
    hints = caught(model, *({"x": mvn(np.zeros(2), c, allow_singular=True)} for c in tried))
    assert "was a Cholesky factor transposed?" in hints[0]
    assert "inverse of the model's" in hints[1]
    assert "none of its correlations" in hints[2]
    assert "the correlation of x[0] and x[1] is too high" in hints[3]


def test_latent_against_noisy():
    with pm.Model() as model:
        f = pm.Normal("f", 0, 1)
        pm.Normal("y", f, 0.5, observed=1.0)
        pm.Normal("y_new", f, 0.5)
    hints = caught(model, *({"y_new": stats.norm(0.8, v**0.5)} for v in (0.45, 0.2, 0.7)))
    assert "short by the noise variance of y (0.25)" in hints[0]
    assert "was the noise added twice" in hints[1]


def test_broadcasting():
    def model(y, shape=None):
        with pm.Model() as built:
            pm.Normal("y", pm.Normal("mu", 0, 3, shape=2), tau=2, observed=y, shape=shape)
        return built

    claim = {"mu": stats.norm(np.array([-18, 18]) / 19, (9 / 19) ** 0.5)}
    assert not bt.assert_agrees(model([-1.0, 1.0]), claim, sample=False).hints
    hints = mismatch(model([[-1.0], [1.0]], (2, 2)), claim)
    assert "2 observations of y, of shape (2, 1), broadcast to 4 likelihood terms" in hints
    assert "noise" not in hints
    # PyMC has no density for this model unless its shape is spelled out.
    with pytest.raises(ValueError, match="would broadcast to n × n likelihood terms"):
        bt.check(model([[-1.0], [1.0]]), claim)


def test_round_off():
    x, new = np.linspace(0, 1, 20), np.array([0.11, 0.52, 0.93])
    everywhere = np.append(x, new)
    k = np.exp(-0.5 * (np.subtract.outer(everywhere, everywhere) / 0.3) ** 2) + 1e-10 * np.eye(23)
    y = np.sin(3 * x)
    with pm.Model() as model:
        f = pm.Flat("f", shape=3)
        joint = pm.MvNormal.dist(np.zeros(23), chol=np.linalg.cholesky(k))
        pm.Potential("joint", pm.logp(joint, pm.math.concatenate([y, f])))
    lower = np.linalg.cholesky(k[:20, :20])
    a, b = (linalg.solve_triangular(lower, right, lower=True) for right in (k[:20, 20:], y))
    by_inverse = np.diag(k[20:, 20:] - k[20:, :20] @ np.linalg.inv(k[:20, :20]) @ k[:20, 20:])
    with np.errstate(invalid="ignore"):
        # Whichever sign this machine's round-off has, it dwarfs the true variance.
        assert np.abs(by_inverse).min() > 1e-9
        wrong = stats.norm(a.T @ b, np.sqrt(-np.abs(by_inverse)))
    (hints,) = caught(model, {"f": mvn(a.T @ b, k[20:, 20:] - a.T @ a)}, {"f": wrong})
    assert "round-off from an explicit inverse" in hints


@pytest.mark.parametrize("rows", [12, 20, 35])
def test_round_off_in_a_given_cholesky_factor_is_not_a_fault(rows):
    """PyMC uses the factor as it is, while the graph as written multiplies it out."""
    x = np.append(np.sort(np.random.default_rng(rows).uniform(size=rows)), [0.11, 0.52, 0.93])
    k = np.exp(-0.5 * (np.subtract.outer(x, x) / 0.3) ** 2) + 1e-10 * np.eye(len(x))
    y, lower = np.sin(3 * x[:rows]), np.linalg.cholesky(k)
    with pm.Model() as model:
        joint = pm.MvNormal.dist(np.zeros(len(x)), chol=lower)
        pm.Potential("joint", pm.logp(joint, pm.math.concatenate([y, pm.Flat("f", shape=3)])))
    mean = lower[rows:, :rows] @ linalg.solve_triangular(lower[:rows, :rows], y, lower=True)
    covariance = lower[rows:, rows:] @ lower[rows:, rows:].T
    caught(model, {"f": mvn(mean, covariance)}, {"f": mvn(mean, 1.3 * covariance)})


def test_scaling_not_undone():
    with pm.Model() as model:
        f = pm.Normal("f", 0, 1000, shape=3)
        pm.Normal("y", f[:2], 10, observed=[-1000.0, 1000.0])
        pm.Deterministic("far", f[2])
    (hints,) = caught(model, {"far": stats.norm(0, 1000)}, {"far": stats.norm(0, 1)})
    assert "was the data's scaling not undone?" in hints


def test_prior_mean_dropped():
    with pm.Model() as model:
        f = pm.MvNormal("f", np.full(2, 5.0), np.eye(2))
        pm.Normal("y", f[0], 0.5, observed=4.0)
        pm.Deterministic("far", f[1])
    joint = {"f": mvn([3.2, 0], np.diag([0.2, 1]))}
    hints = caught(model, {"far": stats.norm(5, 1)}, {"far": stats.norm(0, 1)}, joint)
    assert "prior mean" in hints[0]
    assert "the mean of far is 5 sd too low" in hints[0]
    assert "was the prior mean dropped?" in hints[1]


def test_missing_jacobian():
    with pm.Model() as model:
        pm.Binomial("k", 9, pm.Uniform("p"), observed=6)
    hints = caught(model, *({"p": stats.beta(*ab)} for ab in ((7, 4), (6, 3), (8, 5), (7, 10))))
    assert "lacks the Jacobian" in hints[0]
    assert "extra Jacobian" in hints[1]
    assert "the mean of p is 1.6" in hints[2]
    assert "?" not in hints[2]


def test_kernel_convention():
    def pair(correlation):
        return np.array([[1, correlation], [correlation, 1]])

    with pm.Model() as model:
        pm.MvNormal("f", np.zeros(2), pair(np.exp(-2)))
    (hints,) = caught(model, *({"f": mvn(np.zeros(2), pair(np.exp(-c)))} for c in (2, 0.5)))
    assert "to the power 4: do the two kernels follow different conventions" in hints
    assert "0.607, against 0.135" in hints


def test_wrong_term():
    design = np.column_stack([np.ones(4), np.arange(4.0)])
    y = np.array([1.0, 2.5, 2.9, 4.4])
    with pm.Model() as model:
        pm.Normal("y", design @ pm.Normal("w", 0, 3, shape=2), 0.2, observed=y)

    def posterior(prior_precision, noise_variance=0.04):
        covariance = np.linalg.inv(design.T @ design / noise_variance + prior_precision * np.eye(2))
        return {"w": mvn(covariance @ design.T @ y / noise_variance, covariance)}

    hints = caught(model, *map(posterior, (1 / 9, 1, 9, 0)), posterior(1 / 3, 0.2))
    assert "weights the prior on w by 9: was its variance, 9, left out?" in hints[0]
    assert "by 81: was a precision used as a variance" in hints[1]
    assert "by 0: was it dropped" in hints[2]
    assert hints[3].count("the prior on w by 3 and the likelihood by 0.2: was a standard dev") == 1


def test_rate_against_scale():
    with pm.Model() as model:
        pm.Poisson("count", pm.Gamma("rate", 1, 2), observed=5)
    claims = [{"rate": stats.gamma(6, scale=scale)} for scale in (1 / 3, 3, 1 / 1.5)]
    assert [claim["rate"].mean() for claim in claims[:2]] == [2, 18]
    for hints in caught(model, *claims):
        assert "was a rate used as a scale?" in hints
    assert "did you mean scale=" in mismatch(model, {"rate": stats.gamma(6, 1 / 3)})


@pytest.mark.parametrize(
    ("copies", "hint"), [(0, "The model has no likelihood"), (2, "does the model count the data")]
)
def test_the_model_says_something_else(copies, hint):
    y = [0.3, 1.2, 2.2]
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2)
        for copy in range(copies):
            pm.Normal(f"y{copy}", mu, 0.7, observed=y)
    (hints,) = caught(model, normal_mean(y * copies, 0.49, 4), normal_mean(y, 0.49, 4))
    assert hint in hints


@pytest.mark.parametrize(("steps", "verdict"), [(5, "agree"), (10, "inconclusive")])
def test_valid_sampler_that_mixes_poorly(steps, verdict):
    """Ten steps take HMC almost exactly half way round, so |x| hardly changes from its start."""
    rng, size = np.random.default_rng(0), 2 * np.sin(np.pi / 20) * 1.0002
    x, chains = np.full(40, 0.7**0.5), []
    for _ in range(5000):
        p = rng.standard_normal(40)
        q, r = x, p - size * x / 2
        for _ in range(steps):
            q = q + size * r
            r = r - size * q
        r = r + size * q / 2
        x = np.where(np.log(rng.random(40)) < (x**2 + p**2 - q**2 - r**2) / 2, q, x)
        chains.append(x)
    with pm.Model() as model:
        pm.Normal("x")
    result = bt.check(model, {"x": stats.norm()}, draws={"x": np.transpose(chains)})
    print(result)
    assert result.verdict == verdict
    assert (verdict == "agree") != any("mix" in hint for hint in result.hints)
