"""A Gaussian process whose trend, season and hyperparameters are integrated out."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gp import require_one_value_each
from bayestwin.analytic.integrated import NOISE, Hierarchy, Integrated
from bayestwin.analytic.integrated_process import affordable, integrate_process
from bayestwin.analytic.preprocessing import Preprocessing
from bayestwin.analytic.trend_process import Conditioned, TrendProcess
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check
from bayestwin.fitting import integrated
from bayestwin.fitting.fitted import Fitted, Observations, choice, places
from bayestwin.fitting.gp_request import (
    HARMONICS,
    MODEL,
    PREDICTIVE,
    GPRequest,
    free_points,
    kind_of,
    raw_powers,
    starting_kernel,
    unit_of,
)

# The sd of each kind of value's log, under its prior. The others have 1.
PRIOR_SPREAD = {"variance": 2.0, NOISE: 3.0}
# What comparing the twins, and the twin's own integral, may cost, in the units of `affordable`.
COMPARING_WORK, INTEGRATING_WORK = 1e7, 1e8
# Past this round-off, in sd, the engine's tolerance on an evidence would not allow for it. The
# evidence is then left to the check on the hyperparameters' density, which does.
ILL_CONDITIONED = 1e-4
TREND = r"\mathbf{m} = \bar y + H \mathbf{w}, \quad \theta \sim p(\theta)"


def hierarchy_of(data: Observations, asked: GPRequest, steps: Preprocessing) -> Hierarchy:
    """Each prior is log-normal about the value from which a search would start."""
    if asked.values.get(NOISE) == 0:
        require_one_value_each(data.x, data.y)
    kernel, fixed, scaled = starting_kernel(asked.formula, data.x, asked.of_kernel, 1.0)
    start = {**kernel.parameters, NOISE: asked.values.get(NOISE, 1 / 4)}
    known = {name: start[name] for name in (*fixed, *{NOISE} & set(asked.values))}
    priors = {
        name: stats.norm(
            np.log(value * (steps.scale**2 if name in (*scaled, NOISE) else 1)),
            PRIOR_SPREAD.get(kind_of(name), 1.0),
        )
        for name, value in start.items()
        if name not in known
    }
    mean, wide = float(data.y.mean()), 100 * float(data.y.var())
    return Hierarchy(TrendProcess(data.x, data.y, kernel, steps.design, mean, wide), known, priors)


def integrated_process(data: Observations, asked: GPRequest, steps: Preprocessing) -> Fitted:
    fit = integrate_process(hierarchy_of(data, asked, steps))
    model, known, setting = fit.hierarchy.model, fit.hierarchy.known, _typical(fit)
    assert isinstance(model, TrendProcess)
    typical = model.given(setting)
    left_out = typical.leave_one_out()
    powers = raw_powers(data, steps)
    offset = model.mean * np.eye(len(powers))[0]
    coefficients = fit.linear(powers, offset)
    values, sentences = integrated.summaries(fit, lambda name: unit_of(data, setting, name))
    choices = [
        f"Integrated out: {asked.terms}. Each weight's prior is normal, with 10 times the sd of"
        f" {data.y_label}.",
        *sentences,
        *(
            choice(name, f"{value:.6g}{unit_of(data, setting, name)}", True)
            for name, value in known.items()
            if value == asked.values.get(kind_of(name))
        ),
    ]
    if noiseless := NOISE in known and NOISE not in asked.values:
        choices.append(
            f"Noise variance: held at {known[NOISE]:.3g}, the least that is tried, since the data"
            " show no noise."
        )

    def case(x_new: Array) -> Case:
        from bayestwin.comparisons.catalogue import audit
        from bayestwin.fitting.integrated_checks import Part, at_settings, integrated_again
        from bayestwin.models.integrated import ProcessTwin

        # The twin starts again from what was typed, and takes only a noise that was held.
        x_new, rows = free_points(typical.about_trend, x_new), len(data.y)
        given = {**asked.values, **({NOISE: known[NOISE]} if noiseless else {})}
        terms = asked.trend, asked.season, HARMONICS
        twin = ProcessTwin(data.x, data.y, x_new, asked.formula, given, terms)
        unknown = {name: setting[name] for name in twin.priors}

        def checks(rng: np.random.Generator, rate: float) -> Iterator[Check]:
            parts = [Part(fit, twin, powers, offset)]
            every_row, the_rest = twin.at(unknown), twin.at(unknown, first_row=1)
            assert every_row and the_rest
            yield audit.left_out(left_out.log_density[0], every_row.evidence, the_rest.evidence)
            yield from at_settings(parts, x_new, affordable(COMPARING_WORK, rows, 4, 32))
            if unknown:
                latent, noisy = fit.predict(x_new)
                said = {"function": latent, "new observation": noisy, "coefficients": coefficients}
                count = affordable(INTEGRATING_WORK, rows, 8 * (1 + len(unknown)), 400)
                yield from integrated_again(parts, said, count, rng, rate)

        claim = typical.joint(x_new)
        return Case(
            twin.model(unknown),
            {("w", "f"): claim},
            typical.log_evidence if claim.error < ILL_CONDITIONED else None,
            model_math=[MODEL, TREND],
            claim_math=[*PREDICTIVE, integrated.MIXTURE],
            analytic_source=[TrendProcess.given, Conditioned._condition, Integrated.predict],
            model_source=[ProcessTwin.model, ProcessTwin.at],
            checks=checks,
            inputs=places(data, x_new),
        )

    allowed_for = ["the trend" if asked.trend else "the mean", *["the season"] * bool(asked.season)]
    allowed_for += ["the kernel's values"] * bool(set(fit.hierarchy.priors) - {NOISE})
    allowed_for += ["the noise variance"] * (NOISE in fit.hierarchy.priors)
    return Fitted(
        asked.title,
        fit.predict,
        coefficients,
        left_out,
        fit.log_evidence,
        choices,
        {**known, **values},
        case,
        noiseless,
        coverage=None,
        integrated=allowed_for,
        components=len(fit.nodes),
    )


def _typical(fit: Integrated) -> dict[str, float]:
    """The posterior medians, or the heaviest node if the kernel's matrix is singular at those."""
    usable = np.isfinite(fit.hierarchy.log_joint(fit.median[None])[0])
    return fit.hierarchy.setting(fit.median if usable else fit.nodes[fit.weights.argmax()])
