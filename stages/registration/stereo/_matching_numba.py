"""Kernels on the cost volume, indexed (row `i`, column `j`, label `k`).

Constants are float32 because a Python float would promote the inner loops to float64.
"""

import numpy as np

from infrasharp.stages._utils.compiling import compile_kernel

from .channels import CUE_COUNT, FIRST_CUE_CHANNEL, LEVEL_COMPRESSION, SliceChannel

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_EPSILON = np.float32(1e-9)
_INFINITE_COST = np.float32(1e9)

# The cost of a label without a valid sensor pixel, and the truncation of all other costs.
_NO_DATA_COST = np.float32(0.6)
_MAX_COST = np.float32(0.68)
# Added to each window's variance, in squared standard deviations of the image.
_VARIANCE_FLOOR = np.float32(1.5e-4)
# Added to 1 - |ZNCC| under the cost's square root.
_DISSIMILARITY_FLOOR = np.float32(0.02)
# The cost of the largest possible difference between the two windows' contrasts.
_CONTRAST_MISMATCH_COST = np.float32(0.07)
# The window standard deviation at which a contrast cue is 0.5.
_CONTRAST_MIDPOINT = np.float32(0.1)

# The penalty for a difference of two labels, as a multiple of that for one.
_DOUBLE_STEP_FACTOR = np.float32(2.5)
# Each of the four sweeps includes the matching cost; their sum must include it once.
_OVERCOUNTED_FRACTION = np.float32(0.75)
# In labels: costs this close to the minimum belong to the same mode.
_MODE_RADIUS = 2

# Scales of the network's input channels.
_SIMILARITY_GAIN = np.float32(4)
_SCORE_GAIN = np.float32(2)
_AGGREGATED_COST_SCALE = np.float32(0.5)
# In infrared pixels: the offset at which `SliceChannel.DISPARITY_OFFSET` is 0.5.
_OFFSET_MIDPOINT = np.float32(2)

# Indices on the first axis of `edge_weights`, and of a row of matched samples.
_HORIZONTAL, _VERTICAL = 0, 1
_WEIGHT, _GUIDE, _INFRARED = 0, 1, 2
# Indices on the last axis of `cues`.
_ZNCC_CUE = SliceChannel.ZNCC - FIRST_CUE_CHANNEL
_GUIDE_Z_SCORE_CUE = SliceChannel.GUIDE_Z_SCORE - FIRST_CUE_CHANNEL
_INFRARED_Z_SCORE_CUE = SliceChannel.INFRARED_Z_SCORE - FIRST_CUE_CHANNEL
_INFRARED_CONTRAST_CUE = SliceChannel.INFRARED_CONTRAST - FIRST_CUE_CHANNEL
_INFRARED_WEIGHT_CUE = SliceChannel.INFRARED_WEIGHT - FIRST_CUE_CHANNEL
_GUIDE_CONTRAST_CUE = SliceChannel.GUIDE_CONTRAST - FIRST_CUE_CHANNEL
_INFRARED_LEVEL_CUE = SliceChannel.INFRARED_LEVEL - FIRST_CUE_CHANNEL


@compile_kernel
def _project_sample(curves: np.ndarray, i: int, j: int, disparity: float) -> tuple[float, float]:
    """Return the sensor (column, row) of sample (i, j) from its quadratic epipolar curve."""
    c, d = curves[i, j], disparity
    return c[0] + d * (c[1] + d * c[2]), c[3] + d * (c[4] + d * c[5])


@compile_kernel
def _gather_row_samples(
    i: int,
    curves: np.ndarray,
    labels: np.ndarray,
    infrared_and_weight: np.ndarray,
    guide_means: np.ndarray,
    inverse_jacobian: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each label of row `i`, gather the nearest sensor pixel and the guide's mean over it.

    Shifting the guide instead of interpolating the infrared gives both the same aliasing.
    `guide_means` ends with one row and column of padding; `out` has one column at each side.
    """
    height, width = curves.shape[:2]
    sensor_height, sensor_width = infrared_and_weight.shape[:2]
    centre_y = np.float32((i + 0.5) * (len(guide_means) - 1) / height - 0.5)
    max_y = np.float32(len(guide_means) - 1.001)
    max_x = np.float32(guide_means.shape[1] - 1.001)
    for j in range(width):
        centre_x = np.float32((j + 0.5) * (guide_means.shape[1] - 1) / width - 0.5)
        for k in range(len(labels)):
            column, row = _project_sample(curves, i, j, labels[k])
            nearest_column, nearest_row = np.floor(column + _HALF), np.floor(row + _HALF)
            weight = guide = infrared = _ZERO
            if 0 <= nearest_column < sensor_width and 0 <= nearest_row < sensor_height:
                infrared, weight = infrared_and_weight[
                    np.uint32(nearest_row), np.uint32(nearest_column)
                ]
                # Interpolate the guide bilinearly at the centre of that sensor pixel.
                dx, dy = nearest_column - column, nearest_row - row
                x = centre_x + inverse_jacobian[0, 0] * dx + inverse_jacobian[0, 1] * dy
                x = min(max(x, _ZERO), max_x)
                y = centre_y + inverse_jacobian[1, 0] * dx + inverse_jacobian[1, 1] * dy
                y = min(max(y, _ZERO), max_y)
                x0, y0 = np.uint32(x), np.uint32(y)
                x1, y1 = x0 + np.uint32(1), y0 + np.uint32(1)
                fx, fy = x - np.float32(x0), y - np.float32(y0)
                top = guide_means[y0, x0] * (_ONE - fx) + guide_means[y0, x1] * fx
                bottom = guide_means[y1, x0] * (_ONE - fx) + guide_means[y1, x1] * fx
                guide = top + fy * (bottom - top)
            out[_WEIGHT, j + 1, k] = weight
            out[_GUIDE, j + 1, k] = guide
            out[_INFRARED, j + 1, k] = infrared


@compile_kernel
def compute_zncc_cost(
    start: int,
    stop: int,
    curves: np.ndarray,
    labels: np.ndarray,
    infrared_and_weight: np.ndarray,
    guide_means: np.ndarray,
    inverse_jacobian: np.ndarray,
    support_weights: np.ndarray,
    cost: np.ndarray,
    cues: np.ndarray,
) -> None:
    """Fill rows `start:stop` of `cost` and `cues` from the weighted ZNCC in 3x3 windows.

    ZNCC is the zero-mean normalised cross-correlation of the guide `a` and the infrared `b`, with
    sensor weights `w`. `cues` is (row, column, label pair, cue), in the order of `SliceChannel`.
    """
    height, width, label_count = cost.shape
    ring_buffer = np.zeros((3, 3, width + 2, label_count), np.float32)
    sums = np.empty((6, label_count), np.float32)
    sum_w, sum_a, sum_b = sums[0], sums[1], sums[2]
    sum_aa, sum_bb, sum_ab = sums[3], sums[4], sums[5]
    # The window statistics overwrite the sums from which they are computed.
    inverse_w, mean_a, mean_b = sum_w, sum_a, sum_b
    std_a, std_b, zncc = sum_aa, sum_bb, sum_ab
    for next_i in range(start - 1, stop + 1):
        samples = ring_buffer[next_i % 3]
        if 0 <= next_i < height:
            _gather_row_samples(
                next_i, curves, labels, infrared_and_weight, guide_means, inverse_jacobian, samples
            )
        else:
            samples[:] = 0
        i = next_i - 1
        if i < start:
            continue
        for j in range(width):
            sums[:] = 0
            for tap in range(9):
                samples, column = ring_buffer[(i + tap // 3 - 1) % 3], j + tap % 3
                support = support_weights[tap, i, j]
                w = samples[_WEIGHT, column]
                a = samples[_GUIDE, column]
                b = samples[_INFRARED, column]
                for k in range(label_count):
                    sum_w[k] += support * w[k]
                    sum_a[k] += support * w[k] * a[k]
                    sum_b[k] += support * w[k] * b[k]
                for k in range(label_count):
                    sum_aa[k] += support * w[k] * a[k] * a[k]
                    sum_bb[k] += support * w[k] * b[k] * b[k]
                    sum_ab[k] += support * w[k] * a[k] * b[k]

            for k in range(label_count):
                inverse_w[k] = _ONE / (sum_w[k] + _EPSILON)
                mean_a[k] = sum_a[k] * inverse_w[k]
                mean_b[k] = sum_b[k] * inverse_w[k]
            for k in range(label_count):
                variance_a = sum_aa[k] * inverse_w[k] - mean_a[k] * mean_a[k]
                std_a[k] = np.sqrt(max(variance_a, _ZERO) + _VARIANCE_FLOOR)
                variance_b = sum_bb[k] * inverse_w[k] - mean_b[k] * mean_b[k]
                std_b[k] = np.sqrt(max(variance_b, _ZERO) + _VARIANCE_FLOOR)
                covariance = sum_ab[k] * inverse_w[k] - mean_a[k] * mean_b[k]
                zncc[k] = covariance / (std_a[k] * std_b[k])

            w = ring_buffer[i % 3, _WEIGHT, j + 1]
            a = ring_buffer[i % 3, _GUIDE, j + 1]
            b = ring_buffer[i % 3, _INFRARED, j + 1]
            sample_cost, cue = cost[i, j], cues[i, j]
            for k in range(label_count):
                # Contrast may invert between bands. The second term matches two uniform windows.
                similarity = abs(zncc[k]) + _VARIANCE_FLOOR / (std_a[k] * std_b[k])
                contrast_mismatch = (std_a[k] - std_b[k]) ** 2 / (std_a[k] ** 2 + std_b[k] ** 2)
                raw_cost = (
                    np.sqrt(max(_ONE - similarity, _ZERO) + _DISSIMILARITY_FLOOR)
                    + _CONTRAST_MISMATCH_COST * contrast_mismatch
                )
                sample_cost[k] = _NO_DATA_COST + w[k] * (min(raw_cost, _MAX_COST) - _NO_DATA_COST)

            for pair in range(label_count // 2):
                k = 2 * pair
                cue[pair, _ZNCC_CUE] = w[k] * (zncc[k] + zncc[k + 1]) / 2
                cue[pair, _GUIDE_Z_SCORE_CUE] = w[k] * (a[k] - mean_a[k]) / std_a[k]
                cue[pair, _INFRARED_Z_SCORE_CUE] = w[k] * (b[k] - mean_b[k]) / std_b[k]
                cue[pair, _INFRARED_CONTRAST_CUE] = (
                    w[k] * std_b[k] / (std_b[k] + _CONTRAST_MIDPOINT)
                )
                cue[pair, _INFRARED_WEIGHT_CUE] = w[k]
                cue[pair, _GUIDE_CONTRAST_CUE] = w[k] * std_a[k] / (std_a[k] + _CONTRAST_MIDPOINT)
                cue[pair, _INFRARED_LEVEL_CUE] = (
                    w[k] * b[k] / (_ONE + np.float32(LEVEL_COMPRESSION) * abs(b[k]))
                )


@compile_kernel
def _add_message(
    path_cost: np.ndarray, step_penalty: float, jump_penalty: float, out: np.ndarray
) -> None:
    """Add half of one predecessor's min-sum message to `out`.

    `path_cost` has a minimum of zero and two labels of padding at each end.
    """
    # One tuple assignment: separate ones make the aggregation up to 25 % slower.
    two_below, one_below, same, one_above, two_above = (
        path_cost[:-4],
        path_cost[1:-3],
        path_cost[2:-2],
        path_cost[3:-1],
        path_cost[4:],
    )
    double_step_penalty = step_penalty * _DOUBLE_STEP_FACTOR
    for k in range(len(out)):
        same_or_jump = min(same[k], jump_penalty)
        one_step = min(one_below[k], one_above[k]) + step_penalty
        two_steps = min(two_below[k], two_above[k]) + double_step_penalty
        out[k] += _HALF * min(same_or_jump, min(one_step, two_steps))


@compile_kernel
def aggregate_semi_globally(
    cost: np.ndarray,
    edge_weights: np.ndarray,
    step_penalty: float,
    jump_penalty: float,
    row_step: int,
    out: np.ndarray,
) -> None:
    """Add the path costs of two diagonal sweeps, downward (`row_step` 1) or upward (-1), to `out`.

    Each sample averages the messages of its row and column predecessors, as in the MGM of Facciolo
    et al. `edge_weights`, (2, row, column), scales the penalties to the right and lower neighbour.
    """
    height, width, label_count = cost.shape
    path_costs = np.full((2, width, label_count + 4), _INFINITE_COST)
    for row_count in range(height):
        i = row_count if row_step > 0 else height - 1 - row_count
        for sweep in range(2):
            column_step = 1 - 2 * sweep
            # Holds this row's path costs up to column j, and the previous row's from there on.
            scanline = path_costs[sweep]
            total = np.empty(label_count, np.float32)
            for column_count in range(width):
                j = column_count if column_step > 0 else width - 1 - column_count
                sample_cost, aggregated = cost[i, j], out[i, j]
                for k in range(label_count):
                    total[k] = sample_cost[k]
                if row_count > 0:
                    edge_weight = edge_weights[_VERTICAL, min(i, i - row_step), j]
                    _add_message(
                        scanline[j],
                        np.float32(step_penalty) * np.sqrt(edge_weight),
                        np.float32(jump_penalty) * edge_weight,
                        total,
                    )
                if column_count > 0:
                    edge_weight = edge_weights[_HORIZONTAL, i, min(j, j - column_step)]
                    _add_message(
                        scanline[j - column_step],
                        np.float32(step_penalty) * np.sqrt(edge_weight),
                        np.float32(jump_penalty) * edge_weight,
                        total,
                    )
                # Non-negative floats order like their bits, and an integer minimum vectorises.
                bits, min_bits = total.view(np.int32), np.int32(2**31 - 1)
                for k in range(label_count):
                    min_bits = min(min_bits, bits[k])
                min_total, path_cost = np.int32(min_bits).view(np.float32), scanline[j, 2:]
                for k in range(label_count):
                    path_cost[k] = total[k] - min_total
                    aggregated[k] += path_cost[k] - _OVERCOUNTED_FRACTION * sample_cost[k]


@compile_kernel
def select_best_labels(
    start: int,
    stop: int,
    aggregated_cost: np.ndarray,
    upward_cost: np.ndarray,
    best_label: np.ndarray,
    margin: np.ndarray,
) -> None:
    """Add `upward_cost` to `aggregated_cost`, shift its minimum to zero, and take its argmin.

    `margin` receives the lowest cost more than `_MODE_RADIUS` labels from `best_label`.
    """
    for i in range(start, stop):
        for j in range(aggregated_cost.shape[1]):
            total, upward = aggregated_cost[i, j], upward_cost[i, j]
            best = 0
            for k in range(len(total)):
                total[k] += upward[k]
                best = k if total[k] < total[best] else best
            min_total, runner_up = total[best], _INFINITE_COST
            for k in range(len(total)):
                total[k] -= min_total
                runner_up = min(runner_up, total[k]) if abs(k - best) > _MODE_RADIUS else runner_up
            best_label[i, j], margin[i, j] = best, runner_up


@compile_kernel
def project_best_matches(
    curves: np.ndarray,
    disparity: np.ndarray,
    score: np.ndarray,
    sensor_disparity: np.ndarray,
    sensor_score: np.ndarray,
) -> None:
    """Give each sensor pixel the disparity and score of the best sample that projects to it."""
    sensor_height, sensor_width = sensor_score.shape
    for i in range(len(disparity)):
        for j in range(disparity.shape[1]):
            x, y = _project_sample(curves, i, j, disparity[i, j])
            column, row = int(np.floor(x + 0.5)), int(np.floor(y + 0.5))
            is_on_sensor = 0 <= column < sensor_width and 0 <= row < sensor_height
            if is_on_sensor and score[i, j] > sensor_score[row, column]:
                sensor_score[row, column] = score[i, j]
                sensor_disparity[row, column] = disparity[i, j]


@compile_kernel
def fill_slices(
    start: int,
    stop: int,
    curves: np.ndarray,
    labels: np.ndarray,
    cost: np.ndarray,
    cues: np.ndarray,
    aggregated_cost: np.ndarray,
    initial_disparity: np.ndarray,
    sensor_disparity: np.ndarray,
    sensor_score: np.ndarray,
    disparity_scale: float,
    out: np.ndarray,
) -> None:
    """Write rows `start:stop` to the zero-filled `out`, (label pair, `SliceChannel`, row, column).

    `disparity_scale` converts disparity to infrared pixels, positive towards the cameras.
    """
    scale = np.float32(disparity_scale)
    sensor_height, sensor_width = sensor_disparity.shape
    for i in range(start, stop):
        for pair in range(len(out)):
            k, channels = 2 * pair, out[pair, :, i - start]
            for j in range(cost.shape[1]):
                for parity in range(2):
                    channels[SliceChannel.SIMILARITY_EVEN.value + parity, j] = _SIMILARITY_GAIN * (
                        _NO_DATA_COST - cost[i, j, k + parity]
                    )
                    channels[SliceChannel.AGGREGATED_SIMILARITY_EVEN.value + parity, j] = (
                        _SCORE_GAIN
                        / (_ONE + _AGGREGATED_COST_SCALE * aggregated_cost[i, j, k + parity])
                    )
                for cue in range(CUE_COUNT):
                    channels[FIRST_CUE_CHANNEL + cue, j] = cues[i, j, pair, cue]
                offset = scale * (labels[k] - initial_disparity[i, j])
                compressed_offset = offset / (abs(offset) + _OFFSET_MIDPOINT)
                channels[SliceChannel.DISPARITY_OFFSET.value, j] = compressed_offset

                x, y = _project_sample(curves, i, j, labels[k])
                column, row = np.floor(x + _HALF), np.floor(y + _HALF)
                if 0 <= column < sensor_width and 0 <= row < sensor_height:
                    pixel = np.uint32(row), np.uint32(column)
                    score = _SCORE_GAIN * sensor_score[pixel]
                    offset = scale * (labels[k] - sensor_disparity[pixel])
                    # Each rises from 0 to 1 between one and two infrared pixels of offset.
                    behind = min(max(-offset - _ONE, _ZERO), _ONE)
                    in_front = min(max(offset - _ONE, _ZERO), _ONE)
                    channels[SliceChannel.OCCLUDED.value, j] = score * behind
                    channels[SliceChannel.OCCLUDING.value, j] = score * in_front
