"""The interactive page: recorded chains, with their true and claimed errors at every length."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from bayestwin.analytic.distribution import Array
from bayestwin.analytic.gaussian import Gaussian
from bayestwin.lessons import samplers
from bayestwin.reports.markup import render

DRAWS, STRIDE = 3000, 20
BEND = 0.5
UNADJUSTED = "Langevin, with no accept step"


@dataclass(frozen=True)
class Shape:
    """A target that is the image of a standard normal under `warp`. In each, x is N(0, 1).
    `width` is about its narrowest sd, which sets the samplers' steps."""

    target: samplers.Target
    warp: Callable[[Array], Array]
    width: float


def _gaussian(correlation: float) -> Shape:
    exact = Gaussian([0, 0], [[1, correlation], [correlation, 1]])
    return Shape(
        samplers.gaussian_target(exact), lambda z: z @ exact.cholesky.T, (1 - correlation) ** 0.5
    )


def _banana(point: Array) -> tuple[float, Array]:
    """x ~ N(0, 1), and y | x ~ N(BEND (x² − 1) − 1, 1/4)."""
    x, y = point
    z = 2 * (y - BEND * (x**2 - 1) + 1)
    return -(x**2 + z**2) / 2, np.array([-x + 4 * BEND * x * z, -2 * z])


def _bend(z: Array) -> Array:
    return np.column_stack([z[:, 0], z[:, 1] / 2 + BEND * (z[:, 0] ** 2 - 1) - 1])


def build_explorer() -> dict[str, bytes]:
    shapes = {
        "Round": _gaussian(0),
        "Narrow ridge": _gaussian(0.95),
        "Banana": Shape(_banana, _bend, 0.25),
    }
    angle = np.linspace(0, 2 * np.pi, 120)
    ring = np.column_stack([np.cos(angle), np.sin(angle)])
    targets = {
        name: {
            "contours": [shape.warp(radius * ring).round(3).tolist() for radius in (1, 2, 3)],
            "runs": _runs(shape),
        }
        for name, shape in shapes.items()
    }
    recorded = {"stride": STRIDE, "targets": targets}
    page = render("explorer.html", recorded=recorded, draws=DRAWS, conclusion=_conclusion(targets))
    return {"explorer.html": page.encode()}


def _conclusion(targets: dict[str, Any]) -> str:
    unadjusted: list[float] = []
    others: list[float] = []
    for target in targets.values():
        for name, run in target["runs"].items():
            for *_, (error, mcse) in run["errors"].values():
                (unadjusted if name == UNADJUSTED else others).append(abs(error / mcse))
    return (
        f"After {DRAWS:,} draws, Metropolis, HMC and NUTS are within two standard errors of the "
        f"truth in {sum(size <= 2 for size in others)} of their {len(others)} estimates, while the "
        f"Langevin sampler, which has no accept step, is off by as many as {max(unadjusted):.0f}."
    )


def _runs(shape: Shape) -> dict[str, Any]:
    width = shape.width
    tunings: dict[str, tuple[Any, dict[str, Any]]] = {
        "Random-walk Metropolis": (samplers.metropolis, {"size": 2 * width}),
        "HMC": (samplers.hmc, {"size": 0.5 * width, "steps": round(3.4 / width)}),
        "NUTS": (samplers.nuts, {"size": 0.6 * width}),
        UNADJUSTED: (samplers.langevin, {"size": width}),
    }
    runs = {}
    for name, (step, tuning) in tunings.items():
        sampled = samplers.run(step, shape.target, [0.0, 0.0], DRAWS, chains=1, **tuning)
        x = sampled.draws[0, :, 0]
        runs[name] = {
            "draws": sampled.draws[0].round(3).tolist(),
            "cost": sampled.evaluations / DRAWS,
            "errors": {"x": _errors(x, 0.0), "x²": _errors(x**2, 1.0)},
        }
    return runs


def _errors(values: Array, truth: float) -> list[list[float]]:
    """The true error and ArviZ's MCSE, after each `STRIDE` draws."""
    parts = (values[None, :count] for count in range(STRIDE, DRAWS + 1, STRIDE))
    errors = [
        (p.mean() - truth, array_stats.mcse(p, chain_axis=0, draw_axis=1, method="mean"))
        for p in parts
    ]
    return np.nan_to_num(errors).round(5).tolist()
