"""Units, weights and impossible temperatures, from the inputs to the result."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from infrasharp import InputError, open_scene, read, upsample
from infrasharp.stages.dataset.radiance import parse_temperature_units
from infrasharp.workflow.sources import open_correction_frame

KELVIN = 295 + np.random.default_rng(0).random((12, 16))
GUIDE = np.kron(KELVIN - 295, np.ones((2, 2)))


def replace_pixels(values, index, value):
    values = values.copy()
    values[index] = value
    return values


@given(
    index=st.tuples(st.integers(0, 11), st.integers(0, 15)),
    value=st.sampled_from([0, 100, -9999, 1e6, -3.4e38, np.inf, np.nan]),
    units=st.sampled_from([None, "K", "degC"]),
    method=st.sampled_from(["graph", "linear", "bicubic"]),
    band_count=st.sampled_from([1, 2]),
)
def test_sample_of_weight_zero_has_no_effect(index, value, units, method, band_count):
    infrared = np.dstack([KELVIN, KELVIN[::-1]][:band_count])
    weight = replace_pixels(np.ones(KELVIN.shape), index, 0)
    options = {"weight": weight, "units": units, "method": method, "align": False}
    actual = upsample(replace_pixels(infrared, index, value), GUIDE, **options)
    xr.testing.assert_identical(actual, upsample(infrared, GUIDE, **options))


@pytest.mark.parametrize("value", [-9999, 0, 100])
@pytest.mark.parametrize("band_count", [1, 2])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_impossible_pixel_does_not_damage_neighbours(value, band_count, is_lazy):
    infrared = replace_pixels(np.dstack([KELVIN, KELVIN + 0.1][:band_count]), (5, 5, 0), value)
    image = xr.DataArray(infrared, dims=("y", "x", "band"))
    scene = upsample(image.chunk() if is_lazy else image, scale=2, units="K")
    assert "planck_b" in scene.attrs
    np.testing.assert_allclose(scene["sharp"], 295.5, atol=1.5)


def test_interior_region_at_absolute_zero_is_no_data():
    celsius = replace_pixels(KELVIN, np.s_[4:7, 4:7], 0).astype(np.float32) - np.float32(273.15)
    scene = open_scene(celsius, units="degC")
    assert scene["infrared"].isnull().sum() == scene.attrs["masked_fill_count"] == 9


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(KELVIN - 295.5, id="differences"),
        pytest.param(replace_pixels(KELVIN - 295.5, (3, 3), 200), id="one-large-difference"),
        pytest.param(replace_pixels(KELVIN, np.s_[:4], 90), id="cryogenic"),
    ],
)
def test_differences_and_cryogenic_scenes_are_linear_and_kept(values):
    scene = open_scene(values, units="K")
    assert "planck_b" not in scene.attrs
    np.testing.assert_array_equal(scene["infrared"], values)


def test_declared_differences_are_linear():
    attrs = {"units": "degC", "units_metadata": "temperature: difference"}
    assert "planck_b" not in open_scene(xr.DataArray(KELVIN - 295, attrs=attrs)).attrs


@pytest.mark.parametrize(
    ("spelling", "units"),
    [
        *((spelling, "degC") for spelling in ("℃", "ºC", "Â°C", "degrees_Celsius", "centigrade")),
        *((spelling, "K") for spelling in ("Kelvins", "\N{KELVIN SIGN}", "deg_K")),
        ("℉", "degF"),
    ],
)
def test_temperature_spelling_is_recognised(spelling, units):
    assert parse_temperature_units(spelling) == parse_temperature_units(units)


@pytest.mark.parametrize("units", ["ΔK", "delta_degC", "K/s", "K²", "mK", "counts", "degrees", ""])
def test_other_units_are_not_temperatures(units):
    assert parse_temperature_units(units) is None


@pytest.mark.parametrize("shape", [(12, 12), (12, 16)])
def test_weight_is_aligned_by_dimension_name(shape):
    weight = np.random.default_rng(0).random(shape, np.float32)
    scene = open_scene(np.ones(shape), weight=xr.DataArray(weight.T, dims=("x", "y")))
    np.testing.assert_array_equal(scene["sensor_weight"], weight)


def test_weight_is_aligned_by_coordinate_order():
    infrared = xr.DataArray(KELVIN, dims=("y", "x"), coords={"y": np.arange(12)})
    scene = open_scene(infrared, weight=(infrared - 295)[::-1])
    np.testing.assert_allclose(scene["sensor_weight"], KELVIN - 295, atol=1e-6)


@pytest.fixture
def converted_scene(tmp_path):
    np.save(tmp_path / "infrared.npy", np.full((4, 5), 30000, np.uint16))
    np.save(tmp_path / "dark.npy", np.full((4, 5), 1000, np.uint16))
    return open_scene(read(tmp_path / "infrared.npy", gain=0.01, offset=2), units="K")


@pytest.mark.parametrize(
    "open_dark",
    [
        pytest.param(lambda path: path, id="path"),
        pytest.param(read, id="read"),
        pytest.param(lambda path: read(path, gain=0.01, offset=2), id="converted"),
        pytest.param(lambda _: np.full((4, 5), 12.0), id="array"),
        pytest.param(
            lambda _: xr.DataArray(np.full((4, 5), -261.15), attrs={"units": "degC"}), id="celsius"
        ),
    ],
)
def test_correction_frame_is_converted_once(converted_scene, tmp_path, open_dark):
    frame = open_correction_frame(converted_scene, open_dark(tmp_path / "dark.npy"), "dark")
    np.testing.assert_allclose(frame, np.full((4, 5), 12))


@pytest.mark.parametrize(
    ("dark", "message"),
    [
        (xr.DataArray(np.ones((4, 5)), attrs={"units": "counts"}), "same units"),
        (np.arange(40).reshape(4, 5, 2), "one frame of one band"),
    ],
)
def test_incompatible_correction_frame_is_rejected(converted_scene, dark, message):
    with pytest.raises(InputError, match=message):
        open_correction_frame(converted_scene, dark, "dark")


def test_dataset_with_one_image_is_opened():
    scene = open_scene(xr.Dataset({"temperature": (("y", "x"), KELVIN)}))
    np.testing.assert_array_equal(scene["infrared"], KELVIN)


def test_dataset_with_several_images_is_rejected():
    with pytest.raises(InputError, match=r"infrared is a Dataset.*dataset\['infrared'\]"):
        upsample(open_scene(KELVIN, GUIDE))


def test_band_coordinates_are_kept():
    coords = {"band": ["a", "b"], "wavelength": ("band", [8.0, 9.0], {"units": "um"})}
    image = xr.DataArray([KELVIN, KELVIN], dims=("band", "y", "x"), coords=coords)
    xr.testing.assert_identical(open_scene(image)["wavelength"], image["wavelength"])


@pytest.mark.parametrize("units", [None, "K"])
def test_gain_applies_to_dark_file(tmp_path, units):
    np.save(tmp_path / "infrared.npy", 100 * KELVIN)
    np.save(tmp_path / "dark.npy", np.full(KELVIN.shape, 29400))
    infrared = read(tmp_path / "infrared.npy", gain=0.01)
    scene = upsample(infrared, scale=2, units=units, dark=tmp_path / "dark.npy")
    assert scene["sharp"].mean() == pytest.approx(KELVIN.mean() - 294, abs=0.01)
