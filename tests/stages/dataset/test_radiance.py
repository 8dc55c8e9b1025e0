from itertools import product
from typing import NamedTuple

import numpy as np
import pytest

from infrasharp import open_scene, stages, upsample
from infrasharp.stages.dataset.radiance import drop_planck_if_differences
from infrasharp.stages.numerics.sensor import downsample_area

PLANCK_B = 1439
HOT_KELVIN = 420.0
BACKGROUND_KELVIN = 295.0
# value = gain * kelvin + offset
UNIT_CONVERSIONS = {"K": (1, 0), "°C": (1, -273.15), "degF": (1.8, -459.67)}


class HotSpotResult(NamedTuple):
    """The measured radiance, and the results in kelvin of the default method and of bicubic."""

    radiance: np.ndarray
    sharp: np.ndarray
    bicubic: np.ndarray


def convert_to_radiance(kelvin):
    return 1 / np.expm1(PLANCK_B / kelvin)


def upsample_hot_spot(radius, centre, units, is_guided):
    gain, offset = UNIT_CONVERSIONS[units]
    rows, columns = np.indices((160, 160))
    is_hot = np.hypot(rows - centre[0], columns - centre[1]) < radius
    truth = convert_to_radiance(np.where(is_hot, HOT_KELVIN, BACKGROUND_KELVIN))
    radiance = downsample_area(truth, (20, 20)).astype(float)
    infrared = gain * PLANCK_B / np.log1p(1 / radiance) + offset
    options = {"guide": 0.3 + 0.4 * is_hot} if is_guided else {"scale": 8}
    sharp = upsample(infrared, **options, units=units)["sharp"].values
    bicubic = upsample(infrared, **options, units=units, method="bicubic")["sharp"].values
    return HotSpotResult(radiance, (sharp - offset) / gain, (bicubic - offset) / gain)


@pytest.fixture(scope="module", params=[True, False], ids=["guided", "unguided"])
def is_guided(request):
    return request.param


@pytest.fixture(scope="module")
def results_by_units(is_guided):
    """Results for several radii and sub-pixel positions, on which bicubic's peak depends."""
    cases = list(product((3, 4, 5.5), ((77, 83), (80, 80), (78.5, 81))))
    return {
        units: [upsample_hot_spot(radius, centre, units, is_guided) for radius, centre in cases]
        for units in UNIT_CONVERSIONS
    }


@pytest.mark.parametrize("units", UNIT_CONVERSIONS)
def test_hot_spot_peak_error_is_below_bicubic(results_by_units, is_guided, units):
    results = results_by_units[units]
    error = np.mean([abs(result.sharp.max() - HOT_KELVIN) for result in results])
    bicubic_error = np.mean([abs(result.bicubic.max() - HOT_KELVIN) for result in results])
    assert error < (0.1 if is_guided else 0.8) * bicubic_error


@pytest.mark.parametrize("units", UNIT_CONVERSIONS)
def test_hot_spot_has_no_undershoot(results_by_units, units):
    for result in results_by_units[units]:
        assert result.sharp.min() > 294.8 > result.bicubic.min() + 2


@pytest.mark.parametrize("units", UNIT_CONVERSIONS)
def test_hot_spot_conserves_mean_radiance(results_by_units, units):
    for result in results_by_units[units]:
        actual = convert_to_radiance(result.sharp).mean()
        assert actual == pytest.approx(result.radiance.mean(), rel=2e-3)


@pytest.fixture(scope="module")
def unitless_sharp(pair):
    return upsample(*pair)["sharp"].values


def test_low_contrast_temperatures_match_unitless_result(pair, unitless_sharp):
    infrared, guide = pair
    sharp = upsample(300 + 0.05 * infrared.astype(float), guide, units="K")["sharp"]
    np.testing.assert_allclose((sharp - 300) / 0.05, unitless_sharp, atol=0.02)


def test_temperature_differences_are_not_converted_to_radiance(pair, unitless_sharp):
    np.testing.assert_array_equal(upsample(*pair, units="K")["sharp"], unitless_sharp)


@pytest.mark.parametrize(("dark_level", "is_absolute"), [(0.5, True), (295, False)])
def test_dark_frame_determines_whether_temperatures_stay_absolute(pair, dark_level, is_absolute):
    scene = open_scene(300 + pair[0], units="K")
    scene = stages.repair(scene, dark=np.full(pair[0].shape, dark_level))
    assert ("planck_b" in drop_planck_if_differences(scene).attrs) == is_absolute
