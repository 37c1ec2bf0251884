"""Our evaluations of a model's density, interpreted and compiled, against PyMC's own."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from tiers import slow_if

from bayestwin.comparisons.backends.capabilities import gradient_of
from bayestwin.comparisons.backends.coordinates import jittered
from bayestwin.comparisons.backends.precision import perturb
from bayestwin.comparisons.backends.pymc import native
from bayestwin.comparisons.backends.pymc.density import PyMCDensity
from bayestwin.comparisons.backends.pymc.state import interpreted, isolated

X = np.linspace(-1.3, 2.1, 6)
Y = np.array([0.3, -1.2, 0.8, 2.2, 1.1, 3.4])
GROUP = np.array([0, 1, 1, 2, 0, 2])


def regression():
    w, sd = pm.Normal("w", 0.3, 2.1, shape=2), pm.HalfCauchy("sd", 1.7)
    pm.StudentT("y", 4.2, mu=pm.Data("design", np.vander(X, 2)) @ w, sigma=sd, observed=Y)


def groups():
    effect = pm.ZeroSumNormal("effect", pm.Exponential("spread", 1.3), shape=3)
    pm.Poisson("y", pt.exp(pm.Flat("level") + effect[GROUP]), observed=GROUP + 2)


def bounded():
    top = pm.Uniform("top", 3.6, 9.1)
    pm.TruncatedNormal("y", pm.Uniform("mu", 0.1, top), 1.2, lower=-2.1, upper=top, observed=Y)
    pm.Multinomial("k", 9, pm.Dirichlet("p", [1.2, 2.3, 3.1]), observed=[2, 3, 4])


def mixture():
    mu = pm.Normal("mu", shape=2, transform=pm.distributions.transforms.ordered, initval=[0, 1])
    pm.NormalMixture("y", [0.3, 0.7], mu, 1.1, observed=Y)


def process():
    kernel = pm.gp.cov.Matern52(1, pm.LogNormal("length", 0.1, 0.3))
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", X[:, None], Y, sigma=0.3)


def walk():
    steps = pm.GaussianRandomWalk("x", 0.1, 0.7, init_dist=pm.Normal.dist(), shape=6)
    pm.Normal("y", pt.cumsum(steps) + pt.concatenate([steps[3:], steps[:3]]), observed=Y)


def missing():
    pm.Normal("y", pm.Normal("mu"), 1.3, observed=np.where(GROUP == 1, np.nan, Y))


def loop():
    rho = pm.Beta("rho", 2.2, 3.3)
    path = pytensor.scan(
        lambda x, r: r * x,
        outputs_info=pt.ones(()),
        non_sequences=rho,
        n_steps=6,
        return_updates=False,
    )
    pm.Potential("y", -((path - Y) ** 2).sum())


def labelled():
    import pymc.dims as pmd

    pm.modelcontext(None).add_coord("g", list("abcdef"))
    mu = pmd.Normal("mu", 0.2, pmd.HalfNormal("sd", 1.3), dims="g")
    pmd.Normal("y", mu, 0.7, observed=pmd.as_xtensor(Y, dims=("g",)))


MODELS = [regression, groups, bounded, mixture, process, walk, missing, loop, labelled]
LONGER = (bounded, mixture, process, loop)  # PyMC takes seconds to evaluate these.


def built(define, *arguments):
    with interpreted(), pm.Model() as model:
        define(*arguments)
    return model


def compiled(density):
    return native.compile_density(density, density.programs.total)


@pytest.mark.both_pymcs
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("define", slow_if(lambda define: define in LONGER, MODELS))
def test_the_interpreter_matches_pymc(define):
    model = built(define)
    density = PyMCDensity(model)
    positions = jittered(density, 4, np.random.default_rng(0))
    with interpreted():
        theirs = model.compile_fn([model.logp(), model.dlogp()], inputs=model.value_vars)
        start = model.initial_point()
    for row, value, slope in zip(
        positions, density.log_density(positions), gradient_of(density)(positions), strict=True
    ):
        parts = zip(start.items(), density.spans.values(), strict=True)
        wanted = theirs({name: row[span].reshape(like.shape) for (name, like), span in parts})
        assert value == pytest.approx(wanted[0], rel=1e-6)
        assert slope == pytest.approx(wanted[1], rel=1e-6)
    assert density.positions(density.values(positions)) == pytest.approx(positions)


@pytest.mark.slow
@pytest.mark.both_pymcs
@pytest.mark.parametrize("define", [regression, process])
def test_compiled_code_matches_the_interpreter(define):
    with isolated():
        density = PyMCDensity(built(define))
        value, slope = compiled(density).evaluator()(density.start + 0.3)
    assert value == pytest.approx(density.log_density(density.start[None] + 0.3)[0])
    assert slope == pytest.approx(gradient_of(density)(density.start[None] + 0.3)[0])


@pytest.mark.filterwarnings("ignore:The Wishart")
def test_a_wishart_with_large_entries_has_a_gradient():
    with isolated():
        density = PyMCDensity(built(lambda: pm.Wishart("w", 5, 1e8 * np.eye(2))))
        at, step = density.positions({"w": 1e8 * np.array([[[4.0, 2], [2, 3]]])}), 1e-4 * np.eye(3)
        rise = density.log_density(at + step) - density.log_density(at - step)
        assert gradient_of(density)(at)[0] == pytest.approx(rise / 2e-4, rel=1e-4)


@pytest.mark.slow
@pytest.mark.both_pymcs
def test_a_structure_is_compiled_once_whatever_its_numbers():
    def define(prior_sd, y):
        pm.Normal("y", pm.Normal("mu", 0, prior_sd), 0.7, observed=y)

    with isolated():
        first, second, other = (
            compiled(PyMCDensity(built(define, *numbers)))
            for numbers in ((3.1, Y), (4.7, X), (3.1, Y[:4]))
        )
    assert first.function is second.function is not other.function
    assert first.evaluator()([1.0])[0] != second.evaluator()([1.0])[0]


def test_perturbing_moves_only_numbers_that_may_have_been_rounded():
    numbers = np.array([0.0, 7.0, -np.inf, 0.1, 13_677_921.0])
    moved = perturb(numbers, float(np.finfo(np.float32).eps)) != numbers
    assert moved.tolist() == [False, False, False, True, True]
