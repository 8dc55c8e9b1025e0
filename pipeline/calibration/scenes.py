"""Estimation of a rig from ordinary scenes, without a calibration target."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from infrasharp import stages
from infrasharp.stages.dataset.attributes import RIG
from infrasharp.stages.dataset.placement import get_fine_shape, get_sensor_shape
from infrasharp.stages.errors import InputError, RegistrationError
from infrasharp.stages.geometry.layout import compute_pixel_centres
from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.registration.backward_map import has_parallax, map_to_guide
from infrasharp.workflow.opening import open_scene
from infrasharp.workflow.sources import Source

_GRID_SHAPE = (9, 9)
# Two scenes agree if their median distance is below this fraction of the infrared's diagonal.
_MAX_DISAGREEMENT = 0.03


class _SceneGeometry(NamedTuple):
    """The (point, xy) guide positions of a grid on the sensor, in one scene."""

    guide_points: np.ndarray
    has_parallax: bool


def estimate_rig(infrared: Sequence[Source], guide: Sequence[Source]) -> Rig:
    """Estimate the rig of one camera pair from images of several scenes.

    Each pair is registered alone, and the rig is fitted to the median of those that agree. It then
    also serves frames that have too little texture to register by themselves.

    Parameters
    ----------
    infrared, guide : sequence of path, array_like or xarray.DataArray
        The frames of the two cameras, in the same order. Five to twenty varied scenes suffice.

    Returns
    -------
    Rig
        A planar rig. If most scenes show parallax, its baseline direction is left to be estimated
        from each scene; otherwise it has none, and `stages.estimate_flow` absorbs the remainder.

    Raises
    ------
    InputError
        If the sequences are empty or differ in length, or one camera's frames differ in size.
    RegistrationError
        If no pair registers, or most of those that do disagree with each other.

    See Also
    --------
    calibrate : Calibrate with a chessboard, which also gives the lenses and the pose.
    Rig.from_points : Fit a rig to control points.

    Examples
    --------
    >>> from skimage import data, transform
    >>> import infrasharp
    >>> guides = [data.camera(), data.astronaut()[..., 0]]
    >>> frames = [transform.downscale_local_mean(guide[64:320, 128:448], 4) for guide in guides]
    >>> rig = infrasharp.estimate_rig(frames, guides)
    >>> [round(float(position)) for position in rig.to_infrared(169.5, 145.5)]
    [10, 20]
    """
    if len(infrared) != len(guide) or len(infrared) == 0:
        raise InputError(
            f"infrared has {len(infrared)} frames and guide has {len(guide)}; give one guide for "
            "each infrared frame, and at least one pair"
        )
    shapes, geometries = set(), []
    for infrared_frame, guide_frame in zip(infrared, guide, strict=True):
        scene = open_scene(infrared_frame, guide_frame).compute()
        shapes.add((get_sensor_shape(scene), get_fine_shape(scene)))
        if len(shapes) > 1:
            raise InputError(
                f"the pairs have different (infrared, guide) shapes, {sorted(shapes)}; give the "
                "frames of one camera pair"
            )
        try:
            geometries.append(_register_scene(scene))
        except RegistrationError:
            continue
    if not geometries:
        raise RegistrationError(
            f"none of the {len(infrared)} pairs could be registered; give scenes with more "
            "structure, or use calibrate or Rig.from_points"
        )
    ((sensor_shape, guide_shape),) = shapes
    inliers = _select_consensus(geometries)
    has_mostly_parallax = 2 * sum(geometry.has_parallax for geometry in inliers) > len(inliers)
    return Rig.from_points(
        np.stack(_build_sensor_grid(sensor_shape), axis=-1).reshape(-1, 2),
        np.median([geometry.guide_points for geometry in inliers], axis=0),
        infrared_size=sensor_shape[::-1],
        guide_size=guide_shape[::-1],
        direction=None if has_mostly_parallax else (0, 0),
    )


def _build_sensor_grid(sensor_shape: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """Return the columns and the rows of a regular grid over the sensor."""
    return np.broadcast_arrays(*compute_pixel_centres(sensor_shape, _GRID_SHAPE))


def _register_scene(scene: xr.Dataset) -> _SceneGeometry:
    """Register one scene densely, or raise RegistrationError."""
    scene = stages.align(scene, strict=True)
    if RIG.is_set(scene):
        scene = stages.estimate_disparity(scene, strict=True)
    scene = stages.estimate_flow(scene)
    points = map_to_guide(scene, *_build_sensor_grid(get_sensor_shape(scene)))
    return _SceneGeometry(np.stack(points, axis=-1).reshape(-1, 2), has_parallax(scene))


def _select_consensus(geometries: list[_SceneGeometry]) -> list[_SceneGeometry]:
    """Return the largest group that agrees with one of its members, which must be a majority."""
    points = np.array([geometry.guide_points for geometry in geometries])
    distances = np.median(np.linalg.norm(points[:, None] - points, axis=-1), axis=-1)
    diagonal = np.median(np.linalg.norm(points[:, -1] - points[:, 0], axis=-1))
    agrees = distances < _MAX_DISAGREEMENT * diagonal
    is_inlier = agrees[agrees.sum(axis=1).argmax()]
    if 2 * is_inlier.sum() <= len(geometries):
        raise RegistrationError(
            f"only {is_inlier.sum()} of the {len(geometries)} registered pairs agree; "
            "give frames from cameras that are fixed to each other, at one zoom"
        )
    return [geometries[index] for index in np.flatnonzero(is_inlier)]
