"""A Gaussian process on a user's data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from bayestwin import analytic
from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.analytic.gp import GaussianProcess
from bayestwin.analytic.integrated import NOISE
from bayestwin.analytic.normals import Normals
from bayestwin.analytic.predictions import LeaveOneOut, Marginals
from bayestwin.analytic.preprocessing import Preprocessing
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import identity
from bayestwin.fitting.fitted import (
    Fitted,
    Observations,
    choice,
    delivered,
    places,
    plug_in_coverage,
)
from bayestwin.fitting.gp_integrated import integrated_process
from bayestwin.fitting.gp_request import (
    HARMONICS,
    MODEL,
    PREDICTIVE,
    GPRequest,
    free_points,
    kind_of,
    preprocessing,
    raw_powers,
    starting_kernel,
    unit_of,
)

# The trend and season fit exactly if they leave no more of y's sd than this, which is round-off.
EXACT = 1e-10


def fit_process(data: Observations, asked: GPRequest, integrate: bool | None = None) -> Fitted:
    """Values that were not given are integrated out, or else chosen by the evidence. By default,
    a fit with every value given takes its trend and season as known too."""
    steps = preprocessing(data, asked)
    if integrate is None:
        kernel, fixed, _ = starting_kernel(asked.formula, data.x, asked.of_kernel, 1.0)
        integrate = NOISE not in asked.values or len(fixed) < len(kernel.parameters)
    left = np.abs(data.y - steps.baseline(data.x)).max()
    if not integrate:
        fitted = _plug_in(data, asked, steps)
    elif left > EXACT * np.std(data.y) > 0:
        fitted = integrated_process(data, asked, steps)
    else:  # The priors take their scale from what is left, and nothing is.
        fitted = replace(_plug_in(data, asked, steps), exact_fit=NOISE not in asked.values)
    facts = {"kernel": asked.formula, "trend": asked.trend, "season": asked.season}
    return replace(fitted, values={**facts, **fitted.values})


def _plug_in(data: Observations, asked: GPRequest, steps: Preprocessing) -> Fitted:
    unit, typed = steps.scale**2, asked.values
    kernel, fixed, scaled = starting_kernel(asked.formula, data.x, asked.of_kernel, unit)
    noise = typed[NOISE] / unit if NOISE in typed else None
    tuned = analytic.tune_gp(
        data.x, steps.apply(data.x, data.y), kernel, noise_variance=noise, fixed=fixed
    )
    gp = tuned.fit
    ends = {**gp.kernel.parameters, NOISE: gp.noise_variance}
    values = {n: value * (unit if n in (*scaled, NOISE) else 1) for n, value in ends.items()}
    # In a product, the later factors' variances are 1 by convention, and not a choice.
    shown = [name for name in values if kind_of(name) != "variance" or name in scaled]
    chosen = {name: values[name] for name in shown if kind_of(name) not in typed}
    choices = [f"Removed by least squares, and added back as if known: {asked.terms}."]
    choices += [
        choice(
            n, f"{values[n]:.6g}{unit_of(data, values, n)}", n not in chosen, n in tuned.at_limit
        )
        for n in shown
    ]
    if not tuned.converged:
        choices.append("The search for these values stopped before it converged.")
    edges = {n: np.sign(ends[n] - kernel.parameters.get(n, 1.0)) for n in tuned.at_limit}
    log_evidence = steps.undo_log_density(gp.log_evidence, len(data.y))
    mean, sd = steps.undo_marginals(data.x, Marginals(*gp.leave_one_out()[:2]))
    left_out = LeaveOneOut.scored(data.y, mean, sd**2)

    # Least squares is H⁺y. If y has the tuned covariance LLᵀ, its error has the factor H⁺L.
    design, matrix = steps.design(data.x), raw_powers(data, steps)
    spread = steps.scale * np.linalg.lstsq(design, gp.lower)[0]
    powers = Gaussian(steps.trend.weights, factor=spread[: len(matrix)])
    raw = powers.linear(matrix, steps.mean * np.eye(len(matrix))[0])
    coefficients = Normals.single(raw.mean, raw.sd)

    def predict(x: Array) -> tuple[Normals, Normals]:
        both = (steps.undo_marginals(x, gp.predict_marginals(x, noisy)) for noisy in (False, True))
        latent, noisy = (Normals.single(*each) for each in both)
        return latent, noisy

    def coverage(x: Array) -> float:
        """An error in the removed terms reaches a prediction through h* − kᵀC⁻¹H."""
        reach = steps.design(x) - gp.kernel(x, gp.x) @ linalg.cho_solve((gp.lower, True), design)
        variance = predict(x)[1].std() ** 2 + 1e-12 * unit
        ratio = 1 + (((reach @ spread) ** 2).sum(axis=1) / variance).max()
        spare = max(len(data.y) - design.shape[1] - len(chosen), 1)
        return plug_in_coverage(*((spare, ratio * len(data.y) / spare) if chosen else (1e9, ratio)))

    def case(x_new: Array) -> Case:
        from bayestwin.comparisons.catalogue import audit
        from bayestwin.models.bases import polynomial_over
        from bayestwin.models.evidence import Evidence, gp_evidence
        from bayestwin.models.gp import gp_model, joint_log_density
        from bayestwin.models.kernels import from_formula

        # The twin works in the data's units: from what was typed, and what is reported as chosen.
        baseline = {**steps.describe(), "scale": 1.0}

        def settings(chosen: Mapping[str, float]) -> dict[str, Any]:
            return {
                "kernel": from_formula(asked.formula, data.x.shape[1], typed, chosen),
                NOISE: float({**chosen, **typed}[NOISE]),
                "preprocessing": baseline,
            }

        def evidence(chosen: Mapping[str, float], first_row: int = 0) -> Evidence:
            return gp_evidence(data.x[first_row:], data.y[first_row:], **settings(chosen))

        x_new = free_points(gp, x_new)
        # With next to no noise, a new observation is the function over again.
        noisy = bool(gp.noise_variance > 1e-3 * gp.predict_marginals(x_new).sd.max() ** 2)
        claim = {"f": steps.undo_gaussian(x_new, gp.predict(x_new))}
        if noisy:
            claim["y_new"] = steps.undo_gaussian(x_new, gp.predict(x_new, noisy=True))
        best, terms = evidence(chosen), (asked.trend, asked.season, HARMONICS)
        checks = [
            delivered(predict, x_new, claim["f"], values[NOISE]),
            audit.removed_terms(baseline, data.x, data.y, x_new, *terms),
            audit.coefficients(
                coefficients, polynomial_over(data.x, asked.trend), powers, steps.mean
            ),
            audit.left_out(left_out.log_density[0], best, evidence(chosen, 1)),
        ]
        for name, value in typed.items():
            reported = [values[n] for n in shown if kind_of(n) == name]
            checks.append(identity(f"{name} as given", reported, np.resize(value, len(reported))))
        if chosen:
            slack = audit.CLIMB_SLACK * len(data.y)
            checks.append(
                audit.peak(audit.rivals(evidence, chosen, best, slack, edges), tuned.converged)
            )
        return Case(
            gp_model(data.x, data.y, x_new, noisy=noisy, **settings(chosen)),
            claim,
            log_evidence,
            model_math=[MODEL],
            claim_math=PREDICTIVE,
            analytic_source=[GaussianProcess.predict, Preprocessing.undo_gaussian],
            model_source=[gp_model, joint_log_density],
            checks=lambda *_: checks,
            inputs=places(data, x_new),
        )

    return Fitted(
        asked.title,
        predict,
        coefficients,
        left_out,
        log_evidence,
        choices,
        values,
        case,
        NOISE in tuned.at_limit,
        coverage,
    )
