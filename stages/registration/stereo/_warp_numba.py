"""Kernels that project a guide grid onto the sensor. Positions must be finite."""

import numpy as np

from infrasharp.stages._utils.compiling import compile_kernel

# Substitutes for a NaN position, in sensor pixels.
OFF_SENSOR_POSITION = -9
# The initial value of a z-buffer: behind every surface.
EMPTY_Z_BUFFER = -1e30


@compile_kernel
def detect_occlusions(
    column: np.ndarray,
    row: np.ndarray,
    signed_disparity: np.ndarray,
    min_gap: float,
    z_buffer: np.ndarray,
) -> np.ndarray:
    """Return the mask of pixels that project more than `min_gap` behind another pixel.

    `signed_disparity` grows towards the cameras. `column` and `row` are positions in `z_buffer`,
    which must be filled with `EMPTY_Z_BUFFER`.
    """
    height, width = z_buffer.shape
    # Writing a 2x2 footprint leaves no holes in a stretched surface.
    for i in range(len(row)):
        for j in range(row.shape[1]):
            x, y, z = column[i, j], row[i, j], signed_disparity[i, j]
            if 0 <= x < width - 1 and 0 <= y < height - 1:
                left, top = int(x), int(y)
                for corner in range(4):
                    cell = top + corner // 2, left + corner % 2
                    z_buffer[cell] = max(z_buffer[cell], z)
    # Reading the minimum of the footprint undoes that dilation.
    occluded = np.zeros(column.shape, np.bool_)
    for i in range(len(row)):
        for j in range(row.shape[1]):
            x, y, z = column[i, j], row[i, j], signed_disparity[i, j]
            if 0 <= x < width - 1 and 0 <= y < height - 1:
                left, top = int(x), int(y)
                front = min(
                    z_buffer[top, left],
                    z_buffer[top, left + 1],
                    z_buffer[top + 1, left],
                    z_buffer[top + 1, left + 1],
                )
                occluded[i, j] = front > z + min_gap
    return occluded


@compile_kernel
def splat_pixels(
    column: np.ndarray,
    row: np.ndarray,
    pixel_size: float,
    area: np.ndarray,
    planes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each pixel, a square of `pixel_size` sensor pixels, to the sensor pixels it overlaps.

    `out` is (row, column, plane), with a border of one pixel and a last plane for the total area.
    """
    for i in range(len(row)):
        for j in range(row.shape[1]):
            if area[i, j] == 0:
                continue
            x, y = column[i, j] + 1, row[i, j] + 1
            left, top = int(x), int(y)
            right_fraction = min(max((x - left - 0.5) / pixel_size + 0.5, 0), 1)
            lower_fraction = min(max((y - top - 0.5) / pixel_size + 0.5, 0), 1)
            for corner in range(4):
                overlap = (
                    area[i, j]
                    * (right_fraction if corner % 2 else 1 - right_fraction)
                    * (lower_fraction if corner // 2 else 1 - lower_fraction)
                )
                if overlap > 0:
                    sums = out[top + corner // 2, left + corner % 2]
                    for plane in range(len(planes)):
                        sums[plane] += overlap * planes[plane, i, j]
                    sums[-1] += overlap
