"""Numbers written in the model, such as a noise sd, by which a slip can be recognised."""

from dataclasses import dataclass, field

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backend.model import ModelDensity


@dataclass(frozen=True)
class ModelConstants:
    """By variable: the constant `sd` and nonzero `mean` of Gaussians, the `scale` of gamma and
    inverse-gamma priors (with the power of the variable that it multiplies), and `observed` data.
    """

    sd: dict[str, float] = field(default_factory=dict)
    mean: dict[str, Array] = field(default_factory=dict)
    scale: dict[str, tuple[Array, int]] = field(default_factory=dict)
    observed: dict[str, Array] = field(default_factory=dict)

    @property
    def noise_sd(self) -> dict[str, float]:
        return {name: sd for name, sd in self.sd.items() if name in self.observed}


def read_constants(density: ModelDensity) -> ModelConstants:
    model, found = density.model, ModelConstants()
    for rv in model.basic_RVs:
        family = getattr(rv.owner.op, "name", None)
        if rv in model.observed_RVs:
            found.observed[rv.name] = density.observed(rv.name)
        if family not in ("normal", "multivariate_normal", "gamma", "exponential", "invgamma"):
            continue
        parameters = [density.constant(part) for part in rv.owner.op.dist_params(rv.owner)]
        first, last = parameters[0], parameters[-1]
        if "normal" not in family:
            if last is not None and rv.name in density.free:
                found.scale[rv.name] = last, -1 if family == "invgamma" else 1
            continue
        if first is not None and first.any() and rv.name in density.free:
            found.mean[rv.name] = first
        if last is not None:
            sd = last if family == "normal" else np.sqrt(np.diagonal(last, axis1=-2, axis2=-1))
            if np.allclose(sd, sd.flat[0], atol=0):
                found.sd[rv.name] = float(sd.flat[0])
    return found
