"""One adapter for each kind of distribution that users bring. A new kind is one new file here.

Each file defines `shape_of(given)`, the shape of one draw or None if `given` is not of its kind,
and `adapt(given, shape)`, which returns a `Claimed`.
"""

from types import ModuleType
from typing import Any

from scipy import stats

from bayestwin.comparisons import modules_of


def kind_of(given: Any) -> ModuleType:
    for kind in modules_of(__name__).values():
        if kind.shape_of(given) is not None:
            return kind
    if isinstance(getattr(given, "dist", None), stats.rv_discrete):
        raise ValueError("it is discrete. Only continuous variables can be checked.")
    if type(given).__name__.endswith("_gen") or isinstance(given, stats.rv_continuous):
        raise ValueError(
            "it is not frozen. Call it with its parameters, as in stats.norm(mean, sd)."
        )
    raise ValueError(
        f"it is a {type(given).__name__}. Give a frozen SciPy distribution (a continuous one such "
        "as stats.norm(0, 1), multivariate_normal, matrix_normal, multivariate_t, dirichlet or "
        "normal_inverse_gamma) or one from bayestwin.analytic."
    )
