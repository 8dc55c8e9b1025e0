import numpy as np
import pytest
from helpers import compute_psnr
from scipy import ndimage
from skimage import data

import infrasharp
from infrasharp import stages, upsample
from infrasharp.stages import Flag
from infrasharp.stages.numerics.sensor import downsample_area

CLEAN_FRAME = (
    5000
    + 8 * ndimage.gaussian_filter(downsample_area(data.camera(), (128, 128)), 0.8)
    + np.random.default_rng(0).normal(0, 3, (128, 128))
)
ISOLATED_OFFSETS = np.zeros(128)
ISOLATED_OFFSETS[[20, 77]] = 300, -200
PATTERN_OFFSETS = np.random.default_rng(1).normal(0, 40, 128)

parametrize_orientation = pytest.mark.parametrize(
    "orient", [np.asarray, np.transpose], ids=["columns", "rows"]
)


def create_room_frame():
    return np.random.default_rng(0).normal(20, 0.05, (60, 80)).astype(np.float32)


def repair_frame(frame, guide=None, **options):
    """Return the `repaired` and `sensor_flags` arrays."""
    scene = stages.repair(infrasharp.open_scene(frame, guide), **options)
    return scene["repaired"].values, scene["sensor_flags"].values


@pytest.mark.parametrize(
    "load_image", [data.camera, data.brick, data.text, data.coins, data.checkerboard, data.moon]
)
@pytest.mark.parametrize("scale", [2, 8])
def test_repair_preserves_clean_frame(load_image, scale):
    image = load_image()
    frame = downsample_area(image, [size // scale for size in image.shape])
    repaired, flags = repair_frame(frame, image, replace_suspects=True)
    np.testing.assert_array_equal(repaired, frame)
    assert not (flags & Flag.DEAD).any()


def test_repair_distinguishes_dead_pixels_from_blurred_hot_spots():
    hot_spots = np.zeros_like(CLEAN_FRAME)
    hot_spots[30, 100] = hot_spots[100, 15:17] = 6000
    expected = CLEAN_FRAME + ndimage.gaussian_filter(hot_spots, 0.45)
    frame = expected.astype(np.uint16)
    frame[[0, 20, 50, 70, 90, 90], [0, 20, 64, 100, 40, 41]] = 0
    frame[[10, 110], [60, 110]] = 16383
    dead = np.isin(frame, (0, 16383))
    repaired, flags = repair_frame(frame)
    np.testing.assert_array_equal(flags == Flag.DEAD, dead)
    np.testing.assert_array_equal(repaired[~dead], frame[~dead])
    assert np.abs(repaired - expected)[dead].max() < 150


def test_repair_preserves_outlier_visible_in_guide():
    truth = ndimage.zoom(CLEAN_FRAME[:32, :32], 4, order=1)
    truth[60:64, 60:64] += 3000
    frame = downsample_area(truth, (32, 32))
    _, unguided_flags = repair_frame(frame)
    _, guided_flags = repair_frame(frame, truth)
    assert unguided_flags[15, 15] == Flag.SUSPECT
    assert not guided_flags.any()


@parametrize_orientation
def test_replace_suspects_corrects_and_flags_isolated_stripes(orient):
    repaired, flags = repair_frame(orient(CLEAN_FRAME + ISOLATED_OFFSETS), replace_suspects=True)
    assert np.abs(orient(repaired) - CLEAN_FRAME).max() < 25
    assert np.flatnonzero((orient(flags) == Flag.DEAD).all(axis=0)).tolist() == [20, 77]


@parametrize_orientation
def test_replace_suspects_reduces_fixed_pattern_noise(orient):
    repaired, _ = repair_frame(orient(CLEAN_FRAME + PATTERN_OFFSETS), replace_suspects=True)
    assert np.std(orient(repaired) - CLEAN_FRAME) < 0.6 * PATTERN_OFFSETS.std()


@parametrize_orientation
@pytest.mark.parametrize(
    "offsets", [ISOLATED_OFFSETS, PATTERN_OFFSETS], ids=["isolated", "pattern"]
)
def test_repair_preserves_stripes_visible_in_guide(orient, offsets):
    frame = orient(CLEAN_FRAME + offsets).astype(np.float32)
    repaired, _ = repair_frame(
        frame, frame.repeat(2, axis=0).repeat(2, axis=1), replace_suspects=True
    )
    np.testing.assert_array_equal(repaired, frame)


def test_repair_applies_dark_and_flat_frames():
    rng = np.random.default_rng(2)
    dark = rng.uniform(100, 900, CLEAN_FRAME.shape)
    gain = rng.uniform(0.8, 1.2, CLEAN_FRAME.shape)
    gain[5, 5] = 0.01
    repaired, flags = repair_frame(dark + gain * CLEAN_FRAME, dark=dark, flat=dark + 7000 * gain)
    assert np.argwhere(flags).tolist() == [[5, 5]]
    np.testing.assert_allclose(repaired, np.median(gain) * CLEAN_FRAME, atol=30)


def test_repair_rejects_dark_frame_with_wrong_shape():
    with pytest.raises(infrasharp.InputError, match="dark frame has shape"):
        repair_frame(CLEAN_FRAME, dark=np.zeros((127, 128)))


def test_upsample_flags_saturated_pixels(pair):
    infrared, guide = pair
    scene = upsample(np.minimum(infrared, 0.8), guide, method="linear")
    np.testing.assert_array_equal(scene["flags"][::8, ::8] == Flag.SATURATED, infrared >= 0.8)


def test_upsample_repairs_pixels_stuck_at_one_value(photo):
    truth, guide = photo
    infrared = downsample_area(truth, (64, 80))
    corrupted = infrared.copy()
    corrupted[5::13, 7::17] = 9
    clean_psnr = compute_psnr(upsample(infrared, guide)["sharp"], truth)
    assert compute_psnr(upsample(corrupted, guide)["sharp"], truth) > clean_psnr - 1


@parametrize_orientation
@pytest.mark.parametrize(
    "offsets", [ISOLATED_OFFSETS, PATTERN_OFFSETS], ids=["isolated", "pattern"]
)
def test_stripes_of_one_frame_are_kept_and_flagged(orient, offsets):
    frame = orient(CLEAN_FRAME + offsets).astype(np.float32)
    repaired, flags = repair_frame(frame)
    np.testing.assert_array_equal(repaired, frame)
    assert np.unique(flags).tolist() == [0, Flag.SUSPECT]


@pytest.mark.parametrize("units", [None, "degC"])
@pytest.mark.parametrize("value", [90, -15])
def test_outlier_of_one_frame_is_kept_and_flagged(units, value):
    frame = create_room_frame()
    frame[30, 40] = value
    scene = stages.repair(infrasharp.open_scene(frame, units=units))
    np.testing.assert_array_equal(scene["repaired"], frame)
    np.testing.assert_array_equal(scene["sensor_flags"], Flag.SUSPECT * (frame == value))


def test_replace_suspects_replaces_outlier():
    frame = create_room_frame()
    frame[30, 40] = 90
    scene = upsample(frame, scale=2, method="bicubic", repair="replace", units="degC")
    assert scene["sharp"].max() < 20.5
    assert (scene["flags"][60:62, 80:82] == Flag.DEAD).all()


def test_pipe_is_kept_and_flagged_on_output_grid():
    frame = create_room_frame()
    frame[30] += 15
    scene = upsample(frame, scale=4, units="degC")
    assert scene["sharp"][120:124].mean() == pytest.approx(35, abs=1)
    assert np.flatnonzero((scene["flags"] == Flag.SUSPECT).all("x")).tolist() == [
        120,
        121,
        122,
        123,
    ]


@pytest.mark.parametrize("sigma", [0.25, 0.3, 0.45])
def test_blurred_spot_is_kept(sigma):
    spot = np.zeros_like(CLEAN_FRAME)
    spot[30, 100] = 1537
    frame = (CLEAN_FRAME + ndimage.gaussian_filter(spot, sigma)).astype(np.uint16)
    np.testing.assert_array_equal(repair_frame(frame)[0], frame)


@pytest.mark.parametrize("has_guide", [False, True])
def test_result_with_kept_suspects_exceeds_bicubic(photo, has_guide):
    truth = 0.5 * ndimage.gaussian_filter(photo[0], 1)
    truth[120:124] += 0.6
    truth[40:44, 280:284] += 2
    inputs = {"guide": photo[1], "align": False} if has_guide else {"scale": 4}
    infrared = downsample_area(truth, (64, 80))
    scene = upsample(infrared, **inputs)
    bicubic = upsample(infrared, **inputs, method="bicubic", repair=False)
    assert scene["flags"][41, 281] == Flag.SUSPECT
    assert compute_psnr(scene["sharp"], truth) > compute_psnr(bicubic["sharp"], truth)


def test_real_window_frame_exceeds_bicubic(shared):
    truth = infrasharp.read(shared / "data/test/unregistered/e8_0102_ir.png").values
    infrared = downsample_area(truth, [size // 4 for size in truth.shape])
    bicubic = upsample(infrared, scale=4, method="bicubic", repair=False)["sharp"]
    assert compute_psnr(upsample(infrared, scale=4)["sharp"], truth) > compute_psnr(bicubic, truth)


def test_suspect_flag_survives_warp(simulation):
    infrared = np.array(simulation.infrared, np.float32)
    infrared[48, 64] += 10 * np.ptp(infrared)
    scene = infrasharp.open_scene(infrared, simulation.guide)
    scene = infrasharp.register(scene, rig=simulation.rig, disparity=simulation.disparity)
    assert (scene["flags"] == Flag.SUSPECT).any()


@pytest.mark.parametrize("value", [0, 4095, 65535])
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("index", [np.s_[30, 100], np.s_[:, 100], np.s_[30]])
def test_pixels_at_rail_are_replaced(value, dtype, index):
    expected = np.rint(1000 + CLEAN_FRAME / 20)
    frame = expected.astype(dtype)
    frame[index] = value
    repaired, flags = repair_frame(frame)
    np.testing.assert_array_equal(flags, Flag.DEAD * (frame == value))
    np.testing.assert_allclose(repaired, expected, atol=20)


@pytest.mark.parametrize("index", [np.s_[30, 40], np.s_[30]])
def test_maximum_of_normalised_frame_is_kept(index):
    frame = create_room_frame()
    frame[index] = 35
    frame = np.rint(255 * (frame - frame.min()) / np.ptp(frame)).astype(np.uint8)
    np.testing.assert_array_equal(repair_frame(frame)[0], frame)


@pytest.mark.parametrize("name", ["dark", "flat"])
def test_outlier_is_replaced_only_if_calibration_frame_has_it(name):
    calibration_frame = np.random.default_rng(3).normal(500, 0.5, CLEAN_FRAME.shape)
    calibration_frame[10, 60] += 100
    frame = CLEAN_FRAME.copy()
    frame[[10, 30], [60, 100]] += 3000
    _, flags = repair_frame(frame, **{name: calibration_frame})
    assert flags[[10, 30], [60, 100]].tolist() == [Flag.DEAD, Flag.SUSPECT]


def test_stripe_is_subtracted_only_if_dark_frame_has_it():
    dark = np.random.default_rng(3).normal(500, 0.5, CLEAN_FRAME.shape)
    dark[:, 20] += 100
    repaired, _ = repair_frame(CLEAN_FRAME + ISOLATED_OFFSETS + 500, dark=dark)
    np.testing.assert_allclose((repaired - CLEAN_FRAME).mean(axis=0)[[20, 77]], [0, -200], atol=25)


def test_pixel_stuck_at_dark_level_is_replaced():
    dark = np.random.default_rng(2).uniform(100, 900, CLEAN_FRAME.shape)
    frame = dark + CLEAN_FRAME
    frame[30, 100] = dark[30, 100]
    _, flags = repair_frame(frame, dark=dark)
    assert np.argwhere(flags == Flag.DEAD).tolist() == [[30, 100]]


@pytest.mark.parametrize("value", [0, 16383, 1e9, np.nan])
def test_zero_weight_samples_do_not_affect_repair(value):
    weight = np.random.default_rng(4).random(CLEAN_FRAME.shape) > 0.02
    frame = np.minimum(CLEAN_FRAME + ISOLATED_OFFSETS, 6800)
    frame[30, 100] = 3000
    flat = np.random.default_rng(5).normal(1000, 0.1, frame.shape)
    expected = stages.repair(infrasharp.open_scene(frame, weight=weight), flat=flat)
    scene = infrasharp.open_scene(np.where(weight, frame, value), weight=weight)
    actual = stages.repair(scene, flat=np.where(weight, flat, value))
    for name in ("repaired", "repaired_weight", "sensor_flags"):
        np.testing.assert_array_equal(actual[name], expected[name])


def test_dark_file_is_converted_with_gain_of_infrared(tmp_path):
    np.save(tmp_path / "frame.npy", np.full((16, 16), 4180, np.uint16))
    np.save(tmp_path / "dark.npy", np.full((16, 16), 1000, np.uint16))
    infrared = infrasharp.read(tmp_path / "frame.npy", gain=0.01)
    scene = upsample(infrared, scale=2, method="bicubic", dark=tmp_path / "dark.npy")
    np.testing.assert_allclose(scene["sharp"], 31.8, rtol=1e-5)


def test_dark_corrected_kelvin_differences_are_upsampled_linearly(pair):
    options = {"scale": 2, "method": "subpixel"}
    actual = upsample(300 + 20 * pair[0], units="K", dark=np.full((32, 40), 295), **options)
    np.testing.assert_allclose(
        actual["sharp"], upsample(5 + 20 * pair[0], **options)["sharp"], 1e-3
    )
