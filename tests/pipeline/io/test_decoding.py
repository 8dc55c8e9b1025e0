"""Declared valid ranges and missing values, and file paths."""

import os

import numpy as np
import pytest
import xarray as xr

from infrasharp import InputError, open_scene, read, save, upsample

STORED = np.array([[99, 100, 150], [200, 201, 120]], np.int16)
PACKING = {"scale_factor": np.float32(0.02), "add_offset": np.float32(290)}


@pytest.mark.parametrize("open_file", [read, xr.load_dataarray])
@pytest.mark.parametrize(
    "attrs",
    [
        {"valid_range": np.int16([100, 200])},
        {"valid_min": np.int16(100), "valid_max": np.int16(200)},
        {"valid_range": np.int16([100, 200]), **PACKING},
        {"valid_range": np.float32([291.99, 294.01]), **PACKING},
    ],
)
def test_values_outside_valid_range_are_no_data(tmp_path, open_file, attrs):
    xr.DataArray(STORED, dims=("y", "x"), name="a", attrs=attrs).to_netcdf(tmp_path / "a.nc")
    infrared = open_scene(open_file(tmp_path / "a.nc"))["infrared"]
    np.testing.assert_array_equal(infrared.isnull(), (STORED < 100) | (STORED > 200))


def test_valid_range_is_ignored_after_arithmetic():
    image = xr.DataArray(STORED, dims=("y", "x"), attrs={"valid_range": [99, 201]})
    assert open_scene(image - 273)["infrared"].notnull().all()


def test_every_missing_value_is_no_data():
    image = xr.DataArray(STORED, dims=("y", "x"), attrs={"missing_value": [99, 201]})
    assert open_scene(image)["infrared"].isnull().sum() == 2


@pytest.mark.parametrize("gain", [0, np.nan])
def test_degenerate_gain_is_rejected(gain):
    with pytest.raises(InputError, match="gain="):
        read("a.npy", gain=gain)


def test_lazy_raster_survives_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("infrasharp.io.rasters.TILING_THRESHOLD_PIXELS", 1)
    monkeypatch.chdir(tmp_path)
    STORED.astype("<i2").tofile("a.img")
    header = "ENVI\nsamples = 3\nlines = 2\nbands = 1\ndata type = 2\nbyte order = 0\n"
    (tmp_path / "a.hdr").write_text(header + "map info = {UTM, 1, 1, 0, 0, 30, 30, 32, North}\n")
    image = read("a.hdr")
    assert image.chunks
    monkeypatch.chdir(tmp_path.parent)
    np.testing.assert_array_equal(image, STORED)


def test_latin_1_file_name_is_stored_in_netcdf(tmp_path):
    path = tmp_path / os.fsdecode(b"w\xe4rme.npy")
    try:
        np.save(path, STORED)
    except OSError:
        pytest.skip("the file system requires UTF-8 names")
    save(upsample(path, scale=2, method="bicubic"), tmp_path / "a.nc")
    assert xr.load_dataset(tmp_path / "a.nc").attrs["infrared_file"] == r"w\xe4rme.npy"
