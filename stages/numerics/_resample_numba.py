"""Kernels that interpolate (plane, row, column) stacks at the positions in `column` and `row`.

Positions are clamped to the image. Each kernel writes rows `start` to `stop` of `out`.
"""

import numpy as np

from infrasharp.stages._utils.compiling import compile_kernel

_CUBIC_TAP_COUNT = 4
_ROW_AXIS = 0
_COLUMN_AXIS = 1


@compile_kernel
def interpolate_bilinear(
    start: int, stop: int, planes: np.ndarray, column: np.ndarray, row: np.ndarray, out: np.ndarray
) -> None:
    """Interpolate each plane bilinearly."""
    height, width = planes.shape[1:]
    for i in range(start, stop):
        for j in range(row.shape[1]):
            x, y = min(max(column[i, j], 0), width - 1), min(max(row[i, j], 0), height - 1)
            x0, y0 = np.uint32(x), np.uint32(y)
            x1, y1 = np.uint32(min(x0 + 1, width - 1)), np.uint32(min(y0 + 1, height - 1))
            x_fraction, y_fraction = np.float32(x - x0), np.float32(y - y0)
            for k in range(len(planes)):
                top = planes[k, y0, x0] + x_fraction * (planes[k, y0, x1] - planes[k, y0, x0])
                bottom = planes[k, y1, x0] + x_fraction * (planes[k, y1, x1] - planes[k, y1, x0])
                out[k, i, j] = top + y_fraction * (bottom - top)


@compile_kernel
def evaluate_cubic_spline(
    start: int, stop: int, planes: np.ndarray, column: np.ndarray, row: np.ndarray, out: np.ndarray
) -> None:
    """Evaluate the cubic B-spline whose coefficients are `planes`."""
    height, width = planes.shape[1:]
    taps = np.empty((2, _CUBIC_TAP_COUNT), np.float32)
    indices = np.empty((2, _CUBIC_TAP_COUNT), np.uint32)
    for i in range(start, stop):
        for j in range(row.shape[1]):
            for axis, (position, size) in enumerate(((row[i, j], height), (column[i, j], width))):
                clamped = min(max(position, 0), size - 1)
                floor = int(clamped)
                for k in range(_CUBIC_TAP_COUNT):
                    distance = abs(clamped - floor + 1 - k)
                    taps[axis, k] = ((2 - distance) ** 3 - 4 * max(1 - distance, 0) ** 3) / 6
                    indices[axis, k] = min(max(floor + k - 1, 0), size - 1)
            for plane in range(len(planes)):
                total = np.float32(0)
                for row_tap in range(_CUBIC_TAP_COUNT):
                    for column_tap in range(_CUBIC_TAP_COUNT):
                        weight = taps[_ROW_AXIS, row_tap] * taps[_COLUMN_AXIS, column_tap]
                        y, x = indices[_ROW_AXIS, row_tap], indices[_COLUMN_AXIS, column_tap]
                        total += weight * planes[plane, y, x]
                out[plane, i, j] = total
