"""Kernels that turn label probabilities into a disparity whose edges follow the guide."""

import numpy as np

from infrasharp.stages._utils.compiling import compile_kernel

# In labels: the half-width of the window around the median. It spans one infrared pixel.
_READOUT_RADIUS = 2
# In squared coarse pixels: bounds the spatial weight of a sample at zero distance.
_SQUARED_DISTANCE_FLOOR = np.float32(0.7)


@compile_kernel
def compute_subpixel_labels(
    probability: np.ndarray, mean_label: np.ndarray, confidence: np.ndarray
) -> None:
    """Write the mean label and the total probability within `_READOUT_RADIUS` of the median.

    `probability` is (label, row, column).
    """
    label_count, height, width = probability.shape
    for i in range(height):
        for j in range(width):
            distribution = probability[:, i, j]
            median, cumulative = 0, np.float32(0)
            while median < label_count - 1 and cumulative + distribution[median] < 0.5:
                cumulative += distribution[median]
                median += 1
            first_label = max(median - _READOUT_RADIUS, 0)
            stop_label = min(median + _READOUT_RADIUS + 1, label_count)
            mass = moment = np.float32(0)
            for k in range(first_label, stop_label):
                mass += distribution[k]
                moment += k * distribution[k]
            mean_label[i, j], confidence[i, j] = moment / mass, min(mass, 1)


@compile_kernel
def refine_discontinuities(
    start: int,
    stop: int,
    disparity: np.ndarray,
    confidence: np.ndarray,
    coarse_guide: np.ndarray,
    fine_guide: np.ndarray,
    min_jump: float,
    channel_weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Overwrite `out` by a joint bilateral weighted median where 3x3 samples span over `min_jump`.

    Each fine pixel gets the weighted mean of the samples within `min_jump / 2` of that median.
    `start` and `stop` are rows of the coarse `disparity`.
    """
    height, width = disparity.shape
    fine_height, fine_width = out.shape
    values, weights = np.empty(9, np.float32), np.empty(9, np.float32)
    rows, columns = np.empty(9, np.int64), np.empty(9, np.int64)
    for row in range(start, stop):
        for column in range(width):
            for k in range(9):
                rows[k] = min(max(row + k // 3 - 1, 0), height - 1)
                columns[k] = min(max(column + k % 3 - 1, 0), width - 1)
                values[k] = disparity[rows[k], columns[k]]
            if values.max() - values.min() <= min_jump:
                continue
            order = np.argsort(values)
            values, rows, columns = values[order], rows[order], columns[order]

            top = (row * fine_height + height // 2) // height
            bottom = ((row + 1) * fine_height + height // 2) // height
            left = (column * fine_width + width // 2) // width
            right = ((column + 1) * fine_width + width // 2) // width
            for i in range(top, bottom):
                y = np.float32((i + 0.5) * height / fine_height - 0.5)
                for j in range(left, right):
                    x = np.float32((j + 0.5) * width / fine_width - 0.5)
                    total_weight = np.float32(0)
                    for k in range(9):
                        guide_distance = np.float32(0)
                        for channel in range(len(fine_guide)):
                            difference = (
                                np.float32(fine_guide[channel, i, j])
                                - coarse_guide[channel, rows[k], columns[k]]
                            )
                            guide_distance += channel_weights[channel] * difference * difference
                        squared_distance = (
                            _SQUARED_DISTANCE_FLOOR
                            + (np.float32(rows[k]) - y) ** 2
                            + (np.float32(columns[k]) - x) ** 2
                        )
                        weights[k] = confidence[rows[k], columns[k]] / (
                            (np.float32(1) + guide_distance) * squared_distance * squared_distance
                        )
                        total_weight += weights[k]

                    median, cumulative = 0, weights[0]
                    while median < 8 and cumulative + cumulative < total_weight:
                        median += 1
                        cumulative += weights[median]
                    mass = moment = np.float32(0)
                    for k in range(9):
                        if abs(values[k] - values[median]) <= min_jump / 2:
                            mass += weights[k]
                            moment += weights[k] * values[k]
                    out[i, j] = moment / mass
