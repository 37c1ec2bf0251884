"""Whether a model's prior integrates to 1, without which its density gives no evidence."""

from dataclasses import dataclass

import numpy as np

from bayestwin.comparisons.density.exploration import Exploration
from bayestwin.comparisons.findings.density import (
    ForbiddingPotential,
    ImproperPrior,
    NoEvidence,
    UnknownPrior,
)


@dataclass(frozen=True)
class PriorMass:
    """The log integral of the prior as it is written, to within `error`. The log evidence is the
    log integral of the whole density less this. If it is not known, `obstacle` says why."""

    log_mass: float = 0.0
    error: float = 0.0
    obstacle: NoEvidence | None = None

    @property
    def is_known(self) -> bool:
        return self.obstacle is None


def known_prior_mass(exploration: Exploration, as_written: bool = True) -> PriorMass:
    """From what the model's structure shows, with no integration.

    Potentials count as likelihood, as they do in PyMC's SMC, unless one forbids part of the prior.
    If `as_written`, a flat variable that a potential involves takes that for its density.
    """
    density, structure = exploration.density, exploration.density.structure
    kinds = {name: structure.prior_kind(name) for name in density.free}
    if as_written:
        supplied = {name for term in structure.potentials for name in structure.variables_in(term)}
        flat = {name for name in supplied if structure.family(name) in ("", "Flat", "HalfFlat")}
        kinds = {name: kind for name, kind in kinds.items() if name not in flat}
    if improper := [name for name, kind in kinds.items() if kind == "improper"]:
        return PriorMass(obstacle=ImproperPrior(improper))
    if kinds and structure.potentials and (walls := _walls(exploration)):
        return PriorMass(obstacle=ForbiddingPotential(walls))
    if unknown := [name for name, kind in kinds.items() if kind == "unknown"]:
        return PriorMass(obstacle=UnknownPrior(unknown))
    return PriorMass()


def _walls(exploration: Exploration) -> list[str]:
    """Potentials that are −∞ at some of the prior's draws, and one constant at all the rest."""
    density, names = exploration.density, list(exploration.density.structure.potentials)
    terms = density.structure.some_terms(
        density.values(np.vstack([exploration.prior, exploration.listed])), names
    )
    return [
        name
        for name, term in zip(names, terms.T, strict=True)
        if np.isneginf(term).any() and len(np.unique(term)) <= 2
    ]
