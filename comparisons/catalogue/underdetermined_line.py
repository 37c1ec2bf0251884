"""One observation cannot fix a line, but a prior makes the answer a distribution over lines."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayestwin.analytic import Gaussian
from bayestwin.analytic.line import fit_line, lines_through
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.catalogue.drawing import cloud, thinned
from bayestwin.comparisons.catalogue.parameters import (
    NoiseVariance,
    PriorVariance,
)
from bayestwin.comparisons.catalogue.summaries import worst_of
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.density import density_checks
from bayestwin.comparisons.draws.session import Session
from bayestwin.comparisons.exhibits import Exhibit, Line, Panel, Picture, Points
from bayestwin.models.line import line_model, with_fan

X, Y = 2.0, 2.5


def build(prior_variance: PriorVariance = 4.0, noise_variance: NoiseVariance = 0.09) -> Case:
    given = {"prior_variance": prior_variance, "noise_variance": noise_variance}
    fan = lines_through(X, Y, prior_variance=prior_variance)
    fit = fit_line([X], [Y], **given)
    model = line_model([X], [Y], **given)
    return Case(
        model=with_fan(model, X, Y, prior_variance=prior_variance),
        claim={("m", "c"): fit.posterior, ("m_fan", "c_fan"): fan},
        log_evidence=fit.log_evidence,
        statement=(
            "One observation, two unknowns. Each intercept gives the one slope that passes through "
            "the point, so a prior on the intercept gives a fan of lines (m_fan, c_fan). With a "
            "prior on both, and noise, the posterior of (m, c) is a ridge as wide as the noise."
        ),
        model_math=[
            r"\text{fan:} \quad y_1 = m x_1 + c, \quad c \sim \mathcal{N}(0, \alpha)",
            r"\text{ridge:} \quad y_1 \sim \mathcal{N}(m x_1 + c, \sigma^2), \quad "
            r"m, c \sim \mathcal{N}(0, \alpha)",
            rf"x_1 = {X:g}, \quad y_1 = {Y}, \quad \alpha = {prior_variance:g}, \quad "
            rf"\sigma^2 = {noise_variance:g}",
        ],
        claim_math=[
            r"\text{fan:} \quad m = \frac{y_1 - c}{x_1} \sim "
            r"\mathcal{N}\left(\frac{y_1}{x_1}, \frac{\alpha}{x_1^2}\right)",
            r"\text{ridge:} \quad (m, c) \sim "
            r"\mathcal{N}\left(\frac{C \phi y_1}{\sigma^2}, C\right)",
            r"C = \left(\frac{\phi \phi^\top}{\sigma^2} + \frac{I}{\alpha}\right)^{-1}, \quad "
            r"\phi = (x_1, 1)^\top",
        ],
        analytic_source=[lines_through, fit_line],
        model_source=[with_fan, line_model],
        extras=partial(extras, given, fit.posterior),
    )


def extras(
    given: dict[str, float], posterior: Gaussian, session: Session
) -> Iterator[Check | Exhibit]:
    repeated = [X] * 3, [Y, 2.1, 2.8]
    fit = fit_line(*repeated, **given)
    model = line_model(*repeated, **given)
    checks = density_checks(model, {("m", "c"): fit.posterior}, fit.log_evidence)
    yield worst_of("The ridge from three observations at the same x", checks)

    x = np.array([0.0, 4.0])
    fan, ridge = (
        np.column_stack([session.pooled(name) for name in names])
        for names in (("m_fan", "c_fan"), ("m", "c"))
    )
    reach = 2.5 * np.sqrt(given["prior_variance"] + given["noise_variance"]) + Y
    point = Points([X], [Y], label="the observation")
    yield Picture(
        "Lines drawn by NUTS. Without noise each passes through the point; with it, they need not.",
        [
            Panel(
                "x",
                "y",
                [Line(x, thinned(lines, 30) @ [x, x**0], "sampled"), point],
                title,
                y_limits=(-reach, Y + reach),
            )
            for lines, title in ((fan, "A prior on c alone"), (ridge, "A prior on both, and noise"))
        ],
    )
    m = posterior.mean[0] + 3.5 * posterior.sd[0] * np.array([-1, 1])
    through = Line(m, Y - m * X, "other", "lines exactly through the point", dashed=True)
    correlation = posterior.covariance[0, 1] / posterior.sd.prod()
    yield Picture(
        f"The posterior has a correlation of {correlation:.3f}. The observation tells only of "
        "mx + c, so the prior alone limits how far m and c go along the dashed line.",
        [Panel("slope m", "intercept c", [*cloud(ridge, posterior), through])],
    )
