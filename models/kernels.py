"""Covariance matrices from PyMC's own kernels, built from a plain description."""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike, NDArray
from pytensor import tensor as pt
from pytensor.compile.mode import Mode

from bayestwin.models.bases import as_rows, design_matrix

Description = Mapping[str, Any]
UNCOMPILED = Mode(linker="py", optimizer=None)

BY_DISTANCE = {
    "squared-exponential": pm.gp.cov.ExpQuad,
    "matern12": pm.gp.cov.Matern12,
    "matern32": pm.gp.cov.Matern32,
    "matern52": pm.gp.cov.Matern52,
}


def covariance(kernel: Description, x: ArrayLike) -> Any:
    """k(x, x) as a PyTensor graph, for a kernel such as

    {"kind": "matern32", "variance": s², "lengthscale": ℓ}, where ℓ may be one for each input.
    "periodic" also takes a "period", and "rational-quadratic" a "shape". "linear" takes only a
    "variance", "basis" a "variance" and a "basis", and "sum" and "product" a list of "parts".
    """
    points = as_rows(x)
    inputs = points.shape[1]
    match kernel:
        case {"kind": "sum", "parts": parts}:
            return reduce(pt.add, [covariance(part, points) for part in parts])
        case {"kind": "product", "parts": parts}:
            return reduce(pt.mul, [covariance(part, points) for part in parts])
        case {"kind": "linear"}:
            unit = pm.gp.cov.Linear(inputs, c=0.0)(points)
        case {"kind": "basis", "basis": basis}:
            features = design_matrix(basis, points)
            unit = pm.gp.cov.Linear(features.shape[1], c=0.0)(features)
        case {"kind": "periodic", "lengthscale": lengthscale, "period": period}:
            # PyMC's exponent is −sin²/2ℓ², and the textbook's is −2 sin²/ℓ².
            half = _double(lengthscale) / 2
            unit = pm.gp.cov.Periodic(inputs, period=np.float64(period), ls=half)(points)
        case {"kind": "rational-quadratic", "lengthscale": lengthscale, "shape": shape}:
            family = pm.gp.cov.RatQuad(inputs, alpha=_double(shape), ls=1.0)
            unit = family.full_from_distance(_distance(points, lengthscale))
        case {"kind": kind, "lengthscale": lengthscale} if kind in BY_DISTANCE:
            family = BY_DISTANCE[kind](inputs, ls=1.0)
            unit = family.full_from_distance(_distance(points, lengthscale))
        case _:
            raise ValueError(f"kernel is {kernel}: give a known kind with all of its parameters.")
    return kernel["variance"] * unit


def factors(formula: str) -> Iterator[tuple[str, str, bool]]:
    """For each kernel in a formula such as "linear + periodic * rbf": the prefix of its values'
    names, such as "1.0.", its kind, and whether it is the first factor of its term."""
    terms = [term.split("*") for term in formula.lower().replace("_", " ").split("+")]
    for i, term in enumerate(terms):
        for j, text in enumerate(term):
            place = f"{i}." * (len(terms) > 1) + f"{j}." * (len(term) > 1)
            yield place, "-".join(text.split()).replace("rbf", "squared-exponential"), j == 0


def from_formula(
    formula: str, inputs: int, given: Mapping[str, object], chosen: Mapping[str, object]
) -> Description:
    """A `given` value holds in every part. The rest are `chosen`, under names such as
    "1.0.variance" or "lengthscale[1]". In a product, only the first factor has a variance."""
    terms: list[list[Description]] = []
    for place, kind, leads in factors(formula):
        own: dict[str, Any] = {name.removeprefix(place): value for name, value in chosen.items()}
        if "lengthscale[0]" in own:
            own["lengthscale"] = [own[f"lengthscale[{k}]"] for k in range(inputs)]
        if leads:
            terms.append([])
        terms[-1].append({**own, **given, "kind": kind} | ({} if leads else {"variance": 1.0}))
    return {"kind": "sum", "parts": [{"kind": "product", "parts": term} for term in terms]}


def covariance_matrix(kernel: Description, x: ArrayLike) -> NDArray[np.float64]:
    """The numbers of `covariance`, for a kernel with no unknowns. Nothing is compiled."""
    return covariance(kernel, x).eval(mode=UNCOMPILED)


def _distance(points: NDArray[np.float64], lengthscale: object) -> Any:
    # PyMC's own distance expands the square, which cancels for inputs such as years, and adds
    # 1e-12 under the root, which makes k(x, x) a little less than the variance.
    gaps = [np.abs(column[:, None] - column) for column in points.T]
    scales = _double(lengthscale)
    if scales.ndim == 0:
        return pt.as_tensor(reduce(np.hypot, gaps)) / scales
    # The root has no slope at 0, so points that coincide are kept out from under it.
    apart = np.any(gaps, axis=0)
    return (
        pt.sqrt(sum(pt.sqr(pt.as_tensor(gap) / scales[i]) for i, gap in enumerate(gaps)) + ~apart)
        * apart
    )


def _double(value: object) -> Any:
    """A number, an unknown, or a list of either."""
    return pt.cast(pt.as_tensor(value), "float64")
