import numpy as np
import pytest
from scipy import ndimage

from infrasharp import open_scene, upsample
from infrasharp.stages.dataset.bounding import is_non_negative
from infrasharp.stages.dataset.scene import assign_sharp
from infrasharp.stages.numerics.sensor import downsample_area

DISTANCE = np.hypot(*(np.indices((128, 128)) - [[[61.3]], [[66.8]]]))


def measure_disc(radius, background, foreground):
    truth = np.where(radius > DISTANCE, foreground, background).astype(float)
    return downsample_area(ndimage.gaussian_filter(truth, 1), (32, 32))


@pytest.mark.parametrize("radius", [7, 12, 30])
@pytest.mark.parametrize("is_guided", [False, True])
def test_hot_plate_stays_within_true_range(radius, is_guided):
    radiance = measure_disc(radius, *(1 / np.expm1(1439 / np.array([293.0, 700.0]))))
    kelvin = 1439 / np.log1p(1 / radiance) + np.random.default_rng(0).normal(0, 0.05, (32, 32))
    guide = (radius > DISTANCE).astype(float) if is_guided else None
    sharp = upsample(kelvin, guide, scale=4, units="K", align=False)["sharp"]
    assert sharp.min() > 292
    assert sharp.max() < 700 + 0.08 * 407


def test_isolated_peak_may_exceed_its_sample():
    infrared = measure_disc(1.5, 0, 1)
    sharp = upsample(infrared, (DISTANCE < 1.5).astype(float), align=False, repair=False)["sharp"]
    assert sharp.max() > 2 * infrared.max()


@pytest.mark.parametrize("method", ["graph", "linear", "subpixel"])
@pytest.mark.parametrize(("dtype", "units"), [(np.uint8, None), (float, "counts")])
def test_counts_are_non_negative(pair, method, dtype, units):
    infrared = (400 * pair[0] - 150).clip(0).astype(dtype)
    assert upsample(infrared, pair[1], method=method, units=units, align=False)["sharp"].min() >= 0


def test_negative_counts_keep_their_mean():
    noise = np.random.default_rng(0).normal(0, 1, (32, 32))
    sharp = upsample(noise, scale=4, units="counts")["sharp"]
    assert sharp.mean() == pytest.approx(noise.mean(), abs=0.01)


@pytest.mark.parametrize(
    ("units", "expected"),
    [("DN", True), ("W m-2 sr-1 um-1", True), ("W/(m2 sr)", True), ("K", False), ("dB", False)],
)
def test_is_non_negative_recognises_units(units, expected):
    assert is_non_negative(open_scene(np.ones((4, 4)), scale=2, units=units)) == expected


@pytest.fixture(scope="module")
def bounded_edge():
    """The result for a step edge inside a sample, with an undershoot of 0.05 beside it."""
    sharp = np.tile(np.arange(64, dtype=np.float32) >= 34, (64, 1)).astype(np.float32)
    sharp[:, 33] = -0.05
    scene = open_scene(downsample_area(sharp, (16, 16)), scale=4)
    return assign_sharp(scene, sharp, np.zeros_like(sharp))


def test_bound_removes_undershoot(bounded_edge):
    assert bounded_edge["sharp"].min() == 0


def test_bound_preserves_sample_means(bounded_edge):
    actual = downsample_area(bounded_edge["sharp"].values, (16, 16))
    np.testing.assert_allclose(actual, bounded_edge["infrared"], atol=0.004)


def test_uncertainty_covers_change(bounded_edge):
    np.testing.assert_allclose(bounded_edge["uncertainty"][:, 33], 0.05, rtol=1e-5)
