import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

from infrasharp import open_scene, stages
from infrasharp.stages import Flag

RADIUS = np.hypot(*np.ogrid[-30:30, -40:40])
NOISE = np.random.default_rng(0).normal(size=RADIUS.shape)


def compute_flags(frame, **options):
    return stages.repair(open_scene(frame, units="degC"), **options)["sensor_flags"].values


@pytest.mark.parametrize(
    ("blur", "noise_std", "decimals"),
    [(0, 0.05, 6), (0, 0.05, 1), (0.5, 0.1, 1), (0.7, 0.05, 2), (1, 0, 1)],
)
def test_small_clipped_plateau_is_flagged(blur, noise_std, decimals):
    frame = 20 + ndimage.gaussian_filter(380.0 * (RADIUS <= 2), blur) + noise_std * NOISE
    frame = np.minimum(frame, 150.2).round(decimals)
    np.testing.assert_array_equal(compute_flags(frame), Flag.SATURATED * (frame == 150.2))


@pytest.mark.parametrize("noise_std", [0, 0.01, 0.02, 0.05, 0.2])
@pytest.mark.parametrize("blur", [0, 0.5, 1, 2, 4])
@pytest.mark.parametrize("temperature", [20, 23, 59.98])
def test_quantised_uniform_plate_is_not_flagged(noise_std, blur, temperature):
    plate = ndimage.gaussian_filter(1.0 * (RADIUS < 18), blur)
    assert not compute_flags((20 + (temperature - 20) * plate + noise_std * NOISE).round(1)).any()


def test_declared_saturation_level_is_used():
    frame = 20 + 0.05 * NOISE
    frame[30, 40:42] = 150.2, 151
    infrared = xr.DataArray(frame.astype(np.float32), attrs={"saturation_level": np.float64(150.2)})
    np.testing.assert_array_equal(compute_flags(infrared), Flag.SATURATED * (frame > 150))


def test_saturation_option_overrides_detection():
    frame = np.minimum(20 + NOISE, 21)
    assert not compute_flags(frame, saturation=25).any()
