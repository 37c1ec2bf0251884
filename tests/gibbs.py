"""Five published samplers, each with a switch for a typical slip. Each function gives the arguments
of `check_step`: a model, its updates by name, and what they integrate out."""

import numpy as np
import pymc as pm
from scipy import special


def sweep(updates):
    def step(state, data, rng):
        for update in updates.values():
            state.update(update(state, data, rng))
        return state

    return step


def gaussian(precision, shift, scale, rng):
    """A draw from N(precision⁻¹ shift, scale² precision⁻¹)."""
    lower = np.linalg.cholesky(precision)
    whitened = np.linalg.solve(lower, shift) + scale * rng.standard_normal(len(shift))
    return np.linalg.solve(lower.T, whitened)


def pumps(slip=False):
    """Gelfand and Smith (1990). The slip is a rate of beta that leaves out the prior's."""
    hours = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])
    with pm.Model() as model:
        beta = pm.Gamma("beta", 2, 1)
        rate = pm.Gamma("rate", 1.8, beta, shape=10)
        pm.Poisson("y", rate * hours, observed=[5, 1, 5, 14, 3, 19, 1, 1, 4, 22])

    def rates(state, data, rng):
        return {"rate": rng.gamma(1.8 + data["y"], 1 / (state["beta"] + hours))}

    def scale(state, data, rng):
        return {"beta": rng.gamma(2 + 18, 1 / (state["rate"].sum() + (not slip)))}

    return model, {"rate": rates, "beta": scale}, ()


def lasso(slip=False, rows=12, columns=3, penalty=1.5):
    """Park and Casella (2008). The slip leaves the weights out of the variance's shape."""
    x = np.random.default_rng(1).standard_normal((rows, columns))
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 3, 2)
        tau2 = pm.Exponential("tau2", penalty**2 / 2, shape=columns)
        w = pm.Normal("w", 0, pm.math.sqrt(variance * tau2))
        pm.Normal("y", x @ w, pm.math.sqrt(variance), observed=np.zeros(rows))

    def weights(state, data, rng):
        precision = x.T @ x + np.diag(1 / state["tau2"])
        return {"w": gaussian(precision, x.T @ data["y"], state["variance"] ** 0.5, rng)}

    def noise(state, data, rng):
        w, residual = state["w"], data["y"] - x @ state["w"]
        shape = 3 + (rows + (0 if slip else columns)) / 2
        return {
            "variance": (2 + (residual @ residual + w @ (w / state["tau2"])) / 2) / rng.gamma(shape)
        }

    def scales(state, data, rng):
        mean = penalty * state["variance"] ** 0.5 / np.abs(state["w"])
        return {"tau2": 1 / rng.wald(mean, penalty**2)}

    return model, {"w": weights, "variance": noise, "tau2": scales}, ()


def probit(slip=False, rows=12):
    """Albert and Chib (1993). The slip leaves the prior out of the weights' precision."""
    x = np.column_stack([np.ones(rows), np.linspace(-1.5, 1.5, rows)])
    with pm.Model() as model:
        w = pm.Normal("w", 0, 1, shape=2)
        z = pm.Normal("z", x @ w, 1, initval=np.ones(rows))
        pm.Bernoulli("y", pm.math.switch(z > 0, 1.0, 0.0), observed=np.ones(rows, int))
    precision = x.T @ x + (0 if slip else np.eye(2))

    def latents(state, data, rng):
        mean, sign = x @ state["w"], 2 * data["y"] - 1
        return {"z": mean - sign * special.ndtri(rng.random(rows) * special.ndtr(sign * mean))}

    def weights(state, data, rng):
        return {"w": gaussian(precision, x.T @ state["z"], 1, rng)}

    return model, {"z": latents, "w": weights}, ()


def spike_and_slab(slip=False, rows=10, columns=4, spike=0.3, slab=2.0):
    """George and McCulloch (1993). The slip leaves the prior odds out of each indicator."""
    x = np.random.default_rng(2).standard_normal((rows, columns))
    with pm.Model() as model:
        included = pm.Bernoulli("included", 0.4, shape=columns)
        w = pm.Normal("w", 0, pm.math.switch(included, slab, spike))
        pm.Normal("y", x @ w, 1, observed=np.zeros(rows))

    def indicators(state, data, rng):
        log_odds = np.log(spike / slab) + state["w"] ** 2 * (spike**-2 - slab**-2) / 2
        log_odds += 0 if slip else np.log(0.4 / 0.6)
        return {"included": rng.random(columns) < special.expit(log_odds)}

    def weights(state, data, rng):
        precision = x.T @ x + np.diag(np.where(state["included"], slab, spike) ** -2)
        return {"w": gaussian(precision, x.T @ data["y"], 1, rng)}

    return model, {"included": indicators, "w": weights}, ()


def lda(slip=False, documents=3, length=6, topics=2, vocabulary=4, alpha=0.5, eta=0.5):
    """Griffiths and Steyvers (2004). The slip does not take a word out of the counts before its
    topic is drawn. With slip="total", that is forgotten only for the topics' totals."""
    document = np.repeat(np.arange(documents), length)
    with pm.Model() as model:
        theta = pm.Dirichlet("theta", np.full((documents, topics), alpha))
        phi = pm.Dirichlet("phi", np.full((topics, vocabulary), eta))
        z = pm.Categorical("z", theta[document])
        pm.Categorical("w", phi[z], observed=np.zeros(len(document), int))
    own = {name: int(slip in (True, name)) for name in ("document", "word", "total")}

    def assignments(state, data, rng):
        z, tokens = (
            state["z"].tolist(),
            list(zip(document.tolist(), data["w"].tolist(), strict=True)),
        )
        in_document = [[0] * topics for _ in range(documents)]
        of_word, total = [[0] * topics for _ in range(vocabulary)], [0] * topics
        for k, (d, v) in zip(z, tokens, strict=True):
            in_document[d][k] += 1
            of_word[v][k] += 1
            total[k] += 1
        for i, ((d, v), u) in enumerate(zip(tokens, rng.random(len(z)).tolist(), strict=True)):
            old, a, b = z[i], in_document[d], of_word[v]
            a[old], b[old], total[old] = a[old] - 1, b[old] - 1, total[old] - 1
            p = [
                (a[k] + alpha) * (b[k] + eta) / (total[k] + vocabulary * eta) for k in range(topics)
            ]
            p[old] = (a[old] + own["document"] + alpha) * (b[old] + own["word"] + eta)
            p[old] /= total[old] + own["total"] + vocabulary * eta
            new, left = 0, u * sum(p)
            while new < topics - 1 and (left := left - p[new]) > 0:
                new += 1
            z[i], a[new], b[new], total[new] = new, a[new] + 1, b[new] + 1, total[new] + 1
        return {"z": z}

    return model, {"z": assignments}, ("theta", "phi")


SAMPLERS = {f.__name__: f for f in (lasso, probit, pumps, spike_and_slab, lda)}
