"""Undeclared fill regions are no-data, and real backgrounds are not."""

import dask.array
import imagecodecs
import numpy as np
import pytest
import xarray as xr

from infrasharp import open_scene, read, upsample

ROWS, COLUMNS = np.indices((32, 40))
BORDER = ROWS + COLUMNS < 20
TEXTURE = np.random.default_rng(0).random(BORDER.shape)
COUNTS = np.where(BORDER, 0, 7000 + 9000 * TEXTURE).astype(np.uint16)


def georeference(values):
    coords = {"y": -30.0 * np.arange(32), "x": 30.0 * np.arange(40)}
    image = xr.DataArray(values, dims=("y", "x"), coords=coords)
    for dim in image.dims:
        image[dim].attrs["standard_name"] = f"projection_{dim}_coordinate"
    return image


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize(
    ("image", "units"),
    [
        (COUNTS, None),
        (np.where(BORDER, 0, 131 + 15 * TEXTURE).astype(np.uint8), None),
        (np.where(BORDER, -3.4e38, TEXTURE).astype(np.float32), None),
        (np.where(BORDER, 9.97e36, TEXTURE), None),
        (np.where(BORDER, -9999, 20.0), "degC"),
        (np.where(BORDER, 0, 290 + TEXTURE), "K"),
        (georeference(np.where(BORDER, 0, 15 + 25 * TEXTURE)), "degC"),
        (georeference(np.where(BORDER, 65535, COUNTS)), None),
    ],
)
def test_fill_region_is_no_data(image, units, is_lazy):
    scene = open_scene(xr.DataArray(image).chunk(16) if is_lazy else image, units=units)
    np.testing.assert_array_equal(scene["infrared"].isnull(), BORDER)
    assert scene.attrs["masked_fill_count"] == BORDER.sum()


@pytest.mark.parametrize(
    ("image", "units"),
    [
        pytest.param(np.where(BORDER, 0, 9000 * TEXTURE**3).astype("u2"), None, id="black"),
        pytest.param(np.where(BORDER, 0, 1 + 2 * TEXTURE).astype("u2"), None, id="photons"),
        pytest.param(np.where(BORDER, 0, 60 + 140 * TEXTURE).astype("u1"), None, id="night-sky"),
        pytest.param(np.where(BORDER, 0, 20 + TEXTURE), "degC", id="ice"),
        pytest.param(np.where(BORDER, 0, 5000).astype("u2"), None, id="chart"),
        pytest.param(np.where(BORDER, 30 + TEXTURE, 0), None, id="object"),
        pytest.param(np.where(BORDER, 65535, COUNTS), None, id="saturated"),
        pytest.param(np.where(ROWS + COLUMNS == 0, 0, 9000 + COUNTS), None, id="dead-pixel"),
        pytest.param(georeference(np.where(BORDER, 0, TEXTURE - 0.5)), None, id="index"),
        pytest.param(0 * COUNTS, None, id="blank"),
    ],
)
def test_background_is_kept(image, units):
    np.testing.assert_array_equal(open_scene(image, units=units)["infrared"], image)


def test_fill_is_recognised_after_gain_and_offset(tmp_path):
    np.save(tmp_path / "a.npy", COUNTS)
    scene = open_scene(read(tmp_path / "a.npy", gain=0.00341802, offset=249), units="K")
    np.testing.assert_array_equal(scene["infrared"].isnull(), BORDER)


def test_explicit_nodata_disables_detection(tmp_path):
    np.save(tmp_path / "a.npy", COUNTS)
    assert open_scene(read(tmp_path / "a.npy", nodata=np.nan))["infrared"].notnull().all()


def test_fill_gives_same_result_as_nan():
    actual, expected = (
        upsample(image, scale=2)["sharp"] for image in (COUNTS, np.where(BORDER, np.nan, COUNTS))
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_extreme_fill_in_guide_is_no_data():
    guide = np.where(BORDER, -3.4e38, TEXTURE).astype(np.float32)
    scene = open_scene(TEXTURE[::4, ::4], guide)
    np.testing.assert_array_equal(scene["guide"][..., 0].isnull(), BORDER)


def test_interior_of_lazy_image_without_fill_is_not_read():
    block_indices = set()

    def record_block(block, block_id):
        block_indices.add(block_id)
        return block

    open_scene(dask.array.ones((24, 24), chunks=8).map_blocks(record_block, meta=np.ones((0, 0))))
    assert (1, 1) not in block_indices


@pytest.mark.parametrize(("band", "minimum"), [(4, 7027), (8, 7555)])
def test_landsat_border_is_no_data(shared, band, minimum):
    image = imagecodecs.imread(shared / "data" / "cameras" / f"built_landsat8_b{band}.jp2")
    assert open_scene(image)["infrared"].min() == minimum
