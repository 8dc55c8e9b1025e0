"""`read` restores the axes, coordinates and units that `save` wrote."""

import numpy as np
import pytest
import xarray as xr

from infrasharp import open_scene, read, save
from infrasharp.stages.dataset.geography import Georeference

VALUES = np.random.default_rng(0).uniform(280, 300, (2, 6, 8)).astype(np.float32)
COORDINATES = {
    "time": {"time": np.array(["2024-05-01T12:00:00.04", "2024-05-02"], "M8[ns]")},
    "band": {"band": ["B 10", "B-11"], "wavelength": ("band", [8.5, 11], {"units": "um"})},
}
MAP_COORDINATES = Georeference(
    np.array([30.0, 0, 600_000, 0, -30, 5_000_000]), None, "EPSG:32632"
).build_coordinates((6, 8))


@pytest.mark.parametrize("suffix", [".tif", ".hdr"])
@pytest.mark.parametrize("map_coordinates", [{}, MAP_COORDINATES], ids=["plain", "map"])
@pytest.mark.parametrize("dim", COORDINATES)
def test_saved_stack_is_read_back(tmp_path, suffix, map_coordinates, dim):
    coordinates = COORDINATES[dim] | map_coordinates
    expected = xr.DataArray(VALUES, coordinates, (dim, "y", "x"), attrs={"units": "K"})
    save(open_scene(expected), tmp_path / f"a{suffix}", "infrared")
    images = read(tmp_path / f"a{suffix}"), expected
    xr.testing.assert_identical(
        *(image.drop_vars("spatial_ref", errors="ignore") for image in images)
    )


@pytest.mark.parametrize("suffix", [".tif", ".hdr"])
@pytest.mark.parametrize("channel_count", [2, 3, 4])
def test_saved_guide_is_read_back(tmp_path, suffix, channel_count):
    guide = np.random.default_rng(0).integers(0, 256, (12, 16, channel_count), np.uint8)
    save(open_scene(VALUES[0], guide), tmp_path / f"a{suffix}", "guide")
    expected = xr.DataArray(guide, dims=("y", "x", "channel"))
    xr.testing.assert_equal(read(tmp_path / f"a{suffix}"), expected)
