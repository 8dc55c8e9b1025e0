"""Pairing of infrared and guide files by name."""

import pytest

from infrasharp.batching.pairing import pair_files

PAIRS = [("DJI_0001_T.JPG", "DJI_0001_V.JPG"), ("a_ir.png", "a_guide.jpg")]
UNPAIRED = {"b_ir.png", "c_rgb.png", "d_ir.png", "d_vis.png", "d_rgb.png"}


@pytest.fixture
def directory(tmp_path):
    for name in UNPAIRED.union(*PAIRS):
        (tmp_path / name).touch()
    return tmp_path


def test_pair_files_matches_naming_conventions(directory):
    pairs, _ = pair_files(directory, None)
    assert [(pair.infrared.name, pair.guide.name) for pair in pairs] == PAIRS


def test_pair_files_reports_unmatched_and_ambiguous_files(directory):
    _, unpaired = pair_files(directory, None)
    assert {path.name for path in unpaired} == UNPAIRED


def list_paired_names(directory, names):
    for name in names.split():
        (directory / f"{name}.png").touch()
    pairs, _ = pair_files(directory, None)
    return [(pair.infrared.stem, pair.guide and pair.guide.stem) for pair in pairs]


@pytest.mark.parametrize(
    ("infrared", "guide"),
    [
        ("ir_007", "vis-7"),
        ("ir_000", "vis_0"),
        ("ir_-10C", "vis_-010C"),
        ("ir_1.05", "vis-01.05"),
        ("ir_10V", "vis_10V"),
        ("ir_t1", "vis_t1"),
        ("T001", "V001"),
        ("heater_5W_T", "heater_5W_V"),
        ("thermal_test_ir_1", "thermal_test_vis_1"),
        ("DJI_0001_T", "DJI_0001_Z"),
        ("thermal_0001_T", "thermal_0001_V"),
        ("DJI_20240101115959_0001_T", "DJI_20240101120000_0001_W"),
    ],
)
def test_equivalent_names_are_paired(tmp_path, infrared, guide):
    assert list_paired_names(tmp_path, f"{infrared} {guide}") == [(infrared, guide)]


@pytest.mark.parametrize(
    "names",
    [
        "ir_-10C vis_10C",
        "ir_1.05 vis_1.5",
        "ir_1,05 vis_1,5",
        "ir_10V vis_10W",
        "ir-10C ir+10C vis_10C",
        "DJI_20240101120000_0001_T DJI_20240101130000_0001_W",
    ],
)
def test_different_or_ambiguous_names_are_not_paired(tmp_path, names):
    assert list_paired_names(tmp_path, names) == []


def test_exact_name_resolves_ambiguity(tmp_path):
    assert list_paired_names(tmp_path, "ir-10C ir_10C vis_10C") == [("ir_10C", "vis_10C")]


def test_bands_share_one_guide(tmp_path):
    expected = [("a_lwir", "a_rgb"), ("a_swir", "a_rgb")]
    assert list_paired_names(tmp_path, "a_lwir a_swir a_rgb") == expected


def test_dji_wide_camera_is_preferred_to_zoom(tmp_path):
    names = "DJI_0001_T DJI_0001_W DJI_0001_Z"
    assert list_paired_names(tmp_path, names) == [("DJI_0001_T", "DJI_0001_W")]


def test_sidecars_are_not_frames(tmp_path):
    (tmp_path / "a.png.uncertainty.tif").touch()
    assert list_paired_names(tmp_path, "a a.flags") == [("a", None)]


def test_single_file_is_infrared_despite_its_name(tmp_path):
    path = tmp_path / "heater_5W.png"
    path.touch()
    assert pair_files(path, None) == ([(path, None)], [])
