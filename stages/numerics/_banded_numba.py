"""Kernels that multiply images by a banded matrix along one axis.

`first` and `taps` are the fields of `Banded`. Each kernel writes rows `start` to `stop` of `out`.
"""

import numpy as np

from infrasharp.stages._utils.compiling import compile_kernel

# Image rows that `multiply_horizontally` processes together, as the lanes of a SIMD vector.
_LANE_COUNT = 32


@compile_kernel
def multiply_vertically(
    start: int, stop: int, first: np.ndarray, taps: np.ndarray, source: np.ndarray, out: np.ndarray
) -> None:
    """Compute out[p] = matrix @ source[p] for each plane p of a (plane, row, column) stack."""
    width, tap_count = out.shape[2], taps.shape[1]
    for plane in range(len(out)):
        for i in range(start, stop):
            row, top = out[plane, i], first[i]
            row[:] = 0
            # Unrolled by four, so that cubic interpolation takes a single pass.
            for k in range(0, tap_count - 3, 4):
                row0, row1 = source[plane, top + k], source[plane, top + k + 1]
                row2, row3 = source[plane, top + k + 2], source[plane, top + k + 3]
                tap0, tap1, tap2, tap3 = taps[i, k], taps[i, k + 1], taps[i, k + 2], taps[i, k + 3]
                for j in range(width):
                    row[j] += tap0 * row0[j] + tap1 * row1[j] + tap2 * row2[j] + tap3 * row3[j]
            for k in range(tap_count - tap_count % 4, tap_count):
                row0, tap0 = source[plane, top + k], taps[i, k]
                for j in range(width):
                    row[j] += tap0 * row0[j]


@compile_kernel
def multiply_horizontally(
    start: int, stop: int, first: np.ndarray, taps: np.ndarray, source: np.ndarray, out: np.ndarray
) -> None:
    """Compute out = source @ matrix.T through transposed buffers, so that the loop vectorises."""
    source_buffer = np.zeros((source.shape[1], _LANE_COUNT), out.dtype)
    out_buffer = np.empty((out.shape[1], _LANE_COUNT), out.dtype)
    for top in range(start, stop, _LANE_COUNT):
        height = min(_LANE_COUNT, stop - top)
        for lane in range(height):
            row = source[top + lane]
            for j in range(len(row)):
                source_buffer[j, lane] = row[j]
        for j in range(len(out_buffer)):
            left = np.uint64(first[j])
            for lane in range(_LANE_COUNT):
                out_buffer[j, lane] = 0
            for k in range(taps.shape[1]):
                tap, column = taps[j, k], source_buffer[left + np.uint64(k)]
                for lane in range(len(column)):
                    out_buffer[j, lane] += tap * column[lane]
        for lane in range(height):
            row = out[top + lane]
            for j in range(len(row)):
                row[j] = out_buffer[j, lane]


@compile_kernel
def filter_horizontally(
    start: int,
    stop: int,
    left: int,
    right: int,
    first: np.ndarray,
    taps: np.ndarray,
    source: np.ndarray,
    out: np.ndarray,
) -> None:
    """Compute out = source @ matrix.T without transposing; `first[left:right]` is consecutive."""
    width, tap_count = taps.shape
    interior_taps = np.empty((tap_count, right - left), taps.dtype)
    for j in range(left, right):
        for k in range(tap_count):
            interior_taps[k, j - left] = taps[j, k]
    for i in range(start, stop):
        interior = out[i, left:right]
        interior[:] = 0
        for k in range(tap_count):
            shifted, tap = source[i, first[left] + k :], interior_taps[k]
            for j in range(len(interior)):
                interior[j] += tap[j] * shifted[j]
        for border in (range(left), range(right, width)):
            for j in border:
                total = out.dtype.type(0)
                for k in range(tap_count):
                    total += taps[j, k] * source[i, first[j] + k]
                out[i, j] = total
