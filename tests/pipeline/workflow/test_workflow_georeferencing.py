"""Georeferenced inputs and outputs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import rasterio
from helpers import compute_psnr
from saved_scenes import assert_netcdf_stores
from skimage import data

import infrasharp
from infrasharp import InputError, upsample
from infrasharp.cli import main
from infrasharp.stages import Flag
from infrasharp.stages.numerics.sensor import downsample_area

RGB = data.astronaut().astype(np.float32)
TRUTH, GUIDE = RGB[..., 0], RGB[..., 1:]
GUIDE_WINDOW = np.s_[:400, :450]


class RasterPair(NamedTuple):
    infrared: Path
    guide: Path
    no_data: np.ndarray


def write_geotiff(path, image, pixel_size, corner=(0, 0), crs="EPSG:32632", nodata=None):
    planes = np.moveaxis(np.atleast_3d(image), 2, 0)
    east, north = 600_000 + corner[0], 5_000_000 - corner[1]
    transform = rasterio.Affine(pixel_size, 0, east, 0, -pixel_size, north)
    shape = dict(zip(("count", "height", "width"), planes.shape, strict=True))
    with rasterio.open(
        path, "w", "GTiff", **shape, dtype=image.dtype, crs=crs, transform=transform, nodata=nodata
    ) as raster:
        raster.write(planes)
    return path


def compute_raster_psnr(sharp, valid):
    return compute_psnr(sharp / 255, TRUTH[GUIDE_WINDOW] / 255, valid)


@pytest.fixture(scope="module")
def rasters(tmp_path_factory):
    """A 40 m infrared raster with no-data pixels that partly overlaps a 10 m guide."""
    directory = tmp_path_factory.mktemp("rasters")
    samples = downsample_area(TRUTH[37:437, 101:501], (100, 100))
    samples[50:53, 20:24] = -9999
    no_data = np.ones((400, 450), bool)
    no_data[37:, 101:] = False
    no_data[237:249, 181:197] = True
    return RasterPair(
        write_geotiff(directory / "ir.tif", samples, 40, (1010, 370), nodata=-9999),
        write_geotiff(directory / "vis.tif", GUIDE[GUIDE_WINDOW].astype("u1"), 10),
        no_data,
    )


@pytest.fixture(scope="module")
def graph_output(rasters):
    output = rasters.infrared.with_name("out.tif")
    assert main(["upsample", str(rasters.infrared), str(rasters.guide), "-o", str(output)]) == 0
    return output


@pytest.fixture(scope="module")
def linear_scene(rasters):
    return upsample(rasters.infrared, rasters.guide, align=False, method="linear")


def test_geotiff_output_has_guide_grid(rasters, graph_output):
    with rasterio.open(graph_output) as actual, rasterio.open(rasters.guide) as expected:
        assert actual.crs == expected.crs
        assert actual.transform == expected.transform
        assert actual.shape == expected.shape


def test_geotiff_output_masks_unmeasured_pixels(rasters, graph_output):
    with rasterio.open(graph_output) as raster:
        np.testing.assert_array_equal(raster.read(1, masked=True).mask, rasters.no_data)


@pytest.mark.parametrize(
    "min_psnr",
    [36, pytest.param(37, marks=pytest.mark.xfail(strict=True, reason="graph scores 36.96 dB"))],
)
def test_georeferenced_pair_is_registered_by_coordinates(rasters, graph_output, min_psnr):
    with rasterio.open(graph_output) as raster:
        assert compute_raster_psnr(raster.read(1), ~rasters.no_data) > min_psnr


def test_pixels_outside_infrared_are_flagged(linear_scene):
    assert (linear_scene["flags"][:37] == Flag.OUT_OF_VIEW).all()


@pytest.mark.parametrize(("name", "select"), [("a.nc", "sharp"), ("a.hdr", None)])
def test_save_preserves_georeferencing(rasters, linear_scene, tmp_path, name, select):
    infrasharp.save(linear_scene, tmp_path / name)
    actual = infrasharp.read(tmp_path / name, select=select)
    with rasterio.open(rasters.guide) as expected:
        assert (actual.rio.crs, actual.rio.transform()) == (expected.crs, expected.transform)


def test_georeferenced_scene_round_trips_through_netcdf(linear_scene, tmp_path):
    infrasharp.save(linear_scene, tmp_path / "a.nc")
    assert_netcdf_stores(tmp_path / "a.nc", linear_scene)


def test_ascending_y_axis_is_registered_by_coordinates(rasters):
    flipped = infrasharp.read(rasters.infrared)[::-1]
    sharp = upsample(flipped, rasters.guide, align=False, method="linear")["sharp"].values
    assert compute_raster_psnr(sharp, ~rasters.no_data & ~np.isnan(sharp)) > 34


def test_unguided_output_transform_is_scaled(tmp_path):
    infrared = write_geotiff(tmp_path / "ir.tif", TRUTH[:40, :50], 30)
    infrasharp.save(upsample(infrared, scale=3), tmp_path / "out.tif")
    with rasterio.open(tmp_path / "out.tif") as raster:
        assert raster.transform.almost_equals(rasterio.Affine(10, 0, 600_000, 0, -10, 5_000_000))


def test_scale_updates_guide_transform(rasters):
    scene = infrasharp.open_scene(rasters.infrared, rasters.guide, scale=2)
    assert scene["guide"].shape[:2] == (200, 225)
    np.testing.assert_allclose(scene.attrs["guide_transform"], [20, 0, 600_000, 0, -20, 5_000_000])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crs": "EPSG:32633"}, "reproject"),
        ({"corner": (9000, 0)}, "no overlap"),
        ({"pixel_size": 5}, "infrared first"),
    ],
)
def test_incompatible_rasters_are_rejected(tmp_path, options, message):
    infrared = write_geotiff(tmp_path / "ir.tif", TRUTH[:20, :20], **{"pixel_size": 20} | options)
    with pytest.raises(InputError, match=message):
        upsample(infrared, write_geotiff(tmp_path / "vis.tif", TRUTH[:40, :40], 10))
