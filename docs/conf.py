"""Sphinx settings for the manual. The site needs no network, either to build or to read."""

from importlib.metadata import version as installed_version

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util.logging import getLogger

import bayestwin
import bayestwin.analytic

project = "bayestwin"
release = installed_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
# Docstrings mark code with single backticks, as the pages do.
default_role = "literal"
# Dashes only: quotes in a docstring are often part of a value.
smartquotes_action = "D"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = "bayestwin manual"
html_show_copyright = False
html_show_sourcelink = False
# A browser does not let a page on disk fetch the others for their excerpts.
html_show_search_summary = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]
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


def setup(app: Sphinx) -> None:
    app.connect("env-check-consistency", require_public_names)
