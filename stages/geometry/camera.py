"""The camera model: conversion between pixels and ideal image coordinates (x / z, y / z).

Points are (x, y) pairs of arrays, as in calibration files. A pixel's centre is at its index.
"""

from dataclasses import dataclass

import numpy as np

from infrasharp.stages.errors import InputError

Points = tuple[np.ndarray, np.ndarray]

# The maximum number of distortion coefficients of each lens model.
MAX_COEFFICIENT_COUNTS = {"radtan": 8, "equidistant": 4}
# The lookup table that inverts radial distortion spans this angle from the axis, in radians.
_MAX_FIELD_ANGLE = 1.5
_RADIAL_TABLE_SIZE = 4096
# Fixed-point iterations that invert tangential distortion, which is small.
_TANGENTIAL_ITERATIONS = 5
# Prevents division by a radius of zero.
_RADIUS_EPSILON = 1e-12


@dataclass(frozen=True)
class Camera:
    """The intrinsics and lens distortion of one camera, in OpenCV's conventions.

    Ideal coordinates are ``(X / Z, Y / Z)`` for a point in the camera's frame. With the default
    `focal` and `centre` they equal pixel coordinates. A pixel's centre is at its integer index.

    Parameters
    ----------
    size : tuple of int
        (width, height) in pixels.
    focal : tuple of float, default (1.0, 1.0)
        The focal lengths (fx, fy) in pixels.
    centre : tuple of float, default (0.0, 0.0)
        The principal point (cx, cy) in pixels.
    distortion : tuple of float, default ()
        (k1, k2, p1, p2, k3, k4, k5, k6) for "radtan", or (k1, k2, k3, k4) for "equidistant".
        Omitted coefficients are zero.
    model : {"radtan", "equidistant"}, default "radtan"
        The radial-tangential model, or the equidistant (fisheye) model.

    Raises
    ------
    InputError
        If a value is not finite or has the wrong length, `size` or `focal` is not positive, or
        `model` is unknown or has too many coefficients.

    Examples
    --------
    >>> from infrasharp import Camera
    >>> camera = Camera((640, 480), focal=(800, 800), centre=(319.5, 239.5))
    >>> camera.to_pixels(0.25, 0.0)
    (519.5, 239.5)
    """

    size: tuple[int, int]
    focal: tuple[float, float] = (1.0, 1.0)
    centre: tuple[float, float] = (0.0, 0.0)
    distortion: tuple[float, ...] = ()
    model: str = "radtan"

    def __post_init__(self) -> None:
        # Tuples of Python numbers make equal cameras compare and serialise identically.
        element_types = {"size": int, "focal": float, "centre": float, "distortion": float}
        for name, element_type in element_types.items():
            values = tuple(element_type(float(value)) for value in np.ravel(getattr(self, name)))
            if not np.isfinite(values).all():
                raise InputError(f"the camera's {name} is {values}; give finite numbers")
            if name != "distortion" and len(values) != 2:
                raise InputError(f"the camera's {name} is {values}; give two numbers")
            object.__setattr__(self, name, values)
        if min(*self.size, *self.focal) <= 0:
            raise InputError(
                f"the camera's size is {self.size} and its focal length {self.focal}; "
                "calibrate it, so that both are positive"
            )
        max_count = MAX_COEFFICIENT_COUNTS.get(self.model)
        if max_count is None or any(self.distortion[max_count:]):
            raise InputError(
                f"the lens model {self.model!r} with {len(self.distortion)} coefficients is not "
                "supported; calibrate as radtan (up to 8) or equidistant (4)"
            )

    def to_pixels(self, x: np.ndarray, y: np.ndarray) -> Points:
        """Project ideal coordinates to pixels, applying the lens distortion.

        Parameters
        ----------
        x, y : numpy.ndarray
            Ideal coordinates, with shapes that broadcast together.

        Returns
        -------
        column, row : numpy.ndarray
            Pixel coordinates.

        Examples
        --------
        >>> from infrasharp import Camera
        >>> Camera((160, 120), (200, 200), (80, 60)).to_pixels(0.25, -0.125)
        (130.0, 35.0)
        """
        if self._has_distortion:
            gain = self._compute_radial_gain(x * x + y * y)
            offset_x, offset_y = self._compute_tangential_offset(x, y)
            x, y = x * gain + offset_x, y * gain + offset_y
        return x * self.focal[0] + self.centre[0], y * self.focal[1] + self.centre[1]

    def to_ideal(self, column: np.ndarray, row: np.ndarray) -> Points:
        """Convert pixels to ideal coordinates, removing the lens distortion.

        Parameters
        ----------
        column, row : numpy.ndarray
            Pixel coordinates, with shapes that broadcast together.

        Returns
        -------
        x, y : numpy.ndarray
            Ideal coordinates; NaN where the lens model is not invertible.

        Examples
        --------
        >>> from infrasharp import Camera
        >>> Camera((160, 120), (200, 200), (80, 60)).to_ideal(130, 35)
        (0.25, -0.125)
        """
        distorted_x = (column - self.centre[0]) / self.focal[0]
        distorted_y = (row - self.centre[1]) / self.focal[1]
        if not self._has_distortion:
            return distorted_x, distorted_y
        ideal_radii, distorted_radii = self._build_radial_table()

        def undistort_radially(x: np.ndarray, y: np.ndarray) -> Points:
            radius = np.hypot(x, y)
            ideal_radius = np.interp(radius, distorted_radii, ideal_radii, right=np.nan)
            ratio = ideal_radius / np.maximum(radius, _RADIUS_EPSILON)
            return x * ratio, y * ratio

        x, y = undistort_radially(distorted_x, distorted_y)
        if any(self._tangential_coefficients):
            for _ in range(_TANGENTIAL_ITERATIONS):
                offset_x, offset_y = self._compute_tangential_offset(x, y)
                x, y = undistort_radially(distorted_x - offset_x, distorted_y - offset_y)
        return x, y

    def is_within_valid_radius(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Test whether ideal coordinates lie where the radial distortion is monotonic.

        Beyond that radius a fitted polynomial maps distant points back into the image.

        Parameters
        ----------
        x, y : numpy.ndarray
            Ideal coordinates, with shapes that broadcast together.

        Returns
        -------
        numpy.ndarray of bool
            True where `to_pixels` is valid.

        Examples
        --------
        >>> import numpy as np
        >>> from infrasharp import Camera
        >>> camera = Camera((160, 120), (150, 150), (80, 60), distortion=(-0.3,))
        >>> camera.is_within_valid_radius(np.array([0.5, 1.8]), np.zeros(2))
        array([ True, False])
        """
        max_radius = np.inf
        if self._has_distortion:
            ideal_radii, _ = self._build_radial_table()
            max_radius = ideal_radii[-1]
        return np.hypot(x, y) < max_radius

    def resized(self, size: tuple[int, int]) -> Camera:
        """Return a camera with the same field of view and another resolution.

        Parameters
        ----------
        size : tuple of int
            The new (width, height) in pixels.

        Returns
        -------
        Camera
            A camera whose focal lengths and principal point are scaled to `size`.

        Examples
        --------
        >>> from infrasharp import Camera
        >>> camera = Camera((640, 480), (800, 800), (319.5, 239.5)).resized((320, 240))
        >>> camera.focal, camera.centre
        ((400.0, 400.0), (159.5, 119.5))
        """
        ratio = np.array(size) / self.size
        focal = ratio * self.focal
        centre = (np.array(self.centre) + 0.5) * ratio - 0.5
        return Camera(size, tuple(focal), tuple(centre), self.distortion, self.model)

    @property
    def _has_distortion(self) -> bool:
        """Whether the projection differs from a pinhole's."""
        return self.model == "equidistant" or any(self.distortion)

    @property
    def _padded_coefficients(self) -> tuple[float, ...]:
        """`distortion`, padded with zeros to the model's full length."""
        count = MAX_COEFFICIENT_COUNTS[self.model]
        return (self.distortion + (0.0,) * count)[:count]

    @property
    def _tangential_coefficients(self) -> tuple[float, float]:
        """(p1, p2), which are zero for the equidistant model."""
        if self.model == "equidistant":
            return 0, 0
        _k1, _k2, p1, p2, *_ = self._padded_coefficients
        return p1, p2

    def _compute_radial_gain(self, squared_radius: np.ndarray) -> np.ndarray:
        """Compute the ratio of the distorted radius to the ideal radius."""
        if self.model == "equidistant":
            k1, k2, k3, k4 = self._padded_coefficients
            radius = np.sqrt(squared_radius) + _RADIUS_EPSILON
            angle = np.arctan(radius)
            return angle / radius * np.polyval([k4, k3, k2, k1, 1], angle**2)
        k1, k2, _p1, _p2, k3, k4, k5, k6 = self._padded_coefficients
        numerator = np.polyval([k3, k2, k1, 1], squared_radius)
        return numerator / np.polyval([k6, k5, k4, 1], squared_radius)

    def _compute_tangential_offset(self, x: np.ndarray, y: np.ndarray) -> Points:
        """Compute the tangential distortion at the ideal coordinates (x, y)."""
        p1, p2 = self._tangential_coefficients
        offset_x = 2 * p1 * x * y + p2 * (3 * x * x + y * y)
        offset_y = p1 * (x * x + 3 * y * y) + 2 * p2 * x * y
        return offset_x, offset_y

    def _build_radial_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Tabulate (ideal, distorted) radii over the range where the distortion is monotonic."""
        ideal_radii = np.tan(np.linspace(0, _MAX_FIELD_ANGLE, _RADIAL_TABLE_SIZE))
        distorted_radii = ideal_radii * self._compute_radial_gain(ideal_radii**2)
        is_increasing = np.append(np.diff(distorted_radii) > 0, False)
        count = np.argmin(is_increasing) + 1
        return ideal_radii[:count], distorted_radii[:count]
