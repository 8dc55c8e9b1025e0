import numpy as np
import pytest
import xarray as xr

from infrasharp import open_scene, stages
from infrasharp.stages.dataset.stacks import share_across_frames

FRAME = np.arange(16.0).reshape(4, 4)


@pytest.fixture(scope="module")
def repaired_stack():
    """Three frames: valid, entirely NaN, and the first with its contrast inverted."""
    frames = np.stack([FRAME, np.full_like(FRAME, np.nan), 100 - 2 * FRAME])
    return stages.repair(open_scene(xr.DataArray(frames, dims=("time", "y", "x"))))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("repaired", np.nan), ("repaired_weight", 0), ("sensor_flags", stages.Flag.NO_DATA.value)],
)
def test_map_over_frames_fills_empty_frame(repaired_stack, name, expected):
    np.testing.assert_array_equal(repaired_stack[name].isel(time=1), expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("repaired", (FRAME - FRAME.mean()) / FRAME.std()),
        ("repaired_weight", 1),
        ("sensor_flags", 0),
    ],
)
def test_share_across_frames_applies_declared_reduction(repaired_stack, name, expected):
    reduce_stack = share_across_frames(outputs=(name,))(lambda frame: frame)
    np.testing.assert_allclose(reduce_stack(repaired_stack)[name], expected, atol=1e-6)
