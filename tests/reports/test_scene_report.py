import contextlib

import numpy as np
import pytest
from html_page import UNSAFE_TEXT, HtmlPage

from infrasharp.cli import main

GUIDE_ARGUMENTS = {"guided": ["vis.npy", "--rig", "rig.yaml"], "unguided": ["--scale", "2"]}


@pytest.fixture(scope="module", params=GUIDE_ARGUMENTS)
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def page(mode, tmp_path_factory, simulation):
    """The report of `infrasharp upsample`, with unsafe text as the file name and the units."""
    directory = tmp_path_factory.mktemp("report")
    with contextlib.chdir(directory):
        np.save(f"{UNSAFE_TEXT}.npy", simulation.infrared)
        np.save("vis.npy", simulation.guide)
        simulation.rig.save("rig.yaml")
        options = ["-o", "sharp.tif", "--report", "report.html", "--units", UNSAFE_TEXT]
        assert main(["upsample", f"{UNSAFE_TEXT}.npy", *GUIDE_ARGUMENTS[mode], *options]) == 0
    return HtmlPage(directory / "report.html")


def test_scene_report_escapes_file_name(page):
    assert UNSAFE_TEXT in page.text


def test_scene_report_lists_solver_attributes_only_after_solve(page, mode):
    assert ("solver_iterations" in page.text) == (mode == "guided")


def test_scene_report_embeds_all_images(page):
    assert len(page.urls) == 4
    assert all(url.startswith("data:image/png") for url in page.urls)
