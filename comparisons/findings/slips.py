"""The slips that a hint can name, each with the question that it asks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, unique

from bayestwin.comparisons.words import uncapitalised


@unique
class Slip(Enum):
    # Of any formula.
    SIGN = "is a sign wrong?"
    EXCHANGED = "were the two exchanged?"
    SUCCESSES_FOR_FAILURES = "were successes taken for failures?"
    LOGARITHM_LEFT_OUT = "was the logarithm left out?"
    LOCATION_FOR_SCALE = "did you mean scale={scale}?"
    RATE_FOR_SCALE = "was a rate used as a scale?"

    # Of a scale.
    VARIANCE_FOR_SD = "was a variance used as a standard deviation?"
    SD_FOR_VARIANCE = "was a standard deviation used as a variance?"
    PRECISION_FOR_VARIANCE = "was a precision used as a variance?"
    PRECISION_FOR_SD = "was a precision used as a standard deviation?"
    SD_FOR_PRECISION = "was a standard deviation used as a precision?"
    PRECISION_OR_VARIANCE = "was a precision used as a variance, or a variance as a precision?"
    PRECISION_FOR_COVARIANCE = "was a precision used as a covariance?"
    OF_VARIANCE_ON_SD = "was a variance's distribution put on a standard deviation?"
    OF_SD_ON_VARIANCE = "was a standard deviation's distribution put on a variance?"
    OF_PRECISION_ON_VARIANCE = "were a variance and a precision exchanged?"
    OF_PRECISION_ON_SD = "was a precision's distribution put on a standard deviation?"

    # Of a count or a weight.
    N_FOR_N_LESS_1 = "was n used for n − 1?"
    N_LESS_1_FOR_N = "was n − 1 used for n?"
    N_FOR_HALF_N = "was n used for n/2?"
    HALF_N_FOR_N = "was n/2 used for n?"
    N_LEFT_OUT = "was n left out?"
    MEAN_FOR_SUM = "was a mean used for a sum?"
    SUM_FOR_MEAN = "was a sum used for a mean?"
    MEAN_OF_DATA_FOR_SUM = "was a mean over the data used for a sum?"
    HALF_DROPPED = "was a factor of ½ dropped?"
    PRIOR_MEAN_DROPPED = "was the prior mean dropped?"
    PRIOR_PRECISION_DROPPED = "was the prior's precision dropped?"
    PRIOR_COUNT_DROPPED = "was the prior's count dropped?"
    PRIOR_PART_DROPPED = "was the prior's {parameter} dropped?"
    TERM_DROPPED = "was it dropped from the formula, or is it in the model by mistake?"
    TWICE_IN_FORMULA = "does your formula count {counted} twice?"
    TWICE_IN_MODEL = "does the model count {counted} twice?"
    VARIANCE_LEFT_OUT = "was its variance, {variance:.4g}, left out?"
    VARIANCES_LEFT_OUT = "were their variances left out?"
    TRANSFORMED_SCALE = (
        "was the prior or the density written on the wrong scale (log or logit), or is an "
        "exponent off by one?"
    )

    WHOLE_NU = "was that the nu that you gave? PyMC cuts a Wishart's nu down to a whole number."

    # Of a Gaussian formula.
    NOISE_LEFT_OUT = "is it for the latent function, where {entry} is a noisy observation?"
    NOISE_TWICE = "was the noise added twice, or added to a latent function?"
    SCALING_NOT_UNDONE = "was the data's scaling not undone?"
    CENTRING_NOT_UNDONE = "was the data's centring not undone?"
    ONLY_DIAGONAL = "was only the diagonal kept?"
    KERNEL_CONVENTION = (
        "do the two kernels follow different conventions, with another factor in the exponent or "
        "length scale?"
    )
    CHOLESKY_TRANSPOSED = "was a Cholesky factor transposed?"
    JITTER = (
        "was that jitter meant? Pass jitter=0 to the process's prior, marginal_likelihood and "
        "conditional, or add it to your formula."
    )

    # Of a log evidence.
    CONSTANT_DROPPED = "was a normalising constant dropped?"
    PART_DROPPED = "was it dropped?"
    PART_SIGN = "is its sign wrong?"

    # Of an approximation.
    OTHER_SCALE = "was it maximised on that scale? A density's mode moves with its scale."
    SADDLE = "did the search start at a symmetric point, or only solve for a zero gradient?"
    PLUGGED_IN = "was E[x]² used for E[x²], or log E[x] for E[log x]?"
    LAPLACE = 'did you mean method="laplace"? The variational Gaussian averages over q instead.'
    MISCOUNTED = "was a count or a degree of freedom added, or left out?"
    INDEPENDENT = "did you mean a factor for each number? For that, give stats.norm(means, sds)."

    # Between two models.
    REPEATED = "were its data repeated, or broadcast against a column?"
    REPEATED_PRIOR = "does it have another scale, or is it stated more than once?"
    OTHER_DATA = "which is right?"
    UNUSED_VARIABLE = "was a term with {name} left out?"
    VARIANCE_AS_SD_IN = "was a variance given as an sd in the {model} model?"
    PRECISION_AS_SD_IN = "was a precision given as an sd in the {model} model?"
    VARIANCE_AS_SCALE_IN = "was a variance given as a scale in the {model} model?"
    VARIANCE_AND_PRECISION = "was a variance confused with a precision?"
    RATE_AND_SCALE = "was a rate given as a scale, or a scale as a rate?"
    NO_TRUNCATION = "does the {model} model have a bound without its truncation?"
    JACOBIAN = "was a Jacobian left out of one model, or counted twice in the other?"


@dataclass(frozen=True)
class Suspect:
    """A suspected cause. The `observation` is what the numbers show, and `slips` are those that
    would do that, if any are known. `details` fill in their questions."""

    observation: str
    slips: tuple[Slip, ...] = ()
    details: Mapping[str, object] = field(default_factory=dict)

    @staticmethod
    def of(observation: str, slip: Slip, **details: object) -> "Suspect":
        return Suspect(observation, (slip,), details)

    def __str__(self) -> str:
        questions = " Or ".join(slip.value.format(**self.details) for slip in self.slips)
        return f"{self.observation}: {questions}" if questions else f"{self.observation}."


Remark = str | Suspect
# A result leads with at most so many. The rest of what it found is in its checks.
MOST_HINTS = 5


def as_sentences(remarks: Sequence[Remark]) -> Iterator[str]:
    """Suspects that follow one another fit the numbers equally well."""
    for before, remark in zip([None, *remarks], remarks, strict=False):
        text = str(remark)
        is_alternative = isinstance(before, Suspect) and isinstance(remark, Suspect)
        yield f"Equally, {uncapitalised(text)}" if is_alternative else text
