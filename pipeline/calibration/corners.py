"""Chessboard corner detection in images of any size, range and polarity.

A grid is a (row, column, xy) array of corner positions in pixels.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from infrasharp.stages.errors import import_extra

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601

# The detector's input is stretched between these percentiles, and its longer side is clipped to
# each of these ranges in turn, in pixels.
_STRETCH_PERCENTILES = (0.5, 99.5)
_DETECTOR_LENGTH_RANGES = ((480, 1000), (800, 2000))
_MIN_DETECTOR_LENGTH = 16
_CLAHE_CLIP_LIMIT = 4
_CLAHE_TILE_COUNTS = (6, 6)
# The mean agreement, from 0 to 1, of the differences between adjacent squares with a chessboard.
_MIN_ALTERNATION = 0.7

# The polynomial lattice is cubic from this many corners per side, and otherwise quadratic.
_MIN_CUBIC_CORNER_COUNT = 6
_LATTICE_COORDINATE_SCALE = 5  # squares
_LATTICE_ITERATION_COUNT = 10
_MIN_LATTICE_LOSS_SCALE = 0.01  # pixels

# Subpixel refinement. A corner is an outlier beyond 1 / _OUTLIER_DIVISOR of a square from the
# lattice, and the image is smoothed by 1 / _SMOOTHING_DIVISOR of a square.
_OUTLIER_DIVISOR = 12
_SMOOTHING_DIVISOR = 50
_MIN_SMOOTHING_SIGMA = 0.5  # pixels
_REFINEMENT_ITERATION_COUNT = 6
# Sample positions relative to a corner, in squares: along both halves of an edge, and across it.
_ALONG_EDGE_OFFSETS = np.outer([-1, 1], np.linspace(0.15, 0.6, 12))
_ACROSS_EDGE_OFFSETS = np.linspace(-0.3, 0.3, 49)
# The Gaussian window across an edge has the larger of these standard deviations.
_WINDOW_SIGMA_SQUARES = 0.08
_WINDOW_SIGMA_PIXELS = 1.6


def find_corners(image: np.ndarray, corners: tuple[int, int]) -> np.ndarray | None:
    """Return the grid of inner corners in a (row, column, channel) `image`, or None.

    `corners` is (columns, rows). The ordering is right-handed, but may start at any corner.
    """
    cv2 = import_extra("cv2", "opencv")
    grey = _convert_to_grey(image)
    for detector_input, scale in _generate_detector_inputs(grey):
        is_detected, points = cv2.findChessboardCorners(detector_input, corners)
        if not is_detected:
            is_detected, points = cv2.findChessboardCornersSB(detector_input, corners)
        if not is_detected:
            continue
        grid = (points.reshape(corners[1], corners[0], 2).astype(float) + 0.5) / scale - 0.5
        if not _is_right_handed(grid):
            grid = grid[::-1]
        if _is_chessboard(grey, grid):
            return _refine_corners(grey, grid)
    return None


def _convert_to_grey(image: np.ndarray) -> np.ndarray:
    """Return the luma of an RGB image or else the channel mean, with NaN set to the median."""
    planes = np.nan_to_num(np.moveaxis(image, 2, 0).astype(np.float32), nan=np.nanmedian(image))
    if len(planes) == 3:  # luma is also monotonic along the common thermal palettes
        return np.einsum("c,cij->ij", _LUMA_WEIGHTS, planes)
    return planes.mean(axis=0)


def _generate_detector_inputs(grey: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield 8-bit variants of `grey` for OpenCV's detectors, each with its (x, y) scale factor."""
    cv2 = import_extra("cv2", "opencv")
    low, high = np.percentile(grey, _STRETCH_PERCENTILES)
    stretched = (255 * (grey - low) / (high - low or 1)).clip(0, 255)
    size = np.array(grey.shape[::-1])
    for min_length, max_length in _DETECTOR_LENGTH_RANGES:
        length = np.clip(size.max(), min_length, max_length)
        new_size = np.maximum(np.rint(size * length / size.max()).astype(int), _MIN_DETECTOR_LENGTH)
        interpolation = cv2.INTER_CUBIC if length > size.max() else cv2.INTER_AREA
        resized = cv2.resize(stretched, new_size.tolist(), interpolation=interpolation)
        resized = resized.clip(0, 255).astype(np.uint8)
        # A heated board has uneven contrast and, in the infrared, often inverted polarity.
        equalised = cv2.createCLAHE(_CLAHE_CLIP_LIMIT, _CLAHE_TILE_COUNTS).apply(resized)
        for variant in (resized, equalised):
            yield variant, new_size / size
            yield 255 - variant, new_size / size


def _sample_image(image: np.ndarray, points: np.ndarray, spline_order: int = 1) -> np.ndarray:
    """Sample `image` at (..., xy) `points` with a B-spline, without prefiltering.

    Order 3 smooths slightly, but its continuous derivative avoids a bias towards pixel centres.
    """
    coordinates = [points[..., 1], points[..., 0]]
    return ndimage.map_coordinates(
        image, coordinates, order=spline_order, mode="nearest", prefilter=False
    )


def _is_right_handed(grid: np.ndarray) -> bool:
    """Return whether the grid's column and row axes have the orientation of x and y."""
    first_row, first_column = grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]
    return bool(first_row[0] * first_column[1] > first_row[1] * first_column[0])


def _is_chessboard(grey: np.ndarray, grid: np.ndarray) -> bool:
    """Return whether the squares between the corners alternate in intensity."""
    centres = (grid[:-1, :-1] + grid[1:, :-1] + grid[:-1, 1:] + grid[1:, 1:]) / 4
    differences = np.diff(_sample_image(grey, centres), axis=1)
    parity = (-1.0) ** np.indices(differences.shape).sum(axis=0)
    return bool(abs(np.sign(differences * parity).mean()) > _MIN_ALTERNATION)


def _fit_lattice(grid: np.ndarray) -> np.ndarray:
    """Return the polynomial lattice fitted to `grid` by iteratively reweighted least squares."""
    shape = grid.shape[:2]
    centred_indices = np.indices(shape).reshape(2, -1) - np.array(shape)[:, None] / 2
    v, u = centred_indices / _LATTICE_COORDINATE_SCALE
    degree = 3 if min(shape) >= _MIN_CUBIC_CORNER_COUNT else 2
    design = np.stack([u**i * v**j for i in range(degree + 1) for j in range(degree + 1 - i)], 1)
    points = grid.reshape(-1, 2)
    weight = np.ones((len(points), 1))
    for _ in range(_LATTICE_ITERATION_COUNT):
        fitted = design @ np.linalg.lstsq(weight * design, weight * points)[0]
        residual = np.linalg.norm(fitted - points, axis=1, keepdims=True)
        weight = 1 / np.hypot(residual, np.median(residual) + _MIN_LATTICE_LOSS_SCALE)
    return fitted.reshape(grid.shape)


def _refine_corners(grey: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Move each corner to the subpixel intersection of its two edges."""
    lattice = _fit_lattice(grid)
    column_step = np.gradient(lattice, axis=1, edge_order=2)
    row_step = np.gradient(lattice, axis=0, edge_order=2)
    square_size = np.linalg.norm([column_step, row_step], axis=-1).min()  # pixels
    distance = np.linalg.norm(grid - lattice, axis=2, keepdims=True)
    refined = np.where(distance > square_size / _OUTLIER_DIVISOR, lattice, grid)

    smoothing_sigma = max(_MIN_SMOOTHING_SIGMA, square_size / _SMOOTHING_DIVISOR)
    smoothed = ndimage.gaussian_filter(grey, smoothing_sigma)
    window_sigma = max(_WINDOW_SIGMA_SQUARES, _WINDOW_SIGMA_PIXELS / square_size)
    for _ in range(_REFINEMENT_ITERATION_COUNT):
        for along, across in ((column_step, row_step), (row_step, column_step)):
            offset = _locate_edges(smoothed, refined, along, across, window_sigma)
            refined += offset[..., None] * across
    return refined


def _locate_edges(
    image: np.ndarray, grid: np.ndarray, along: np.ndarray, across: np.ndarray, window_sigma: float
) -> np.ndarray:
    """Return the offset, in multiples of `across`, from each corner to its edge along `along`.

    The two halves of an edge are located separately, which tolerates uneven light or heat. They
    have opposite polarity, so blooming cancels in their mean.
    """
    per_corner = np.s_[:, :, None, None, None]
    # (row, column, half, along, across, xy)
    offsets = (
        _ALONG_EDGE_OFFSETS[..., None, None] * along[per_corner]
        + _ACROSS_EDGE_OFFSETS[:, None] * across[per_corner]
    )
    profile = _sample_image(image, grid[per_corner] + offsets, spline_order=3).mean(axis=3)
    gradient = np.diff(profile, axis=3)
    midpoints = (_ACROSS_EDGE_OFFSETS[1:] + _ACROSS_EDGE_OFFSETS[:-1]) / 2
    window = np.exp(-0.5 * (midpoints / window_sigma) ** 2)
    gradient *= np.sign((gradient * window).sum(axis=3, keepdims=True))
    weight = window * np.maximum(gradient, 0) ** 2 + 1e-30
    centroids = (weight * midpoints).sum(axis=3) / weight.sum(axis=3)
    return centroids.mean(axis=2)
