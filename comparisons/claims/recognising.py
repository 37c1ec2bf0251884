"""Which kind of distribution a user gave."""

from types import ModuleType

from scipy import stats

from bayestwin.comparisons.plugins import modules_of


def kind_of(given: object) -> ModuleType:
    for kind in modules_of(f"{__package__}.kinds").values():
        if kind.shape_of(given) is not None:
            return kind
    if _is_family(given):
        raise ValueError(
            "it is not frozen. Call it with its parameters, as in stats.norm(mean, sd)."
        )
    raise ValueError(
        f"it is a {type(given).__name__}. Give a SciPy distribution (such as stats.norm(0, 1) or "
        "stats.rv_discrete(values=...), a list of those, multivariate_normal, matrix_normal, "
        "multivariate_t, dirichlet, multinomial, dirichlet_multinomial, wishart, invwishart or "
        "normal_inverse_gamma), one from bayestwin.analytic, or a function."
    )


def is_function(given: object) -> bool:
    return callable(given) and not _is_family(given)


def _is_family(given: object) -> bool:
    scipy = isinstance(given, stats.rv_continuous | stats.rv_discrete | type)
    return scipy or type(given).__name__.endswith("_gen")
