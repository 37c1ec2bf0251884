"""Signs in the residuals that a model does not suit its data, each with what to try next."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

from bayestwin.analytic.arguments import MAX_SQUARE
from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.words import listed
from bayestwin.fitting.fitted import Observations

LEVELS = (0.5, 0.8, 0.95, 0.99)
# A sign of misfit is mentioned if a well-fitting model would show it this rarely.
RARE = 0.01
# However sure it is, a spread that changes by less than this factor is not worth a mention. Nor is
# a pattern that accounts for less than this share of the residuals' variance.
NOTICEABLE, NOTICEABLE_SHARE = 1.25, 0.01
# With fewer rows than this, no pattern or change of spread can be told from chance.
FEWEST_ROWS = 12
# Stands for the model's predictions, where a sign names the input that it follows.
LEVEL = -1


class Sign(NamedTuple):
    """`code` says which sign this is. It is seen `along` the input of that index, or the LEVEL."""

    code: str
    text: str
    advice: str
    along: int = 0


class Residuals(NamedTuple):
    """`scores` are each row's distance from its prediction by all the others, which is `level`, in
    predictive sd. `outliers` are indices, the furthest first."""

    scores: Array
    level: Array
    outliers: np.ndarray

    @property
    def ordinary(self) -> np.ndarray:
        """The rows that the tests use, so that one outlier does not pass for a pattern."""
        return np.delete(np.arange(len(self.scores)), self.outliers)

    @property
    def coverage(self) -> dict[float, float]:
        sizes = np.abs(self.scores)
        return {level: float(np.mean(sizes < stats.norm.isf((1 - level) / 2))) for level in LEVELS}


def residuals(y: Array, mean: Array, sd: Array, noise_given: bool) -> Residuals:
    """An outlier inflates a noise variance that is estimated, and so would hide itself. Its score
    is then compared with those of the other rows, by Student's t."""
    scores, count = (y - mean) / sd, len(y)
    if noise_given:
        limit = stats.norm.isf(RARE / 2 / count)
    else:
        others = np.maximum(scores @ scores - scores**2, 0) / (count - 1)
        limit = stats.t.isf(RARE / 2 / count, count - 1) * np.sqrt(others)
    outliers = np.flatnonzero(np.abs(scores) > limit)
    return Residuals(scores, mean, outliers[np.argsort(-np.abs(scores[outliers]))])


def signs(data: Observations, found: Residuals, options: Mapping[str, object]) -> list[Sign]:
    """The most basic first. `options` has the "model", and whatever else was given to it."""
    return [
        *(_yearly(data, found, options) or _bend(data, found, options)),
        *_runs(data, found, options),
        *_changing_spread(data, found),
        *_outliers(data, found),
        *_coverage(found, options),
    ]


def advice(found: list[Sign]) -> str:
    """A pattern that is missed causes the other signs too, so only the first gets its remedy. Logs
    can be taken with any model."""
    if not found:
        return ""
    also_logs = any(sign.code == "grows" for sign in found[1:])
    return found[0].advice + " Add `--log` too." * also_logs


def _bend(data: Observations, found: Residuals, options: Mapping[str, object]) -> list[Sign]:
    kept = found.ordinary
    tests = [_explained(_powers(x[kept], 3), found.scores[kept]) for x in data.x.T]
    along = int(np.argmax([share for share, _ in tests]))
    if tests[along][0] < NOTICEABLE_SHARE or tests[along][1] > RARE / len(tests):
        return []
    if options["model"] == "linear":
        remedy = "Try `--model polynomial` next."
    elif "degree" in options:
        remedy = "Try `--model polynomial` without `--degree` next."
    else:
        remedy = _more_flexible(data, options)
    return [Sign("bend", f"the residuals follow a curve in {data.x_names[along]}", remedy, along)]


def _yearly(data: Observations, found: Residuals, options: Mapping[str, object]) -> list[Sign]:
    years, kept = data.x[:, 0], found.ordinary
    if data.x_names[0] not in data.dated or np.ptp(years) < 2 or {"season", "period"} & {*options}:
        return []
    # The cycle is sought apart from any slow curve, which could otherwise hide it.
    slow, angles = _powers(years[kept], 3), 2 * np.pi * years[kept]
    left = found.scores[kept] - slow @ np.linalg.lstsq(slow, found.scores[kept])[0]
    waves = np.column_stack([np.ones(len(kept)), np.sin(angles), np.cos(angles)])
    share, chance = _explained(waves, left)
    if share < NOTICEABLE_SHARE or chance > RARE:
        return []
    remedy = _try_gp(data, f"--trend {options.get('trend', 1)} --season year")
    return [Sign("yearly", "the residuals repeat every year", remedy)]


def _runs(data: Observations, found: Residuals, options: Mapping[str, object]) -> Iterator[Sign]:
    ordered = _in_order(found.scores, data.x[:, 0]) - found.scores.mean()
    runs = float(ordered[1:] @ ordered[:-1] / (ordered @ ordered or 1))
    if runs * len(ordered) ** 0.5 > stats.norm.isf(RARE):
        text = (
            f"neighbouring residuals are alike (correlation {runs:.2f}), so some structure is "
            "missed"
        )
        yield Sign("runs", text, _more_flexible(data, options))


def _try_gp(data: Observations, flags: str) -> str:
    sample = f", on a sample of at most {MAX_SQUARE:,} rows" * (len(data.y) > MAX_SQUARE)
    return f"Try `--model gp {flags}` next{sample}."


def _more_flexible(data: Observations, options: Mapping[str, object]) -> str:
    if options["model"] != "gp":
        return _try_gp(data, "--trend 1")
    if given := [name for name in ("lengthscale", "variance", "noise_variance") if name in options]:
        return f"Try it without {listed([_flag(name) for name in given])} next."
    if options.get("kernel") != "matern12":
        return "Try the rougher `--kernel matern12` next."
    return "Try adding another input with `--x`."


def _changing_spread(data: Observations, found: Residuals) -> Iterator[Sign]:
    """Whether the residuals' size has a slope or a bend along an input, or along the level.

    The test first removes any slope or bend in the residuals themselves, and turns sizes into
    normal scores of their ranks, so that neither a curve nor heavy tails pass for a change. The
    sds that are reported are those of the residuals as they are.
    """
    kept, changes = found.ordinary, []
    if len(kept) < FEWEST_ROWS:
        return
    along = {**dict(enumerate(data.x.T)), LEVEL: found.level}
    for index, values in along.items():
        design = _powers(values[kept], 2)
        left = found.scores[kept] - design @ np.linalg.lstsq(design, found.scores[kept])[0]
        sizes = stats.halfnorm.ppf(stats.rankdata(np.abs(left)) / (len(kept) + 1))
        sds = _thirds(found.scores, values)
        noticeable = min(_ratio(sds), _ratio(_thirds(left, values[kept]))) > NOTICEABLE
        if noticeable and _explained(design, sizes)[1] < 2 * RARE / len(along):
            changes.append((index, sds))
    if not changes:
        return
    index, sds = max(changes, key=lambda each: _ratio(each[1]))
    text = (
        f"the spread changes with {name_of(data, index)} (the residuals' sd is {sds[0]:.2f}, "
        f"{sds[1]:.2f} and {sds[2]:.2f} times the model's in its low, middle and high thirds)"
    )
    # In logs, each residual is divided by about its level.
    if not data.log and min(data.y.min(), found.level.min()) > 0:
        in_logs = _thirds(found.scores / found.level, along[index])
        if _ratio(in_logs) < _ratio(sds) ** 0.75:
            yield Sign("grows", text, "Try `--log` next.", index)
            return
    remedy = (
        "Every model here has one noise variance, so try fitting the quiet and the noisy ranges"
        " separately."
    )
    yield Sign("spread", text, remedy, index)


def _outliers(data: Observations, found: Residuals) -> Iterator[Sign]:
    if count := len(found.outliers):
        text = f"{count:,} of the rows {'is an outlier' if count == 1 else 'are outliers'}"
        rows = [str(row) for row in data.row_numbers[found.outliers[:3]]]
        which = f"row {rows[0]}" if count == 1 else f"rows {listed(rows)}"
        yield Sign("outliers", text, f"Check {which}{', the furthest' * (count > 3)}.")


def _coverage(found: Residuals, options: Mapping[str, object]) -> Iterator[Sign]:
    count = len(found.scores)
    if any(
        stats.binomtest(round(share * count), count, level).pvalue < RARE / len(LEVELS)
        for level, share in found.coverage.items()
    ):
        remedy = (
            "Try it without `--noise-variance` next."
            if "noise_variance" in options
            else "Every model here has normal noise, so try a transformation of y."
        )
        yield Sign("coverage", "the residuals do not follow the standard normal curve", remedy)


def name_of(data: Observations, along: int) -> str:
    return f"the level of {data.y_label}" if along == LEVEL else data.x_names[along]


def _powers(values: Array, degree: int) -> Array:
    """Of the values' ranks, so that a few far values carry no more weight than the others."""
    place = 2 * stats.rankdata(values) / (len(values) + 1) - 1
    return np.asarray(np.vander(place, degree + 1), dtype=float)


def _explained(design: Array, values: Array) -> tuple[float, float]:
    """The share of their variance that the columns explain, and the chance of so much from noise.
    One of the columns is constant."""
    weights, _, rank, _ = np.linalg.lstsq(design, values)
    if len(values) < FEWEST_ROWS or rank < 2 or not np.var(values):
        return 0.0, 1.0
    share = float(np.var(design @ weights) / np.var(values))
    return share, float(stats.beta.sf(share, (rank - 1) / 2, (len(values) - rank) / 2))


def _in_order(scores: Array, values: Array) -> Array:
    """The scores, by increasing value. Ties are shuffled in a fixed way, since a table may list
    them in order of y, and the order of its rows should change nothing."""
    shuffled = np.random.default_rng(0).permutation(np.lexsort((scores, values)))
    return np.asarray(scores[shuffled[np.argsort(values[shuffled], kind="stable")]])


def _thirds(scores: Array, values: Array) -> list[float]:
    """The sd of the scores where the values are low, middling and high."""
    thirds = np.array_split(_in_order(scores, values), 3)
    return [float(third.std()) for third in thirds]


def _ratio(sds: list[float]) -> float:
    return max(sds) / min(sds) if min(sds) > 0 else 0.0


def _flag(name: str) -> str:
    return f"`--{name.replace('_', '-')}`"
