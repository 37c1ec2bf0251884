"""Models with known posteriors, written in the many ways that people write them.

A seed fixes one problem: its family, its numbers, how they are typed, and the form of its claim.
"""

import re
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytensor

import bayestwin as bt
from bayestwin.comparisons.backends.pymc.state import interpreted
from generator.families import FAMILIES, Style

COARSE = {"mean_resolution": 0.1, "variance_resolution": 0.2}
SHAPE = (4, 3000)
# What a hint must ask, to have named each planted slip.
CAUSES = {
    "sd for variance": "standard deviation used as a variance",
    "variance for sd": "variance used as a standard deviation",
    "precision for variance": "precision used as a (variance|covariance)",
    "prior mean dropped": "prior mean dropped",
    "prior dropped": "dropped",
    "data twice": "count the data twice",
    "mean for sum": "mean (over the data )?used for a sum",
    "sign": "sign wrong",
    "n for n/2": "n used for n/2",
    "n - 1 for n": "n − 1 used for n",
    "rate for scale": "rate used as a scale",
    "loc for scale": "did you mean scale=",
    "off by one": "off by one",
    "exchanged": "taken for failures",
    "diagonal": "only the diagonal",
    "evidence negated": "sign wrong",
    "evidence without 2π": "normalising constant dropped",
    # No hint knows these, so any cause named for them is a false one.
    "shifted": None,
    "widened": None,
}


@dataclass(frozen=True)
class Trial:
    style: Style
    family: str
    model: pm.Model
    known: object

    @property
    def rng(self):
        return np.random.default_rng([self.style.seed, 1])

    def check(self, claim, log_evidence=None, nuts=False, sample=True):
        draws = None
        if sample and not nuts and self.known.draw:
            found = self.known.draw(np.prod(SHAPE), self.rng)
            draws = {name: np.reshape(x, (*SHAPE, *np.shape(x)[1:])) for name, x in found.items()}
        with pytensor.config.change_flags(floatX=self.style.floatX):
            options = {"draws": draws, "log_evidence": log_evidence, "seed": self.style.seed}
            return bt.check(self.model, claim, sample=sample, **options, **COARSE)

    def right(self, nuts=False):
        """One of the right claims, with the evidence half of the time."""
        rng, claims = self.rng, self.known.claims
        form, alone = rng.choice(list(claims)), 1 if nuts else rng.random()
        evidence = self.known.log_evidence if rng.random() < 0.5 else None
        if alone < 0.05:
            return "density alone", self.check(next(iter(claims.values())), evidence, sample=False)
        if alone < 0.1 and evidence is not None:
            return "evidence alone", self.check(None, evidence, nuts=True)
        return str(form), self.check(claims[form], evidence, nuts)

    def slipped(self):
        """A planted slip that is larger than the resolution, or None if there is none."""
        slips = dict(self.known.slips)
        if (evidence := self.known.log_evidence) is not None:
            slips["evidence negated"] = -evidence
            if self.known.gaussian:
                slips["evidence without 2π"] = (
                    evidence + self.known.gaussian * np.log(2 * np.pi) / 2
                )
        right = next(iter(self.known.claims.values()))
        for name in self.rng.permutation(list(slips)):
            if name.startswith("evidence"):
                if abs(slips[name] - evidence) > 1:
                    return str(name), self.check(right, slips[name])
            elif _is_large(*slips[name][1:]):
                return str(name), self.check(slips[name][0])
        return None


def trial(seed, family=None, plain=False):
    """If `plain`, it is typed in one way, so that its family needs few compilations."""
    rng = np.random.default_rng([seed, 0])
    family = family or list(FAMILIES)[seed % len(FAMILIES)]
    single = rng.random() < 0.2
    style = Style(
        seed=seed,
        rng=rng,
        n=int(rng.choice([3, 24])),
        scale=10.0 ** rng.integers(-6, 7),
        integers=rng.random() < 0.4,
        offset=0.0 if rng.random() < 0.4 else 10.0 ** rng.integers(1, 2 if single else 4),
        labelled=rng.random() < 0.3,
        missing=rng.random() < 0.2,
        floatX="float32" if single else "float64",
    )
    if plain:
        style = replace(style, n=24, integers=False, missing=False, floatX="float64")
    flags = pytensor.config.change_flags(floatX=style.floatX)
    with warnings.catch_warnings(action="ignore"), flags, interpreted(), pm.Model() as model:
        known = FAMILIES[family](style)
    return Trial(style, family, model, known)


def derivation_error(trial):
    """The largest error in a mean, an sd or the log evidence, and what the derivation allows."""
    with pytensor.config.change_flags(floatX=trial.style.floatX):
        exact = bt.derive(trial.model)
    known = trial.known
    assert known.named in "".join(exact.formulas.values()), exact
    errors = [
        np.abs((np.array(exact.moments(name)) - np.reshape(moments, (2, -1))) / moments[1]).max()
        for name, moments in known.moments.items()
    ]
    errors += [abs(exact.log_evidence - known.log_evidence)] if known.log_evidence else []
    # The answers here are for the numbers as typed, which single precision has rounded.
    rounding = 1e-3 if trial.style.floatX == "float32" else 1e-9
    return max(errors, default=0), exact.error + rounding


def names_cause(result):
    return any("?" in hint for hint in result.hints)


def names_planted(result, slip):
    return bool(CAUSES[slip] and re.search(CAUSES[slip], " ".join(result.hints)))


def _is_large(right, wrong):
    """By the draws of each, in the units of the resolution."""
    a, b = (np.reshape(x.rvs(size=4000, random_state=0), (4000, -1)) for x in (right, wrong))
    (low, middle, high), theirs = (np.quantile(x, [0.16, 0.5, 0.84], axis=0) for x in (a, b))
    sd, other = (high - low) / 2 + 1e-300, (theirs[2] - theirs[0]) / 2 + 1e-300
    turned = np.abs(np.corrcoef(a.T) - np.corrcoef(b.T)).max() > 0.3
    return (
        turned
        or (np.abs(theirs[1] - middle) > 0.2 * sd).any()
        or (np.abs(np.log(other / sd)) > 0.2).any()
    )
