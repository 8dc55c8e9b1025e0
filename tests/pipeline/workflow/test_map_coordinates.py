"""Georeferences from CF coordinates, and the georeference of each grid of a scene."""

import numpy as np
import pytest
import rasterio
import xarray as xr

from infrasharp import InputError, Rig, open_scene, read, register, upsample
from infrasharp.stages.dataset.geography import Georeference, get_georeference

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
UTM = rasterio.CRS.from_epsg(32632).to_wkt()
GCPS = np.array([[0, 0, 9, 46, 0], [0, 12, 9.1, 46, 0], [8, 0, 9, 45.9, 0]])


def create_map(pixel_size, dims=("lat", "lon"), attrs=(NORTH, EAST), west=10):
    """Return a north-up map of 2 by 3 degrees, whose values are the latitudes."""
    y = np.arange(50 - pixel_size / 2, 48, -pixel_size)
    x = np.arange(west + pixel_size / 2, west + 3, pixel_size)
    return xr.DataArray(
        np.tile(y[:, None], x.size), [(dims[0], y, attrs[0]), (dims[1], x, attrs[1])]
    )


def create_raster(shape, transform=None, gcps=None, crs=UTM):
    georeference = Georeference(transform and np.array(transform, float), gcps, crs)
    values = np.random.default_rng(0).random(shape)
    return xr.DataArray(values, georeference.build_coordinates(shape), ("y", "x"))


@pytest.mark.parametrize(
    ("dims", "attrs"),
    [
        (("lat", "lon"), (NORTH, EAST)),
        (("latitude", "longitude"), ({}, {})),
        (("nj", "ni"), ({"units": "degree_N"}, {"units": "degree_E"})),
    ],
)
def test_latitudes_and_longitudes_give_georeference(tmp_path, dims, attrs):
    create_map(0.25, dims, attrs).T.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    scene = open_scene(tmp_path / "a.nc")
    np.testing.assert_allclose(scene.attrs["infrared_transform"], [0.25, 0, 10, 0, -0.25, 50])
    assert rasterio.CRS.from_wkt(scene.attrs["crs"]).to_epsg() == 4326


@pytest.mark.parametrize(
    ("dims", "attrs"), [(("lat", "lon"), (NORTH, EAST)), (("y", "x"), ({}, {}))]
)
def test_opposite_row_orders_are_registered_by_coordinates(dims, attrs):
    infrared, guide = create_map(0.25, dims, attrs)[::-1], create_map(0.0625, dims, attrs)
    sharp = upsample(infrared, guide, method="bicubic", align=False, repair=False)["sharp"]
    np.testing.assert_allclose(sharp[8:-8, 8], sharp["y"][8:-8], atol=0.02)


def test_longitudes_take_range_of_guide():
    scene = open_scene(create_map(0.25, west=260), create_map(0.125, west=-100))
    assert scene.attrs["infrared_transform"][2] == pytest.approx(-100)


def test_kilometres_are_converted_to_metres():
    scene = open_scene(create_map(0.25, ("y", "x"), [{"units": "km"}] * 2))
    np.testing.assert_allclose(scene.attrs["infrared_transform"], [250, 0, 1e4, 0, -250, 5e4])


def test_irregular_coordinates_are_rejected():
    with pytest.raises(InputError, match="y coordinates of the infrared image are not evenly"):
        open_scene(create_map(0.25)[[0, 1, 2, 7]])


def test_latitudes_with_projected_guide_are_rejected():
    with pytest.raises(InputError, match="reproject"):
        open_scene(create_map(0.25), create_raster((32, 48), [10, 0, 0, 0, -10, 0]))


def test_swath_coordinates_give_ground_control_points():
    rows, columns = np.indices((8, 12)) + 0.5
    coordinates = {"lat": (("y", "x"), 50 - rows), "lon": (("y", "x"), rows + columns)}
    scene = open_scene(xr.DataArray(rows, coordinates, ("y", "x")))
    row, column, x, y, _ = scene.attrs["infrared_gcps"].reshape(-1, 5).T
    np.testing.assert_allclose([x, y], [row + column, 50 - row])


def test_wavelength_dimension_keeps_its_coordinate(tmp_path):
    cube = create_map(0.25).expand_dims(wavelength=[8.5, 11.0])
    cube["wavelength"].attrs["units"] = "um"
    cube.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    expected = xr.Variable("band", [8.5, 11.0], {"units": "um"})
    xr.testing.assert_identical(read(tmp_path / "a.nc")["wavelength"].variable, expected)


@pytest.mark.parametrize("name", ["infrared", "registered"])
def test_samples_keep_infrared_transform(name):
    infrared = create_raster((8, 8), [40, 0, 1010, 0, -40, 4970])
    guide = create_raster((40, 40), [10, 0, 1000, 0, -10, 5000])
    scene = register(open_scene(infrared, guide), align=False)
    georeference = get_georeference(scene, scene[name].dims)
    np.testing.assert_allclose(georeference.transform, [40, 0, 1010, 0, -40, 4970])


def test_ground_control_points_are_scaled_to_result():
    scene = upsample(create_raster((8, 12), gcps=GCPS), scale=2, method="bicubic")
    gcps = get_georeference(scene, scene["sharp"].dims).gcps
    np.testing.assert_allclose(gcps, GCPS * [2, 2, 1, 1, 1])


def test_scale_updates_ground_control_points_of_guide():
    scene = open_scene(np.zeros((2, 3)), create_raster((8, 12), gcps=GCPS), scale=2)
    np.testing.assert_allclose(scene.attrs["guide_gcps"].reshape(-1, 5), GCPS / [2, 2, 1, 1, 1])


def test_ground_control_points_are_reprojected_to_crs_of_guide():
    infrared = create_raster((8, 12), gcps=GCPS, crs="EPSG:4326")
    scene = open_scene(infrared, create_raster((32, 48), [10, 0, 0, 0, -10, 0]))
    # 9 degrees east is the central meridian of UTM zone 32.
    assert scene.attrs["infrared_gcps"][2] == pytest.approx(500_000)


def test_rig_projects_infrared_transform_to_guide():
    infrared = create_raster((16, 24), [40, 0, 1000, 0, -40, 5000])
    guide = np.random.default_rng(1).random((64, 96))
    rig = Rig.rectified(guide_size=(96, 64), infrared_size=(24, 16))
    scene = register(
        open_scene(infrared, guide), rig=rig, disparity=np.full((64, 96), 6.0), align=False
    )
    row, column, x, y, _ = get_georeference(scene, ("y", "x")).gcps.T
    np.testing.assert_allclose([x, y], [1000 + 10 * (column - 6), 5000 - 10 * row])
