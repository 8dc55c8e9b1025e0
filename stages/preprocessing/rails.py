"""Rail values: the ends of a sensor's digital range, which a stuck pixel reports."""

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.attributes import GAIN_OFFSET, PLANCK_B

# The maxima of 8, 10, 12, 14, 15 and 16 bits, and of 12 and 14 bits left-aligned in 16.
_FULL_SCALE_COUNTS = (255, 1023, 4095, 16383, 32767, 65520, 65532, 65535)
# The minima of unsigned and of signed 16-bit integers.
_MINIMUM_COUNTS = (0, -32768)
# The rounding error of a count that is recovered from a float32 value.
_COUNT_TOLERANCE = 0.01
# Any other extreme of a frame is a rail if this many outliers equal it exactly.
_MIN_IDENTICAL_OUTLIER_COUNT = 8


def is_full_scale(scene: xr.Dataset, values: np.ndarray) -> bool:
    """Return whether `values` are integer counts whose maximum is the top of a digital range."""
    return _matches_count(scene, values.max(), _FULL_SCALE_COUNTS) and np.allclose(
        counts := _convert_to_counts(scene, values), np.rint(counts), 0, _COUNT_TOLERANCE
    )


def find_rail_pixels(
    scene: xr.Dataset, values: np.ndarray, valid: np.ndarray, outliers: np.ndarray
) -> np.ndarray:
    """Return the mask of `valid` pixels whose value as read is a rail."""
    if PLANCK_B.is_set(scene):
        # A clipped temperature is a measurement, and `open_scene` has excluded impossible ones.
        return np.zeros_like(valid)

    valid_values = values[valid]
    minimum, maximum = valid_values.min(), valid_values.max()
    is_lower_rail = _matches_count(scene, minimum, _MINIMUM_COUNTS)
    is_upper_rail = is_full_scale(scene, valid_values)
    is_normalised = is_lower_rail and (is_upper_rail or maximum == 1)
    at_minimum, at_maximum = valid & (values == minimum), valid & (values == maximum)
    at_rail = np.zeros_like(valid)
    for at_extreme, at_opposite, is_rail in (
        (at_minimum, at_maximum, is_lower_rail),
        (at_maximum, at_minimum, is_upper_rail),
    ):
        outlier_count = np.count_nonzero(at_extreme & outliers)
        # Min-max normalisation maps a scene's own two extremes to the rails.
        is_scene_extreme = (
            is_normalised and outlier_count <= 1 and not (at_opposite & outliers).any()
        )
        is_repeated = outlier_count >= _MIN_IDENTICAL_OUTLIER_COUNT
        if is_repeated or (is_rail and not is_scene_extreme):
            at_rail |= at_extreme
    return at_rail


def _matches_count(scene: xr.Dataset, value: np.ndarray, counts: tuple[int, ...]) -> bool:
    """Return whether `value` was read from one of `counts`."""
    # A nonzero tolerance for unscaled values would match any small value with the count 0.
    tolerance = _COUNT_TOLERANCE if GAIN_OFFSET.is_set(scene) else 0
    return bool((np.abs(_convert_to_counts(scene, value) - counts) <= tolerance).any())


def _convert_to_counts(scene: xr.Dataset, values: np.ndarray) -> np.ndarray:
    """Invert the gain and offset that `read` applied."""
    gain, offset = GAIN_OFFSET.get(scene, (1, 0))
    return (values - np.float64(offset)) / gain
