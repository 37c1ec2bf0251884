"""A formula that is right for another prior: with no mean, the wrong scale, or a Jacobian."""

from collections.abc import Iterator

import numpy as np

from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.repairs import Repair
from bayestwin.comparisons.findings.slips import Slip, Suspect

RANK = 1


def repairs(mismatch: Mismatch) -> Iterator[Repair[Suspect]]:
    if (points := mismatch.points) is None:
        return
    density, constants = mismatch.density, mismatch.constants
    for name in constants.mean.keys() & mismatch.terms.keys():
        zero = f"a prior mean of 0 on {name}, but the model's is not 0"
        for factor, prior, slip in (
            (1, zero, Slip.PRIOR_MEAN_DROPPED),
            (2, f"the opposite prior mean on {name}", Slip.SIGN),
        ):
            shifted = {**points, name: points[name] + factor * constants.mean[name]}
            moved = density.structure.some_terms(shifted, [name])[:, 0]
            suspect = Suspect.of(f"Your formula is the posterior for {prior}", slip)
            yield mismatch.in_model(suspect, moved - mismatch.terms[name])
    for name in constants.scale.keys() & mismatch.terms.keys():
        scale, power = constants.scale[name]
        change = power * (1 / scale - scale) * points[name] ** power
        prior = f"a prior on {name} with its rate and scale exchanged"
        suspect = Suspect.of(f"Your formula is the posterior for {prior}", Slip.RATE_FOR_SCALE)
        yield mismatch.in_model(suspect, change.reshape(len(change), -1).sum(axis=1))
    names = [n for n in mismatch.entry.names if n in density.free and density.transform(n)]
    if names:
        jacobians = density.jacobians(density.positions(points))
        jacobian = jacobians[:, np.isin(density.free, names)].sum(axis=1)
        for sign, verb in ((-1, "lacks the"), (1, "has an extra")):
            observation = (
                f"Your formula {verb} Jacobian of the transform that makes {', '.join(names)} "
                "unconstrained"
            )
            yield mismatch.in_model(
                Suspect.of(observation, Slip.TRANSFORMED_SCALE), sign * jacobian
            )
