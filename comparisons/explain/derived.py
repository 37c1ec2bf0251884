"""The derived posterior, as a table to go beside a formula that was wrong."""

from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.derivation.exact import Exact
from bayestwin.comparisons.exhibits import Table

MOST_ROWS, LONGEST_FORMULA = 12, 300


def right_answer(exact: Exact) -> Table:
    """The first means and sds, to go beside a formula that was wrong."""
    density = exact.density
    rows = [
        [label, mean, sd]
        for name in exact.solved
        if (moments := exact.moments(name))
        for label, mean, sd in zip(labels(name, density.shapes[name]), *moments, strict=True)
    ]
    caption = f"The model's own posterior, derived from its density by {exact.route}."
    formulas = [text for text in exact.formulas.values() if len(text) < LONGEST_FORMULA]
    return Table(" ".join([caption, *formulas]), ["variable", "mean", "sd"], rows[:MOST_ROWS])
