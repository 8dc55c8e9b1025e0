"""Estimation of column stripes: fixed-pattern offsets that are constant along a sensor column."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

# Frames with fewer rows or columns than this are not analysed.
_MIN_FRAME_SIZE = 24
# A first pass over about this many rows rejects frames without stripes cheaply.
_SCREENING_ROW_COUNT = 48
# A stripe must have the same offset in this many horizontal segments of the frame.
_SEGMENT_COUNT = 4
# The width, in columns, of the median filter that removes the scene from a column profile.
_BACKGROUND_FILTER_WIDTH = 9
# The interquartile range of the difference of two independent standard normal variables.
_DIFFERENCE_IQR_PER_STD = 1.9
# The standard deviation of the difference of two rounding errors, which bounds the noise below.
_ROUNDING_STD_PER_STEP = 0.41

# An offset is significant above this many standard deviations of the pixel noise.
_MIN_OFFSET_NOISE_STDS = 3
# An isolated stripe also exceeds these multiples of its standard deviation over the segments and of
# the adjacent columns' offsets. The optics would blur a line in the scene into those columns.
_MIN_ISOLATED_SEGMENT_STDS = 4
_MIN_ISOLATED_ADJACENT_RATIO = 5

# A frame has a fixed pattern if this percentile of the offsets' magnitudes exceeds these multiples
# of the median standard deviation over the segments and of the pixel noise.
_PATTERN_PERCENTILE = 65
_MIN_PATTERN_SEGMENT_STDS = 1.5
_MIN_PATTERN_NOISE_STDS = 0.5
# Offsets above this multiple of that percentile are not part of the pattern.
_MAX_PATTERN_RATIO = 6

# A line is visible in the guide if its offset there exceeds the sum of these multiples of the
# guide's median offset and of the guide's standard deviation.
_GUIDE_MEDIAN_FACTOR = 5
_GUIDE_GLOBAL_STDS = 0.02
# A pattern belongs to the scene if its cosine similarity with the guide's offsets exceeds this.
_MAX_GUIDE_SIMILARITY = 0.3


class _StripeCandidates(NamedTuple):
    """The offset and classification of each column, and the pixel noise of the frame."""

    offsets: np.ndarray
    is_isolated: np.ndarray
    is_in_pattern: np.ndarray
    noise_std: float


class Stripes(NamedTuple):
    """Each line's offset, or 0; the mask of isolated stripes; and the noise limit of an offset."""

    offsets: np.ndarray
    is_isolated: np.ndarray
    min_significant_offset: float

    @classmethod
    def create_empty(cls, line_count: int) -> Stripes:
        """Return no stripes for `line_count` lines."""
        return cls(np.zeros(line_count, np.float32), np.zeros(line_count, bool), 0)


def detect_column_stripes(
    frame: np.ndarray, get_guide: Callable[[], np.ndarray], get_step: Callable[[], float]
) -> Stripes:
    """Detect column offsets that are constant over the frame's height and absent from the guide.

    `get_guide` returns a grey guide with the shape of `frame`, and `get_step` the quantisation
    step. Each is called only if needed.
    """
    no_stripes = Stripes.create_empty(frame.shape[1])
    if min(frame.shape) < _MIN_FRAME_SIZE:
        return no_stripes
    row_stride = max(len(frame) // _SCREENING_ROW_COUNT, 1)
    screening = _detect_candidates(frame[::row_stride])
    if not (screening.is_isolated.any() or screening.is_in_pattern.any()):
        return no_stripes

    candidates = _detect_candidates(frame)
    guide = get_guide()
    guide_profiles, _ = _compute_column_profiles(guide)
    guide_offsets = guide_profiles.mean(axis=0)
    if candidates.is_in_pattern.any() and _is_correlated(candidates.offsets, guide_offsets):
        return no_stripes

    guide_magnitude = np.abs(guide_offsets)
    threshold = _GUIDE_MEDIAN_FACTOR * np.median(guide_magnitude) + _GUIDE_GLOBAL_STDS * guide.std()
    is_absent_from_guide = ndimage.maximum_filter1d(guide_magnitude, size=3) <= threshold
    is_isolated = candidates.is_isolated & is_absent_from_guide
    offsets = np.where(is_isolated | candidates.is_in_pattern, candidates.offsets, np.float32(0))
    noise_std = max(candidates.noise_std, _ROUNDING_STD_PER_STEP * get_step())
    return Stripes(offsets, is_isolated, _MIN_OFFSET_NOISE_STDS * noise_std)


def _is_correlated(offsets: np.ndarray, guide_offsets: np.ndarray) -> bool:
    """Return whether the absolute cosine similarity exceeds `_MAX_GUIDE_SIMILARITY`."""
    threshold = _MAX_GUIDE_SIMILARITY * np.linalg.norm(offsets) * np.linalg.norm(guide_offsets)
    return bool(abs(offsets @ guide_offsets) > threshold)


def _detect_candidates(frame: np.ndarray) -> _StripeCandidates:
    """Estimate each column's offset, and classify it as an isolated stripe or part of a pattern."""
    profiles, noise_std = _compute_column_profiles(frame)
    offsets = np.median(profiles, axis=0)
    segment_std = profiles.std(axis=0)
    magnitude = np.abs(offsets)

    adjacent_magnitude = np.maximum(np.append(magnitude[1:], 0), np.append(0, magnitude[:-1]))
    is_isolated = (
        (magnitude > _MIN_ISOLATED_SEGMENT_STDS * segment_std)
        & (magnitude > _MIN_OFFSET_NOISE_STDS * noise_std)
        & (magnitude > _MIN_ISOLATED_ADJACENT_RATIO * adjacent_magnitude)
    )

    pattern_magnitude = np.percentile(magnitude, _PATTERN_PERCENTILE)
    has_pattern = (
        pattern_magnitude > _MIN_PATTERN_SEGMENT_STDS * np.median(segment_std)
        and pattern_magnitude > _MIN_PATTERN_NOISE_STDS * noise_std
    )
    is_in_pattern = has_pattern & (magnitude < _MAX_PATTERN_RATIO * pattern_magnitude)
    return _StripeCandidates(offsets, is_isolated, is_in_pattern, noise_std)


def _compute_column_profiles(frame: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the (segment, column) high-pass profiles, and the noise's standard deviation."""
    segment_height = len(frame) // _SEGMENT_COUNT
    differences = np.diff(frame[: segment_height * _SEGMENT_COUNT])
    differences = differences.reshape(_SEGMENT_COUNT, segment_height, frame.shape[1] - 1)
    # One sort gives the median and both quartiles.
    ordered = np.sort(differences, axis=1)
    median = (ordered[:, segment_height // 2] + ordered[:, (segment_height - 1) // 2]) / 2
    interquartile_range = ordered[:, 3 * segment_height // 4] - ordered[:, segment_height // 4]
    noise_std = float(np.median(interquartile_range)) / _DIFFERENCE_IQR_PER_STD

    profiles = np.pad(median.cumsum(axis=1), ((0, 0), (1, 0)))
    # A median filter preserves the scene's steps and ramps, so only narrow lines remain.
    background = ndimage.median_filter(profiles, (1, _BACKGROUND_FILTER_WIDTH), mode="nearest")
    return profiles - background, noise_std
