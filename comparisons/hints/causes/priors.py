"""A formula that is right for another prior: with no mean, the wrong scale, or a Jacobian."""

from collections.abc import Iterator

import numpy as np

from bayestwin.comparisons.hints.mismatch import Mismatch

RANK = 1


def causes(mismatch: Mismatch) -> Iterator[str]:
    if (points := mismatch.points) is None:
        return
    density, constants = mismatch.density, mismatch.constants
    for name in constants.mean.keys() & mismatch.terms.keys():
        dropped = "but the model's is not 0: was the prior mean dropped?"
        for factor, found in (
            (1, f"a prior mean of 0 on {name}, {dropped}"),
            (2, f"the opposite prior mean on {name}: is a sign wrong?"),
        ):
            moved = density.own_term(
                {**points, name: points[name] + factor * constants.mean[name]}, name
            )
            if mismatch.reproduced_by(moved - mismatch.terms[name]):
                yield f"Your formula is the posterior for {found}"
    for name in constants.scale.keys() & mismatch.terms.keys():
        scale, power = constants.scale[name]
        change = power * (1 / scale - scale) * points[name] ** power
        if mismatch.reproduced_by(change.reshape(len(change), -1).sum(axis=1)):
            yield (
                f"Your formula is the posterior for a prior on {name} with its rate and scale "
                "exchanged: was a rate used as a scale?"
            )
    names = [n for n in mismatch.entry.names if n in density.free and density.transform(n)]
    if names:
        jacobians = density.jacobians(density.positions(points))
        jacobian = jacobians[:, np.isin(density.free, names)].sum(axis=1)
        for sign, verb in ((-1, "lacks the"), (1, "has an extra")):
            if mismatch.reproduced_by(sign * jacobian):
                yield (
                    f"Your formula {verb} Jacobian of the transform that makes {', '.join(names)} "
                    "unconstrained: was the prior or the density written on the wrong scale (log "
                    "or logit), or is an exponent off by one?"
                )
