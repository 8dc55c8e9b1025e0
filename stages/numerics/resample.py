"""Interpolation of images at arbitrary positions, and nearest-neighbour resizing."""

from collections.abc import Callable, Sequence

import numpy as np

from infrasharp.stages._utils.threads import parallelise_rows

from ._resample_numba import evaluate_cubic_spline, interpolate_bilinear
from .banded import Banded, Separable, build_sampling_matrix

# The impulse response of the cubic B-spline prefilter is proportional to pole^|offset|.
_SPLINE_POLE = 3**0.5 - 2
_SPLINE_PREFILTER_RADIUS_PIXELS = 7


def sample_bilinear(planes: np.ndarray, column: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Interpolate each plane at 2-D arrays of finite positions, which are clamped to the image."""
    return _sample_planes(interpolate_bilinear, planes, column, row)


def sample_spline(planes: np.ndarray, column: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Interpolate like `sample_bilinear` with a cubic spline, which attenuates detail less."""
    height, width = planes.shape[1:]
    prefilter = Separable(_build_spline_prefilter(height), _build_spline_prefilter(width))
    return _sample_planes(evaluate_cubic_spline, prefilter(planes), column, row)


def _build_spline_prefilter(size: int) -> Banded:
    """Build the filter that converts `size` values to cubic B-spline coefficients."""
    return build_sampling_matrix(
        np.arange(size),
        lambda offset: _SPLINE_POLE ** np.abs(offset),
        _SPLINE_PREFILTER_RADIUS_PIXELS,
        size,
    )


def _sample_planes(
    kernel: Callable[..., None], planes: np.ndarray, column: np.ndarray, row: np.ndarray
) -> np.ndarray:
    """Run an interpolation kernel on contiguous float32 arrays."""
    planes = np.ascontiguousarray(planes, np.float32)
    column = np.ascontiguousarray(column, np.float32)
    row = np.ascontiguousarray(row, np.float32)
    out = np.empty((len(planes), *row.shape), np.float32)
    parallelise_rows(kernel, len(row), out.size, planes, column, row, out)
    return out


def resize_nearest(image: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Resize a 2-D `image` to `shape`, with the same extent, by nearest-neighbour sampling."""
    input_height, input_width = image.shape
    height, width = shape
    rows = _compute_nearest_indices(input_height, height)
    columns = _compute_nearest_indices(input_width, width)
    return image.take(columns, axis=1).take(rows, axis=0)


def _compute_nearest_indices(input_count: int, output_count: int) -> np.ndarray:
    """Return the index of the input pixel that contains the centre of each output pixel."""
    return ((np.arange(output_count) + 0.5) * input_count / output_count).astype(np.intp)
