"""Fixed-size crops for the visual comparison of methods."""

import numpy as np
from scipy import ndimage

CROP_SIDE_PIXELS = 96


def select_crop_window(truth: np.ndarray) -> tuple[slice, slice]:
    """Return the window with the highest edge density in `truth`, independent of any method."""
    edge_strength = np.nan_to_num(np.hypot(*np.gradient(truth))) ** 0.5
    edge_density = ndimage.uniform_filter(edge_strength, CROP_SIDE_PIXELS, mode="constant")
    row, column = np.unravel_index(edge_density.argmax(), edge_density.shape)
    height, width = truth.shape
    return _centre_slice(int(row), height), _centre_slice(int(column), width)


def _centre_slice(centre: int, axis_length: int) -> slice:
    """Return a crop's slice around `centre`, shifted to lie within the axis where possible."""
    max_start = max(axis_length - CROP_SIDE_PIXELS, 0)
    start = int(np.clip(centre - CROP_SIDE_PIXELS // 2, 0, max_start))
    return slice(start, start + CROP_SIDE_PIXELS)


def extract_crop(image: np.ndarray, window: tuple[slice, slice]) -> np.ndarray:
    """Return `image[window]` as float32, padded with NaN to the full crop size."""
    crop = image[window].astype(np.float32)
    padding = [(0, CROP_SIDE_PIXELS - length) for length in crop.shape]
    return np.pad(crop, padding, constant_values=np.nan)
