"""Dense alignment, the guide's warp into the infrared view, and the blend."""

import numpy as np
import pytest
import xarray as xr
from helpers import compute_psnr
from scipy import ndimage
from skimage import data

import infrasharp
from infrasharp import stages
from infrasharp.stages.numerics.sensor import downsample_area

SCALE = 4
SHAPE = (320, 384)
SENSOR_SHAPE = (SHAPE[0] // SCALE, SHAPE[1] // SCALE)


@pytest.fixture(scope="module")
def bands():
    """(infrared band, guide) of one photo, 512x512."""
    rgb = data.astronaut().astype(np.float32) / 255
    return rgb[..., 0], rgb[..., 1:].mean(axis=2)


def compute_wave(amplitude):
    """Return a smooth (x, y) displacement in guide pixels that no homography or lens explains."""
    y, x = np.indices(SHAPE)
    return amplitude * np.array([np.sin(x / 70 + y / 110), np.cos(y / 60 - x / 130)])


def render_view(band, displacement, zoom=1.0, corner=(0, 0)):
    y, x = np.indices(SHAPE)
    positions = corner[0] + zoom * y + displacement[1], corner[1] + zoom * x + displacement[0]
    return ndimage.map_coordinates(band, positions, order=3, mode="reflect")


@pytest.fixture(scope="module")
def distorted(bands):
    """(truth in the infrared's view, infrared, guide) with a different view and a residual wave."""
    truth = render_view(bands[0], compute_wave(5), zoom=1.1, corner=(40, 50))
    return truth, downsample_area(truth, SENSOR_SHAPE), bands[1]


@pytest.fixture(scope="module")
def distorted_result(distorted):
    return infrasharp.upsample(*distorted[1:], view="infrared")


def test_flow_recovers_known_displacement(bands):
    wave = compute_wave(4)
    infrared = downsample_area(render_view(1 - bands[0], wave), SENSOR_SHAPE)
    scene = infrasharp.open_scene(infrared, bands[1][: SHAPE[0], : SHAPE[1]])
    error = stages.estimate_flow(scene)["flow"] - downsample_area(wave, SENSOR_SHAPE) / SCALE
    assert np.median(np.hypot(*error.values)) < 0.15


def test_exactly_aligned_pair_gets_no_flow(pair):
    assert "flow" not in stages.estimate_flow(infrasharp.open_scene(*pair))


def test_unrelated_guide_gets_no_flow(distorted):
    scene = infrasharp.open_scene(distorted[1], data.coffee()[: SHAPE[0], : SHAPE[1]])
    assert "flow" not in stages.estimate_flow(scene)


def test_exactly_aligned_pair_loses_nothing_in_infrared_view(pair, photo):
    in_guide_view = infrasharp.upsample(*pair)["sharp"]
    in_infrared_view = infrasharp.upsample(*pair, view="infrared")["sharp"]
    assert compute_psnr(in_infrared_view, photo[0]) > compute_psnr(in_guide_view, photo[0]) - 0.1


def test_infrared_view_has_framing_of_infrared(distorted_result):
    assert distorted_result["sharp"].shape == SHAPE
    assert np.isfinite(distorted_result["sharp"]).all()
    assert distorted_result.attrs["view"] == "infrared"


def test_infrared_view_leaves_samples_untouched(distorted, distorted_result):
    np.testing.assert_array_equal(distorted_result["registered"], distorted[1])


def test_distorted_pair_gains_from_guide(distorted, distorted_result):
    truth, infrared, _ = distorted
    unguided = infrasharp.upsample(infrared, scale=SCALE)["sharp"]
    assert compute_psnr(distorted_result["sharp"], truth) > compute_psnr(unguided, truth) + 3


def test_guide_view_applies_flow_to_given_rig(distorted, distorted_result, bands):
    result = infrasharp.upsample(*distorted[1:], rig=distorted_result)["sharp"].values
    interior = np.s_[80:360, 90:440]
    bicubic = infrasharp.upsample(downsample_area(bands[0], (116, 116)), bands[1], method="bicubic")
    expected_psnr = compute_psnr(bicubic["sharp"][interior], bands[0][interior])
    assert compute_psnr(result[interior], bands[0][interior]) > expected_psnr + 4


def test_result_outside_guide_is_unguided(distorted):
    _, infrared, guide = distorted
    result = infrasharp.upsample(infrared, guide[:, :340], view="infrared")
    outside = np.s_[:, 290:]
    assert result.attrs["registration"] == "estimated"
    assert (result["guide_weight"][outside] == 0).all()
    unguided = infrasharp.upsample(infrared, scale=SCALE)["sharp"]
    np.testing.assert_allclose(result["sharp"][outside], unguided[outside], atol=1e-6)


def test_missing_guide_pixels_do_not_blank_result(pair):
    guide = pair[1].copy()
    guide[100:140, 100:160] = np.nan
    result = infrasharp.upsample(pair[0], guide, view="infrared")
    assert np.isfinite(result["sharp"]).all()
    assert (result["guide_weight"][100:140, 100:160] == 0).all()


def test_stereo_pair_gains_from_guide_in_infrared_view():
    sizes = {"guide_size": (480, 360), "infrared_size": (480, 360), "scale": 1}
    simulation = infrasharp.simulate(3, **sizes, disparities=(2, 24), surfaces=6)
    truth = simulation.infrared
    infrared, rig = downsample_area(truth, (90, 120)), simulation.rig.resized(infrared=(120, 90))
    result = infrasharp.upsample(infrared, simulation.guide, rig=rig, view="infrared")["sharp"]
    unguided = infrasharp.upsample(infrared, scale=SCALE)["sharp"]
    assert compute_psnr(result, truth) > compute_psnr(unguided, truth) + 1


def test_failed_registration_gives_unguided_result(distorted):
    with pytest.warns(infrasharp.RegistrationWarning):
        result = infrasharp.upsample(distorted[1], data.coffee(), view="infrared")
    assert result.attrs["registration"] == "failed"
    expected = infrasharp.upsample(distorted[1], scale=SCALE)["sharp"]
    np.testing.assert_array_equal(result["sharp"], expected)


def test_failed_registration_is_not_stretched_to_guide(distorted):
    with pytest.warns(infrasharp.RegistrationWarning):
        result = infrasharp.upsample(distorted[1], data.coffee())
    height, width = result["sharp"].shape
    assert height * SHAPE[1] == width * SHAPE[0]


@pytest.mark.parametrize(("axis", "flip"), [(1, "left to right"), (0, "top to bottom")])
def test_mirrored_infrared_is_named(distorted, axis, flip):
    with pytest.raises(infrasharp.RegistrationError, match=f"mirror image.*{flip}"):
        infrasharp.upsample(np.flip(distorted[1], axis), distorted[2], strict=True)


def test_noisy_copies_of_one_pair_all_register(distorted):
    _, infrared, guide = distorted
    rng = np.random.default_rng(0)
    for _ in range(10):
        noisy = infrared + rng.normal(0, 0.03, infrared.shape)
        scene = stages.align(infrasharp.open_scene(noisy, guide))
        assert scene.attrs["registration"] == "estimated"


@pytest.mark.parametrize("method", [name for name in infrasharp.METHODS if "gad" not in name])
def test_every_method_runs_in_infrared_view(pair, method):
    result = infrasharp.upsample(*pair, view="infrared", scale=3, method=method, align=False)
    assert result["sharp"].shape == (96, 120)
    assert np.isfinite(result["sharp"]).all()
    assert result.attrs["method"] == method


def test_stack_shares_one_warped_guide(distorted, distorted_result):
    _, infrared, guide = distorted
    stack = xr.DataArray([infrared, 5 - 2 * infrared], dims=("time", "y", "x"))
    result = infrasharp.upsample(stack, guide, view="infrared")
    assert result["guide_weight"].dims == ("y", "x")
    assert compute_psnr(result["sharp"][0], distorted_result["sharp"].values) > 45
    np.testing.assert_allclose(result["sharp"][1], 5 - 2 * result["sharp"][0], atol=5e-3)


def test_stage_chain_matches_upsample(distorted, distorted_result):
    scene = (
        infrasharp.open_scene(*distorted[1:])
        .pipe(stages.repair)
        .pipe(stages.align)
        .pipe(stages.estimate_disparity)
        .pipe(stages.estimate_flow)
        .pipe(stages.warp_guide)
        .pipe(stages.fit_sensor)
        .pipe(stages.extract_features)
        .pipe(stages.build_graph)
        .pipe(stages.solve)
        .pipe(stages.blend_unguided)
    )
    np.testing.assert_array_equal(scene["sharp"], distorted_result["sharp"])


def test_previous_result_serves_as_rig(distorted, distorted_result):
    truth, infrared, guide = distorted
    result = infrasharp.upsample(infrared, guide, rig=distorted_result, view="infrared")
    assert result.attrs["registration"] == "rig"
    assert result.attrs["rig"] == distorted_result.attrs["rig"]
    unguided = infrasharp.upsample(infrared, scale=SCALE)["sharp"]
    assert compute_psnr(result["sharp"], truth) > compute_psnr(unguided, truth) + 3


def test_use_guide_false_ignores_guide(pair):
    result = infrasharp.upsample(*pair, use_guide=False)
    np.testing.assert_array_equal(result["sharp"], infrasharp.upsample(pair[0], scale=4)["sharp"])


def test_unknown_view_is_rejected(pair):
    with pytest.raises(infrasharp.InputError, match="view"):
        infrasharp.upsample(*pair, view="thermal")
