"""Synthetic chessboard views for a known rig."""

import numpy as np
from scipy.spatial.transform import Rotation

from infrasharp.stages.errors import InputError
from infrasharp.stages.geometry.camera import Camera
from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.numerics.sensor import downsample_area

# The board's distance, as a multiple of that at which it just fills the narrowest field of view.
_RELATIVE_DISTANCE_RANGE = (1.1, 1.4)
# The offset of the board's centre from the optical axis, as a fraction of that field of view.
_MAX_RELATIVE_OFFSET = 0.1
# The limit of each component of the board's rotation vector, in radians.
_MAX_ROTATION = 0.45
_DARK_REFLECTANCE = np.float32(0.1)
_LIGHT_REFLECTANCE = np.float32(0.9)
# In kelvin: the temperature at reflectance 0, its decrease up to reflectance 1, and the noise.
_BLACK_TEMPERATURE = 305
_TEMPERATURE_CONTRAST = 10
_NOISE_STD = 0.05
# Views are antialiased by rendering them about this many pixels wide, and at least twice the size.
_SUPERSAMPLED_WIDTH = 600
_MIN_SUPERSAMPLING = 2


def simulate_boards(
    rig: Rig, corners: tuple[int, int], square: float, count: int, seed: int = 0
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Render a chessboard in random poses, as both cameras of a rig record it.

    Parameters
    ----------
    rig : Rig
        A rig with a relative pose, such as one from `Rig.from_pose`.
    corners : tuple of int
        The number of inner corners along each side of the board, as (columns, rows).
    square : float
        The side of one square, in the units of the rig's baseline.
    count : int
        The number of poses.
    seed : int, default 0
        The seed of the poses and the noise.

    Returns
    -------
    infrared_views : list of ndarray of shape (infrared_height, infrared_width)
        Noisy temperatures in kelvin. Dark squares are warmer, so the polarity is inverted.
    guide_views : list of ndarray of shape (guide_height, guide_width)
        Reflectances from 0.1 to 0.9.

    Raises
    ------
    InputError
        If `rig` has no baseline.

    Examples
    --------
    >>> from infrasharp import simulate
    >>> from infrasharp.synthesis import simulate_boards
    >>> rig = simulate(guide_size=(160, 120), infrared_size=(40, 30), scale=4).rig
    >>> infrared_views, guide_views = simulate_boards(rig, corners=(7, 6), square=30, count=2)
    >>> infrared_views[0].shape, guide_views[0].shape
    ((30, 40), (120, 160))
    """
    if not rig.baseline:
        raise InputError(
            f"rig.baseline is {rig.baseline}, but board views need a rig with a pose; "
            "create it with Rig.from_pose"
        )
    rng = np.random.default_rng(seed)
    rig_rotation = np.array(rig.homography)
    rig_translation = np.array(rig.parallax) * rig.guide.focal[0] * rig.baseline
    # The narrowest extent that either camera sees at unit depth.
    field_of_view = min(
        min(np.array(camera.size) / camera.focal) for camera in (rig.guide, rig.infrared)
    )
    filling_depth = square * (max(corners) + 2) / field_of_view
    infrared_views, guide_views = [], []
    for _ in range(count):
        depth = filling_depth * rng.uniform(*_RELATIVE_DISTANCE_RANGE)
        offset = rng.uniform(-_MAX_RELATIVE_OFFSET, _MAX_RELATIVE_OFFSET, 2) * field_of_view
        centre = depth * np.append(offset, 1)
        board_rotation = Rotation.from_rotvec(rng.uniform(-_MAX_ROTATION, _MAX_ROTATION, 3))
        axes = square * board_rotation.as_matrix()[:, :2]
        guide_views.append(_render_board(rig.guide, np.column_stack([axes, centre]), corners))

        board_to_infrared = np.column_stack(
            [rig_rotation @ axes, rig_rotation @ centre + rig_translation]
        )
        reflectance = _render_board(rig.infrared, board_to_infrared, corners)
        noise = rng.normal(0, _NOISE_STD, reflectance.shape)
        infrared_views.append(_BLACK_TEMPERATURE - _TEMPERATURE_CONTRAST * reflectance + noise)
    return infrared_views, guide_views


def _render_board(
    camera: Camera, board_to_camera: np.ndarray, corners: tuple[int, int]
) -> np.ndarray:
    """Render reflectance; `board_to_camera` acts on (u, v, 1), in squares from the board centre."""
    width, height = camera.size
    supersampling = max(_MIN_SUPERSAMPLING, _SUPERSAMPLED_WIDTH // width)
    rows, columns = np.ogrid[: supersampling * height, : supersampling * width]
    supersampled_camera = camera.resized((supersampling * width, supersampling * height))
    x, y = supersampled_camera.to_ideal(columns, rows)
    u, v, w = [a * x + b * y + c for a, b, c in np.linalg.inv(board_to_camera)]
    square_columns, square_rows = corners[0] + 1, corners[1] + 1
    u = u / w + square_columns / 2
    v = v / w + square_rows / 2
    is_on_board = (u > 0) & (u < square_columns) & (v > 0) & (v < square_rows)
    is_dark = is_on_board & ((np.floor(u) + np.floor(v)) % 2 == 0)
    reflectance = np.where(is_dark, _DARK_REFLECTANCE, _LIGHT_REFLECTANCE)
    return downsample_area(reflectance, (height, width))
