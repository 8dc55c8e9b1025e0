"""The quantisation step of a frame, below which a difference is rounding and not a feature."""

import numpy as np

# A noise-free frame has only the differences of its features. The step is therefore at most the
# larger of this value (1 for integers) and this fraction of the frame's largest magnitude.
_MAX_ABSOLUTE_STEP = 0.1
_MAX_RELATIVE_STEP = 0.02


def compute_adjacent_differences(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the absolute differences of all horizontally or vertically adjacent `valid` pixels."""
    masked = np.where(valid, values, np.float32("nan"))
    differences = np.concatenate([np.diff(masked, axis=axis).ravel() for axis in (0, 1)])
    return np.abs(differences[np.isfinite(differences)])


def estimate_quantisation_step(values: np.ndarray, valid: np.ndarray) -> float:
    """Return the smallest nonzero difference of adjacent `valid` pixels, within the limit above."""
    magnitude = np.abs(values[valid], dtype=np.float64).max(initial=0)
    absolute_limit = _MAX_ABSOLUTE_STEP if values.dtype.kind == "f" else 1
    limit = max(absolute_limit, _MAX_RELATIVE_STEP * magnitude)
    differences = compute_adjacent_differences(values, valid)
    return float(differences[differences > 0].min(initial=limit))
