"""The shapes, dtypes, bands and options that `upsample` accepts."""

import numpy as np
import pytest
import xarray as xr
from helpers import compute_psnr
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

import infrasharp
from infrasharp import InputError, upsample


@pytest.fixture(scope="module")
def multiband_scene(simulation):
    """Three bands: the infrared, an affine function of it, and no-data."""
    infrared = simulation.infrared
    bands = np.dstack([infrared, 7 - 3 * infrared, np.nan * infrared])
    return upsample(bands, simulation.guide, rig=simulation.rig)


@pytest.fixture(scope="module")
def scaled_scene(pair):
    infrared = xr.DataArray(pair[0], dims=("row", "col"), attrs={"units": "K"})
    guide = xr.DataArray([pair[1]] * 3, dims=("band", "y", "x"))
    return upsample(infrared, guide, scale=2.5)


def test_bands_share_one_disparity_map(multiband_scene):
    assert multiband_scene["disparity"].dims == ("y", "x")
    assert multiband_scene["sharp"].dims == multiband_scene["flags"].dims == ("band", "y", "x")


def test_bands_keep_their_affine_relation(multiband_scene):
    sharp = multiband_scene["sharp"]
    np.testing.assert_allclose(sharp[0], (7 - sharp[1]) / 3, atol=5e-3)


def test_band_matches_single_band_result(multiband_scene, simulation):
    expected = upsample(simulation.infrared, simulation.guide, rig=simulation.rig)["sharp"].values
    actual = multiband_scene["sharp"].values[0]
    assert compute_psnr(actual, expected, np.isfinite(expected + actual)) > 50


def test_no_data_band_stays_no_data(multiband_scene):
    assert multiband_scene["sharp"][2].isnull().all()


def test_multispectral_guide_outperforms_grey_guide(photo, pair):
    rng = np.random.default_rng(0)
    rgb = data.astronaut()[:256, 80:400].astype(np.float32)
    guide = rgb @ rng.random((3, 40)) + rng.normal(0, 1, (256, 320, 40))
    grey_psnr = compute_psnr(upsample(*pair)["sharp"], photo[0])
    assert compute_psnr(upsample(pair[0], guide)["sharp"], photo[0]) > grey_psnr + 3


def test_scale_downsamples_guide(scaled_scene):
    assert scaled_scene["sharp"].shape == (80, 100)


def test_data_array_units_are_preserved(scaled_scene):
    assert scaled_scene["sharp"].attrs["units"] == "K"


def test_intermediates_are_dropped_by_default(scaled_scene):
    assert "features" not in scaled_scene


def test_scale_rescales_disparity_map(pair):
    scene = infrasharp.open_scene(*pair, scale=4)
    scene = infrasharp.register(scene, rig="rectified", disparity=np.full(pair[1].shape, 6.0))
    np.testing.assert_array_equal(scene["disparity"], np.full((128, 160), 3.0))


@given(
    infrared_shape=st.tuples(st.integers(1, 7), st.integers(1, 7)),
    scales=st.tuples(st.floats(1, 16), st.floats(1, 16)),
    dtype=st.sampled_from(["u1", ">u2", "i4", "f2", "f8"]),
    method=st.sampled_from(["graph", "linear", "bicubic"]),
)
def test_upsample_accepts_any_small_shape_and_dtype(infrared_shape, scales, dtype, method):
    rng = np.random.default_rng(0)
    shape = tuple(int(size * scale) for size, scale in zip(infrared_shape, scales, strict=True))
    infrared = np.asfortranarray(rng.uniform(100, 110, infrared_shape).astype(dtype))
    guide = rng.uniform(0, 99, shape).astype(dtype)
    sharp = upsample(infrared, guide, method=method, align=False)["sharp"].values
    assert sharp.shape == shape
    assert sharp.dtype == np.float32
    assert sharp.mean() == pytest.approx(infrared.mean(dtype=float), abs=1)


@given(
    shape=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    dtype=st.sampled_from(["u1", ">u2", "i2", "u8", "f2", "f8", "?"]),
    stride=st.sampled_from([1, -1, 2]),
    masked_fraction=st.sampled_from([0, 0.3]),
    method=st.sampled_from(["graph", "linear", "subpixel", "gunet", "fdkn", "skipnet"]),
)
def test_upsample_accepts_any_stride_and_mask(shape, dtype, stride, masked_fraction, method):
    rng = np.random.default_rng(0)
    values = rng.uniform(0, 99, [abs(stride) * size for size in shape])
    # The tolerance is the same fraction of the value range for every dtype.
    values, tolerance = (values > 49.5, 15 / 99) if dtype == "?" else (values, 15)
    infrared = values.astype(dtype)[::stride, ::stride]
    mask = rng.random(shape) < masked_fraction
    mask.flat[0] = False
    guide = rng.random((3 * shape[1], 3 * shape[0])).T
    sharp = upsample(np.ma.masked_array(infrared, mask), guide, method=method, align=False)["sharp"]
    np.testing.assert_array_equal(sharp.isnull(), mask.repeat(3, 0).repeat(3, 1))
    assert sharp.mean() == pytest.approx(infrared[~mask].mean(dtype=float), abs=tolerance)


def test_boolean_infrared_equals_its_integer_values(pair):
    infrared = pair[0] > 0.5
    actual = upsample(infrared, pair[1], method="linear", align=False)
    expected = upsample(infrared.astype(np.uint8), pair[1], method="linear", align=False)
    xr.testing.assert_identical(actual, expected)


@pytest.mark.parametrize(
    ("build_overrides", "message"),
    [
        (lambda infrared, guide: {"infrared": guide, "guide": infrared}, "infrared first"),
        (
            lambda infrared, _: {"infrared": (infrared[..., None] * [99, 200, 1]).astype("u1")},
            "no known palette",
        ),
        (lambda infrared, _: {"infrared": infrared.ravel()}, "shape"),
        (lambda infrared, _: {"infrared": infrared * np.nan}, "no valid pixel"),
        (lambda infrared, _: {"infrared": infrared[:8, :10], "align": False}, "give a scale"),
        (lambda _, guide: {"guide": np.stack([guide] * 3)}, "row, column, channel"),
        (lambda *_: {"guide": None, "rig": "rectified"}, "needs a guide"),
        (lambda *_: {"guide": None, "scale": 2, "rig": "rectified"}, "rig needs a guide"),
        (lambda *_: {"method": "grpah"}, "choose graph, linear"),
        (lambda infrared, _: {"weight": 2 + infrared}, "between 0 and 1"),
        (lambda *_: {"scale": 9}, "between 1 and 8"),
        (lambda _, guide: {"depth": guide}, "needs a rig"),
    ],
)
def test_upsample_rejects_invalid_input(pair, build_overrides, message):
    arguments = {"infrared": pair[0], "guide": pair[1]} | build_overrides(*pair)
    with pytest.raises(InputError, match=message):
        upsample(**arguments)
