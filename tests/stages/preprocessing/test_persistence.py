import numpy as np
import pytest
import xarray as xr
from scipy import ndimage
from skimage import data

from infrasharp import open_scene, stages
from infrasharp.stages import Flag

WORLD = 5000 + 8 * ndimage.gaussian_filter(data.astronaut()[::2, ::2, 0].astype(float), 1.2)
SIZE = 96
DEFECTS = np.zeros((SIZE, SIZE))
DEFECTS[:, 20], DEFECTS[30, 60] = 900, 6000
DEFECTS[70] -= 700


def record_frames(corners):
    frames = np.stack([WORLD[row : row + SIZE, column : column + SIZE] for row, column in corners])
    return frames + np.random.default_rng(0).normal(0, 3, frames.shape)


def record_pan(row_step, column_step, frame_count=6):
    return record_frames([(i * row_step, i * column_step) for i in range(frame_count)])


def repair_stack(frames, dims=("time", "y", "x"), **options):
    return stages.repair(open_scene(xr.DataArray(frames, dims=dims)), **options)


@pytest.mark.parametrize(("step", "frame_count"), [(5, 2), (3, 6), (1, 40)])
def test_defects_that_persist_under_motion_are_corrected(step, frame_count):
    expected = record_pan(step, step, frame_count)
    scene = repair_stack(expected + DEFECTS)
    assert (scene["sensor_flags"] == Flag.DEAD * (DEFECTS != 0)).all()
    replaced = repair_stack(expected + DEFECTS, replace_suspects=True)
    assert np.std(scene["repaired"] - expected) <= np.std(replaced["repaired"] - expected)


def test_fixed_pattern_that_persists_under_motion_is_reduced():
    offsets = np.random.default_rng(1).normal(0, 100, SIZE)
    expected = record_pan(2, 3)
    assert np.std(repair_stack(expected + offsets)["repaired"] - expected) < 0.6 * offsets.std()


def test_features_before_stationary_camera_are_kept():
    frames = record_pan(0, 0) + DEFECTS
    for index, frame in enumerate(frames):
        frame[35:65, 25 + 6 * index : 50 + 6 * index] += 2000
        frame *= 1 + 0.1 * index
    scene = repair_stack(frames)
    np.testing.assert_array_equal(scene["repaired"], frames.astype(np.float32))


def test_line_along_direction_of_motion_is_kept():
    flags = repair_stack(record_pan(0, 3) + DEFECTS)["sensor_flags"].values
    assert (flags[:, 70, 30:] == Flag.SUSPECT).all()
    assert (flags[:, :70, 20] == Flag.DEAD).all()


def test_feature_that_moves_with_scene_is_kept():
    frames = record_frames([(0, 0)] * 5 + [(5, 5)])
    frames[:5, 30, 60] += 6000
    frames[5, 25, 55] += 6000
    np.testing.assert_array_equal(repair_stack(frames)["repaired"], frames.astype(np.float32))


def test_bands_have_separate_defects():
    frames = record_pan(3, 3)
    scene = repair_stack(np.stack([frames, frames + DEFECTS], axis=1), ("time", "band", "y", "x"))
    assert (scene["sensor_flags"].values[:, :, 30, 60] == [0, Flag.DEAD]).all()
    assert set(scene.data_vars) == {"infrared", "repaired", "repaired_weight", "sensor_flags"}
