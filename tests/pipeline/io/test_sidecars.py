"""Flags and uncertainty accompany a result, and other files are never taken for sidecars."""

import os
import sys

import dask
import dask.array
import numpy as np
import pytest
import tifffile
import xarray as xr
from saved_scenes import build_result, read_directory

import infrasharp
from infrasharp import InputError
from infrasharp.io.saving import list_output_files

SIDECARS = {
    "a.tif": ("a.flags.tif", "a.uncertainty.tif"),
    "a.hdr": ("a.flags.hdr", "a.uncertainty.hdr"),
    "a.png": ("a.flags.png", "a.png.uncertainty.tif"),
}


@pytest.mark.parametrize("name", SIDECARS)
def test_sidecars_store_flags_and_uncertainty(tmp_path, name):
    scene = build_result()
    infrasharp.save(scene, tmp_path / name)
    for variable, sidecar in zip(("flags", "uncertainty"), SIDECARS[name], strict=True):
        actual = infrasharp.read(tmp_path / sidecar).values
        np.testing.assert_array_equal(actual, scene[variable].values, strict=True)


@pytest.mark.parametrize("name", [*SIDECARS, "a.nc"])
def test_list_output_files_matches_written_files(tmp_path, name):
    infrasharp.save(build_result(), tmp_path / name)
    assert sorted(tmp_path.iterdir()) == sorted(list_output_files(tmp_path / name))


@pytest.mark.parametrize("name", SIDECARS)
def test_stale_sidecars_are_removed(tmp_path, name):
    infrasharp.save(build_result(), tmp_path / name)
    infrasharp.save(build_result().drop_vars(["flags", "uncertainty"]), tmp_path / name)
    assert {path.stem for path in tmp_path.iterdir()} == {"a"}


def test_preview_removes_sidecars_of_replaced_result(tmp_path):
    infrasharp.save(build_result(), tmp_path / "a.png")
    infrasharp.save_preview(build_result(), tmp_path / "a.png")
    assert list(read_directory(tmp_path)) == ["a.png"]


def test_gdal_overviews_and_statistics_of_replaced_result_are_removed(tmp_path):
    infrasharp.save(build_result(), tmp_path / "a.tif")
    for name in ("a.tif.ovr", "a.tif.aux.xml", "a.flags.tif.aux.xml"):
        (tmp_path / name).write_text("stale")
    infrasharp.save(build_result(1), tmp_path / "a.tif")
    assert sorted(tmp_path.iterdir()) == sorted(list_output_files(tmp_path / "a.tif"))


@pytest.mark.parametrize("write", [infrasharp.save, infrasharp.save_preview])
def test_png_leaves_sidecars_of_tiff_with_same_stem(tmp_path, write):
    infrasharp.save(build_result(0), tmp_path / "a.tif")
    old_files = read_directory(tmp_path)
    write(build_result(1), tmp_path / "a.png")
    assert read_directory(tmp_path).items() >= old_files.items()


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("a.hdr", "a.img"),
        ("a.hdr", "a.img.hdr"),
        ("a.hdr", "a.flags.img"),
        ("a.hdr", "a.uncertainty.hdr"),
        ("a.tif", "a.flags.tif"),
        ("a.tif", "a.tfw"),
        ("a.png", "a.flags.png"),
    ],
)
def test_save_rejects_unrelated_file_with_sidecar_name(tmp_path, name, other):
    (tmp_path / other).write_bytes(b"unrelated")
    with pytest.raises(InputError, match=other):
        infrasharp.save(build_result(), tmp_path / name)
    assert read_directory(tmp_path) == {other: b"unrelated"}


def test_save_rejects_other_result_with_sidecar_name(tmp_path):
    infrasharp.save(build_result(), tmp_path / "a.flags.tif")
    with pytest.raises(InputError, match="not part of an earlier result"):
        infrasharp.save(build_result(), tmp_path / "a.tif")


def test_unrelated_file_is_not_removed_as_stale_sidecar(tmp_path):
    (tmp_path / "a.uncertainty.tif").write_bytes(b"unrelated")
    infrasharp.save(build_result().drop_vars("uncertainty"), tmp_path / "a.tif")
    assert (tmp_path / "a.uncertainty.tif").read_bytes() == b"unrelated"


def test_uncertainty_saved_by_first_release_is_replaced(tmp_path):
    metadata = {"source": "infrasharp 0.2.0", "long_name": "expected error of sharp"}
    tifffile.imwrite(tmp_path / "a.uncertainty.tif", np.eye(2), metadata=metadata)
    infrasharp.save(build_result(), tmp_path / "a.tif")
    assert infrasharp.read(tmp_path / "a.uncertainty.tif").shape == (40, 48)


def test_save_rejects_sidecar_that_is_an_input(tmp_path):
    infrasharp.save(build_result(), tmp_path / "a.tif")
    scene = infrasharp.upsample(tmp_path / "a.uncertainty.tif", scale=2, method="bicubic")
    with pytest.raises(InputError, match="is an input"):
        infrasharp.save(scene[["sharp"]], tmp_path / "a.tif")


@pytest.mark.parametrize("name", [*SIDECARS, "a.nc"])
def test_lazy_tiles_are_computed_once(tmp_path, name):
    scene, calls = build_result(), []
    names = ("sharp", "flags", "uncertainty")

    @dask.delayed(nout=len(names))
    def compute_tile(row):
        calls.append(row)
        return [scene[name].values[row : row + 1] for name in names]

    tiles = [compute_tile(row) for row in range(scene.sizes["y"])]
    lazy = scene.copy()
    for index, variable in enumerate(names):
        dtype = scene[variable].dtype
        rows = [dask.array.from_delayed(tile[index], (1, 48), dtype) for tile in tiles]
        lazy[variable] = scene[variable].copy(data=dask.array.concatenate(rows))
    infrasharp.save(lazy, tmp_path / name)
    assert sorted(calls) == list(range(scene.sizes["y"]))


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
@pytest.mark.parametrize("suffix", [".tif", ".hdr", ".nc"])
def test_save_accepts_latin_1_names(tmp_path, suffix):
    name = os.fsdecode(b"caf\xe9")
    infrasharp.save(build_result(crs=32633, infrared_file=name), tmp_path / f"{name}{suffix}")
    assert b"caf\\" in (tmp_path / f"{name}{suffix}").read_bytes().replace(b"%5C", b"\\")


def test_save_rejects_data_array(tmp_path):
    with pytest.raises(InputError, match="scene has type DataArray"):
        infrasharp.save(xr.DataArray(np.eye(2)), tmp_path / "a.tif")
