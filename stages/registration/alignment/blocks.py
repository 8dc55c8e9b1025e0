"""Block matching, which measures the local displacements that remain after a homography."""

from typing import NamedTuple

import numpy as np

from infrasharp.stages._utils.threads import parallelise_rows

from ._blocks_numba import CROSS_PRODUCT, TARGET_ENERGY, compute_cell_products
from .homography import MotionModel
from .level import AlignmentLevel

_MAX_SAMPLES = 20_000
# Lengths are in level pixels. A block is 3x3 cells, and neighbouring blocks are one cell apart.
_CELL_SIZE = 4
_CELLS_PER_BLOCK = 3
_SEARCH_RADIUS = 12
_SEARCH_SIZE = 2 * _SEARCH_RADIUS + 1
# The second peak is the highest correlation farther than this from the first.
_PEAK_RADIUS = 2
DISPLACEMENT_THRESHOLD = 0.7

# Thresholds on the normalised cross-correlation.
_MIN_PEAK_CORRELATION = 0.5
_MIN_STATIONARY_CORRELATION = 0.3
_MIN_CORRELATION_MARGIN = 0.15
# Fewer displaced blocks than this can occur by chance.
_MIN_DISPLACED_COUNT = 12

_RANSAC_TRIAL_COUNT = 200
_RANSAC_INLIER_DISTANCE = 1  # level pixels


class BlockMatches(NamedTuple):
    """The infrared blocks that have an unambiguous match in the warped guide.

    Attributes
    ----------
    level
        The level on which the blocks were matched.
    position, offset
        (xy, block) in level pixels: each block's centre and the displacement to its match.
    is_displaced
        Whether each match is significantly better than, and away from, zero displacement.
    stationary_count
        The number of blocks, ambiguous ones included, with a correlation peak at zero displacement.
    """

    level: AlignmentLevel
    position: np.ndarray
    offset: np.ndarray
    is_displaced: np.ndarray
    stationary_count: int

    @property
    def displaced_count(self) -> int:
        """The number of displaced blocks."""
        return int(self.is_displaced.sum())

    @property
    def has_displacement(self) -> bool:
        """Whether more blocks are displaced than chance explains."""
        return self.displaced_count >= _MIN_DISPLACED_COUNT

    @property
    def displaced_fraction(self) -> float:
        """The fraction of the matches that are displaced; 0 unless `has_displacement`."""
        return float(self.is_displaced.mean()) if self.has_displacement else 0.0

    @property
    def outlier_fraction(self) -> float:
        """Displaced / (displaced + stationary) blocks; 0 unless `has_displacement`."""
        if not self.has_displacement:
            return 0.0
        return 1 / (1 + self.stationary_count / self.displaced_count)


def match_blocks(level: AlignmentLevel, homography: np.ndarray) -> BlockMatches:
    """Match blocks of the infrared's orientation field in that of the warped guide."""
    level = level.build_level(_MAX_SAMPLES)
    cell_rows, cell_columns = level.shape[0] // _CELL_SIZE, level.shape[1] // _CELL_SIZE
    if min(cell_rows, cell_columns) < _CELLS_PER_BLOCK:
        return BlockMatches(level, np.empty((2, 0)), np.empty((2, 0)), np.empty(0, bool), 0)
    correlation = _correlate_blocks(level, homography, cell_rows, cell_columns)
    is_stationary = _find_stationary_blocks(correlation)
    block, peak_y, peak_x = _find_unambiguous_peaks(correlation, is_stationary)

    peak = correlation[block, peak_y, peak_x]
    left, right = correlation[block, peak_y, peak_x - 1], correlation[block, peak_y, peak_x + 1]
    above, below = correlation[block, peak_y - 1, peak_x], correlation[block, peak_y + 1, peak_x]
    subpixel_x = peak_x + _interpolate_peak(left, peak, right)
    subpixel_y = peak_y + _interpolate_peak(above, peak, below)
    offset = np.stack([subpixel_x, subpixel_y]) - _SEARCH_RADIUS

    block_row, block_column = np.divmod(block, cell_columns - _CELLS_PER_BLOCK + 1)
    position = (np.stack([block_column, block_row]) + _CELLS_PER_BLOCK / 2) * _CELL_SIZE - 0.5
    zero_offset_correlation = correlation[block, _SEARCH_RADIUS, _SEARCH_RADIUS]
    is_displaced = np.hypot(*offset) > DISPLACEMENT_THRESHOLD
    is_displaced &= peak > zero_offset_correlation + _MIN_CORRELATION_MARGIN
    return BlockMatches(level, position, offset, is_displaced, int(is_stationary.sum()))


def _correlate_blocks(
    level: AlignmentLevel, homography: np.ndarray, cell_rows: int, cell_columns: int
) -> np.ndarray:
    """Return the (block, dy, dx) normalised cross-correlation, with blocks in row-major order."""
    infrared_field = level.compute_infrared_orientation()
    guide_field = level.compute_guide_orientation(homography, _SEARCH_RADIUS)
    template = np.stack([infrared_field.real, infrared_field.imag])
    target = np.stack([guide_field.real, guide_field.imag])
    sums = np.zeros((2, cell_rows, cell_columns, _SEARCH_SIZE, _SEARCH_SIZE), np.float32)
    parallelise_rows(
        compute_cell_products, cell_rows, sums.size, template, target, _CELL_SIZE, sums
    )

    pixel_energy = (template**2).sum(axis=0)[: cell_rows * _CELL_SIZE, : cell_columns * _CELL_SIZE]
    cells = pixel_energy.reshape(cell_rows, _CELL_SIZE, cell_columns, _CELL_SIZE)
    # Adding 1 to each energy suppresses the correlation of blocks without texture.
    template_energy = _sum_blocks(cells.sum(axis=(1, 3))) + 1
    target_energy = _sum_blocks(sums[TARGET_ENERGY]) + 1
    norm = np.sqrt(target_energy * template_energy[:, None, None])
    return _sum_blocks(sums[CROSS_PRODUCT]) / norm


def _sum_blocks(cells: np.ndarray) -> np.ndarray:
    """Sum (cell row, cell column, ...) values over every 3x3 window, giving (block, ...)."""
    row_sums = cells[:-2] + cells[1:-1] + cells[2:]
    block_sums = row_sums[:, :-2] + row_sums[:, 1:-1] + row_sums[:, 2:]
    return block_sums.reshape(-1, *cells.shape[2:])


def _find_stationary_blocks(correlation: np.ndarray) -> np.ndarray:
    """Return the mask of blocks whose correlation has a local maximum at zero displacement."""
    at_zero = correlation[:, _SEARCH_RADIUS, _SEARCH_RADIUS]
    neighbours = slice(_SEARCH_RADIUS - 1, _SEARCH_RADIUS + 2)
    local_maximum = correlation[:, neighbours, neighbours].max(axis=(1, 2))
    return (at_zero > _MIN_STATIONARY_CORRELATION) & (at_zero >= local_maximum)


def _find_unambiguous_peaks(
    correlation: np.ndarray, is_stationary: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (block, dy, dx) indices of the maxima that are high, unique and interior."""
    block = np.arange(len(correlation))
    flat_index = correlation.reshape(len(block), -1).argmax(axis=1)
    peak_y, peak_x = np.unravel_index(flat_index, (_SEARCH_SIZE, _SEARCH_SIZE))
    peak = correlation[block, peak_y, peak_x]

    displacements = np.arange(_SEARCH_SIZE)
    is_near_y = np.abs(displacements - peak_y[:, None]) <= _PEAK_RADIUS
    is_near_x = np.abs(displacements - peak_x[:, None]) <= _PEAK_RADIUS
    is_near_peak = is_near_y[:, :, None] & is_near_x[:, None]
    second_peak = np.where(is_near_peak, 0, correlation).max(axis=(1, 2))

    distance = np.maximum(np.abs(peak_y - _SEARCH_RADIUS), np.abs(peak_x - _SEARCH_RADIUS))
    keep = (peak > _MIN_PEAK_CORRELATION) & (peak > second_peak + _MIN_CORRELATION_MARGIN)
    keep &= distance < _SEARCH_RADIUS
    # In a periodic texture a distant peak can exceed the true one at zero displacement by chance.
    keep &= ~is_stationary | (distance <= 1)
    return block[keep], peak_y[keep], peak_x[keep]


def _interpolate_peak(before: np.ndarray, peak: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return the subpixel offset of the vertex of the parabola through three adjacent values."""
    return (after - before) / (2 * (2 * peak - before - after) + 1e-9)


def fit_consensus_similarity(matches: BlockMatches, homography: np.ndarray) -> np.ndarray:
    """Update `homography` by the similarity transform that RANSAC fits to the displaced blocks."""
    # For points x + iy, a similarity transform makes the offset a linear function of position.
    position = [1, 1j] @ matches.position[:, matches.is_displaced]
    offset = [1, 1j] @ matches.offset[:, matches.is_displaced]
    generator = np.random.default_rng(0)
    first, second = generator.integers(len(position), size=(2, _RANSAC_TRIAL_COUNT, 1))
    slope = (offset[first] - offset[second]) / (position[first] - position[second] + 1e-9)
    residual = offset - offset[first] - slope * (position - position[first])
    is_inlier = np.abs(residual) < _RANSAC_INLIER_DISTANCE
    best_trial = is_inlier.sum(axis=1).argmax()
    inliers = np.flatnonzero(matches.is_displaced)[is_inlier[best_trial]]

    basis = matches.level.compute_motion_basis(*matches.position[:, inliers])
    design = basis[: MotionModel.SIMILARITY].reshape(MotionModel.SIMILARITY, -1).T
    parameters = np.linalg.lstsq(design, matches.offset[:, inliers].ravel())[0]
    return matches.level.update_homography(homography, parameters)
