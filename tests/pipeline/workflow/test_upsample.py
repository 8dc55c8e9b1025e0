"""The accuracy and invariances of `upsample`."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import xarray as xr
from helpers import compute_psnr
from skimage import data

import infrasharp
from infrasharp import stages, upsample
from infrasharp.stages import Flag, Sensor
from infrasharp.stages.numerics.sensor import downsample_area

MAIN_METHODS = ("graph", "linear", "bicubic")


def compute_sharp(infrared, guide, **options):
    return upsample(infrared, guide, **options)["sharp"].values


@pytest.fixture(scope="module", params=MAIN_METHODS)
def method(request):
    return request.param


@pytest.fixture(scope="module")
def reference_results(pair):
    """The result of each main method for `pair`."""
    return {method: compute_sharp(*pair, method=method) for method in MAIN_METHODS}


@pytest.fixture(scope="module")
def weight():
    weight = np.ones((32, 40))
    weight[10, 10] = weight[20:23, 5:9] = 0
    return weight


@pytest.fixture(scope="module")
def weighted_scene(pair, weight, method):
    return upsample(*pair, weight=weight, method=method)


def test_method_names_have_stable_order():
    assert " ".join(infrasharp.METHODS) == (
        "graph linear bicubic gad-unlearned guided-filter global-smoother "
        "gunet gad fdkn subpixel skipnet vdsr srcnn"
    )


@pytest.mark.parametrize("infrared_shape", [(128, 160), (33, 42), (32, 64), (16, 20)])
def test_psnr_ranks_graph_above_linear_above_bicubic(photo, infrared_shape):
    truth, guide = photo
    infrared = downsample_area(truth, infrared_shape)
    psnr = {
        method: compute_psnr(compute_sharp(infrared, guide, method=method), truth)
        for method in MAIN_METHODS
    }
    assert psnr["graph"] > psnr["linear"] > psnr["bicubic"] + 3


@pytest.mark.parametrize("noise_std", [0.1, 0.4])
def test_graph_does_not_transfer_guide_noise(noise_std):
    truth = data.camera()[:256, 128:384] / 255
    infrared = downsample_area(truth, (32, 32))
    guide = np.random.default_rng(0).normal(truth, noise_std)
    bicubic_psnr = compute_psnr(compute_sharp(infrared, guide, method="bicubic"), truth)
    assert compute_psnr(compute_sharp(infrared, guide), truth) > bicubic_psnr + 1


def test_bicubic_matches_opencv(pair):
    expected = cv2.resize(pair[0], (320, 256), interpolation=cv2.INTER_CUBIC)
    actual = compute_sharp(*pair, method="bicubic", align=False)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_grey_rgb_guide_matches_single_channel_guide(pair, reference_results):
    actual = compute_sharp(pair[0], np.dstack([pair[1]] * 3))
    np.testing.assert_allclose(actual, reference_results["graph"], atol=1e-3)


def test_colour_guide_outperforms_grey_guide(pair, photo, reference_results):
    sharp = compute_sharp(pair[0], data.astronaut()[:256, 80:400])
    assert compute_psnr(sharp, photo[0]) > compute_psnr(reference_results["graph"], photo[0]) + 3


@pytest.mark.parametrize(("gain", "offset"), [(0.05, 300), (16383, 0), (-40, 7), (1e-12, 0)])
def test_result_is_equivariant_to_infrared_units(pair, reference_results, method, gain, offset):
    sharp = compute_sharp(gain * pair[0].astype(float) + offset, pair[1], method=method)
    error = (sharp.astype(float) - offset) / gain - reference_results[method]
    # The float32 resolution at 300 K is 3e-5 K, which is 6e-4 of a range of 0.05 K.
    assert np.abs(error).max() < (6e-3 if offset == 300 else 5e-4)


def test_result_is_invariant_to_guide_units_and_polarity(pair, reference_results):
    actual = compute_sharp(pair[0], 900 - 700 * pair[1])
    np.testing.assert_allclose(actual, reference_results["graph"], atol=5e-4)


def test_constant_infrared_stays_constant(pair, method):
    sharp = compute_sharp(np.full((32, 40), 293.15), pair[1], method=method)
    assert (sharp == np.float32(293.15)).all()


def test_result_is_deterministic_across_threads(pair, reference_results):
    with ThreadPoolExecutor(3) as pool:
        for sharp in pool.map(lambda _: compute_sharp(*pair), range(3)):
            np.testing.assert_array_equal(sharp, reference_results["graph"])


@pytest.mark.parametrize("invalid_value", [1e6, np.nan])
def test_zero_weight_sample_has_no_effect(pair, weight, method, weighted_scene, invalid_value):
    corrupted = np.where(weight, pair[0], invalid_value)
    actual = compute_sharp(corrupted, pair[1], weight=weight, method=method)
    np.testing.assert_array_equal(actual, weighted_scene["sharp"])


def test_zero_weight_sample_is_flagged_dead(weighted_scene):
    assert (weighted_scene["flags"][80:88, 80:88] == Flag.DEAD).all()


def test_zero_weight_sample_is_reconstructed(photo, method, weighted_scene, reference_results):
    reference_psnr = compute_psnr(reference_results[method], photo[0])
    assert compute_psnr(weighted_scene["sharp"], photo[0]) > reference_psnr - 2


def test_no_data_does_not_propagate(pair, method):
    infrared = np.ma.masked_array(pair[0], False)
    infrared[4:6, 4:7] = np.ma.masked
    guide = pair[1].copy()
    guide[200:210, 300:] = np.nan
    expected = np.zeros(guide.shape, bool)
    expected[32:48, 32:56] = expected[200:210, 300:] = True
    scene = upsample(infrared, guide, method=method)
    np.testing.assert_array_equal(scene["sharp"].isnull(), expected)
    np.testing.assert_array_equal(scene["flags"] == Flag.NO_DATA, expected)


def test_features_are_independent_of_tile_size(pair):
    scene = infrasharp.open_scene(pair[0][:15, :37], pair[1][:117, :299])
    expected = stages.extract_features(scene, tile=1000)
    xr.testing.assert_allclose(expected, stages.extract_features(scene, tile=50), atol=2e-4)


@pytest.mark.parametrize(
    ("shift", "blur"), [((0, 0), 0), ((2.5, -4), 0), ((-1.5, 3), 4), ((0, 0), 3)]
)
def test_sensor_shift_and_blur_are_recovered(photo, shift, blur):
    samples = Sensor((256, 320), (33, 42), shift, blur).measure(photo[0])
    attrs = upsample(samples, photo[1], method="bicubic").attrs
    assert attrs["registration"] == "aligned"
    np.testing.assert_allclose(
        [*attrs["sensor_shift"], attrs["sensor_blur"]], [*shift, blur], atol=0.6
    )


def test_sensor_fit_is_zero_for_unrelated_guide(pair):
    attrs = stages.fit_sensor(infrasharp.open_scene(pair[0], data.camera()[:256, :320])).attrs
    assert [*attrs["sensor_shift"], attrs["sensor_blur"]] == [0, 0, 0]
