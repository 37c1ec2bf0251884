"""What a model's graph is taken to prove of its log density's shape."""

import time

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayestwin as bt
from bayestwin.comparisons.backends.reading import density_of

X = np.random.default_rng(0).normal(size=(6, 2))
Y, COUNTS = X @ [1.0, -2.0], np.array([0, 1, 1, 0, 1, 0])
GAUSSIAN = {
    "known noise": lambda mu: pm.Normal("y", mu, 2, observed=Y),
    "unknown noise": lambda mu: pm.Normal("y", mu, pm.HalfNormal("s"), observed=Y),
    "correlated": lambda mu: pm.MvNormal("y", mu[::-1] / 2, np.eye(6) + 0.3, observed=Y),
}
CONCAVE = {
    "logistic": lambda mu: pm.Bernoulli("y", logit_p=mu, observed=COUNTS),
    "Poisson": lambda mu: pm.Poisson("y", 3 * pt.exp(mu), observed=COUNTS),
}
NEITHER = {
    "robust": lambda mu: pm.StudentT("y", nu=4, mu=mu, observed=Y),
    "a square": lambda mu: pm.Normal("y", mu**2, observed=Y),
    "a growth curve": lambda mu: pm.Normal("y", pt.exp(mu), observed=Y),
    "a product": lambda mu: pm.Normal("y", mu * mu[0], observed=Y),
    "guessing": lambda mu: pm.Bernoulli("y", 0.2 + 0.8 * pt.sigmoid(mu), observed=COUNTS),
    "a scale": lambda mu: pm.Normal("y", mu, pt.exp(mu), observed=Y),
    "a mixture": lambda mu: pm.NormalMixture("y", [0.5, 0.5], pt.stack([mu, -mu], 1), observed=Y),
    "a reward": lambda mu: pm.Potential("y", pt.exp(mu)),
    "mixed signs": lambda mu: pm.Potential("y", -Y * mu**2),
    "a hole": lambda mu: pm.Potential("y", pt.switch(pt.abs(mu[0]) < 1, -np.inf, 0)),
    "a step": lambda mu: pm.Potential("y", pt.switch(mu > 1, 3.0, 0)),
    "a plateau": lambda mu: pm.Potential("y", pt.switch(pt.maximum(mu, 0) > 0, 3.0, 0)),
    "a cell": lambda mu: pm.Potential("y", 3.0 * pt.eq(pt.floor(mu), 1)),
    "a sign": lambda mu: pm.Potential("y", -pm.Normal("a") * pm.Normal("b") * mu**2),
}


def density_with(likelihood):
    with pm.Model() as model:
        likelihood(X @ pm.Normal("w", 0, 3, shape=2))
    return density_of(model)


@pytest.mark.parametrize("kind", [*GAUSSIAN, *CONCAVE])
def test_a_concave_model_is_recognised(kind):
    density = density_with((GAUSSIAN | CONCAVE)[kind])
    concave = density.structure.concave
    assert (concave.names, concave.is_gaussian) == (["w"], kind in GAUSSIAN)
    ends = np.zeros((2, 200, len(density.start)))
    ends[..., :2] = np.random.default_rng(0).normal(0, 2, (2, 200, 2))
    chords = (density.log_density(ends[0]) + density.log_density(ends[1])) / 2
    assert (density.log_density(ends.mean(axis=0)) >= chords).all()


@pytest.mark.parametrize("kind", NEITHER)
def test_no_other_model_is_called_concave(kind):
    assert "w" not in density_with(NEITHER[kind]).structure.concave.names


def test_a_time_limit_stops_a_derivation_in_the_midst_of_its_search(monkeypatch):
    calls = []

    def log_density(x):
        calls.append(x)
        return -(x**4).sum()

    # Each call of the model takes a second on this clock.
    model = bt.from_function(log_density, {"x": (5,)})
    monkeypatch.setattr(time, "monotonic", lambda: float(len(calls)))
    with pytest.raises(ValueError, match="max_seconds = 500"):
        bt.derive(model, max_seconds=500)
    assert len(calls) < 700
