"""Indices count from 0 here, and from 1 in Stan. A message about a Stan model gives both."""

import re
from collections.abc import Collection
from dataclasses import replace

from bayestwin.comparisons.findings.slips import Remark, Suspect


def with_stan_indices(text: str, variables: Collection[str]) -> str:
    def both(match: re.Match[str]) -> str:
        own = ", ".join(str(int(index) + 1) for index in match[2].split(","))
        return f"{match[0]} ({match[1]}[{own}] in Stan)" if match[1] in variables else match[0]

    return re.sub(r"\b(\w+)\[(\d+(?:, \d+)*)\]", both, text)


def in_stan_too(remark: Remark, variables: Collection[str]) -> Remark:
    if isinstance(remark, Suspect):
        return replace(remark, observation=with_stan_indices(remark.observation, variables))
    return with_stan_indices(remark, variables)
