"""Rig calibration from pairs of chessboard images."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from skimage.transform import AffineTransform, ProjectiveTransform

from infrasharp.stages._utils.storage import escape_surrogates
from infrasharp.stages.errors import InputError
from infrasharp.stages.geometry.rig import Rig
from infrasharp.workflow.opening import open_image
from infrasharp.workflow.sources import Source

from .bundle import CAMERA_NAMES, GUIDE, INFRARED
from .corners import find_corners
from .fitting import MIN_VIEW_COUNT, RigFit, compute_rms_errors, fit_views
from .ordering import match_corner_order
from .wildcards import expand_sources

_MIN_CORNERS_PER_SIDE = 3
# A calibration is rejected if its RMS error exceeds both of these: in infrared pixels, and as a
# fraction of the infrared's longer side.
_MAX_ERROR = 2
_MAX_RELATIVE_ERROR = 1 / 300
# Perspective extrapolates poorly beyond the board, so a single view gets a projective transform
# only if the affine RMS error exceeds both of these: in infrared pixels, and over the projective's.
_MAX_AFFINE_ERROR = 0.3
_MAX_AFFINE_ERROR_RATIO = 1.3


class Calibration(NamedTuple):
    """A calibrated rig and the record of its fit, as `calibrate` returns them.

    Attributes
    ----------
    rig : Rig
        The calibrated rig.
    views : xarray.Dataset
        The record of each view. ``camera`` is ``"guide"`` or ``"infrared"``, and lengths are in
        that camera's pixels.

        ``corners``, ``residual`` (camera, view, corner, xy)
            The detected corners and their reprojection residuals; NaN where unavailable.
        ``error`` (camera, view)
            The RMS reprojection error.
        ``status`` (view)
            ``"used"``, or the reason that the view was not used.
        ``size`` (camera, xy)
            The image's (width, height).

    Examples
    --------
    >>> import xarray as xr
    >>> from infrasharp import Rig
    >>> from infrasharp.calibration import Calibration
    >>> views = xr.Dataset(
    ...     {"error": (("camera", "view"), [[0.5], [0.25]]), "status": ("view", ["used"])},
    ...     {"camera": ["guide", "infrared"]},
    ... )
    >>> Calibration(Rig.rectified((640, 480), (160, 120)), views).error("infrared")
    0.25
    """

    rig: Rig
    views: xr.Dataset

    def error(self, camera: str) -> float:
        """Return one camera's RMS reprojection error over the views that were used.

        Parameters
        ----------
        camera : {"guide", "infrared"}
            The camera to report.

        Returns
        -------
        float
            The error in that camera's pixels.
        """
        errors = self.views["error"].sel(camera=camera)[self.views["status"] == "used"]
        return float(np.sqrt((errors**2).mean()))


def calibrate(
    infrared: Sequence[Source],
    guide: Sequence[Source],
    corners: tuple[int, int],
    *,
    square: float = 1.0,
    direction: tuple[float, float] | None = None,
) -> Calibration:
    """Calibrate a rig from simultaneous views of a chessboard.

    Three or more views give both cameras' intrinsics and distortion and their relative pose, by
    bundle adjustment with outlier rejection. One view gives the homography of the board's plane.

    Parameters
    ----------
    infrared, guide : list of path-like or array_like
        Each camera's images, paired by index, with one size per camera. Any range, either polarity
        and false colour are accepted. A pattern such as ``"boards/*.png"`` stands for its matches,
        sorted by name.
    corners : tuple of int
        The number of inner corners along the board's two sides, at least 3 each.
    square : float, default 1.0
        The side of a square, which sets the unit of the baseline and of depth.
    direction : tuple of float, optional
        For one view only: the (right, down) direction from the guide camera to the infrared
        camera. By default `rectify` estimates it from each scene.

    Returns
    -------
    Calibration
        A named tuple of the ``rig`` and the Dataset ``views``, which holds each view's corners,
        residuals, error and status.

    Raises
    ------
    InputError
        If an argument is invalid, a camera never shows the board, several views are given but
        fewer than three are usable, the board is not tilted between views, or no rig fits.

    See Also
    --------
    import_rig : Convert another tool's calibration.

    Notes
    -----
    Requires the ``opencv`` extra.

    References
    ----------
    Z. Zhang, "A flexible new technique for camera calibration", IEEE Transactions on Pattern
    Analysis and Machine Intelligence 22(11), 2000.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> rows, columns = np.indices((5, 6))
    >>> squares = np.pad((rows + columns) % 2, 1, constant_values=1).astype(float)
    >>> guide, infrared = np.kron(squares, np.ones((48, 48))), np.kron(squares, np.ones((12, 12)))
    >>> calibration = infrasharp.calibrate([infrared], [guide], corners=(5, 4))
    >>> calibration.rig.infrared.size
    (96, 84)
    >>> calibration.error("infrared") < 0.1
    True
    """
    infrared, guide = expand_sources(infrared, "infrared"), expand_sources(guide, "guide")
    _check_arguments(infrared, guide, corners, square)
    guide_grids, guide_size = _detect_corners(guide, "guide", corners)
    infrared_grids, infrared_size = _detect_corners(infrared, "infrared", corners)
    grids = np.stack([guide_grids, infrared_grids])
    sizes = [guide_size, infrared_size]
    is_detected = np.isfinite(grids).all(axis=(2, 3, 4))
    is_paired = is_detected.all(axis=0)
    if len(guide) == 1:
        fit = _fit_plane(guide_grids[0], infrared_grids[0], sizes, direction)
    elif is_paired.sum() >= MIN_VIEW_COUNT:
        fit = fit_views(guide_grids[is_paired], infrared_grids[is_paired], sizes, square)
    else:
        raise InputError(
            f"both cameras show the board in only {is_paired.sum()} views; give at least "
            f"{MIN_VIEW_COUNT}, or exactly one for a planar rig"
        )

    view_names = [
        escape_surrogates(Path(source).name) if isinstance(source, str | Path) else f"view {index}"
        for index, source in enumerate(infrared)
    ]
    calibration = Calibration(fit.rig, _build_record(fit, grids, is_detected, sizes, view_names))
    error = calibration.error("infrared")
    max_error = max(_MAX_ERROR, _MAX_RELATIVE_ERROR * max(infrared_size))
    if error > max_error:
        raise InputError(
            f"no rig fits these views (the RMS error is {error:.1f} infrared pixels, above "
            f"{max_error:.1f}); check that infrared and guide are in the same order and that the "
            "board was stationary"
        )
    return calibration


def _check_arguments(
    infrared: Sequence[Source], guide: Sequence[Source], corners: tuple[int, int], square: float
) -> None:
    """Raise InputError if an argument of `calibrate` is invalid."""
    for name, sources in (("infrared", infrared), ("guide", guide)):
        if len(sources) == 0:
            raise InputError(f"{name} is empty; give a list of one or more board images")
    if len(infrared) != len(guide):
        raise InputError(
            f"there are {len(infrared)} infrared views and {len(guide)} guide views; "
            "give them in pairs"
        )
    if min(corners) < _MIN_CORNERS_PER_SIDE:
        raise InputError(
            f"corners is {corners}; give at least {_MIN_CORNERS_PER_SIDE} inner corners per side"
        )
    if not square > 0:
        raise InputError(f"square is {square}; give a positive side length")


def _detect_corners(
    sources: Sequence[Source], camera: str, corners: tuple[int, int]
) -> tuple[np.ndarray, tuple[int, int]]:
    """Return the (view, row, column, xy) corners, NaN if undetected, and the image size."""
    grids = np.full((len(sources), corners[1], corners[0], 2), np.nan)
    sizes = set()
    for index, source in enumerate(sources):
        image = open_image(source, camera)
        sizes.add((image.shape[1], image.shape[0]))
        if len(sizes) > 1:
            raise InputError(
                f"the {camera} views have the sizes {sorted(sizes)}; give images of one size"
            )
        grid = find_corners(image, corners)
        if grid is not None:
            grids[index] = grid
    if np.isnan(grids).all():
        raise InputError(
            f"no board of {corners[0]}x{corners[1]} inner corners was detected in any {camera} "
            "view; count the corners where four squares meet, and keep the whole board in view"
        )
    return grids, sizes.pop()


def _fit_plane(
    guide_grid: np.ndarray,
    infrared_grid: np.ndarray,
    sizes: list[tuple[int, int]],
    direction: tuple[float, float] | None,
) -> RigFit:
    """Fit a planar rig to the (row, column, xy) corners of one view."""
    guide = guide_grid.reshape(-1, 2)
    infrared = match_corner_order(infrared_grid, guide_grid).reshape(-1, 2)
    affine = AffineTransform.from_estimate(guide, infrared)
    projective = ProjectiveTransform.from_estimate(guide, infrared)
    affine_error = np.sqrt(np.mean(affine.residuals(guide, infrared) ** 2))
    projective_error = np.sqrt(np.mean(projective.residuals(guide, infrared) ** 2))
    max_affine_error = max(_MAX_AFFINE_ERROR, _MAX_AFFINE_ERROR_RATIO * projective_error)
    transform = projective if affine_error > max_affine_error else affine
    residuals = np.stack([transform.inverse(infrared) - guide, transform(guide) - infrared])
    return RigFit(
        rig=Rig.planar(sizes[GUIDE], sizes[INFRARED], transform.params, direction),
        corners=np.stack([guide, infrared])[:, None],
        residuals=residuals[:, None],
        is_inlier=np.ones(1, bool),
    )


def _build_record(
    fit: RigFit,
    grids: np.ndarray,
    is_detected: np.ndarray,
    sizes: list[tuple[int, int]],
    view_names: list[str],
) -> xr.Dataset:
    """Return `Calibration.views` for all views; `fit` covers those detected in both cameras."""
    is_paired = is_detected.all(axis=0)
    status = np.where(is_detected[GUIDE], "no board in the infrared", "no board in the guide")
    status = status.astype(object)
    status[is_paired] = np.where(fit.is_inlier, "used", "dropped: disagrees with the rest")
    corners = grids.reshape(len(CAMERA_NAMES), len(view_names), -1, 2).copy()
    corners[:, is_paired] = fit.corners
    residuals = np.full_like(corners, np.nan)
    residuals[:, is_paired] = fit.residuals
    corner_dims = ("camera", "view", "corner", "xy")
    return xr.Dataset(
        {
            "corners": (corner_dims, corners),
            "residual": (corner_dims, residuals),
            "error": (("camera", "view"), compute_rms_errors(residuals)),
            "status": ("view", status.astype(str)),
            "size": (("camera", "xy"), np.array(sizes)),
        },
        {"camera": list(CAMERA_NAMES), "view": view_names},
    )
