"""The few rows of exact against sampled moments that a printed result shows."""

from collections.abc import Sequence

import numpy as np

from bayestwin.comparisons.draws.estimates import Row
from bayestwin.comparisons.explain.repairs import MOST_NAMED

HEADINGS = ("exact mean", "sampled mean", "exact sd", "sampled sd")


def worst_rows(rows: Sequence[Row]) -> list[str]:
    """Lines of a table, with the numbers that are furthest off in standard errors first."""
    if not rows:
        return []
    worst = sorted(rows, key=lambda row: -row.deviation)[:MOST_NAMED]
    corner = f"Worst {len(worst)} of {len(rows):,}" if len(rows) > len(worst) else ""
    cells = [(corner, *HEADINGS)] + [
        (
            row.name,
            *_beside(row.exact_mean, row.sampled_mean, row.mean_error),
            *_beside(row.exact_sd, row.sampled_sd, row.sd_error),
        )
        for row in worst
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])])
        for name, *numbers in cells
    ]


def _beside(exact: float, sampled: float, error: float) -> tuple[str, str]:
    """Both to the second digit of the error."""
    if not 0 < error < np.inf:
        return f"{exact:.4g}", f"{sampled:.4g}"
    decimals = 1 - int(np.floor(np.log10(error)))
    if -4 <= decimals <= 8:
        form = f".{max(decimals, 0)}f"
        return f"{exact:{form}}", f"{sampled:{form}} ± {error:{form}}"
    digits = int(np.clip(np.log10(abs(sampled) / error + 1) + 2, 2, 16))
    return f"{exact:.{digits}g}", f"{sampled:.{digits}g} ± {error:.2g}"
