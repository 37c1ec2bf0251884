"""Every distribution that PyMC exports can be checked, or is refused for a reason that is true."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayestwin as bt
from bayestwin.comparisons.backends.pymc import interpreter, rules
from bayestwin.comparisons.backends.pymc.state import interpreted, isolated
from bayestwin.comparisons.backends.reading import density_of
from bayestwin.comparisons.checks import decide
from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.density.whole_claim import checks_of

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.both_pymcs]
COV, RING = np.array([[2.0, 0.6], [0.6, 1]]), np.ones((3, 3)) - np.eye(3)
CUTS, SHARES = np.array([-1.0, 1]), np.array([0.2, 0.3, 0.5])


def normal(*arguments, **options):
    return pm.Normal.dist(*arguments, **options)


# For each: its arguments, given a positive number s that may be a variable; and a value to observe.
EVERY = {
    "AR": (lambda s: {"rho": [0.5], "sigma": s, "init_dist": normal(), "shape": 3}, [0.1, 1, 0.4]),
    "AsymmetricLaplace": (lambda s: {"kappa": 1.5, "mu": 0.2, "b": s}, 0.7),
    "Bernoulli": (lambda s: {"p": s / (1 + s)}, 1),
    "Beta": (lambda s: {"alpha": 1 + s, "beta": 2}, 0.3),
    "BetaBinomial": (lambda s: {"n": 5, "alpha": s, "beta": 2}, 2),
    "Binomial": (lambda s: {"n": 5, "p": s / (1 + s)}, 2),
    "CAR": (lambda s: {"mu": np.zeros(3), "W": RING, "alpha": 0.5, "tau": s}, [0.1, 1, 0.4]),
    "Categorical": (lambda s: {"p": pt.stack([s, 1, 2]) / (s + 3)}, 0),
    "Cauchy": (lambda s: {"alpha": 0.2, "beta": s}, 0.7),
    "Censored": (lambda s: {"dist": normal(0, s), "lower": -0.5, "upper": None}, [-0.5, 1]),
    "ChiSquared": (lambda s: {"nu": 2 + s}, 0.7),
    "CustomDist": (lambda s: {"logp": lambda x: -((x / s) ** 2) / 2 - pt.log(s)}, None),
    "DensityDist": (lambda s: {"logp": lambda x: -(x**2) / 2}, 0.7),
    "DiracDelta": (lambda s: {"c": 0.5}, 0.5),
    "Dirichlet": (lambda s: {"a": (1 + s) * np.array([1, 2, 3])}, SHARES),
    "DirichletMultinomial": (lambda s: {"n": 4, "a": s * np.array([1, 2, 3])}, [1, 1, 2]),
    "DiscreteUniform": (lambda s: {"lower": 1, "upper": 5}, 2),
    "DiscreteWeibull": (lambda s: {"q": 0.5, "beta": s}, 2),
    "EulerMaruyama": (
        lambda s: {
            "dt": 0.1,
            "sde_fn": lambda x, rate: (-rate * x, 1.0),
            "sde_pars": (s,),
            "init_dist": normal(),
            "shape": 3,
        },
        [0.1, 0.3, 0.4],
    ),
    "ExGaussian": (lambda s: {"mu": 0.2, "sigma": 0.8, "nu": s}, 0.7),
    "Exponential": (lambda s: {"lam": s}, 0.7),
    "Flat": (lambda s: {}, 0.7),
    "GARCH11": (
        lambda s: {"omega": s, "alpha_1": 0.2, "beta_1": 0.3, "initial_vol": 1.0, "shape": 3},
        [0.1, 1, 0.4],
    ),
    "Gamma": (lambda s: {"alpha": 3, "beta": s}, 0.7),
    "GaussianRandomWalk": (
        lambda s: {"sigma": s, "init_dist": normal(), "shape": 3},
        [0.1, 1, 0.4],
    ),
    "Geometric": (lambda s: {"p": s / (1 + s)}, 2),
    "Gumbel": (lambda s: {"mu": 0.2, "beta": s}, 0.7),
    "HalfCauchy": (lambda s: {"beta": s}, 0.7),
    "HalfFlat": (lambda s: {}, 0.7),
    "HalfNormal": (lambda s: {"sigma": s}, 0.7),
    "HalfStudentT": (lambda s: {"nu": 4, "sigma": s}, 0.7),
    "HurdleGamma": (lambda s: {"psi": 0.6, "alpha": 3, "beta": s}, [0, 0.7]),
    "HurdleLogNormal": (lambda s: {"psi": 0.6, "mu": 0.2, "sigma": s}, [0, 0.7]),
    "HurdleNegativeBinomial": (lambda s: {"psi": 0.6, "mu": s, "alpha": 3}, [0, 2]),
    "HurdlePoisson": (lambda s: {"psi": 0.6, "mu": s}, [0, 2]),
    "HyperGeometric": (lambda s: {"N": 12, "k": 5, "n": 4}, 2),
    "ICAR": (lambda s: {"W": RING.astype(int), "sigma": s}, [0.1, -0.5, 0.4]),
    "Interpolated": (
        lambda s: {"x_points": np.array([0.0, 1, 2]), "pdf_points": np.array([0.2, 1, 0.4])},
        0.7,
    ),
    "InverseGamma": (lambda s: {"alpha": 4, "beta": s}, 0.7),
    "KroneckerNormal": (lambda s: {"mu": np.zeros(4), "covs": [COV, s * COV]}, [0.1, 1, 0.4, 0]),
    "Kumaraswamy": (lambda s: {"a": 1 + s, "b": 2}, 0.3),
    "LKJCholeskyCov": (lambda s: {"n": 3, "eta": 2, "sd_dist": pm.Gamma.dist(5, 5, size=3)}, None),
    "LKJCorr": (lambda s: {"n": 3, "eta": 2}, None),
    "Laplace": (lambda s: {"mu": 0.2, "b": s}, 0.7),
    "LogNormal": (lambda s: {"mu": 0.2, "sigma": s}, 0.7),
    "Logistic": (lambda s: {"mu": 0.2, "s": s}, 0.7),
    "LogitNormal": (lambda s: {"mu": 0.2, "sigma": s}, 0.3),
    "MatrixNormal": (lambda s: {"mu": np.zeros((2, 2)), "rowcov": COV, "colcov": s * COV}, COV),
    "Mixture": (lambda s: {"w": [0.3, 0.7], "comp_dists": [normal(-1, s), normal(2, 1)]}, 0.7),
    "Moyal": (lambda s: {"mu": 0.2, "sigma": s}, 0.7),
    "Multinomial": (lambda s: {"n": 4, "p": pt.stack([s, 1, 2]) / (s + 3)}, [1, 1, 2]),
    "MvGaussianRandomWalk": (
        lambda s: {
            "mu": np.zeros(2),
            "cov": s * COV,
            "init_dist": pm.MvNormal.dist(np.zeros(2), COV),
            "steps": 1,
        },
        COV,
    ),
    "MvNormal": (lambda s: {"mu": np.zeros(2), "cov": s * COV}, [0.1, 1]),
    "MvStudentT": (lambda s: {"nu": 6, "mu": np.zeros(2), "scale": s * COV}, [0.1, 1]),
    "MvStudentTRandomWalk": (
        lambda s: {
            "nu": 6,
            "mu": np.zeros(2),
            "scale": s * COV,
            "init_dist": pm.MvNormal.dist(np.zeros(2), COV),
            "steps": 1,
        },
        COV,
    ),
    "NegativeBinomial": (lambda s: {"mu": s, "alpha": 3}, 2),
    "Normal": (lambda s: {"mu": 0.2, "sigma": s}, 0.7),
    "NormalMixture": (lambda s: {"w": [0.3, 0.7], "mu": [-1, 2], "sigma": s}, 0.7),
    "OrderedLogistic": (lambda s: {"eta": s, "cutpoints": CUTS}, 1),
    "OrderedMultinomial": (lambda s: {"eta": s, "cutpoints": CUTS, "n": 4}, [1, 1, 2]),
    "OrderedProbit": (lambda s: {"eta": s, "cutpoints": CUTS}, 1),
    "Pareto": (lambda s: {"alpha": 3 + s, "m": 0.5}, 0.7),
    "Poisson": (lambda s: {"mu": s}, 2),
    "PolyaGamma": (lambda s: {"h": 1, "z": s}, 0.3),
    "RandomWalk": (
        lambda s: {"innovation_dist": pm.Logistic.dist(0, s), "init_dist": normal(), "steps": 1},
        [0.1, 1],
    ),
    "Rice": (lambda s: {"nu": 1.5, "sigma": s}, 0.7),
    "Simulator": (
        lambda s: {"fn": lambda rng, a, size=None: rng.normal(a, 1, size), "params": [s]},
        0.7,
    ),
    "SkewNormal": (lambda s: {"alpha": 2, "mu": 0.2, "sigma": s}, 0.7),
    "SkewStudentT": (lambda s: {"a": 3, "b": 4, "mu": 0.2, "sigma": s}, 0.7),
    "StickBreakingWeights": (lambda s: {"alpha": 1 + s, "K": 2}, SHARES),
    "StudentT": (lambda s: {"nu": 5, "mu": 0.2, "sigma": s}, 0.7),
    "Triangular": (lambda s: {"lower": 0, "c": s / (1 + s), "upper": 1}, 0.3),
    "Truncated": (lambda s: {"dist": pm.Logistic.dist(0, s), "lower": -1, "upper": 2}, 0.7),
    "TruncatedNormal": (lambda s: {"mu": 0.2, "sigma": s, "lower": -1, "upper": 2}, 0.7),
    "Uniform": (lambda s: {"lower": 0, "upper": 1 + s}, 0.7),
    "VonMises": (lambda s: {"mu": 0.2, "kappa": s}, 0.7),
    "Wald": (lambda s: {"mu": 1.2, "lam": s}, 0.7),
    "Weibull": (lambda s: {"alpha": 2, "beta": s}, 0.7),
    "Wishart": (lambda s: {"nu": 5, "V": s * COV}, COV),
    "WishartBartlett": (lambda s: {"S": COV, "nu": 5}, None),
    "ZeroInflatedBinomial": (lambda s: {"psi": 0.6, "n": 5, "p": s / (1 + s)}, [0, 2]),
    "ZeroInflatedNegativeBinomial": (lambda s: {"psi": 0.6, "mu": s, "alpha": 3}, [0, 2]),
    "ZeroInflatedPoisson": (lambda s: {"psi": 0.6, "mu": s}, [0, 2]),
    "ZeroSumNormal": (lambda s: {"sigma": s, "shape": 3}, [0.1, -0.5, 0.4]),
}
OTHER_NAMES = {"Lognormal"}
BASES = {"Continuous", "Discrete", "Distribution", "SymbolicRandomVariable"}
# Why a model is refused. `PolyaGamma` needs a package that PyMC does not install.
REFUSED = {"Simulator": "density is random", "PolyaGamma": "polyagamma"}
POINT_MASSES = ("Censored", "DiracDelta", "HurdleGamma", "HurdleLogNormal")
NOT_DERIVED = dict.fromkeys(POINT_MASSES, "single value") | {
    "Flat": "is improper",
    "HalfFlat": "is improper",
}
# Each takes ten seconds or more. test_derived_posteriors.py derives a smaller LKJCorr.
SLOW_TO_DERIVE = ("LKJCholeskyCov", "LKJCorr", "MvStudentTRandomWalk")


def pymcs_log_density(model):
    """As a claim: PyMC's own compiled function, of the one free variable `s`."""
    with interpreted():
        logp = model.compile_logp(jacobian=False)
    return {"s": lambda s: logp({"s_log__": np.log(s)})}


def verdict(model, claim, log_evidence=None):
    """By the density, with no hints and at few points, since PyMC's own function is slow."""
    with isolated():
        exploration = Exploration(density_of(model), np.random.default_rng(0), effort=0.05)
        return decide(checks_of(exploration, claim, log_evidence))[0]


def test_the_list_is_whole():
    assert set(pm.distributions.__all__) == set(EVERY) | OTHER_NAMES | BASES


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, (_, value) in EVERY.items() if value is not None])
def test_observed(name):
    arguments, value = EVERY[name]
    with interpreted(), pm.Model() as model:
        getattr(pm, name)("y", **arguments(pm.Gamma("s", 20, 20)), observed=np.array(value))
    if name in REFUSED:
        with pytest.raises(ValueError, match=REFUSED[name]):
            bt.check(model, {"s": stats.gamma(20)}, sample=False)
        return
    (right,) = pymcs_log_density(model).values()
    assert verdict(model, {"s": right}) == "agree"
    assert verdict(model, {"s": lambda s: right(s) - 0.01 * s}) == "disagree"


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in EVERY if name not in REFUSED])
def test_free(name):
    """As a prior, with an independent normal beside it that can be claimed."""
    with interpreted(), pm.Model() as model:
        getattr(pm, name)("x", **EVERY[name][0](1.3))
        pm.Normal("y", pm.Normal("mu"), 1, observed=1.0)
        pm.Potential("used", 0 * model.free_RVs[0].sum())
    right, wrong = ({"mu": stats.norm(mean, 0.5**0.5)} for mean in (0.5, 0.6))
    if name in POINT_MASSES:
        result = bt.check(model, right)
        assert (result.verdict, "single value" in str(result.hints)) == ("inconclusive", True)
    else:
        assert (verdict(model, right), verdict(model, wrong)) == ("agree", "disagree")
    if name in NOT_DERIVED:
        with pytest.raises(ValueError, match=NOT_DERIVED[name]):
            bt.derive(model)
    elif name not in SLOW_TO_DERIVE:
        exact = bt.derive(model)
        assert exact.moments("mu")[0] == pytest.approx(0.5, abs=exact.moment_error)
        # This also confirms each family that is taken to be normalised.
        if exact.log_evidence is not None:
            evidence = stats.norm.logpdf(1, 0, 2**0.5)
            assert exact.log_evidence == pytest.approx(
                evidence, abs=exact.moment_error + exact.prior.error
            )


RULES = ["GammaLn", "Sum", "Dot"]


@pytest.mark.parametrize("operation", RULES)
def test_a_broken_rule_changes_no_verdict(monkeypatch, operation):
    design, y = np.vander(np.linspace(-1, 2, 5), 2), np.array([0.3, -1.2, 0.8, 2.2, 1.1])
    with pm.Model() as model:
        pm.Normal("y", design @ pm.Normal("w", shape=2), 1, observed=y)
        pm.Poisson("n", pm.Gamma("rate", 2.0, 0.5), observed=[3, 5, 4])
    covariance = np.linalg.solve(design.T @ design + np.eye(2), np.eye(2))
    claim = {"w": stats.multivariate_normal(covariance @ design.T @ y, covariance)}
    right, broken = rules.rule_of, []

    def rule_of(node):
        rule, op = right(node), getattr(node.op, "core_op", node.op)
        if type(getattr(op, "scalar_op", op) if operation != "Sum" else op).__name__ != operation:
            return rule

        def wrong(*given):
            broken.append(node)
            result = rule(*given)
            return result * 1.001 + 0.001 if result.dtype.kind == "f" else result

        return wrong

    evidence = bt.derive(model).log_evidence
    monkeypatch.setattr(rules, "rule_of", rule_of)
    for shape, wanted in ((14, "agree"), (14.01, "disagree")):
        whole = claim | {"rate": stats.gamma(shape, scale=1 / 3.5)}
        assert verdict(model, whole, evidence) == wanted
    assert broken


def test_a_slip_that_the_rules_own_audit_misses_is_caught_by_pymcs_density(monkeypatch):
    monkeypatch.setattr(interpreter.Program, "_audit", lambda *_: True)
    monkeypatch.setitem(rules.ELEMENTWISE, "Pow", lambda x, y: 1.01 * x**y)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=1.0)
    assert verdict(model, {"mu": stats.norm(0.5, 0.5**0.5)}) == "agree"
    assert verdict(model, {"mu": stats.norm(0.5, (0.5 / 1.01) ** 0.5)}) == "disagree"
