"""A pytest plugin that runs each doctest in its own temporary working directory.

It is a plugin because a conftest.py does not apply to the installed package.
"""

import pytest


@pytest.fixture(autouse=True)
def isolate_doctest_directory(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
