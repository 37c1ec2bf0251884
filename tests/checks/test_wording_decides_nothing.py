"""With every sentence in `findings/` and `explain/` made nonsense, no verdict or status changes."""

import ast
import random
import re
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayestwin as bt
import bayestwin.comparisons.engine
from bayestwin.comparisons import explain, findings
from bayestwin.comparisons.plugins import modules_of

QUICK = {"mean_resolution": 0.1, "variance_resolution": 0.2}


class Babble(ast.NodeTransformer):
    """Text is any string with a space in it, except a pattern. Fields in braces stay."""

    def __init__(self):
        self.rng = random.Random(0)

    def visit_Constant(self, node):
        if not (isinstance(node.value, str) and " " in node.value) or "\\" in node.value:
            return node
        word = lambda m: m[0] if m[0][0] == "{" else f"zab{self.rng.randrange(999)}"  # noqa: E731
        return ast.Constant(re.sub(r"\{[^}]*\}|[A-Za-z?:]+", word, node.value))


def babble(monkeypatch):
    """Swap the code of every function, and every table of text, leaving their names as they are."""
    modules_of(f"{explain.__name__}.causes")
    for name, module in list(sys.modules.items()):
        if name.startswith((explain.__name__, findings.__name__)):
            tree = Babble().visit(ast.parse(Path(module.__file__).read_text("utf-8")))
            changed = {"__name__": name}
            exec(compile(ast.fix_missing_locations(tree), name, "exec"), changed)
            _swap(monkeypatch, module, changed, name)


def _swap(monkeypatch, owner, changed, module):
    for key, old in list(vars(owner).items()):
        new = changed.get(key)
        if key == "NAME":
            monkeypatch.setattr(owner, key, f"{new} zab")
        elif key.isupper() and isinstance(old, str | dict):
            monkeypatch.setattr(owner, key, new)
        elif isinstance(old, type) and old.__module__ == module:
            _swap(monkeypatch, old, vars(new), module)
        elif getattr(old, "__module__", "") == module:
            old, new = (getattr(each, "__wrapped__", each) for each in (old, new))
            if hasattr(old, "__code__") and not old.__closure__:
                monkeypatch.setattr(old, "__code__", new.__code__)


def model_of(y, prior_sd):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, prior_sd), 1, observed=y)
    return model


def claim_of(y, prior_sd):
    precision = 1 / prior_sd + len(y)
    return {"mu": stats.norm(sum(y) / precision, precision**-0.5)}


def results():
    model, right = model_of([1.0], 1.0), claim_of([1.0], 1.0)
    x = right["mu"].rvs((4, 2000), 0)
    stuck = np.where(np.arange(4)[:, None] == 2, 0.3, x)
    yield bt.check(model, right, sample=False, log_evidence=-1.5)
    yield bt.check(model, claim_of([1.0], 3.0), sample=False)
    for draws in (x, x + 0.2, x[:, :50], stuck):
        yield bt.check(model, right, draws={"mu": draws}, **QUICK)
        yield bt.check(None, right, draws={"mu": draws}, **QUICK)
    yield bt.check_formula(model_of, claim_of, {"y": [1.2, 0.7], "prior_sd": 1.0}, trials=3)
    for other in (1.0, 2.0):
        yield bt.check_equivalent(model, model_of([1.0], other), sample=False)
    for sampler in (
        lambda _, draws, rng: rng.normal(0.5, 0.5**0.5, (4, draws, 1)),
        lambda _, draws, rng: rng.normal(0.5, 1, (4, draws, 1)),
        lambda _, draws, rng: rng.normal(size=(4, 1, 1)).repeat(draws, axis=1),
    ):
        yield bt.check_sampler(sampler, bt.from_function(lambda x: -((x - 0.5) ** 2), {"x": ()}))


@pytest.mark.slow
def test_nonsense_changes_nothing_but_the_words(monkeypatch, cli, tmp_path):
    def exit_status(claim):
        (tmp_path / "mine.py").write_text(
            "import bayestwin as bt\nfrom scipy import stats\n"
            f"model = bt.from_function(lambda x: -x * x / 2, {{'x': ()}})\nclaim = {{'x': {claim}}}"
        )
        return cli("check", "mine.py").returncode

    def observed():
        every = list(results())
        facts = [(r.verdict, r.cause, [(c.code, c.status) for c in r.checks]) for r in every]
        return (
            facts,
            [exit_status(f"lambda x: -x * x / {n}") for n in (2, 3)],
            list(map(str, every)),
        )

    facts, statuses, words = observed()
    assert {(verdict, cause) for verdict, cause, _ in facts} >= {
        ("agree", None),
        ("inconclusive", None),
        *(("disagree", cause) for cause in ("mismatch", "sampler", "unknown")),
    }
    babble(monkeypatch)
    new_facts, new_statuses, nonsense = observed()
    assert (new_facts, new_statuses) == (facts, statuses) == (facts, [0, 1])
    assert all(re.search("zab", text) for text in nonsense[:13])
    assert not any(re.search("zab", text) for text in words)
