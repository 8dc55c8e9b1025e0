"""Kernels of the bounds. A cell is the rectangle of fine pixels that one sample covers."""

import numpy as np

from infrasharp.stages._utils.compiling import compile_kernel


@compile_kernel
def summarise_cells(
    start: int,
    stop: int,
    row_edges: np.ndarray,
    column_edges: np.ndarray,
    image: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the minimum, mean and maximum of each cell of a (row, column, channel) `image`.

    The channels are summed. An empty cell takes the nearest pixels.
    """
    height, width, channel_count = image.shape
    pixels, low = np.empty(width, np.float32), np.empty(width, np.float32)
    high, total = np.empty(width, np.float32), np.empty(width, np.float32)
    for i in range(start, stop):
        top = min(row_edges[i], height - 1)
        bottom = max(row_edges[i + 1], top + 1)
        for y in range(top, bottom):
            row = image[y].ravel()
            # Constant strides let the two common cases vectorise.
            if channel_count == 1:
                for x in range(width):
                    pixels[x] = row[x]
            elif channel_count == 3:
                for x in range(width):
                    pixels[x] = np.float32(row[3 * x]) + row[3 * x + 1] + row[3 * x + 2]
            else:
                for x in range(width):
                    pixels[x] = image[y, x].sum()
            if y == top:
                for x in range(width):
                    low[x] = high[x] = total[x] = pixels[x]
            else:
                for x in range(width):
                    low[x] = min(low[x], pixels[x])
                    high[x] = max(high[x], pixels[x])
                    total[x] += pixels[x]
        for j in range(out.shape[2]):
            left = min(column_edges[j], width - 1)
            right = max(column_edges[j + 1], left + 1)
            minimum, maximum, cell_total = low[left], high[left], np.float32(0)
            for x in range(np.uint64(left), np.uint64(right)):
                minimum, maximum = min(minimum, low[x]), max(maximum, high[x])
                cell_total += total[x]
            out[0, i, j], out[2, i, j] = minimum, maximum
            out[1, i, j] = cell_total / np.float32((bottom - top) * (right - left))


@compile_kernel
def adjust_cells(
    start: int,
    stop: int,
    cells: np.ndarray,
    row_edges: np.ndarray,
    column_edges: np.ndarray,
    row_positions: np.ndarray,
    column_positions: np.ndarray,
    fields: np.ndarray,
    image: np.ndarray,
    change: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Clip the pixels of `cells[start:stop]`, then move them a fraction of the way to a bound.

    `fields` is (row, column, 3): the lower bound, the upper bound and the signed fraction, which
    are interpolated bilinearly at the positions. `change` accumulates each pixel's change, and
    `sums` receives each cell's total change and total distances to the two bounds.
    """
    last_row, last_column = fields.shape[0] - 1, fields.shape[1] - 1
    for index in range(start, stop):
        i, j = cells[index, 0], cells[index, 1]
        columns = np.uint64(max(j - 1, 0)), np.uint64(j), np.uint64(min(j + 1, last_column))
        total_change = lower_distance = upper_distance = np.float32(0)
        for y in range(np.uint64(row_edges[i]), np.uint64(row_edges[i + 1])):
            v = np.float32(row_positions[y] - i)
            rows = np.uint64(i), np.uint64(max(i - 1, 0) if v < 0 else min(i + 1, last_row))
            lowers = _interpolate_rows(fields, 0, rows, columns, abs(v))
            uppers = _interpolate_rows(fields, 1, rows, columns, abs(v))
            fractions = _interpolate_rows(fields, 2, rows, columns, abs(v))
            for x in range(np.uint64(column_edges[j]), np.uint64(column_edges[j + 1])):
                u = np.float32(column_positions[x] - j)
                lower, upper = _interpolate_columns(lowers, u), _interpolate_columns(uppers, u)
                fraction = _interpolate_columns(fractions, u)
                value = min(max(image[y, x], lower), upper)
                value += fraction * (upper - value if fraction > 0 else value - lower)
                value = max(value, lower)  # rounding must not cross a bound of exactly 0
                change[y, x] += value - image[y, x]
                image[y, x] = value
                total_change += change[y, x]
                lower_distance += value - lower
                upper_distance += upper - value
        sums[0, i, j], sums[1, i, j], sums[2, i, j] = total_change, lower_distance, upper_distance


@compile_kernel
def _interpolate_rows(
    fields: np.ndarray, field: int, rows: tuple, columns: tuple, v: np.float32
) -> tuple:
    """Return one of `fields` at three `columns`, the fraction `v` of the way between two `rows`."""
    (near, far), (left, centre, right) = rows, columns
    near_weight = np.float32(1) - v
    return (
        near_weight * fields[near, left, field] + v * fields[far, left, field],
        near_weight * fields[near, centre, field] + v * fields[far, centre, field],
        near_weight * fields[near, right, field] + v * fields[far, right, field],
    )


@compile_kernel
def _interpolate_columns(values: tuple, u: np.float32) -> np.float32:
    """Interpolate three consecutive `values` linearly at the offset `u` from the middle one."""
    left, centre, right = values
    return (np.float32(1) - abs(u)) * centre + abs(u) * (left if u < 0 else right)


@compile_kernel
def filter_maximum(
    start: int, stop: int, image: np.ndarray, radius: int, sign: np.float32, out: np.ndarray
) -> None:
    """Write the maximum over square windows of `radius`, or the minimum if `sign` is -1."""
    height, width = image.shape
    padded = np.empty(width + 2 * radius, np.float32)
    interior = padded[radius : radius + width]
    for i in range(start, stop):
        for j in range(width):
            interior[j] = sign * image[i, j]
        for y in range(max(i - radius, 0), min(i + radius + 1, height)):
            row = image[y]
            for j in range(width):
                interior[j] = max(interior[j], sign * row[j])
        padded[:radius] = interior[0]
        padded[radius + width :] = interior[-1]
        result = out[i]
        for j in range(width):
            result[j] = padded[j]
        for offset in range(1, 2 * radius + 1):
            shifted = padded[offset:]
            for j in range(width):
                result[j] = max(result[j], shifted[j])
        for j in range(width):
            result[j] *= sign
