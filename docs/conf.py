"""Sphinx settings for the manual. The site needs no network, either to build or to read."""

import inspect
import re
from importlib.metadata import version as installed_version

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util.logging import getLogger

import bayestwin
import bayestwin.analytic

project = "bayestwin"
release = installed_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
myst_heading_anchors = 3
# Docstrings mark code with single backticks, as the pages do.
default_role = "literal"
# Dashes only: quotes in a docstring are often part of a value.
smartquotes_action = "D"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
# A long signature gets a line for each parameter.
python_maximum_signature_line_length = 70
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_context = {"default_mode": "auto"}
html_title = "bayestwin manual"
html_use_index = html_domain_indices = False
html_show_copyright = False
html_show_sourcelink = False
# A browser does not let a page on disk fetch the others for their excerpts.
html_show_search_summary = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_js_files = ["search.js", "tables.js"]
# Printed results have no button, and a command is copied without its prompt.
copybutton_selector = "div:not(.highlight-text) > div.highlight > pre"
copybutton_exclude = ".linenos, .gp"
html_theme_options = {
    "logo": {"text": project},
    "header_links_before_dropdown": 6,
    # The how-to guides are short, and their programs need the width.
    "secondary_sidebar_items": {"*": ["page-toc"], "how-to/*": []},
}
html_sidebars = {"index": [], "tutorial": [], "bugs": [], "changelog": []}


def require_public_names(app: Sphinx, env: BuildEnvironment) -> None:
    """Warn of a public name that the reference lacks. `make docs` fails on any warning."""
    described = env.domains["py"].objects
    for module in (bayestwin, bayestwin.analytic, bayestwin.cases):
        for name in module.__all__:
            if f"{module.__name__}.{name}" not in described:
                getLogger(__name__).warning(f"{module.__name__}.{name} is missing from api.md")


def require_description(
    app: Sphinx, kind: str, name: str, thing: object, options: object, lines: list[str]
) -> None:
    """Warn of an entry that has no description, or that leaves out one of its parameters."""
    text = "\n".join(lines)
    described = set(re.findall(r"(?m)^:param [\\*]*(\w+):", text))
    # A class that only the package makes describes its attributes instead, if anything.
    is_called = kind in ("function", "method") or (kind == "class" and described)
    parameters = set(inspect.signature(thing).parameters) if is_called else set()
    if not text.strip():
        getLogger(__name__).warning(f"{name} has no description")
    elif ":type:" in text:
        getLogger(__name__).warning(f"The first line of {name} has a colon, and is read as a type")
    elif missing := parameters - described - {"self"}:
        getLogger(__name__).warning(f"{name} does not describe {', '.join(sorted(missing))}")


def setup(app: Sphinx) -> None:
    app.connect("env-check-consistency", require_public_names)
    # After Napoleon, which has turned each "Args" section into fields by then.
    app.connect("autodoc-process-docstring", require_description, priority=600)
