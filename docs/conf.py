"""Sphinx configuration. The build imports the installed package and needs no network access."""

from importlib.metadata import version as get_version

project = "infrasharp"
release = get_version("infrasharp")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.viewcode", "numpydoc"]

html_theme = "furo"
html_show_copyright = False

myst_heading_anchors = 3

# In docstrings, `name` links to that object if it is documented.
default_role = "py:obj"
autodoc_member_order = "groupwise"
# The docstrings give the types.
autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
