"""Templates, and what goes into them as markup: mathematics, code, prose and links."""

import html
import inspect
import re
import textwrap
import warnings
from functools import cache
from numbers import Integral, Real
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import pygments
from jinja2 import Environment, PackageLoader, StrictUndefined
from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from bayestwin.comparisons.case import PlainText
from bayestwin.comparisons.exhibits import Table
from bayestwin.reports.columns import NARROWEST_TEXT, printed_parts, text_columns

# Each of this style's colours has a contrast of at least 4.5 to 1 with the page.
CODE_STYLE = "xcode"


def render(template: str, **context: object) -> Markup:
    return Markup(_environment().get_template(template).render(context))


def markdown(text: str, top: int = 1) -> Markup:
    """With mathematics between dollar signs. HTML stays text, and nothing is fetched. A first-level
    heading is given the level `top`."""
    if isinstance(text, PlainText):
        return Markup("<p>{}</p>").format(prose(text))
    tokens = _markdown().parse(text)
    for token in (token for token in tokens if token.type.startswith("heading_")):
        token.tag = f"h{min(int(token.tag[1]) + top - 1, 6)}"
    return Markup(_markdown().renderer.render(tokens, _markdown().options, {}))


def markdown_line(text: str) -> Markup:
    return Markup(_markdown().renderInline(text))


@cache
def _markdown() -> MarkdownIt:
    reader = MarkdownIt(options_update={"html": False}).enable("table").disable("image")
    return reader.use(
        dollarmath_plugin,
        allow_labels=False,
        allow_space=False,
        allow_digits=False,
        double_inline=True,
        renderer=lambda latex, options: mathml(latex, options["display_mode"]),
    )


def mathml(latex: str, display: bool = True) -> Markup:
    """A displayed line may break at a \\quad, and scrolls if a part is still too wide."""
    # latex2mathml sets \sim as a letter, and leaves no space after \log.
    spaced = re.sub(r"\\sim(?![a-z])", r"\\;∼\\;", latex)
    spaced = re.sub(r"\\log(?= [a-z\\])", r"\\log\\,", spaced)
    # It does not know the environment `aligned`.
    spaced = spaced.replace(r"\begin{aligned}", r"\begin{array}{rl}").replace(
        r"\end{aligned}", r"\end{array}"
    )
    parts = re.split(r"\\q?quad\b", spaced)
    whole = parts if display and all(map(_is_balanced, parts)) else [spaced]
    try:
        shown = "".join(_typeset(part, display) for part in whole if part.strip())
    except Exception:  # latex2mathml's errors have no common class.
        warnings.warn(f"This could not be typeset, and is shown as typed: {latex}", stacklevel=2)
        shown = Markup('<code>{}</code> <span class="soft">(not typeset)</span>').format(latex)
    return Markup(
        f'<div class="scroll"><div class="formula">{shown}</div></div>' if display else shown
    )


def _typeset(latex: str, display: bool) -> str:
    """latex2mathml's own output would let HTML through from inside \\text."""
    root = convert_to_element(latex, display="block" if display else "inline")
    for element in root.iter():
        if re.match(r"\\[A-Za-z]", element.text or ""):
            raise ValueError(f"{element.text} is an unknown command.")
        element.text = element.text and html.unescape(element.text)
        element.attrib = {
            k: html.unescape(x) for k, x in element.items() if k not in ("href", "style")
        }
    return ElementTree.tostring(root, "unicode")


def _is_balanced(latex: str) -> bool:
    pairs = (("{", "}"), (r"\left", r"\right"), (r"\begin", r"\end"))
    return all(latex.count(opening) == latex.count(closing) for opening, closing in pairs)


def highlight(code: str, language: str = "python") -> Markup:
    """Each line carries its indent, under which it continues if it has to wrap."""
    marked = pygments.highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True))
    lines = "".join(
        f'<span class="line" style="--indent:{_indent(line)}ch">{line}\n</span>'
        for line in marked.split("\n")[:-1]
    )
    return Markup(f'<pre class="code">{lines}</pre>')


def _indent(line: str) -> int:
    text = re.sub("<[^>]*>", "", line)
    return len(text) - len(text.lstrip(" "))


def source(thing: Any) -> Markup:
    """The code of a function, class or module; or code that is given as text."""
    if isinstance(thing, str):
        return highlight(thing)
    try:
        return highlight(textwrap.dedent(inspect.getsource(thing)))
    except (OSError, TypeError):
        return highlight(f"# Python has no source for {getattr(thing, '__name__', 'this')}.")


def prose(text: str) -> Markup:
    """Text as it was typed, except that what is between backticks is set as code."""
    # A browser would break a line at the minus sign of an exponent.
    kept = re.sub(
        r"\b[\d.]+e-\d+", r'<span style="white-space: nowrap">\g<0></span>', str(escape(text))
    )
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", kept))


def link(path: str, text: str = "") -> Markup:
    """To a file beside the page."""
    return Markup('<a href="{}">{}</a>').format(quote(path), text or path)


def breakable(text: str) -> Markup:
    """A word too long for its column may break, rather than push other columns out of sight."""
    pieces = re.split(rf"(\S{{{NARROWEST_TEXT}}})(?=\S{{{NARROWEST_TEXT // 2}}})", text)
    return Markup("").join(
        escape(piece) + Markup("<wbr>") * (i % 2) for i, piece in enumerate(pieces)
    )


def as_text(table: Table) -> Table:
    rows = [[cell(value) for value in row] for row in table.rows]
    return Table(table.caption, [cell(column) for column in table.columns], rows)


def cell(value: object) -> str:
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
        markdown=markdown,
        markdown_line=markdown_line,
        mathml=mathml,
        source=source,
        highlight=highlight,
        prose=prose,
        link=link,
        breakable=breakable,
        as_text=as_text,
        text_columns=text_columns,
        printed_parts=printed_parts,
        kind=lambda thing: type(thing).__name__,
    )
    environment.globals["code_style"] = Markup(
        HtmlFormatter(style=CODE_STYLE, nobackground=True).get_style_defs(".code")
    )
    return environment
