"""The two-camera rig, which maps a guide pixel and its disparity to the infrared sensor."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
import yaml
from numpy.typing import ArrayLike

from infrasharp.stages._utils.storage import PathLike, read_yaml, write_atomically
from infrasharp.stages._utils.validation import require_finite_pair, require_positive, require_size
from infrasharp.stages.errors import InputError

from .camera import Camera, Points
from .control_points import fit_point_transform

RIG_FORMAT = 1
_YAML_HEADER = """\
# An infrasharp rig. Sizes are width, height; a pixel's centre is at its index.
# For a guide pixel with ideal coordinates (x, y) and disparity d, in guide pixels, the infrared's
# ideal coordinates are proportional to  homography . (x, y, 1) + d * parallax.
"""
# A point whose homogeneous z coordinate does not exceed this is behind the camera.
_MIN_HOMOGENEOUS_Z = 1e-9


class _AliasFreeDumper(yaml.SafeDumper):
    """A YAML dumper that repeats shared values instead of writing anchors and aliases."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


@dataclass(frozen=True)
class Rig:
    """A guide camera, an infrared camera and the geometry between them.

    A guide pixel with ideal coordinates (x, y) and disparity d, in guide pixels, has infrared ideal
    coordinates proportional to ``homography @ (x, y, 1) + d * parallax``. Create a rig with
    `from_pose`, `planar`, `rectified` or `load`.

    Parameters
    ----------
    guide, infrared : Camera
        The two cameras.
    homography : array_like of shape (3, 3)
        The map from the guide's ideal coordinates to the infrared's, at zero disparity.
    parallax : array_like of shape (3,), optional
        The change in the infrared's homogeneous coordinates per guide pixel of disparity. If None,
        it is estimated from each scene.
    near : {1, -1, 0}, default 0
        1 if disparity increases towards the cameras, -1 if it decreases, and 0 if the sign is to be
        estimated from each scene.
    baseline : float, optional
        The distance between the cameras, in the calibration's unit of length. Only a rig with a
        pose has one; its zero disparity is at infinity.

    Raises
    ------
    InputError
        If `homography` is not an invertible 3x3 matrix, `parallax` is not three finite numbers,
        `near` is not 1, -1 or 0, or `baseline` is negative or not finite.

    Examples
    --------
    >>> from infrasharp import Rig
    >>> rig = Rig.rectified(guide_size=(640, 480), infrared_size=(160, 120))
    >>> rig.infrared.size, rig.parallax
    ((160, 120), (-0.25, 0.0, 0.0))
    """

    guide: Camera
    infrared: Camera
    homography: tuple[tuple[float, ...], ...]
    parallax: tuple[float, ...] | None = None
    near: int = 0
    baseline: float | None = None

    def __post_init__(self) -> None:
        # Tuples of Python numbers make equal rigs compare and serialise identically.
        matrix = np.array(self.homography, float)
        if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or np.linalg.det(matrix) == 0:
            raise InputError(
                f"the rig's homography is {matrix.tolist()}; give an invertible 3x3 matrix"
            )
        object.__setattr__(self, "homography", tuple(map(tuple, matrix.tolist())))
        if self.parallax is not None:
            vector = np.array(self.parallax, float)
            if vector.shape != (3,) or not np.isfinite(vector).all():
                raise InputError(
                    f"the rig's parallax is {vector.tolist()}; give three finite numbers"
                )
            object.__setattr__(self, "parallax", tuple(vector.tolist()))
        if float(self.near) not in (-1, 0, 1):
            raise InputError(f"the rig's near is {self.near!r}; give 1, -1 or 0")
        object.__setattr__(self, "near", int(self.near))
        if self.baseline:
            baseline = require_positive("the rig's baseline", float(self.baseline))
            object.__setattr__(self, "baseline", baseline)

    @classmethod
    def from_pose(
        cls, guide: Camera, infrared: Camera, rotation: ArrayLike, translation: ArrayLike
    ) -> Rig:
        """Create a rig from two calibrated cameras and their relative pose.

        A point X in the guide camera's frame is ``rotation @ X + translation`` in the infrared
        camera's. Its disparity is ``guide.focal[0] * baseline / depth``.

        Parameters
        ----------
        guide, infrared : Camera
            The two cameras.
        rotation : array_like of shape (3, 3)
            The rotation matrix.
        translation : array_like of shape (3,)
            The translation, in the unit of length that depths are to have.

        Returns
        -------
        Rig
            A rig whose `baseline` is the norm of `translation`.

        Raises
        ------
        InputError
            If `rotation` is not an invertible 3x3 matrix, or `translation` is not three finite
            numbers.

        Examples
        --------
        >>> import numpy as np
        >>> from infrasharp import Camera, Rig
        >>> guide = Camera((640, 480), (800, 800), (319.5, 239.5))
        >>> infrared = Camera((160, 120), (200, 200), (79.5, 59.5))
        >>> Rig.from_pose(guide, infrared, np.eye(3), (-50, 0, 0)).baseline
        50.0
        """
        offset = np.array(translation, float).ravel()
        baseline = float(np.linalg.norm(offset))
        parallax = offset / (baseline or 1) / guide.focal[0]
        return cls(
            guide,
            infrared,
            homography=rotation,  # type: ignore[arg-type]
            parallax=tuple(parallax),
            near=1,
            baseline=baseline,
        )

    @classmethod
    def planar(
        cls,
        guide_size: tuple[int, int],
        infrared_size: tuple[int, int],
        homography: ArrayLike,
        direction: tuple[float, float] | None = None,
    ) -> Rig:
        """Create a rig from the homography of one plane, on which disparity is zero.

        Parameters
        ----------
        guide_size, infrared_size : tuple of int
            (width, height) of each image in pixels.
        homography : array_like of shape (3, 3)
            The map from guide (column, row, 1) to infrared (column, row, 1) on that plane.
        direction : tuple of float, optional
            (right, down) from the guide camera to the infrared camera, in the guide's image.
            (0, 0) means no parallax. By default it is estimated from each scene.

        Returns
        -------
        Rig
            A rig without lens distortion or a `baseline`.

        Raises
        ------
        InputError
            If a size is not positive, or `homography` is not an invertible 3x3 matrix.

        Examples
        --------
        >>> import numpy as np
        >>> from infrasharp import Rig
        >>> rig = Rig.planar((640, 480), (160, 120), np.diag([0.25, 0.25, 1]), direction=(0, 1))
        >>> rig.parallax
        (0.0, -0.25, 0.0)
        """
        rig = cls(Camera(guide_size), Camera(infrared_size), homography)  # type: ignore[arg-type]
        return rig if direction is None else replace(rig.with_baseline_direction(direction), near=1)

    @classmethod
    def from_points(
        cls,
        infrared_points: ArrayLike,
        guide_points: ArrayLike,
        *,
        infrared_size: tuple[int, int],
        guide_size: tuple[int, int],
        direction: tuple[float, float] | None = (0, 0),
    ) -> Rig:
        """Create a planar rig from control points.

        Two points give a similarity transform, three an affine one, and more a least-squares
        homography. An error of a few infrared pixels is left to `stages.estimate_flow`.

        Parameters
        ----------
        infrared_points, guide_points : array_like of shape (n, 2)
            The (column, row) of the same features in each image; pixel centres are integers.
        infrared_size, guide_size : tuple of int
            (width, height) of each image in pixels.
        direction : tuple of float or None, default (0, 0)
            As for `planar`. The default means no parallax; None estimates it from each scene.

        Returns
        -------
        Rig
            A rig without lens distortion or a `baseline`.

        Raises
        ------
        InputError
            If there are fewer than two points, or they are not finite or are collinear.

        Examples
        --------
        >>> from infrasharp import Rig
        >>> rig = Rig.from_points(
        ...     [(10, 10), (150, 100)],
        ...     [(60, 50), (620, 410)],
        ...     infrared_size=(160, 120),
        ...     guide_size=(640, 480),
        ... )
        >>> [round(float(position)) for position in rig.to_infrared(100, 90)]
        [20, 20]
        """
        homography = fit_point_transform(guide_points, infrared_points)
        return cls.planar(guide_size, infrared_size, homography, direction)

    @classmethod
    def rectified(cls, guide_size: tuple[int, int], infrared_size: tuple[int, int]) -> Rig:
        """Create a rig for a rectified pair with one field of view and horizontal parallax.

        At the guide's scale, guide column x corresponds to infrared column ``x - disparity``.

        Parameters
        ----------
        guide_size, infrared_size : tuple of int
            (width, height) of each image in pixels.

        Returns
        -------
        Rig
            A planar rig with ``near=0``.

        Raises
        ------
        InputError
            If a size is not two positive integers.

        Examples
        --------
        >>> from infrasharp import Rig
        >>> column, row = Rig.rectified((640, 480), (160, 120)).to_infrared(41.5, 21.5, disparity=8)
        >>> float(column), float(row)
        (8.0, 5.0)
        """
        homography = compute_resize_homography(
            require_size("guide_size", guide_size), require_size("infrared_size", infrared_size)
        )
        return cls.planar(guide_size, infrared_size, homography).with_baseline_direction((1, 0))

    def with_baseline_direction(self, direction: tuple[float, float]) -> Rig:
        """Return a copy of this planar rig with its baseline parallel to `direction`.

        Parameters
        ----------
        direction : tuple of float
            (right, down) in the guide's image, of any length. (0, 0) means no parallax.

        Returns
        -------
        Rig
            A rig with a new `parallax`; `near` is unchanged.

        Examples
        --------
        >>> from infrasharp import Rig
        >>> Rig.rectified((640, 480), (160, 120)).with_baseline_direction((0, 2)).parallax
        (0.0, -0.25, 0.0)
        """
        direction = require_finite_pair("direction", direction)
        unit_direction = np.append(direction, 0) / (np.hypot(*direction) or 1)
        # Unlike negation, subtraction from 0 does not produce -0.0.
        return replace(self, parallax=tuple(0 - np.array(self.homography) @ unit_direction))

    def to_infrared(self, column: ArrayLike, row: ArrayLike, disparity: ArrayLike = 0.0) -> Points:
        """Project guide pixels onto the infrared sensor.

        Parameters
        ----------
        column, row : array_like
            Guide pixel coordinates.
        disparity : array_like, default 0.0
            The disparity in guide pixels. The three arguments must broadcast together.

        Returns
        -------
        column, row : numpy.ndarray
            Infrared pixel coordinates, which may lie outside the sensor. Both are NaN for a
            point behind the infrared camera or outside the valid radius of a lens model.

        Examples
        --------
        >>> from infrasharp import Rig
        >>> rig = Rig.rectified((640, 480), (160, 120))
        >>> rig.to_infrared([1.5, 41.5], [1.5, 21.5])
        (array([ 0., 10.]), array([0., 5.]))
        """
        x, y = self.guide.to_ideal(np.asarray(column), np.asarray(row))
        disparity = np.asarray(disparity)
        homogeneous = [
            a * x + b * y + c + parallax * disparity
            for (a, b, c), parallax in zip(self.homography, self.parallax or (0, 0, 0), strict=True)
        ]
        x, y = _dehomogenise_points(*homogeneous)
        is_valid = self.infrared.is_within_valid_radius(x, y)
        return self.infrared.to_pixels(np.where(is_valid, x, np.nan), np.where(is_valid, y, np.nan))

    def to_guide(self, column: np.ndarray, row: np.ndarray) -> Points:
        """Project infrared pixels into the guide at zero disparity; the inverse of `to_infrared`.

        Parameters
        ----------
        column, row : numpy.ndarray
            Infrared pixel coordinates, with shapes that broadcast together.

        Returns
        -------
        column, row : numpy.ndarray
            Guide pixel coordinates; NaN for a point behind the guide camera, or where the
            infrared lens model is not invertible.

        Examples
        --------
        >>> import numpy as np
        >>> from infrasharp import Rig
        >>> Rig.rectified((640, 480), (160, 120)).to_guide(np.array([10.0]), np.array([5.0]))
        (array([41.5]), array([21.5]))
        """
        x, y = self.infrared.to_ideal(column, row)
        homogeneous = [a * x + b * y + c for a, b, c in np.linalg.inv(self.homography).tolist()]
        return self.guide.to_pixels(*_dehomogenise_points(*homogeneous))

    def resized(
        self, guide: tuple[int, int] | None = None, infrared: tuple[int, int] | None = None
    ) -> Rig:
        """Return the rig for frames that were binned or resized without cropping.

        Parameters
        ----------
        guide, infrared : tuple of int, optional
            The new (width, height) of each image in pixels. By default it is unchanged.

        Returns
        -------
        Rig
            A rig whose disparities are in the resized guide's pixels.

        Examples
        --------
        >>> from infrasharp import Rig
        >>> rig = Rig.rectified((640, 480), (160, 120)).resized(guide=(320, 240))
        >>> rig.guide.size, rig.infrared.size
        ((320, 240), (160, 120))
        """
        guide = self.guide.size if guide is None else require_size("guide", guide)
        infrared = self.infrared.size if infrared is None else require_size("infrared", infrared)
        ratio = self.guide.size[0] / guide[0]
        parallax = self.parallax
        if parallax is not None:
            parallax = tuple(ratio * component for component in parallax)
        return replace(
            self,
            guide=self.guide.resized(guide),
            infrared=self.infrared.resized(infrared),
            parallax=parallax,
        )

    def to_yaml(self) -> str:
        """Serialise the rig in the format of a rig file.

        Returns
        -------
        str
            A YAML document, with a header comment that explains the fields.

        Examples
        --------
        >>> import yaml
        >>> from infrasharp import Rig
        >>> yaml.safe_load(Rig.rectified((640, 480), (160, 120)).to_yaml())["guide"]["size"]
        [640, 480]
        """
        content = {"infrasharp_rig": RIG_FORMAT, **asdict(self)}
        return _YAML_HEADER + yaml.dump(
            content, Dumper=_AliasFreeDumper, sort_keys=False, default_flow_style=None
        )

    @classmethod
    def from_dict(cls, content: Any, source: object = "the rig") -> Rig:
        """Create a rig from the parsed output of `to_yaml`.

        Parameters
        ----------
        content : dict
            The parsed YAML document. Every field is required.
        source : object, default "the rig"
            The name of the document in error messages, such as its path.

        Returns
        -------
        Rig
            The deserialised rig.

        Raises
        ------
        InputError
            If `content` is not a rig, has a newer format, or has a missing or invalid field.

        Examples
        --------
        >>> import yaml
        >>> from infrasharp import Rig
        >>> rig = Rig.rectified((640, 480), (160, 120))
        >>> Rig.from_dict(yaml.safe_load(rig.to_yaml())) == rig
        True
        """
        if not isinstance(content, dict) or "infrasharp_rig" not in content:
            raise InputError(
                f"{source} is not an infrasharp rig; create one with `infrasharp calibrate`, or "
                "convert another tool's with `infrasharp import-rig`"
            )
        try:
            if float(content["infrasharp_rig"]) > RIG_FORMAT:
                raise InputError(
                    f"{source} has format {content['infrasharp_rig']}, from a newer infrasharp; "
                    "upgrade to read it"
                )
            # Defaults do not apply here, so that a truncated file cannot load as a different rig.
            arguments = _select_fields(cls, content)
            for name in ("guide", "infrared"):
                arguments[name] = Camera(**_select_fields(Camera, arguments[name]))
            return cls(**arguments)
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"{source} has no {error} key; add it, or calibrate again") from error
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{source} is malformed ({error}); correct it, or calibrate again"
            ) from error

    def save(self, path: PathLike) -> None:
        """Write the rig to a YAML file, atomically.

        Parameters
        ----------
        path : str or os.PathLike
            The output file. An existing file is replaced.

        Raises
        ------
        InputError
            If the file cannot be written.

        Examples
        --------
        >>> from infrasharp import Rig
        >>> Rig.rectified((640, 480), (160, 120)).save("rig.yaml")
        """
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(self.to_yaml(), encoding="utf-8")

    @classmethod
    def load(cls, path: PathLike) -> Rig:
        """Read a rig from a YAML file.

        Parameters
        ----------
        path : str or os.PathLike
            A file from `save`, ``infrasharp calibrate`` or ``infrasharp import-rig``.

        Returns
        -------
        Rig
            The stored rig.

        Raises
        ------
        InputError
            If the file does not exist or is not a valid rig file.

        Examples
        --------
        >>> from infrasharp import Rig
        >>> Rig.rectified((640, 480), (160, 120)).save("rig.yaml")
        >>> Rig.load("rig.yaml").infrared.size
        (160, 120)
        """
        return cls.from_dict(read_yaml(path), source=path)


def compute_resize_homography(source: tuple[int, ...], target: tuple[int, ...]) -> np.ndarray:
    """Compute the homography between two (width, height) grids that share their outer edges."""
    scale_x, scale_y = target[0] / source[0], target[1] / source[1]
    return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])


def _dehomogenise_points(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> Points:
    """Return (x / z, y / z), with NaN for points behind the camera."""
    z = np.where(z > _MIN_HOMOGENEOUS_Z, z, np.nan)
    return x / z, y / z


def _select_fields(dataclass_type: type[Any], content: Any) -> dict[str, Any]:
    """Return the entry of `content` for each dataclass field; raise KeyError if one is missing."""
    return {field.name: content[field.name] for field in fields(dataclass_type)}
