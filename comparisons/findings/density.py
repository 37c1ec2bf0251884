"""What the density says of a claim's entries, and of its evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from bayestwin.comparisons.checks import Check, Finding
from bayestwin.comparisons.words import percent, rounded_up, setting, uncapitalised

DRAWS_DECIDE = "so only the draws can test it"
UNREAD = (
    "the model's formulas could not all be read, so a narrow region of it may have been missed. It "
    "was searched around its modes, at any draws, and at points scattered over its range"
)


class InvalidClaim(Finding):
    CODE, NAME, DETAIL = "claim.not_a_distribution", "claim", "the claim is not a distribution"


class UnstableFormula(Finding):
    CODE, NAME = "claim.unstable", "round-off in the formula"
    DETAIL = "its answer changes too much with the last bits of its arguments to be checked"
    REMEDY = "Factorise and solve in place of an inverse, and do not subtract nearly equal numbers"


@dataclass(frozen=True)
class OfEntry(Finding):
    """A pass means that the entry is wrong on at most this share of its `mass`, if that is known,
    apart from a share that was `untested`. A conditional was tried at so many `settings`, and this
    is what was found at the worst, which is `given`."""

    NAME = "density of {entry}"
    entry: str
    _: KW_ONLY
    mass: float | None = 0.0
    untested: float = 0.0
    given: Mapping[str, object] | None = None
    settings: int = 0

    def detail(self, check: Check) -> str:
        if not self.given:
            return self.at_one_setting(check)
        where = f"at {setting(self.given)}, one of {max(self.settings, 1):,} settings tried"
        return f"{where}, {self.at_one_setting(check)}"

    def at_one_setting(self, check: Check) -> str:
        return super().detail(check)


class NoDensity(OfEntry):
    CODE = "density.none"
    DETAIL = (
        "the model gives no density for it alone, because it is a marginal or a Deterministic and "
        f"not a linear function of a Gaussian posterior, {DRAWS_DECIDE}"
    )


class NoModel(OfEntry):
    CODE, DETAIL = "density.no_model", f"there is no model, {DRAWS_DECIDE}"


class NoDigits(OfEntry):
    CODE = "density.no_digits"
    DETAIL = f"too few points keep their digits in double precision, {DRAWS_DECIDE}"


class HasPointMass(OfEntry):
    CODE = "density.point_mass"
    DETAIL = (
        "the model puts probability on a single value of a continuous variable, which no density "
        f"describes, {DRAWS_DECIDE}"
    )


@dataclass(frozen=True)
class WasDerived(OfEntry):
    CODE = "density.derived"
    DETAIL = (
        "it was derived from the density by {route}, to within {error:.0e} sd, and an independent "
        "search found no mass that it misses"
    )
    route: str
    error: float


@dataclass(frozen=True)
class OtherSupport(OfEntry):
    """The `point` is allowed only by the claim, or else only by the model."""

    CODE = "density.support"
    point: Mapping[str, float]
    by_claim: bool

    def at_one_setting(self, check: Check) -> str:
        where = ", ".join(f"{label} = {value:.7g}" for label, value in self.point.items())
        allows, forbids = ("claim", "model") if self.by_claim else ("model", "claim")
        return f"the {allows} allows {where}, where the {forbids} has zero density"


class Measured(OfEntry):
    """The check's `value` is a gap, and its `limit` the tolerance."""

    def at_one_setting(self, check: Check) -> str:
        text = f"{super().at_one_setting(check)}; {check.limit:.1e} is allowed"
        if check.status == "skipped":
            return f"{text}, which is too wide to confirm anything, {DRAWS_DECIDE}"
        if check.status != "pass" or not self.mass:
            return text
        bound, untested = (percent(rounded_up(share)) for share in (self.mass, self.untested))
        text += f". With 99.9% confidence, it is wrong on at most {bound} of its mass"
        if self.untested:
            text += f", apart from {untested} at which a density had lost its digits"
        return text


@dataclass(frozen=True)
class AtPoints(Measured):
    CODE = "density.points"
    DETAIL = (
        "at {points:,} points, the two log densities differ by up to {value:.1e} after removing a "
        "constant, relative to their fall from a typical point"
    )
    points: int


class ByMoments(Measured):
    CODE = "density.moments"
    DETAIL = (
        "the model's posterior is Gaussian, and its means and covariances differ from the claim's "
        "by up to {value:.1e} in units of sd"
    )


@dataclass(frozen=True)
class ByEnumeration(Measured):
    CODE = "density.enumerated"
    DETAIL = (
        "the probabilities differ from those found by {route} by up to {value:.1e}, relative to "
        "their square roots"
    )
    route: str


class OfBranches(Finding):
    NAME = "coverage of the branches"


class UnreadBranches(OfBranches):
    CODE, DETAIL = "branches.unread", UNREAD


@dataclass(frozen=True)
class UnreachedBranch(OfBranches):
    CODE = "branches.unreached"
    DETAIL = "no point was found that tests {branch} in full, so it may hide some of the mass"
    REMEDY = "Take it out if it is never used, write it with smooth functions, or narrow the priors"
    branch: str


class OfEvidence(Finding):
    NAME = "log evidence"


class EvidenceNotFixed(OfEvidence):
    CODE, DETAIL = "evidence.not_fixed", "the claim does not fix the model's normalising constant"


@dataclass(frozen=True)
class NoEvidence(OfEvidence):
    """Why the prior is not known to integrate to 1. `names` are variables or potentials."""

    names: Sequence[str]

    @property
    def reason(self) -> str:
        return self.DETAIL.format(", ".join(self.names))

    def detail(self, check: Check) -> str:
        remedy = "Give a proper, normalised prior, or leave out log_evidence"
        return f"{uncapitalised(self.reason)} {remedy}"


class ImproperPrior(NoEvidence):
    CODE = "evidence.improper_prior"
    DETAIL = "There is no evidence, because the prior of {} is improper."


class UnknownPrior(NoEvidence):
    CODE = "evidence.unknown_prior"
    DETAIL = (
        "No evidence is stated, because the prior of {} is not known to integrate to 1, and its "
        "integral could not be derived."
    )


class ForbiddingPotential(NoEvidence):
    CODE = "evidence.constraint"
    DETAIL = (
        "No evidence is stated, because the potential {} forbids part of the prior, and could "
        "belong to the prior or to the likelihood."
    )


@dataclass(frozen=True)
class ExactEvidence(OfEvidence):
    """`error` is the claim's standard error."""

    CODE = "evidence.exact"
    claimed: float
    true: float
    error: float

    def detail(self, check: Check) -> str:
        error = f" ± {self.error:.2g}" if self.error else ""
        return (
            f"claimed {self.claimed:.10g}{error}; the model's density gives {self.true:.10g}, a "
            f"difference of {check.value:.1e} where {check.limit:.1e} is allowed"
        )


class OfBridge(Finding):
    NAME = "log evidence by bridge sampling"


class BridgeIncomplete(OfBridge):
    CODE = "bridge.incomplete"
    DETAIL = "it needs the model, and draws of all its free variables. Give those"


@dataclass(frozen=True)
class BridgeEstimate(OfBridge):
    CODE, DETAIL = "bridge.estimate", "claimed {claimed:.6g}, estimated {true:.6g} ± {error:.2g}"
    claimed: float
    true: float
    error: float
