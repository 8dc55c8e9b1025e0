"""Resolution of a chessboard's rotational symmetry, so that corners correspond between images.

A grid is a (row, column, xy) array of corner positions in pixels.
"""

import numpy as np

# The factor on the residual of the least relative roll between the cameras, so that they are
# assumed to have the same orientation unless the views clearly contradict it.
_UPRIGHT_RESIDUAL_FACTOR = 0.8


def match_corner_order(grid: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the ordering of `grid` that has the least rotation relative to `reference`."""
    return max(
        _list_orderings(grid),
        key=lambda ordering: np.sum((ordering - ordering.mean(axis=(0, 1))) * reference),
    )


def order_infrared_corners(guide_grids: np.ndarray, infrared_grids: np.ndarray) -> np.ndarray:
    """Order each view's infrared corners like the guide's, for any roll between the cameras.

    A wrong ordering rotates each board about its own centre, so no single similarity transform
    fits all the views.
    """
    orderings = np.array(
        [
            _list_orderings(match_corner_order(infrared_grid, guide_grid))
            for infrared_grid, guide_grid in zip(infrared_grids, guide_grids, strict=True)
        ]
    )
    view_count, symmetry_order = orderings.shape[:2]
    # Points are complex numbers x + iy, and rolls are complex numbers of modulus 1.
    guide_points = guide_grids.reshape(view_count, -1, 2) @ [1, 1j]
    infrared_points = orderings.reshape(view_count, symmetry_order, -1, 2) @ [1, 1j]
    centred_guide_points = guide_points - guide_points.mean(axis=1, keepdims=True)
    rolls = np.vecdot(centred_guide_points[:, None], infrared_points)
    rolls /= np.abs(rolls)
    # The mean roll is known up to the board's symmetry, which leaves one hypothesis per branch.
    mean_roll = np.angle(np.sum(rolls**symmetry_order)) / symmetry_order
    roll_angles = mean_roll + 2 * np.pi * np.arange(symmetry_order) / symmetry_order

    views = np.arange(view_count)
    design = np.vander(guide_points.ravel(), 2)
    candidates, residuals = [], []
    for angle in roll_angles:
        nearest = (rolls * np.exp(-1j * angle)).real.argmax(axis=1)
        target = infrared_points[views, nearest].ravel()
        candidates.append(orderings[views, nearest])
        residuals.append(np.abs(design @ np.linalg.lstsq(design, target)[0] - target).mean())
    residuals[0] *= _UPRIGHT_RESIDUAL_FACTOR
    return candidates[int(np.argmin(residuals))]


def _list_orderings(grid: np.ndarray) -> list[np.ndarray]:
    """Return every right-handed ordering of `grid` with its shape: 4 if it is square, else 2."""
    is_square = grid.shape[0] == grid.shape[1]
    return [np.rot90(grid, turn_count) for turn_count in ((0, 1, 2, 3) if is_square else (0, 2))]
