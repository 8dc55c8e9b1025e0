"""Lazy results, and large scenes that are registered from patches."""

from typing import NamedTuple

import dask
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback
from helpers import compute_psnr
from scipy import ndimage
from skimage import data

import infrasharp
from infrasharp import InputError, upsample
from infrasharp.stages import Flag
from infrasharp.stages.numerics.sensor import downsample_area
from infrasharp.workflow import front_end, patches, repairing

RGB = data.astronaut().astype(np.float32)
TRUTH, GUIDE = RGB[..., 0], RGB[..., 1:]


def make_lazy(image, chunk_size):
    dims = ("y", "x", "channel")[: image.ndim]
    return xr.DataArray(image, dims=dims).chunk(y=chunk_size, x=chunk_size)


class ChunkReadRecorder(Callback):
    """Records which chunks of `image` each dask computation reads while it is active."""

    def __init__(self, image):
        super().__init__()
        self.computations = []
        chunks = image.data.map_blocks(self.record_read, meta=image.data._meta, name="recorded")
        self.image = image.copy(data=chunks)

    def _start(self, _graph):
        self.computations.append([])

    def record_read(self, block, block_id=None):
        self.computations[-1].append(block_id)
        return block


class LargeScene(NamedTuple):
    infrared: np.ndarray
    result: xr.Dataset
    recorder: ChunkReadRecorder
    registration_reads: list


def lower_tiling_threshold(monkeypatch):
    monkeypatch.setattr(front_end, "TILING_THRESHOLD_PIXELS", 1000)
    monkeypatch.setattr(patches, "PATCH_SIZE", 48)


@pytest.fixture(scope="module")
def large_scene():
    """A pair above the tiling threshold, whose guide has 4x4 chunks."""
    infrared = downsample_area(ndimage.shift(TRUTH, (0, 1), mode="nearest"), (256, 256))
    infrared[:140, :150] = np.nan
    recorder = ChunkReadRecorder(make_lazy(GUIDE, 128))
    with pytest.MonkeyPatch.context() as monkeypatch, recorder:
        lower_tiling_threshold(monkeypatch)
        result = upsample(make_lazy(infrared, 64), recorder.image)
    return LargeScene(infrared, result, recorder, list(recorder.computations))


@pytest.mark.parametrize(
    ("method", "size"),
    [("graph", 256), ("graph", 134), ("linear", 134), ("bicubic", 67), ("subpixel", 200)],
)
def test_tiled_result_matches_whole_image(method, size):
    infrared = downsample_area(ndimage.shift(TRUTH, (0.6, -1), mode="nearest"), (size, size))
    infrared[30:34, 40:45] = np.nan
    expected = upsample(infrared, GUIDE, method=method)
    tiled = upsample(infrared, make_lazy(GUIDE, 180), method=method)
    assert len(tiled["sharp"].chunks[0]) == 3
    tiled = tiled.compute()
    np.testing.assert_array_equal(tiled["flags"], expected["flags"])
    np.testing.assert_allclose(tiled["sharp"], expected["sharp"], 0, 1e-3 * np.ptp(TRUTH))


def test_untileable_method_returns_lazy_result(pair):
    options = {"method": "guided-filter", "align": False}
    result = upsample(pair[0], make_lazy(pair[1], 128), **options)
    assert dask.is_dask_collection(result["sharp"].data)
    np.testing.assert_array_equal(result["sharp"], upsample(*pair, **options)["sharp"])


def test_large_scene_stays_lazy(large_scene):
    for name in ("infrared", "guide", "sharp"):
        assert dask.is_dask_collection(large_scene.result[name].data)


def test_large_scene_registration_reads_only_patches_of_guide(large_scene):
    reads = [chunks for chunks in large_scene.registration_reads if chunks]
    # One computation for the sensor fit and one per patch, each of which overlaps at most 4 chunks.
    assert 0 < len(reads) <= 1 + len(patches.PATCH_QUANTILES)
    assert max(map(len, reads)) <= 4
    assert len(set().union(*reads)) < 16


def test_large_scene_sensor_shift_is_recovered(large_scene):
    assert large_scene.result.attrs["sensor_shift"][1] == pytest.approx(-1, abs=0.2)


def test_large_scene_corner_reads_only_adjacent_chunks(large_scene):
    with large_scene.recorder as recorder:
        corner = large_scene.result["sharp"][-9:, -9:].values
    assert np.isfinite(corner).all()
    assert len(recorder.computations[-1]) == 4


def test_large_scene_is_saved_tile_by_tile(large_scene, tmp_path):
    infrasharp.save(large_scene.result, tmp_path / "out.tif")
    sharp = infrasharp.read(tmp_path / "out.tif").values
    expected_no_data = np.isnan(large_scene.infrared).repeat(2, 0).repeat(2, 1)
    np.testing.assert_array_equal(np.isnan(sharp), expected_no_data)
    assert compute_psnr(sharp / 255, TRUTH / 255, np.isfinite(sharp)) > 38


def test_unaligned_scene_above_memory_limit_is_rejected(large_scene, monkeypatch):
    lower_tiling_threshold(monkeypatch)
    monkeypatch.setattr(front_end, "MAX_IN_MEMORY_PIXELS", 1000)
    with pytest.raises(InputError, match="aligned or georeferenced"):
        upsample(make_lazy(large_scene.infrared[::-1], 64), make_lazy(GUIDE, 128))


@pytest.mark.parametrize(
    ("options", "message"), [({"depth": TRUTH}, "needs a rig"), ({"keep": True}, "omit keep")]
)
def test_large_scene_rejects_invalid_options(monkeypatch, options, message):
    lower_tiling_threshold(monkeypatch)
    with pytest.raises(InputError, match=message):
        upsample(TRUTH[::2, ::2], make_lazy(GUIDE, 128), **options)


@pytest.mark.parametrize(
    ("repair", "expected_flags"),
    [(True, Flag.DEAD | Flag.SUSPECT | Flag.SATURATED), ("replace", Flag.DEAD | Flag.SATURATED)],
)
def test_large_scene_is_repaired_as_in_memory(monkeypatch, repair, expected_flags):
    infrared = np.minimum(1000 + downsample_area(TRUTH, (128, 128)), 1230)
    infrared[20, 100], infrared[60, 110] = 0, 300
    options = {"method": "bicubic", "align": False, "repair": repair}
    expected = upsample(infrared, GUIDE, **options)
    lower_tiling_threshold(monkeypatch)
    tiled = upsample(make_lazy(infrared, 64), make_lazy(GUIDE, 256), **options).compute()
    assert np.bitwise_or.reduce(tiled["flags"].values, axis=None) == expected_flags
    np.testing.assert_array_equal(tiled["flags"], expected["flags"])
    np.testing.assert_allclose(tiled["sharp"], expected["sharp"], 0, 1e-3 * np.ptp(TRUTH))


def test_saturation_of_lazy_bands_is_flagged_as_in_memory(monkeypatch):
    frame = downsample_area(TRUTH, (128, 128))
    frame[:5, :9] = np.nan
    bands = np.stack([np.minimum(frame, 230.2), np.minimum(frame, 200)])
    infrared = xr.DataArray(bands, dims=("band", "y", "x"))
    options = {"method": "bicubic", "scale": 2, "weight": 1 - np.eye(128)}
    expected = upsample(infrared, **options)["flags"]
    lower_tiling_threshold(monkeypatch)
    monkeypatch.setattr(repairing, "TILING_THRESHOLD_PIXELS", 1000)
    tiled = upsample(infrared.chunk(64), **options)
    assert dask.is_dask_collection(tiled["sensor_flags"].data)
    assert (expected == Flag.SATURATED).any(("y", "x")).all()
    np.testing.assert_array_equal(tiled["flags"], expected)


def test_replacing_suspects_above_size_limit_is_rejected(monkeypatch):
    lower_tiling_threshold(monkeypatch)
    monkeypatch.setattr(repairing, "TILING_THRESHOLD_PIXELS", 1000)
    with pytest.raises(InputError, match='repair="replace" supports'):
        upsample(make_lazy(TRUTH, 128), scale=2, repair="replace")


def test_zero_weight_samples_do_not_affect_patch_selection(monkeypatch):
    lower_tiling_threshold(monkeypatch)
    weight = np.ones_like(TRUTH)
    weight[::7, :200:5] = 0
    expected, actual = (
        patches.select_patches(infrasharp.open_scene(frame, weight=weight, scale=2))
        for frame in (TRUTH, np.where(weight, TRUTH, 1e6))
    )
    assert actual == expected


def test_large_scene_uses_given_disparity(monkeypatch, simulation):
    options = {"rig": simulation.rig, "disparity": simulation.disparity, "method": "bicubic"}
    expected = upsample(simulation.infrared, simulation.guide, **options)
    lower_tiling_threshold(monkeypatch)
    tiled = upsample(simulation.infrared, make_lazy(simulation.guide, 256), **options)
    np.testing.assert_array_equal(tiled["disparity"], expected["disparity"])
    np.testing.assert_allclose(tiled["sharp"], expected["sharp"], 1e-3)
