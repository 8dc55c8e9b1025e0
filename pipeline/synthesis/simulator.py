"""A seeded stereo simulator, modelled on the synthetic database of the GUNet paper."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from skimage import data

from infrasharp.stages.geometry.camera import Camera
from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.numerics.sensor import Sensor
from infrasharp.stages.upsampling.pair import GUIDE_PLANES, INFRARED_PLANE

from .surfaces import Surface, sample_surfaces

# The rig of the paper. It does not state the baseline.
_FOCAL_LENGTH_MM = 6.0
_GUIDE_PITCH_MM = 3.45e-3
_INFRARED_PITCH_MM = 30e-3
_BASELINE_MM = 50.0
_GUIDE_WIDTH_PIXELS = 2448
# A pixel is occluded if the infrared camera sees a disparity this many guide pixels larger there.
_OCCLUSION_THRESHOLD = 1.5
# Fixed-point iterations that invert a surface's disparity; they converge as slopes are small.
_INVERSION_ITERATIONS = 3
# A surface hides those behind it in the disparity map where its opacity is above this.
_OPACITY_THRESHOLD = 0.5


class Simulation(NamedTuple):
    """A simulated stereo pair, its rig, and the ground truth on the guide's grid.

    Attributes
    ----------
    infrared : ndarray of shape (infrared_height, infrared_width)
        The infrared frame, in arbitrary linear units.
    guide : ndarray of shape (guide_height, guide_width, 1)
        The guide frame, in arbitrary linear units.
    rig : Rig
        The exact calibration, with the baseline in millimetres.
    truth : ndarray of shape (guide_height, guide_width)
        The infrared band at the guide's resolution and from its viewpoint.
    disparity : ndarray of shape (guide_height, guide_width)
        The disparity, in guide pixels.
    occluded : ndarray of bool, of shape (guide_height, guide_width)
        Where a nearer surface hides the pixel from the infrared camera.
    out_of_view : ndarray of bool, of shape (guide_height, guide_width)
        Where the pixel is outside the field of view of the infrared camera.
    """

    infrared: np.ndarray
    guide: np.ndarray
    rig: Rig
    truth: np.ndarray
    disparity: np.ndarray
    occluded: np.ndarray
    out_of_view: np.ndarray


class _Viewport(NamedTuple):
    """The part of the canvas that a camera records, as (row, column) arrays in guide pixels."""

    origin: np.ndarray
    shape: np.ndarray

    @property
    def window(self) -> tuple[slice, slice]:
        """The viewport as an index into the canvas."""
        (top, left), (height, width) = self.origin, self.shape
        return slice(top, top + height), slice(left, left + width)

    def is_outside(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return where the canvas positions (`rows`, `columns`) are outside the viewport."""
        top, left = self.origin - 0.5
        bottom, right = self.origin + self.shape - 0.5
        return (rows < top) | (rows >= bottom) | (columns < left) | (columns >= right)


def simulate(
    seed: int | Generator = 0,
    *,
    guide_size: tuple[int, int] = (_GUIDE_WIDTH_PIXELS, 2048),
    infrared_size: tuple[int, int] = (320, 256),
    scale: float = _INFRARED_PITCH_MM / _GUIDE_PITCH_MM,
    disparities: tuple[float, float] = (3, 22),
    surfaces: int = 12,
    photos: Sequence[np.ndarray] | None = None,
    cutouts: float = 0,
) -> Simulation:
    """Render textured surfaces at several depths, in two bands, for two parallel cameras.

    The infrared camera is on the right. The defaults are the sensors of the GUNet paper, behind
    lenses of equal focal length.

    Parameters
    ----------
    seed : int or numpy.random.Generator, default 0
        The source of randomness. Equal seeds and options give equal scenes.
    guide_size : tuple of int, default (2448, 2048)
        The (width, height) of the guide, in pixels.
    infrared_size : tuple of int, default (320, 256)
        The (width, height) of the infrared, in pixels.
    scale : float, default 8.7
        The side of an infrared pixel, in guide pixels.
    disparities : tuple of float, default (3, 22)
        The minimum and maximum disparity, in infrared pixels.
    surfaces : int, default 12
        The number of objects in front of the background.
    photos : sequence of ndarray of shape (3, row, column), optional
        8-bit RGB textures; sample images of scikit-image by default.
    cutouts : float, default 0
        The probability that an object's outline follows the edges of its texture.

    Returns
    -------
    Simulation
        A named tuple of the frames ``infrared`` and ``guide``, their ``rig``, and on the guide's
        grid the sharp infrared ``truth``, the ``disparity`` in guide pixels, and the boolean masks
        ``occluded`` and ``out_of_view``.

    References
    ----------
    Sippel, Seiler and Kaup, "A Guided Upsampling Network for Short Wave Infrared Images Using
    Graph Regularization", ICASSP 2024.

    Examples
    --------
    >>> from infrasharp import simulate
    >>> simulation = simulate(guide_size=(160, 120), infrared_size=(40, 30), scale=4)
    >>> simulation.infrared.shape, simulation.truth.shape
    ((30, 40), (120, 160))
    """
    rng = np.random.default_rng(seed)
    min_disparity, max_disparity = scale * np.array(disparities)
    guide_viewport, infrared_viewport = _build_viewports(guide_size, infrared_size, scale)
    # The canvas contains both viewports, and the columns that disparity shifts into them.
    canvas_shape = np.maximum(
        guide_viewport.origin + guide_viewport.shape,
        infrared_viewport.origin + infrared_viewport.shape,
    )
    canvas_shape[1] += int(max_disparity) + 1
    left_surfaces = sample_surfaces(
        rng,
        canvas_shape,
        (min_disparity, max_disparity),
        surfaces,
        photos or _load_default_photos(),
        cutouts,
    )

    left_bands, left_disparity = _composite_surfaces(left_surfaces, canvas_shape)
    bands = left_bands[:, *guide_viewport.window]
    disparity = left_disparity[guide_viewport.window]

    right_surfaces = [_project_to_infrared_view(surface) for surface in left_surfaces]
    right_bands, right_disparity = _composite_surfaces(right_surfaces, canvas_shape)
    sharp_infrared = right_bands[INFRARED_PLANE][infrared_viewport.window]
    infrared = Sensor(sharp_infrared.shape, infrared_size[::-1]).measure(sharp_infrared)

    rows, columns = np.ogrid[guide_viewport.window]
    projected_columns = columns - disparity
    visible_disparity = right_disparity[rows, np.rint(projected_columns).astype(int).clip(0)]
    out_of_view = infrared_viewport.is_outside(rows, projected_columns)
    return Simulation(
        infrared=infrared,
        guide=np.ascontiguousarray(np.moveaxis(bands[GUIDE_PLANES], 0, 2)),
        rig=_build_rig(guide_size, infrared_size, guide_viewport, infrared_viewport),
        truth=bands[INFRARED_PLANE],
        disparity=disparity,
        occluded=(visible_disparity > disparity + _OCCLUSION_THRESHOLD) & ~out_of_view,
        out_of_view=out_of_view,
    )


@cache
def _load_default_photos() -> list[np.ndarray]:
    """Load the colour images that scikit-image bundles, as (3, row, column) arrays."""
    photos = (
        data.astronaut(),
        data.coffee(),
        data.chelsea(),
        data.rocket(),
        data.immunohistochemistry(),
    )
    return [np.moveaxis(photo, 2, 0) for photo in photos]


def _build_viewports(
    guide_size: tuple[int, int], infrared_size: tuple[int, int], scale: float
) -> tuple[_Viewport, _Viewport]:
    """Return the concentric viewports of the guide and the infrared camera."""
    guide_shape = np.array(guide_size[::-1])
    infrared_shape = np.rint(scale * np.array(infrared_size[::-1])).astype(int)
    guide_origin = np.maximum(infrared_shape - guide_shape + 1, 0) // 2
    infrared_origin = guide_origin + (guide_shape - infrared_shape) // 2
    return _Viewport(guide_origin, guide_shape), _Viewport(infrared_origin, infrared_shape)


def _build_rig(
    guide_size: tuple[int, int],
    infrared_size: tuple[int, int],
    guide_viewport: _Viewport,
    infrared_viewport: _Viewport,
) -> Rig:
    """Build the parallel rig whose principal point is the centre of `guide_viewport`."""
    focal_length = _FOCAL_LENGTH_MM / _GUIDE_PITCH_MM * guide_size[0] / _GUIDE_WIDTH_PIXELS
    focal = (focal_length, focal_length)
    principal_point = guide_viewport.origin + (guide_viewport.shape - 1) / 2
    guide_centre = (principal_point - guide_viewport.origin)[::-1]
    infrared_centre = (principal_point - infrared_viewport.origin)[::-1]
    guide_camera = Camera(guide_size, focal, tuple(guide_centre))
    infrared_camera = Camera(tuple(infrared_viewport.shape[::-1]), focal, tuple(infrared_centre))
    return Rig.from_pose(
        guide_camera, infrared_camera.resized(infrared_size), np.eye(3), (-_BASELINE_MM, 0, 0)
    )


def _project_to_infrared_view(surface: Surface) -> Surface:
    """Resample the infrared band of `surface` for the camera one baseline to the right."""
    height, width = surface.disparity.shape
    left = max(int(surface.left - surface.disparity.max()), 0)
    rows, columns = np.mgrid[:height, left - surface.left : width].astype(np.float32)

    def sample_plane(plane: np.ndarray, source_columns: np.ndarray, mode: str) -> np.ndarray:
        return ndimage.map_coordinates(plane, (rows, source_columns), order=1, mode=mode)

    source_columns = columns + surface.disparity.mean()
    for _ in range(_INVERSION_ITERATIONS):
        source_columns = columns + sample_plane(surface.disparity, source_columns, "nearest")
    return Surface(
        top=surface.top,
        left=left,
        bands=sample_plane(surface.bands[INFRARED_PLANE], source_columns, "nearest")[None],
        opacity=sample_plane(surface.opacity, source_columns, "grid-constant"),
        disparity=source_columns - columns,
    )


def _composite_surfaces(
    surfaces: Sequence[Surface], canvas_shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Alpha-composite `surfaces` with a depth test, and return the bands and the disparity."""
    bands = np.zeros((len(surfaces[0].bands), *canvas_shape), np.float32)
    disparity = np.full(canvas_shape, -np.inf, np.float32)
    for surface in surfaces:
        height, width = surface.opacity.shape
        window = np.s_[surface.top : surface.top + height, surface.left : surface.left + width]
        opacity = surface.opacity * (surface.disparity > disparity[window])
        bands[:, *window] += opacity * (surface.bands - bands[:, *window])
        np.copyto(disparity[window], surface.disparity, where=opacity > _OPACITY_THRESHOLD)
    return bands, disparity
