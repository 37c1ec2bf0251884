"""A gradient against its density, and a distribution's draws against its log density."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.graph import Apply, Op
from scipy import stats

import bayestwin as bt

pytestmark = pytest.mark.both_pymcs
Y = np.array([0.3, 1.2, -0.4, 2.0])


class Penalty(Op):
    """−|a|^power − b², with its slope along b multiplied by a factor."""

    __props__ = ("power", "factor")

    def __init__(self, power, factor):
        self.power, self.factor = power, factor

    def make_node(self, a, b):
        return Apply(self, [a, b], [pt.dscalar()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(-(abs(inputs[0]) ** self.power) - inputs[1] ** 2)

    def grad(self, inputs, outer):
        a, b = inputs
        along_a = -self.power * pt.sign(a) * pt.abs(a) ** (self.power - 1)
        return [outer[0] * along_a, outer[0] * -2 * self.factor * b]


def penalised(power, factor):
    with pm.Model() as model:
        pm.Potential("penalty", Penalty(power, factor)(pm.Normal("a"), pm.Normal("b")))
    return model


@pytest.mark.parametrize("power", [1, 2], ids=["a kink", "smooth"])
def test_a_right_gradient_passes(power):
    claim = {("a", "b"): lambda a, b: -(abs(a) ** power) - a**2 / 2 - 1.5 * b**2}
    result = bt.check(penalised(power, 1), claim, sample=False)
    assert result.verdict == "agree"
    assert result.to_frame().loc["gradient", "status"] == "pass"


@pytest.mark.parametrize("factor", [0.5, -1, 1.02])
def test_a_wrong_partial_derivative_is_named(factor):
    result = bt.check(penalised(2, factor), {"a": stats.norm(0, 3**-0.5)})
    assert (result.verdict, result.cause) == ("disagree", "model")
    assert result.hints[0].startswith("Gradient: along b,")


def test_a_port_with_a_wrong_gradient():
    result = bt.check_equivalent(penalised(2, 1), penalised(2, 0.5), sample=False)
    assert result.cause == "model"
    assert "second model" in result.hints[0]


def normal_logp(x, mu, sd):
    return -((x - mu) ** 2) / (2 * sd**2) - pt.log(sd)


def own_checks(logp, random, data=Y, **options):
    with pm.Model() as model:
        mu, sd = pm.Normal("mu"), pm.Gamma("sd", 4, 4)
        pm.CustomDist("y", mu, sd, logp=logp, random=random, observed=data, **options)
    result = bt.check(model, log_evidence=0.0, sample=False)
    return result, next((c for c in result.checks if c.name == "random and logp of y"), None)


@pytest.mark.parametrize(
    ("logp", "random", "data"),
    [
        (normal_logp, lambda mu, sd, rng, size: rng.normal(mu, sd, size), Y),
        (
            lambda x, mu, sd: -x / sd - pt.log(sd),
            lambda mu, sd, rng, size: rng.exponential(sd, size),
            Y**2,
        ),
        (
            lambda x, mu, sd: x * mu - pt.exp(mu) - pt.gammaln(x + 1),
            lambda mu, sd, rng, size: rng.poisson(np.exp(mu), size),
            [1.0, 3.0],
        ),
        (
            lambda x, mu, sd: -pt.log1p(((x - mu) / sd) ** 2) - pt.log(sd),
            lambda mu, sd, rng, size: mu + sd * rng.standard_cauchy(size),
            Y,
        ),
    ],
    ids=["normal", "no test of the support", "counts", "heavy tails"],
)
def test_a_right_distribution_passes(logp, random, data):
    assert own_checks(logp, random, data)[1].status == "pass"


@pytest.mark.parametrize(
    ("logp", "random", "said"),
    [
        (
            normal_logp,
            lambda mu, sd, rng, size: rng.normal(mu, 2 * sd, size),
            "its random puts",
        ),
        (
            normal_logp,
            lambda mu, sd, rng, size: rng.normal(mu + 0.3, sd, size),
            "its random puts",
        ),
        (
            normal_logp,
            lambda mu, sd, rng, size: mu + sd * rng.standard_t(6, size) * (4 / 6) ** 0.5,
            "its random puts",
        ),
        (
            lambda x, mu, sd: -((x - mu) ** 2) / (2 * sd**2),
            lambda mu, sd, rng, size: rng.normal(mu, sd, size),
            "normalising",
        ),
    ],
)
def test_a_random_that_is_not_its_logp(logp, random, said):
    result, _ = own_checks(logp, random)
    assert result.cause == "model"
    assert said in result.hints[0]


def test_a_distribution_with_a_point_mass_is_listed_and_not_accused():
    def logp(x, mu, sd):
        return pt.switch(x > 0, normal_logp(x, mu, sd), pm.logcdf(pm.Normal.dist(mu, sd), 0))

    _, check = own_checks(
        logp, lambda mu, sd, rng, size: rng.normal(mu, sd, size).clip(0), Y.clip(0)
    )
    assert check.status == "skipped"


def test_a_density_alone_has_nothing_to_contradict():
    assert own_checks(normal_logp, None)[1] is None


@pytest.mark.parametrize(("correlation", "status"), [(0.0, "pass"), (0.5, "fail")])
@pytest.mark.slow
def test_a_distribution_of_vectors(correlation, status):
    def random(mu, rng, size):
        return rng.multivariate_normal(mu, correlation + (1 - correlation) * np.eye(2), size)

    with pm.Model() as model:
        halves = {"logp": lambda x, mu: -((x - mu) ** 2).sum(axis=-1) / 2, "random": random}
        pm.CustomDist("y", pm.Normal("mu", shape=2), **halves, signature="(n)->(n)", observed=Y[:2])
    checks = bt.check(model, log_evidence=0.0, sample=False).to_frame()
    assert checks.loc["random and logp of y", "status"] == status
