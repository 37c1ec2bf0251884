"""Pairs of hierarchical regressions, each written in ways drawn at random. In half of the pairs,
one model has a planted slip."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt

# Each slip, and the words of the question that names it. The last three have no hint.
SLIPS = {
    "no Jacobian": "Jacobian",
    "Jacobian twice": "Jacobian",
    "variance for sd": "variance given as an sd",
    "scale for rate": "rate given as a scale",
    "no truncation": "without its truncation",
    "other data": "which is right?",
    "unused slope": "left out?",
    "other prior mean": None,
    "other family": None,
    "other groups": None,
}


@dataclass(frozen=True)
class Pair:
    first: pm.Model
    second: pm.Model
    slip: str | None
    cause: str | None
    description: str


def generate(seed):
    rng = np.random.default_rng([21, seed])
    slip = list(SLIPS)[seed // 2 % len(SLIPS)] if seed % 2 else None
    groups, rows = int(rng.integers(2, 9)), int(rng.integers(10, 60))
    family = rng.choice(["normal", "student", "poisson", "bernoulli"])
    unit = 10.0 ** rng.integers(-3, 4) if family in ("normal", "student") else 1.0
    origin = unit * rng.choice([0, 0, 1e4]) * (family in ("normal", "student"))
    group, x = np.arange(rows) % groups, rng.normal(size=rows)
    mean = rng.normal(0, 0.7, groups)[group] + 0.5 * x
    y = {
        "poisson": rng.poisson(np.exp(mean)),
        "bernoulli": rng.binomial(1, 1 / (1 + np.exp(-mean))),
    }.get(family, origin + unit * rng.normal(mean))
    spec = SimpleNamespace(
        groups=groups, group=group, x=x, y=y, family=family, unit=unit, origin=origin,
        vague=rng.choice([3.0, 3.0, 300.0]), row=rng.integers(rows),
    )  # fmt: skip
    ways = [
        {
            "effects": rng.choice(["centred", "scaled", "rotated"]),
            "scale": rng.choice(["plain", "log", "precision"]),
            "slope": rng.choice(["truncated", "by hand"]),
            "labelled": rng.random() < 0.3,
        }
        for _ in range(2)
    ]
    if slip and "Jacobian" in slip:
        ways[1]["scale"] = "log"
    if slip in ("no truncation", "scale for rate"):
        ways[0] |= {"slope": "truncated"} if slip == "no truncation" else {"scale": "plain"}
        ways[1] |= {"slope": "by hand"}
    models = [_model(spec, ways[0], None), _model(spec, ways[1], slip)]
    cause = SLIPS[slip] if slip else None
    return Pair(
        *models[:: rng.choice([1, -1])],
        slip,
        cause,
        f"{family} {unit} {origin} {spec.vague} {ways} {slip}",
    )


def named_causes(hints):
    questions = [hint for hint in hints if hint.endswith("?")]
    return {next((c for c in SLIPS.values() if c and c in q), q) for q in questions}


def _model(spec, way, slip):
    unit, size = spec.unit, spec.groups
    with pm.Model(coords={"group": [f"g{i}" for i in range(size)]}) as model:
        shape = {"dims": "group"} if way["labelled"] else {"shape": size}
        sd = np.float64(spec.vague * unit)
        centre = spec.origin + (slip == "other prior mean") * sd / 2
        mu = pm.Normal("mu", centre, sd**2 if slip == "variance for sd" else sd)
        tau = _scale(way["scale"], np.float64(1.7 / unit), slip)
        if way["effects"] == "centred":
            a = pm.Normal("a", mu, tau, **shape)
        else:
            turn = np.linalg.qr(np.cos(np.arange(size**2.0) ** 2).reshape(size, size))[0]
            z = pm.Normal(way["effects"], **shape)
            a = pm.Deterministic("a", mu + tau * (z if way["effects"] == "scaled" else turn @ z))
        m = pm.Normal("m", 0, 1)
        if way["slope"] == "truncated":
            b = pm.TruncatedNormal("b", m, 1, lower=0)
        else:
            b = pm.Normal("b", m, 1, transform=pm.distributions.transforms.log, initval=1)
            if slip != "no truncation":
                pm.Potential("truncation", -pm.logcdf(pm.Normal.dist(), m))
        group, y = spec.group, spec.y.copy()
        if slip == "other groups":
            group = np.zeros_like(spec.group)
            a = a + 0.1 * unit
        if slip == "other data":
            y[spec.row] = 1 - y[spec.row] if spec.family == "bernoulli" else y[spec.row] + unit
        mean = a[group] if slip == "unused slope" else a[group] + unit * b * spec.x
        other = slip == "other family"
        if spec.family == "poisson":
            count = pm.NegativeBinomial if other else pm.Poisson
            count("y", mu=pt.exp(mean), **({"alpha": 20} if other else {}), observed=y)
        elif spec.family == "bernoulli":
            pm.Bernoulli("y", logit_p=mean * (1.7 if other else 1), observed=y)
        elif spec.family == "student" or other:
            pm.StudentT("y", nu=30 if other else 4, mu=mean, sigma=np.float64(unit), observed=y)
        else:
            pm.Normal("y", mean, np.float64(unit), observed=y)
    return model


def _scale(way, rate, slip):
    """τ ~ Gamma(2, rate)."""
    rate = 1 / rate if slip == "scale for rate" else rate
    if way == "plain":
        return pm.Gamma("tau", 2, rate)
    if way == "log":
        free = pm.Flat("log_tau", initval=-np.log(rate))
        tau, jacobian = pt.exp(free), {"no Jacobian": 0, "Jacobian twice": 2}.get(slip, 1) * free
    else:
        free = pm.HalfFlat("precision", initval=rate**2)
        tau, jacobian = free**-0.5, -1.5 * pt.log(free)
    pm.Potential("prior", pm.logp(pm.Gamma.dist(2, rate), tau) + jacobian)
    return pm.Deterministic("tau", tau)
