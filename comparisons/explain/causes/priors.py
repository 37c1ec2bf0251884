"""A formula that is right for another prior: with no mean, the wrong scale, or a Jacobian."""

from collections.abc import Iterator

import numpy as np

from bayestwin.comparisons.explain.mismatch import Mismatch
from bayestwin.comparisons.explain.suspect import Suspect

RANK = 1


def causes(mismatch: Mismatch) -> Iterator[Suspect]:
    if (points := mismatch.points) is None:
        return
    density, constants = mismatch.density, mismatch.constants
    for name in constants.mean.keys() & mismatch.terms.keys():
        zero = f"a prior mean of 0 on {name}, but the model's is not 0"
        for factor, prior, question in (
            (1, zero, "was the prior mean dropped?"),
            (2, f"the opposite prior mean on {name}", "is a sign wrong?"),
        ):
            shifted = {**points, name: points[name] + factor * constants.mean[name]}
            moved = density.structure.some_terms(shifted, [name])[:, 0]
            if mismatch.reproduced_by(moved - mismatch.terms[name]):
                yield Suspect(f"Your formula is the posterior for {prior}", question)
    for name in constants.scale.keys() & mismatch.terms.keys():
        scale, power = constants.scale[name]
        change = power * (1 / scale - scale) * points[name] ** power
        if mismatch.reproduced_by(change.reshape(len(change), -1).sum(axis=1)):
            yield Suspect(
                f"Your formula is the posterior for a prior on {name} with its rate and scale "
                "exchanged",
                "was a rate used as a scale?",
            )
    names = [n for n in mismatch.entry.names if n in density.free and density.transform(n)]
    if names:
        jacobians = density.jacobians(density.positions(points))
        jacobian = jacobians[:, np.isin(density.free, names)].sum(axis=1)
        for sign, verb in ((-1, "lacks the"), (1, "has an extra")):
            if mismatch.reproduced_by(sign * jacobian):
                yield Suspect(
                    f"Your formula {verb} Jacobian of the transform that makes {', '.join(names)} "
                    "unconstrained",
                    "was the prior or the density written on the wrong scale (log or logit), or "
                    "is an exponent off by one?",
                )
