"""A calibration study: the fits to make, and what their results show."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from arviz_stats.ecdf_utils import compute_ecdf, ecdf_pit
from scipy import stats

from bayestwin.comparisons.backends.sampling import CHAINS
from bayestwin.comparisons.case import Case
from bayestwin.comparisons.checks import Check
from bayestwin.comparisons.claims.entry import labels
from bayestwin.comparisons.draws.sampler import PILOT
from bayestwin.comparisons.exhibits import (
    Band,
    Exhibit,
    Layer,
    Line,
    Note,
    Panel,
    Picture,
    Role,
    Table,
)
from bayestwin.comparisons.outcome import Outcome
from bayestwin.comparisons.settings import Settings
from bayestwin.comparisons.studies.calibration.baselines import RULES
from bayestwin.comparisons.studies.calibration.planting import KINDS, plantable
from bayestwin.comparisons.studies.calibration.replicates import (
    Job,
    Planted,
    StudiedCase,
    subject_of,
)
from bayestwin.comparisons.words import listed

NOMINAL = (0.01, 0.001)
PROMISED_POWER = 0.99
# The study has at most seven checks of its own. Each fails by chance this rarely.
LEVEL = 0.001 / 7
TESTS = ("bayestwin", *RULES)
# What each part of the study shows if it passes, and if it fails.
CONCLUSIONS = (
    ("no excess of false alarms", "too many false alarms"),
    ("no lack of power to catch planted errors", "too many planted errors missed"),
    ("no bias on simulated data", "a bias on simulated data"),
)
Found = Sequence[dict[str, Any]]


@dataclass(frozen=True)
class Study:
    """So many short `runs`, full-length `power_runs`, and `prior_runs` on simulated data. Without
    `curves`, only the errors that the verdict promises to catch are planted."""

    name: str
    build: Callable[[], Case]
    settings: Settings
    runs: int
    power_runs: int
    prior_runs: int
    curves: bool = True

    @property
    def subject(self) -> StudiedCase:
        return subject_of(self.name, self.build)

    @property
    def errors(self) -> list[Planted]:
        mean, variance = self.settings.mean_resolution, self.settings.variance_resolution
        promised: list[Planted] = [
            ("mean", mean),
            ("variance", variance),
            ("mean", None),
            ("variance", None),
        ]
        entry = plantable(self.subject.entries)
        if not entry:
            return []
        units = {"mean": mean, "variance": variance, "tails": 0.05}
        if len(entry.whitened_labels) > 1:
            units["correlation"] = variance / 2
        curves = [(kind, unit * k) for kind, unit in units.items() for k in (0.25, 0.5, 1, 2, 6)]
        return list(dict.fromkeys(promised + [e for e in curves if self.curves and e[1] < 0.5]))

    def jobs(self) -> list[Job]:
        case = (self.name, self.build, self.settings)
        errors = self.errors
        return [
            *(Job(*case, "short", i) for i in range(self.runs)),
            *(Job(*case, "full", i, errors) for i in range(self.power_runs)),
            *(Job(*case, "prior", i) for i in range(self.prior_runs * self.subject.can_simulate)),
        ]

    def conclude(self, results: Found) -> Outcome:
        """`results` are those of `jobs`, in the same order."""
        short, full = results[: self.runs], results[self.runs : self.runs + self.power_runs]
        prior = results[self.runs + self.power_runs :]
        facts: dict[str, Any] = {}
        alarms, power = [*_false_alarms(short, full, facts)], [*self._power(full, facts)]
        ranks = [*self._ranks(prior)]
        items = [*alarms, *power, *ranks]
        statement = (
            f"{len(results):,} fits of one compiled model. The density check is off, so that the "
            "draws alone are tested. Intervals are exact binomial ones, at 95%."
        )
        checks = [item for item in items if isinstance(item, Check)]
        exhibits = [item for item in items if not isinstance(item, Check)]
        title = f"Error rates of the verdict on {self.name}"
        case = Case(None, {}, statement=statement, facts={"calibration": facts, "title": title})
        meaning = _conclusion(alarms, power, ranks)
        return Outcome(self.name, self.settings, case, checks, exhibits=exhibits, meaning=meaning)

    def _power(self, full: Found, facts: dict[str, Any]) -> Iterator[Check | Exhibit]:
        if not full or not self.errors:
            reason = (
                "errors cannot be planted in this family" if full else "no full runs were asked for"
            )
            yield Check("power", "draws", "skipped", reason)
            return
        runs, errors = len(full), self.errors
        caught = np.sum([record["caught"] for record in full], axis=0)
        alarms = np.sum([record["alarms"] for record in full], axis=0)
        facts["power"] = {
            "runs": runs,
            "agreed": sum(record["verdict"] == "agree" for record in full),
            "tests": TESTS,
            "false_alarms": alarms,
            "caught": [
                {"kind": k, "size": s, "counts": c}
                for (k, s), c in zip(errors, caught, strict=True)
            ],
        }
        titles = [
            f"{kind}, {'at the stated resolution' if size is None else f'{size:g}'}"
            for kind, size in errors
        ]
        for title, count in zip(titles[:4], caught[:4, 0], strict=True):
            sound = stats.binom.cdf(count, runs, PROMISED_POWER) > LEVEL
            detail = f"caught in {_share(count, runs)}; {PROMISED_POWER:.0%} is promised"
            yield Check(
                f"power: {title}",
                "draws",
                "pass" if sound else "fail",
                detail,
                count / runs,
                PROMISED_POWER,
                "unknown",
            )
        yield Note(
            f"Each of {runs} runs, of {np.mean([f['draws'] for f in full]):,.0f} draws on average, "
            "had an error planted in one standardised coordinate. Other projects' rules saw "
            "the same "
            "draws. A rule that often fails right draws earns no credit for failing wrong ones.",
            "Power",
        )
        if self.curves:
            panels = [
                _curve(kind, errors, caught / runs, alarms / runs)
                for kind in KINDS
                if kind in dict(errors)
            ]
            yield Picture(
                "The share of runs that fail. At zero, it is the false-alarm rate.", panels
            )
        order = [(list(KINDS).index(kind), size or np.inf) for kind, size in errors]
        rows = [[titles[i], *caught[i]] for i in sorted(range(len(errors)), key=order.__getitem__)]
        yield Table(
            f"Runs that failed, of {runs}.",
            ["planted error", *TESTS],
            [["none (false alarms)", *alarms], *rows],
        )

    def _ranks(self, prior: Found) -> Iterator[Check | Exhibit]:
        name, density = "simulation-based calibration", self.subject.density
        if len(prior) < 10:
            few = self.subject.can_simulate
            reason = (
                "it needs at least 10 runs"
                if few
                else "the model has no observed variable with a proper prior to simulate it from"
            )
            yield Check(name, "draws", "skipped", reason)
            return
        titles = [label for free in density.free for label in labels(free, density.shapes[free])]
        yield from rank_findings(name, titles, np.array([record["ranks"] for record in prior]))


def _conclusion(*parts: Sequence[Check | Exhibit]) -> str:
    """What failed, or if nothing did, what passed. A part that was skipped is left out."""
    failures, passes = [], []
    for part, (if_passed, if_failed) in zip(parts, CONCLUSIONS, strict=True):
        statuses = {item.status for item in part if isinstance(item, Check)}
        if "fail" in statuses:
            failures.append(if_failed)
        elif "pass" in statuses:
            passes.append(if_passed)
    if not (found := failures or passes):
        return "Nothing was measured, because there were too few runs."
    return f"These runs found {listed(found)}."


def rank_findings(name: str, titles: Sequence[str], ranks: np.ndarray) -> Iterator[Check | Exhibit]:
    """Three coordinates' rank ECDFs, against ArviZ's simultaneous band."""
    shown = sorted({0, len(titles) // 2, len(titles) - 1})
    coverage = 1 - LEVEL / len(shown)
    x, _, low, high = ecdf_pit(np.linspace(0, 1, len(ranks)), coverage, int(2 / (1 - coverage)))
    curves = {titles[i]: compute_ecdf(ranks[:, i], x) for i in shown}
    outside = [title for title, ecdf in curves.items() if ((ecdf < low) | (ecdf > high)).any()]
    detail = f"over {len(ranks)} data sets, the ranks of {', '.join(outside or curves)} "
    detail += f"{'leave' if outside else 'stay inside'} the {coverage:.3%} simultaneous band"
    yield Check(name, "draws", "fail" if outside else "pass", detail, cause="sampler")
    yield Note(
        "Parameters are drawn from the prior and data from the model, which is then fitted. If the "
        "sampler is right, each true value's rank among the posterior draws is uniform.",
        "Simulation-based calibration",
    )
    band = Band(x, low - x, high - x, label="uniform")
    yield Picture(
        "The distribution function of the ranks, less that of a uniform, with a simultaneous band."
        + f" It shows {len(shown)} of the {len(titles)} numbers." * (len(shown) < len(titles)),
        [
            Panel(
                "fractional rank",
                "ECDF − uniform",
                [band, Line(x, ecdf - x, "sampled", "sampled")],
                title,
            )
            for title, ecdf in curves.items()
        ],
    )


def _false_alarms(short: Found, full: Found, facts: dict[str, Any]) -> Iterator[Check | Exhibit]:
    p = np.array([record["p"] for record in (*short, *full)])
    facts["false_alarms"] = []
    if not len(p):
        yield Check("false alarms", "draws", "skipped", "no runs were asked for")
        return
    for nominal in NOMINAL:
        count = int((p < nominal).sum())
        facts["false_alarms"].append(
            {
                "nominal": nominal,
                "runs": len(p),
                "alarms": count,
                "in_full_runs": (p[len(short) :] < nominal).sum(),
            }
        )
        sound = stats.binom.sf(count - 1, len(p), nominal) > LEVEL
        name = f"false alarms at nominal {100 * nominal:g}%"
        yield Check(
            name,
            "draws",
            "pass" if sound else "fail",
            _share(count, len(p)),
            count / len(p),
            nominal,
            "unknown",
        )
    yield Note(
        f"The claim is right, so every alarm is false. {len(short):,} runs had {CHAINS} × {PILOT:,}"
        f" draws, and {len(full):,} went to full length.",
        "False alarms",
    )
    rates = np.geomspace(0.001, 0.5, 60)
    layers: list[Layer] = [
        Band(
            rates,
            0 * rates,
            stats.binom.ppf(0.975, len(p), rates) / len(p),
            label="consistent with nominal",
        ),
        Line(rates, rates, label="nominal"),
        Line(rates, (p[:, None] < rates).mean(axis=0), "sampled", "measured"),
    ]
    panel = Panel(
        "nominal false-alarm rate",
        "measured rate",
        layers,
        y_limits=(3e-4, 1),
        log_x=True,
        log_y=True,
    )
    yield Picture(
        "The test keeps its promise where the measured rate lies in the shaded region.", [panel]
    )


def _curve(kind: str, errors: Sequence[Planted], power: np.ndarray, alarms: np.ndarray) -> Panel:
    sizes, rows = zip(
        *sorted((size, i) for i, (k, size) in enumerate(errors) if k == kind and size), strict=True
    )
    shares = np.vstack([alarms, power[list(rows)]]).T
    roles: tuple[Role, ...] = ("data", "other", "other", "accent", "accent", "data")
    lines = [
        Line([0, *sizes], share, role, test, dashed=i in (2, 4, 5))
        for i, (test, share, role) in enumerate(zip(TESTS, shares, roles, strict=True))
    ]
    return Panel(KINDS[kind], "share of runs that fail", lines, y_limits=(-0.03, 1.03))


def _share(count: int, runs: int) -> str:
    low, high = stats.binomtest(int(count), runs).proportion_ci()
    return f"{count:,} of {runs:,} runs, or {count / runs:.2%} ({low:.2%} to {high:.2%})"
