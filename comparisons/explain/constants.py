"""Numbers written in the model, such as a noise sd, by which a slip can be recognised."""

from dataclasses import dataclass, field

import numpy as np

from bayestwin.analytic.distribution import Array
from bayestwin.comparisons.backends.protocol import Density


@dataclass(frozen=True)
class ModelConstants:
    """By variable: the constant `sd` and nonzero `mean` of Gaussians, and the `log_peak` of their
    density; the `scale` of gamma and inverse-gamma priors, with the power of the variable that it
    multiplies; and `observed` data."""

    sd: dict[str, float] = field(default_factory=dict)
    mean: dict[str, Array] = field(default_factory=dict)
    log_peak: dict[str, float] = field(default_factory=dict)
    scale: dict[str, tuple[Array, int]] = field(default_factory=dict)
    observed: dict[str, Array] = field(default_factory=dict)

    @property
    def noise_sd(self) -> dict[str, float]:
        return {name: sd for name, sd in self.sd.items() if name in self.observed}


def read_constants(density: Density) -> ModelConstants:
    constants = ModelConstants(
        observed={k: np.asarray(v, float) for k, v in density.structure.observed.items()}
    )
    for name in [*density.free, *constants.observed]:
        family = density.structure.family(name)
        if family not in ("Normal", "MvNormal", "Gamma", "Exponential", "InvGamma"):
            continue
        parameters = density.structure.parameters(name)
        first, last = parameters[0], parameters[-1]
        if "Normal" not in family:
            if last is not None and name in density.free:
                constants.scale[name] = last, -1 if family == "InvGamma" else 1
            continue
        if first is not None and first.any() and name in density.free:
            constants.mean[name] = first
        if last is not None:
            joint = family == "MvNormal"
            sd = np.sqrt(np.diagonal(last, axis1=-2, axis2=-1)) if joint else last
            if np.allclose(sd, sd.flat[0], atol=0):
                constants.sd[name] = float(sd.flat[0])
            each = np.linalg.slogdet(last)[1] / (2 * sd.shape[-1]) if joint else np.log(sd)
            size = np.prod(density.shapes.get(name, np.shape(constants.observed.get(name, 0))))
            constants.log_peak[name] = -size * (np.mean(each) + np.log(2 * np.pi) / 2)
    return constants
