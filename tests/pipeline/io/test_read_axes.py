"""Dimension names and frame selection."""

from unittest.mock import Mock

import numpy as np
import pytest
import tifffile

from infrasharp import InputError, read
from infrasharp.io.axes import assign_axis_names
from infrasharp.io.lazy import create_lazy_array

STACK = np.random.default_rng(0).uniform(200, 360, (3, 6, 8)).astype(np.float32)


@pytest.fixture
def tiff_path(tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", STACK, photometric="minisblack")
    return tmp_path / "stack.tif"


@pytest.fixture
def npy_path(tmp_path):
    np.save(tmp_path / "cube.npy", STACK)
    return tmp_path / "cube.npy"


def test_tiff_pages_become_time_axis(tiff_path):
    assert read(tiff_path).dims == ("time", "y", "x")


def test_frame_selects_one_page(tiff_path):
    np.testing.assert_array_equal(read(tiff_path, frame=2), STACK[2])


def test_frame_out_of_range_is_rejected(tiff_path):
    with pytest.raises(InputError, match=r"frame=3 .* from 0 to 2"):
        read(tiff_path, frame=3)


def test_ambiguous_axes_are_rejected(npy_path):
    with pytest.raises(InputError, match="band,y,x"):
        read(npy_path)


def test_axes_name_stored_dimensions(npy_path):
    assert read(npy_path, axes="band,y,x").dims == ("band", "y", "x")


def test_axes_do_not_load_lazy_array():
    read_slice = Mock(side_effect=STACK.__getitem__)
    stack = create_lazy_array(STACK.shape, STACK.dtype, read_slice)
    image = assign_axis_names(stack, "the stack", axes="time,x,y")
    read_slice.assert_not_called()
    np.testing.assert_array_equal(image.isel(time=1), STACK[1].T)
