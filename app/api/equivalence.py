"""Check that two models have the same posterior."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from bayestwin.api.progress import shown
from bayestwin.api.result import Result, call_of
from bayestwin.comparisons.backends.capabilities import data_of
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import decide
from bayestwin.comparisons.exhibits import Exhibit, Listing
from bayestwin.comparisons.explain import equivalence as words
from bayestwin.comparisons.explain.indices import with_stan_indices
from bayestwin.comparisons.findings.equivalence import OTHER, Close
from bayestwin.comparisons.findings.slips import as_sentences
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.resolution import Resolution
from bayestwin.comparisons.settings import EQUIVALENCE, Progress, Settings, settings_for
from bayestwin.comparisons.studies.equivalence.check import Equivalence, run_equivalence
from bayestwin.comparisons.studies.equivalence.posteriors import Moments


@dataclass(frozen=True, repr=False)
class EquivalenceResult(Result):
    """A `Result` on two models."""

    _found: Equivalence

    @property
    def offset(self) -> float | None:
        """The first log density less the second, after any Jacobian. None unless it is constant."""
        return self._found.offset

    @property
    def resolution(self) -> Resolution | None:
        """The smallest differences that the draws would have shown, if draws decided."""
        return self._found.resolution

    def estimates(self) -> pd.DataFrame:
        """Each shared number's mean and sd in both models, with their errors. The posteriors are
        derived or sampled now, if the verdict did not need them."""
        both = zip(OTHER, self._moments(), strict=True)
        columns = {
            f"{title}_{name}": getattr(own, name)
            for title, own in both
            for name in ("mean", "mean_error", "sd", "sd_error")
        }
        return pd.DataFrame(columns, pd.Index(self._moments()[0].labels, name="name"))

    def distance(self) -> pd.DataFrame:
        """How far the second posterior is from the first: each mean in the first's sds, and each
        sd as a fraction of the first's, with their errors."""
        labels, (shifts, ratios) = self._moments()[0].labels, self._found.distances
        rows = [
            (f"{what} of {label}", *values[:, i], unit)
            for i, label in enumerate(labels)
            for what, values, unit in (("mean", shifts, "posterior sd"), ("sd", ratios, "fraction"))
        ]
        return pd.DataFrame(rows, columns=["name", "value", "error", "unit"]).set_index("name")

    def _moments(self) -> Sequence[Moments]:
        if not self._found.moments:
            raise ValueError(
                "This needs both posteriors, and one could be neither derived nor sampled."
                + " Call check_equivalent again without sample=False." * self._found.was_not_sampled
            )
        return self._found.moments


def check_equivalent(
    first: Any,
    second: Any,
    names: Sequence[str] | None = None,
    mapping: Callable[[dict[str, Any]], Mapping[str, Any]] | Mapping[str, str] | None = None,
    sample: bool = True,
    *,
    seed: int = Settings.seed,
    false_alarm_rate: float = Settings.false_alarm_rate,
    mean_resolution: float | None = None,
    variance_resolution: float | None = None,
    sampler: str = Settings.sampler,
    max_seconds: float = EQUIVALENCE.max_seconds,
    progress: Progress | None = None,
    tolerance: float = 0.0,
) -> EquivalenceResult:
    """Test whether two models have the same posterior.

    Where their variables correspond one to one, the log densities settle it with no sampling.
    Otherwise both are derived or sampled. The options after `sample` are those of `check`, and the
    resolutions matter only where draws decide. Their defaults are 0.05 and 0.1.

    Args:
        first: A PyMC model, or one from `from_numpyro`, `from_stan` or `from_function`.
        second: Another.
        names: The variables to compare. By default, all that both have, free or deterministic.
        mapping: Where names or scales differ, a function from a dict of the first model's values
            to a dict of some of the second's. For new names alone, a dict from old to new will do.
        sample: If False, run no sampler.
        seed: As for `check`.
        false_alarm_rate: As for `check`.
        mean_resolution: As for `check`.
        variance_resolution: As for `check`.
        sampler: As for `check`.
        max_seconds: As for `check`.
        progress: As for `check`.
        tolerance: As for `check`.

    Raises:
        ValueError: If the models share no variable or give one different shapes, or if `mapping`
            raises or is not one to one.
    """
    call = call_of(check_equivalent, locals())
    settings = settings_for(
        EQUIVALENCE,
        seed,
        false_alarm_rate,
        mean_resolution,
        variance_resolution,
        max_seconds,
        sampler,
    )
    with shown(progress) as show:
        found = run_equivalence([first, second], names, mapping, settings, sample, tolerance, show)
    return EquivalenceResult(as_outcome("equivalence", found, settings), call, found)


def as_outcome(
    name: str, found: Equivalence, settings: Settings, sources: Sequence[Listing] = ()
) -> Outcome:
    """The report shows these `sources`, or else what each model says of itself."""
    densities = [each.side.whole.density for each in found.posteriors]
    in_stan = {
        name
        for density in densities
        if density.structure.language == "stan"
        for name in (*density.shapes, *data_of(density))
    }
    remarks = list(words.hints(found.checks, found.diagnoses))
    is_close = any(isinstance(diagnosis, Close) for diagnosis in found.diagnoses)
    if decide(found.checks)[1] in ("mismatch", "unknown") and not is_close:
        if found.moments:
            remarks.append(
                words.distances(found.moments[0].labels, *found.distances, found.unhealthy)
            )
        elif found.was_not_sampled:
            remarks.append(words.NO_DISTANCES)
    checks = [
        replace(check, detail=with_stan_indices(check.detail, in_stan)) for check in found.checks
    ]
    names = found.posteriors[0].side.names
    facts = {"title": "Two models", "names": names, "offset": found.offset}

    def exhibits() -> Iterator[Exhibit]:
        from bayestwin.reports import equivalence

        pairs = zip(OTHER, densities, strict=True)
        own = [equivalence.listing(f"The {title} model", density) for title, density in pairs]
        return equivalence.exhibits(found, sources or own)

    return Outcome(
        name,
        settings,
        Case(None, {}, facts=facts),
        checks,
        [with_stan_indices(text, in_stan) for text in as_sentences(remarks)],
        _Deferred(exhibits),
        meaning=words.summary(found.checks, names, found.offset, not in_stan),
        density=densities[0],
    )


class _Deferred(Sequence[Exhibit]):
    """Exhibits that are made only when a report needs them, since they may need a sampler."""

    def __init__(self, make: Callable[[], Iterator[Exhibit]]) -> None:
        self._make = make

    @cached_property
    def _items(self) -> list[Exhibit]:
        return list(self._make())

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)
