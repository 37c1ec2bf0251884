"""How much of a log density is round-off. Every tolerance that allows for it comes from here."""

import numpy as np

from bayestwin.analytic.distribution import EPSILON, Array
from bayestwin.comparisons.backends.protocol import LogDensity

# A measurement of round-off is itself a random number, and may be small by luck. A difference is
# put down to round-off unless it is this many times the measurement.
ROUND_OFF_MARGIN = 30
# A log density that round-off moves by more than this is not known at all.
NO_DIGITS = 0.05
# In units of a number's last bit: the error in storing it, and a step that changes how everything
# that is computed from it rounds.
STORED, SHORT_STEP = 4, 100


@np.errstate(all="ignore")
def round_off(density: LogDensity, rows: Array, measured_from: Array | None = None) -> Array:
    """The error of the log density at each row, as the largest of four measurements:

    - what moving the density's own constants and intermediate results in their last bits does;
    - what moving the row in its last bits does;
    - the third difference over a step so short that only noise is left (Moré and Wild, 2011);
    - the last bit of the log density itself.

    If it is `measured_from` another row, an error that is the same everywhere is left out.
    """
    if measured_from is not None:
        rows = np.vstack([measured_from, rows])
    bits = _last_bits(rows)
    step = bits * (SHORT_STEP if measured_from is None else _longer_step(rows, measured_from))
    moves = [rows + STORED * bits, *(rows + k * step for k in (-1, 0, 1, 2))]
    stored, *line = np.split(density.log_density(np.vstack(moves)), len(moves))
    # Four independent errors of 1 give a third difference of about √20.
    value, noise = line[1], np.diff(line, 3, axis=0)[0] / 20**0.5
    perturbed = density.perturbed.log_density(rows)
    # A row that was moved out of its domain, as a symmetric matrix would be, measures nothing.
    changes = np.array(
        [
            np.where(perturbed == value, 0, perturbed - value),
            np.where(np.isfinite(stored), stored - value, 0),
            np.where(np.isfinite(noise), noise, 0),
        ]
    )
    if measured_from is not None:
        changes, value = changes[:, 1:] - changes[:, :1], value[1:]
    last_bit = EPSILON * np.nan_to_num(np.abs(value), posinf=0)
    return np.maximum(np.nan_to_num(np.abs(changes), nan=np.inf, posinf=np.inf).max(0), last_bit)


@np.errstate(all="ignore")
def sensitivity(density: LogDensity, rows: Array) -> Array:
    """The second of those measurements alone, which is cheap enough to screen thousands of rows.
    Far down a funnel, effects equal their mean to the last bit, and the density is an artefact."""
    moved = density.log_density(rows + STORED * _last_bits(rows))
    return np.abs(moved - density.log_density(rows))


def keeps_digits(density: LogDensity, rows: Array) -> np.ndarray:
    """Where the log density is a number and not round-off. Far out in a prior, terms can cancel to
    a value that would pass for a new mode."""
    return round_off(density, rows) < NO_DIGITS if len(rows) else np.zeros(0, bool)


def allowance(density: LogDensity, rows: Array) -> Array:
    """How far another computation of the same log density may be from it at each row. One
    measurement may happen to cancel, so none counts for less than is usual."""
    errors = round_off(density, rows)
    return ROUND_OFF_MARGIN * np.maximum(errors, np.quantile(errors, 0.5, 0, method="lower"))


def _last_bits(rows: Array) -> Array:
    """One or two units of each number's last bit, either way. Whole numbers are exact."""
    units = np.random.default_rng(0).choice([-2, -1, 1, 2], rows.shape)
    return np.where(np.isfinite(rows) & (rows != rows.round()), units * EPSILON * rows, 0)


def _longer_step(rows: Array, centre: Array) -> Array:
    """In last bits. A number that is added to a far larger one must move further to change how the
    sum rounds. Over √ε of its distance from a typical row, even a narrow peak is a parabola."""
    share = np.minimum(np.abs(1 - centre / rows), 1)
    return np.fmax(share / EPSILON**0.5, SHORT_STEP)
