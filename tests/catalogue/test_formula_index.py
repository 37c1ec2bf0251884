"""Each case's formulas typeset, and docs/formulas.md leads from them to functions that exist."""

import re
from operator import attrgetter

from latex2mathml.converter import convert

from bayestwin import analytic
from bayestwin.comparisons.backends.pymc.state import interpreted
from bayestwin.comparisons.catalogue.cases import CASES, load


def test_every_case_typesets_and_has_a_row_that_names_real_code(root):
    page = (root / "docs" / "formulas.md").read_text(encoding="utf-8")
    tables = page[page.index("## Bayesian regression") :]
    listed = set()
    for function, cases in re.findall(r"\| `([\w.]+)` \| (`.*`) \|$", tables, re.MULTILINE):
        for name in set(re.findall(r"`(.*?)`", cases)) - listed:
            listed.add(name)
            with interpreted():
                case = load(name)  # This imports the case's modules of `analytic`.
            for line in (*case.model_math, *case.claim_math):
                assert "\\" not in convert(line), line  # An unknown command is left as typed.
        assert attrgetter(function)(analytic).__doc__, function
    assert listed == set(CASES)
