"""Templates, and the three things that go into them as markup: mathematics, code and exhibits."""

import inspect
import re
import textwrap
from functools import cache
from numbers import Integral, Real
from typing import Any

import pygments
from jinja2 import Environment, PackageLoader, StrictUndefined
from latex2mathml.converter import convert
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from bayestwin.reports.drawing import data_uri, draw


def render(template: str, **context: Any) -> Markup:
    return Markup(_environment().get_template(template).render(context))


def mathml(latex: str, display: bool = True) -> Markup:
    # latex2mathml sets \sim as a letter, and leaves no space after \log.
    spaced = re.sub(r"\\sim(?![a-z])", r"\\;∼\\;", latex)
    spaced = re.sub(r"\\log(?= [a-z\\])", r"\\log\\,", spaced)
    return Markup(convert(spaced, display="block" if display else "inline"))


def highlight(code: str) -> Markup:
    return Markup(pygments.highlight(code, PythonLexer(), HtmlFormatter(cssclass="code")))


def source(thing: Any) -> Markup:
    """The code of a function, class or module; or code that is given as text."""
    return highlight(thing if isinstance(thing, str) else textwrap.dedent(inspect.getsource(thing)))


def cell(value: Any) -> str:
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{float(value):.6g}".replace("nan", "–")
    return "–" if value is None else str(value)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("bayestwin.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        mathml=mathml,
        source=source,
        cell=cell,
        kind=lambda thing: type(thing).__name__,
        image=lambda panel, wide: data_uri(draw(panel, wide)),
    )
    environment.globals["code_style"] = Markup(
        HtmlFormatter(style="friendly", nobackground=True).get_style_defs(".code")
    )
    return environment
