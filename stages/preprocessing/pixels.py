"""Detection of single pixels that differ from their neighbours more than the optics allow."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

# Each candidate is compared with the outer ring of a 5x5 window centred on it.
_WINDOW_RADIUS = 2
_RING = np.ones((5, 5), bool)
_RING[1:4, 1:4] = False
# The rows and columns, in that window, of the four pixels that share an edge with the centre.
_ADJACENT_ROWS = [1, 2, 2, 3]
_ADJACENT_COLUMNS = [2, 1, 3, 2]

# A candidate lies outside the range of its 8 neighbours by a multiple of that range plus a multiple
# of the frame's median range, or of its quantisation step if that range is 0. The first multiple is
# lower for a value outside the scene's range.
_LOCAL_RANGE_FACTOR = 5
_OUT_OF_RANGE_LOCAL_RANGE_FACTOR = 2
_MEDIAN_RANGE_FACTOR = 3
# A value is outside the scene's range if it exceeds it by this fraction of that range.
_SCENE_RANGE_MARGIN = 0.5
# The median range is computed from about this many pixels along each axis.
_MEDIAN_SAMPLE_COUNT = 64

# A candidate is optically blurred if its halo exceeds both this fraction of its amplitude and this
# many standard deviations of the ring.
_MIN_HALO_FRACTION = 0.02
_MIN_HALO_STDS = 1.5
# It is visible in the guide if its contrast there exceeds the sum of these multiples of the
# standard deviations of the ring and of the whole guide.
_GUIDE_RING_STDS = 2.5
_GUIDE_GLOBAL_STDS = 0.1

# If this many outliers equal the frame's minimum or maximum, then clusters of that value, up to
# this many pixels, are outliers too.
_MIN_STUCK_PIXEL_COUNT = 3
_MAX_STUCK_CLUSTER_SIZE = 4


def detect_outlier_pixels(
    frame: np.ndarray,
    valid: np.ndarray,
    get_guide: Callable[[], np.ndarray],
    get_step: Callable[[], float],
) -> np.ndarray:
    """Return the mask of isolated outliers that have no optical blur and are absent from the guide.

    `get_guide` returns a grey guide with the shape of `frame`, and `get_step` the quantisation
    step. Each is called only if needed.
    """
    padded = np.pad(frame, _WINDOW_RADIUS, "reflect")
    candidates = valid & _detect_outliers(frame, padded[1:-1, 1:-1], valid, get_step)
    outliers = np.zeros(frame.shape, bool)
    if not candidates.any():
        return outliers
    is_blurred = _has_optical_blur(_extract_windows(padded, candidates))
    outliers[candidates] = ~is_blurred & ~_is_visible_in_guide(get_guide(), candidates)

    for extreme in (frame.min(), frame.max()):
        is_extreme = valid & (frame == extreme)
        if np.sum(outliers & is_extreme) >= _MIN_STUCK_PIXEL_COUNT:
            labels, _ = ndimage.label(is_extreme, structure=np.ones((3, 3)))
            cluster_sizes = np.bincount(labels.ravel())
            outliers |= (cluster_sizes <= _MAX_STUCK_CLUSTER_SIZE)[labels] & is_extreme
    return outliers


def _detect_outliers(
    frame: np.ndarray, padded: np.ndarray, valid: np.ndarray, get_step: Callable[[], float]
) -> np.ndarray:
    """Return the mask of pixels far outside their neighbours' range; `padded` has a border of 1."""
    local_min = _reduce_neighbours(padded, np.minimum)
    local_max = _reduce_neighbours(padded, np.maximum)
    local_range = local_max - local_min
    excess = np.maximum(frame - local_max, local_min - frame)

    # These extremes ignore isolated outliers.
    scene_min, scene_max = local_max.min(), local_min.max()
    scene_excess = np.maximum(frame - scene_max, scene_min - frame)
    is_out_of_range = scene_excess > _SCENE_RANGE_MARGIN * abs(scene_max - scene_min)

    row_stride = max(frame.shape[0] // _MEDIAN_SAMPLE_COUNT, 1)
    column_stride = max(frame.shape[1] // _MEDIAN_SAMPLE_COUNT, 1)
    sampled_ranges = local_range[::row_stride, ::column_stride][
        valid[::row_stride, ::column_stride]
    ]
    median_range = (sampled_ranges.size and np.median(sampled_ranges)) or get_step()
    factor = np.where(is_out_of_range, _OUT_OF_RANGE_LOCAL_RANGE_FACTOR, _LOCAL_RANGE_FACTOR)
    return excess > factor * local_range + _MEDIAN_RANGE_FACTOR * median_range


def _reduce_neighbours(padded: np.ndarray, operation: np.ufunc) -> np.ndarray:
    """Reduce the 8 neighbours of each interior pixel of `padded` with the binary `operation`."""
    left_and_right = operation(padded[:, :-2], padded[:, 2:])
    row_triples = operation(left_and_right, padded[:, 1:-1])
    return operation(operation(row_triples[:-2], row_triples[2:]), left_and_right[1:-1])


def _extract_windows(padded: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the (count, 5, 5) windows centred on the pixels of `mask`."""
    return np.lib.stride_tricks.sliding_window_view(padded, _RING.shape)[np.nonzero(mask)]


def _has_optical_blur(windows: np.ndarray) -> np.ndarray:
    """Return whether the centre of each window spreads into its four adjacent pixels."""
    ring = windows[:, _RING]
    background = np.median(ring, axis=1)
    amplitude = windows[:, _WINDOW_RADIUS, _WINDOW_RADIUS] - background
    adjacent_mean = windows[:, _ADJACENT_ROWS, _ADJACENT_COLUMNS].mean(axis=1)
    halo = (adjacent_mean - background) * np.sign(amplitude)
    min_halo = np.maximum(_MIN_HALO_FRACTION * np.abs(amplitude), _MIN_HALO_STDS * ring.std(axis=1))
    return halo > min_halo


def _is_visible_in_guide(guide: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return whether each pixel of the mask `candidates` is an outlier in `guide` too."""
    windows = _extract_windows(np.pad(guide, _WINDOW_RADIUS, "reflect"), candidates)
    ring = windows[:, _RING]
    contrast = np.abs(windows[:, _WINDOW_RADIUS, _WINDOW_RADIUS] - np.median(ring, axis=1))
    return contrast > _GUIDE_RING_STDS * ring.std(axis=1) + _GUIDE_GLOBAL_STDS * guide.std()
