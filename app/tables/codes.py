"""Numbers that stand for a missing value, such as −99.99, which would pass for observations."""

import re
import shlex
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

# The usual codes: −9, 99, −99.99, 999.9, −9999 and so on.
NINES = re.compile(r"-9+(\.9+)?|99+(\.9+)?|9\.99+")
# Any repeated value is suspect if it is this many times the range of the rest away from them.
FAR = 3
# It takes this many different values to show that the rest have a range. Fewer could be the levels
# of an experiment, such as doses of 1, 10 and 100.
VARIED = 10
# The most codes at one end of a column, and the most rows named in a message.
MOST_CODES, MOST_NAMED = 3, 8


def require_no_codes(
    column: pd.Series, keep: Sequence[float], others: Sequence[pd.Series] = ()
) -> None:
    """Refuse a repeated value that lies far outside the rest, unless it is one to `keep`. The
    remedy spares the `others`, in which the same number may have been observed."""
    if column.dtype.kind != "f":
        return
    counts = column.value_counts().sort_index()
    suspects = {*_nines(counts), *_negative(counts), *_far_out(counts), *_far_out(counts[::-1])}
    if not (codes := sorted(suspects - set(keep))):
        return
    rows, rest = column.index[column.isin(codes)], column[~column.isin(suspects)]
    named = ", ".join(map(str, rows[:MOST_NAMED]))
    named += f" and {len(rows) - MOST_NAMED:,} more" * (len(rows) > MOST_NAMED)
    texts = [np.format_float_positional(code, trim="-") for code in codes]
    elsewhere = any(other.dtype.kind == "f" and other.isin(codes).any() for other in others)
    only_here = f"{column.name}=" * elsewhere
    missing = " ".join(f"--missing {shlex.quote(only_here + text)}" for text in texts)
    kept = " ".join(f"--keep {text}" for text in texts)
    raise ValueError(
        f"Column {column.name!r} has {' or '.join(texts)} in rows {named}, far outside its other"
        f" values, which run from {rest.min():g} to {rest.max():g}. If that stands for a missing"
        f" value, give {missing}. If it was observed, give {kept}."
    )


def _nines(counts: pd.Series) -> list[float]:
    """A row of nines needs less evidence: it is the only negative value, or is further from the
    rest than their central 90% is wide. If one such is repeated, the others are codes too. `counts`
    says how often each value occurs, in order."""
    if counts.max() < 2:
        return []
    nines = [value for value in counts.index if NINES.fullmatch(f"{value:.7g}")]
    rest = counts.drop(nines)
    if not nines or len(rest) < 2:
        return []
    low, high = rest.index[[0, -1]]
    central = np.ptp(np.quantile(np.repeat(rest.index, rest), [0.05, 0.95])) or high - low
    # In a long tail, as of counts, wide gaps are usual.
    usual = max(central, FAR * np.diff(rest.index).max() if len(rest) > 2 else 0)
    limit = min(usual, FAR * (high - low))
    far = [value for value in nines if max(low - value, value - high) > limit or value < 0 <= low]
    return far if (counts.loc[far] > 1).any() else []


def _negative(counts: pd.Series) -> list[float]:
    """Far below values that are never negative, however few their levels or many their zeros."""
    below, rest = counts[counts.index < 0], counts.index[counts.index >= 0]
    if not 0 < len(below) <= MOST_CODES or len(rest) < 2 or below.max() < 2:
        return []
    return list(below.index) if rest[0] - below.index[-1] > FAR * (rest[-1] - rest[0]) else []


def _far_out(counts: pd.Series) -> Iterator[float]:
    """The first few values, if each is repeated and there is a wide gap after them."""
    values, total = counts.index.to_numpy(), counts.sum()
    zeros = counts.get(0.0, 0)
    if zeros > total / 2:  # Whatever is not 0 is then far from the rest, and 0 from it.
        return
    for size in range(1, min(MOST_CODES, len(values) - 4) + 1):
        outer, rest = counts.iloc[:size], counts.iloc[size:]
        varied = len(rest) >= VARIED or len(rest) > rest.sum() / 2
        wide = abs(values[size] - values[size - 1]) > FAR * abs(values[-1] - values[size])
        if varied and wide and outer.min() > 1 and outer.sum() < total / 2:
            are_counts = values.min() >= 0 and (values % 1 == 0).all()
            yield from (value for value in values[:size] if value or not are_counts)
