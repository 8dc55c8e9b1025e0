"""Reports accept every kind of scene, and reject other arguments by name."""

import numpy as np
import pytest
from html_page import HtmlPage
from saved_scenes import build_result

import infrasharp
from infrasharp import InputError, reports
from infrasharp.evaluation import save_table
from infrasharp.reports.page import render_png
from infrasharp.stages import Flag


def test_scene_report_accepts_registered_scene(tmp_path, pair):
    scene = infrasharp.register(infrasharp.open_scene(*pair), align=False)
    reports.scene_report(scene, tmp_path / "a.html")
    assert len(HtmlPage(tmp_path / "a.html").urls) == 1


@pytest.mark.parametrize("plot", [reports.before_after, reports.diagnostics])
def test_figures_show_first_frame_of_stack(plot):
    scene = build_result(stack="both")
    assert render_png(plot(scene)) == render_png(plot(scene.isel(time=0, band=0)))


def test_each_flag_has_its_own_colour():
    colour_map = reports.diagnostics(build_result()).axes[1].images[0].get_cmap()
    assert len(set(colour_map.colors)) == len(Flag) + 1


@pytest.mark.parametrize(
    ("plot", "parameter"),
    [
        (reports.before_after, "scene"),
        (reports.diagnostics, "scene"),
        (reports.averages, "comparison"),
        (reports.quality_against_time, "comparison"),
        (reports.calibration_figure, "views"),
    ],
)
def test_figures_reject_arrays(plot, parameter):
    with pytest.raises(InputError, match=f"{parameter} has type ndarray"):
        plot(np.eye(4))


@pytest.mark.parametrize("zoom", [(1, 2), np.s_[:4], np.s_[100:, :]])
def test_before_after_rejects_invalid_zoom(zoom):
    with pytest.raises(InputError, match="zoom is"):
        reports.before_after(build_result(), zoom=zoom)


def test_scene_report_rejects_link_to_input(tmp_path):
    np.save(tmp_path / "in.npy", np.eye(8))
    (tmp_path / "a.html").symlink_to(tmp_path / "in.npy")
    with pytest.raises(InputError, match="is an input"):
        reports.scene_report(infrasharp.open_scene(tmp_path / "in.npy"), tmp_path / "a.html")


def test_save_table_rejects_input_of_comparison(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.random.default_rng(0).random((32, 32)), delimiter=",")
    comparison = infrasharp.compare(tmp_path, ["bicubic"], progress=False)
    with pytest.raises(InputError, match="is an input"):
        save_table(comparison, tmp_path / "a.csv")
