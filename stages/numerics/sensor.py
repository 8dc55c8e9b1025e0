"""The forward model D from a fine image to infrared samples, and the matching interpolators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from infrasharp.stages._utils.validation import require_finite_pair, require_positive, require_size
from infrasharp.stages.errors import InputError

from .banded import Banded, ImpulseResponse, Separable, build_sampling_matrix

# The largest supported upsampling factor.
MAX_SCALE = 16

_BLUR_TRUNCATION_SIGMAS = 3
# Of the cubic B-spline and of Keys' kernel.
_CUBIC_RADIUS_SAMPLES = 2

# The prefilter is designed in the frequency domain, with this many aliases on either side.
_PREFILTER_FFT_SIZE = 32
_PREFILTER_ALIAS_COUNT = 2
_PREFILTER_RADIUS_SAMPLES = 5.5
# Limits the prefilter's noise gain at frequencies that the sensor attenuates.
_PREFILTER_REGULARISATION = 0.05


class _Axis(NamedTuple):
    """The parameters of a `Sensor` along one axis."""

    fine: int
    coarse: int
    shift: float
    scale: float

    def compute_edges(self) -> np.ndarray:
        """Return the sample boundaries in fine pixels from the image border."""
        return np.arange(self.coarse + 1) * self.scale + self.shift

    def compute_pixel_edges(self) -> np.ndarray:
        """Return the sample boundaries as whole pixels that partition the fine axis."""
        # Without the first rounding, floating-point error would break ties differently in a tile.
        interior = np.rint(self.compute_edges()[1:-1].round(6)).clip(0, self.fine)
        return np.concatenate([[0], interior, [self.fine]]).astype(np.intp)

    def compute_positions(self) -> np.ndarray:
        """Return the fine pixel centres in coarse-grid coordinates."""
        return (np.arange(self.fine) + 0.5 - self.shift) / self.scale - 0.5

    def compute_coverage(self) -> np.ndarray:
        """Return the fraction of each sample's length that lies inside the fine image."""
        return (np.diff(self.compute_edges().clip(0, self.fine)) / self.scale).astype(np.float32)

    def build_cubic(self, factor: int, a: float) -> Banded:
        """Build one axis of `Sensor.build_cubic`."""
        centres = factor * (self.compute_positions() + 0.5) - 0.5
        return build_cubic_weights(centres, max(factor / self.scale, 1), factor * self.coarse, a)


@dataclass(frozen=True)
class Sensor:
    """The forward model D: a shift, a Gaussian optical blur, then the mean over each sample's area.

    The solver, the simulator and training all use this operator. Fine pixels are modelled as
    uniform squares, so the scale need not be an integer. The image border is replicated.

    The operators that it provides are separable and act on the last two axes of an array. They
    return float64 for float64 input and otherwise float32. Each also has a ``transpose()`` method,
    which returns its adjoint, and ``to_sparse()``, which returns its matrix over images flattened
    in row-major order.

    Parameters
    ----------
    fine : tuple of int
        (rows, columns) of the high-resolution image.
    coarse : tuple of int
        (rows, columns) of the samples.
    shift : tuple of float, default (0.0, 0.0)
        (down, right) in fine pixels. Sample ``i`` covers ``i * scale + shift`` to
        ``(i + 1) * scale + shift``, measured from the image border.
    blur : float, default 0.0
        The standard deviation of the blur, in fine pixels.
    pitch : tuple of float, optional
        The (row, column) sample spacing in fine pixels, for grids whose extents differ. The default
        is ``fine / coarse``.

    Raises
    ------
    InputError
        If a shape is not two positive integers, a value is not finite, `blur` is negative, or
        `pitch` is not positive.

    See Also
    --------
    sensor_matrix : The matrix D of a scene.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp.stages import Sensor
    >>> sensor = Sensor(fine=(4, 6), coarse=(2, 3))
    >>> sensor.scale
    (2.0, 2.0)
    >>> sensor.measure(np.arange(24.0).reshape(4, 6))
    array([[ 3.5,  5.5,  7.5],
           [15.5, 17.5, 19.5]])
    >>> sensor.measure.to_sparse().shape
    (6, 24)
    """

    fine: tuple[int, int]
    coarse: tuple[int, int]
    shift: tuple[float, float] = (0.0, 0.0)
    blur: float = 0.0
    pitch: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "fine", require_size("fine", self.fine))
        object.__setattr__(self, "coarse", require_size("coarse", self.coarse))
        object.__setattr__(self, "shift", require_finite_pair("shift", self.shift))
        if not 0 <= self.blur < np.inf:
            raise InputError(f"blur is {self.blur}; give a finite number of at least 0")
        if self.pitch is not None:
            pitch = require_finite_pair("pitch", self.pitch)
            require_positive("the smaller pitch", min(pitch))
            object.__setattr__(self, "pitch", pitch)

    @property
    def scale(self) -> tuple[float, float]:
        """The (row, column) sample spacing in fine pixels: `pitch`, or ``fine / coarse``."""
        return self.pitch or (self.fine[0] / self.coarse[0], self.fine[1] / self.coarse[1])

    @property
    def _axes(self) -> list[_Axis]:
        """The row axis and the column axis."""
        return list(map(_Axis, self.fine, self.coarse, self.shift, self.scale, strict=True))

    @cached_property
    def measure(self) -> Separable:
        """The operator D, from shape ``(..., *fine)`` to ``(..., *coarse)``."""
        rows, columns = self._axes
        return Separable(
            build_area_weights(rows.fine, rows.coarse, rows.shift, rows.scale, self.blur),
            build_area_weights(
                columns.fine, columns.coarse, columns.shift, columns.scale, self.blur
            ),
        )

    @cached_property
    def spline(self) -> Separable:
        """Cubic B-spline upsampling, from shape ``(..., *coarse)`` to ``(..., *fine)``.

        The output is smooth and stays within the range of the input.
        """
        return self.build_interpolator(_evaluate_b_spline, _CUBIC_RADIUS_SAMPLES)

    @cached_property
    def prefilter(self) -> Separable:
        """The filter on samples ``s`` for which ``measure(spline(prefilter(s)))`` is near ``s``."""
        rows, columns = self._axes
        return Separable(
            _build_prefilter(rows.scale, rows.coarse, self.blur),
            _build_prefilter(columns.scale, columns.coarse, self.blur),
        )

    @cached_property
    def coverage_weight(self) -> np.ndarray:
        """The squared fraction of each sample's area inside the fine image, of shape `coarse`."""
        rows, columns = self._axes
        return np.outer(rows.compute_coverage() ** 2, columns.compute_coverage() ** 2)

    def with_shift_and_blur(self, shift: ArrayLike, blur: float) -> Sensor:
        """Return a copy with an additional shift and a new blur.

        Parameters
        ----------
        shift : array_like of shape (2,)
            (down, right) in fine pixels, added to the current shift.
        blur : float
            The standard deviation in fine pixels, which replaces the current blur.

        Returns
        -------
        Sensor
            The modified copy.

        Examples
        --------
        >>> from infrasharp.stages import Sensor
        >>> sensor = Sensor((8, 8), (2, 2), shift=(1, 0)).with_shift_and_blur((0.5, -1), 2)
        >>> sensor.shift, sensor.blur
        ((1.5, -1.0), 2.0)
        """
        down, right = np.add(self.shift, require_finite_pair("shift", shift)).tolist()
        return replace(self, shift=(down, right), blur=float(blur))

    def compute_edges(self) -> list[np.ndarray]:
        """Compute the sample boundaries along each axis.

        Returns
        -------
        list of numpy.ndarray
            The ``coarse[0] + 1`` row boundaries and the ``coarse[1] + 1`` column boundaries, in
            fine pixels from the image border.

        Examples
        --------
        >>> from infrasharp.stages import Sensor
        >>> Sensor((4, 6), (2, 2), shift=(0.5, 0)).compute_edges()
        [array([0.5, 2.5, 4.5]), array([0., 3., 6.])]
        """
        return [axis.compute_edges() for axis in self._axes]

    def compute_pixel_edges(self) -> list[np.ndarray]:
        """Compute the sample boundaries, rounded to whole pixels that partition the fine image.

        Returns
        -------
        list of numpy.ndarray
            The integer row and column boundaries, from 0 to the size of the fine image.

        Examples
        --------
        >>> from infrasharp.stages import Sensor
        >>> Sensor((4, 7), (2, 3)).compute_pixel_edges()
        [array([0, 2, 4]), array([0, 2, 5, 7])]
        """
        return [axis.compute_pixel_edges() for axis in self._axes]

    def compute_positions(self) -> list[np.ndarray]:
        """Compute the coarse-grid coordinates of the fine pixel centres along each axis.

        Returns
        -------
        list of numpy.ndarray
            The ``fine[0]`` row coordinates and the ``fine[1]`` column coordinates, in samples.
            The centre of sample ``i`` has coordinate ``i``.

        Examples
        --------
        >>> from infrasharp.stages import Sensor
        >>> rows, columns = Sensor((4, 6), (2, 2)).compute_positions()
        >>> rows
        array([-0.25,  0.25,  0.75,  1.25])
        """
        return [axis.compute_positions() for axis in self._axes]

    def build_cubic(self, factor: int = 1, a: float = -0.5) -> Separable:
        """Build bicubic interpolation onto the fine grid, with Keys' kernel.

        Along an axis that is downsampled, the kernel is widened to prevent aliasing.

        Parameters
        ----------
        factor : int, default 1
            The input grid is `coarse` subdivided this many times along each axis.
        a : float, default -0.5
            The parameter of the kernel. Pillow and MATLAB use -0.5; OpenCV and PyTorch use -0.75.

        Returns
        -------
        Separable
            The operator from shape ``(..., factor * coarse[0], factor * coarse[1])`` to
            ``(..., *fine)``.

        References
        ----------
        Keys, "Cubic convolution interpolation for digital image processing", IEEE Transactions on
        Acoustics, Speech, and Signal Processing, 1981.

        Examples
        --------
        >>> import numpy as np
        >>> from infrasharp.stages import Sensor
        >>> Sensor((12, 16), (3, 4)).build_cubic()(np.ones((3, 4))).shape
        (12, 16)
        """
        rows, columns = self._axes
        return Separable(rows.build_cubic(factor, a), columns.build_cubic(factor, a))

    def build_interpolator(self, response: ImpulseResponse, radius: float) -> Separable:
        """Build upsampling onto the fine grid with a given interpolation kernel.

        Parameters
        ----------
        response : callable
            The kernel: maps an array of offsets, in samples, to weights. The weights of each
            output pixel are normalised to sum to 1.
        radius : float
            The half-width of the kernel's support, in samples.

        Returns
        -------
        Separable
            The operator from shape ``(..., *coarse)`` to ``(..., *fine)``.

        Examples
        --------
        >>> import numpy as np
        >>> from infrasharp.stages import Sensor
        >>> bilinear = Sensor((1, 4), (1, 2)).build_interpolator(lambda t: 1 - np.abs(t), 1)
        >>> bilinear(np.array([[0.0, 4.0]]))
        array([[0., 1., 3., 4.]])
        """
        rows, columns = self._axes
        return Separable(
            build_sampling_matrix(rows.compute_positions(), response, radius, rows.coarse),
            build_sampling_matrix(columns.compute_positions(), response, radius, columns.coarse),
        )


@lru_cache(256)
def build_area_weights(
    fine: int, coarse: int, shift: float = 0, scale: float | None = None, blur: float = 0
) -> Banded:
    """Build D along one axis; `scale` defaults to `fine / coarse`.

    A pixel's weight is its overlap with the blurred sample: the convolution of two boxes and a
    Gaussian, which is a second difference of the Gaussian's second antiderivative.
    """
    half_width = (scale or fine / coarse) / 2

    def integrate_blur_twice(t: np.ndarray) -> np.ndarray:
        if blur == 0:
            return np.maximum(t, 0)
        return t * ndtr(t / blur) + blur * np.exp(-0.5 * (t / blur) ** 2) / np.sqrt(2 * np.pi)

    def compute_overlap(offset: np.ndarray) -> np.ndarray:
        return (
            integrate_blur_twice(offset + half_width + 0.5)
            - integrate_blur_twice(offset + half_width - 0.5)
            - integrate_blur_twice(offset - half_width + 0.5)
            + integrate_blur_twice(offset - half_width - 0.5)
        )

    centres = (2 * np.arange(coarse) + 1) * half_width - 0.5 + shift
    radius = half_width + 0.5 + _BLUR_TRUNCATION_SIGMAS * blur
    return build_sampling_matrix(centres, compute_overlap, radius, fine)


def build_cubic_weights(
    centres: np.ndarray, kernel_scale: float, input_count: int, a: float = -0.5
) -> Banded:
    """Build Keys' cubic interpolation at `centres`, with the kernel stretched by `kernel_scale`."""

    def evaluate_keys_kernel(offset: np.ndarray) -> np.ndarray:
        t = np.abs(offset) / kernel_scale
        return np.where(t < 1, ((a + 2) * t - a - 3) * t * t + 1, a * (t - 1) * (t - 2) ** 2)

    radius = _CUBIC_RADIUS_SAMPLES * kernel_scale
    return build_sampling_matrix(centres, evaluate_keys_kernel, radius, input_count)


def _evaluate_b_spline(offset: np.ndarray) -> np.ndarray:
    """Evaluate the cubic B-spline basis function."""
    distance = np.abs(offset)
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


@lru_cache(256)
def _build_prefilter(scale: float, coarse: int, blur: float) -> Banded:
    """Build a filter that inverts the spline exactly and the sensor with regularisation."""
    aliases = np.arange(-_PREFILTER_ALIAS_COUNT, _PREFILTER_ALIAS_COUNT + 1)
    frequency = np.fft.rfftfreq(_PREFILTER_FFT_SIZE) + aliases[:, None]
    # The transfer functions of the spline, the optics and the sample's area. A fine pixel is itself
    # an area mean, which reduces the effective width of the last.
    spline = np.sinc(frequency) ** 4
    optics = np.exp(-2 * (np.pi * frequency * blur / scale) ** 2)
    area = np.sinc(frequency * np.sqrt(max(1 - scale**-2, 0)))
    sampled_total = (spline * optics * area).sum(axis=0)
    sampled_spline = spline.sum(axis=0)
    penalty = _PREFILTER_REGULARISATION * (sampled_spline - sampled_total) ** 2
    taps = np.fft.irfft(sampled_total / (sampled_total**2 + penalty))
    return build_sampling_matrix(
        np.arange(coarse),
        lambda offset: taps[offset.astype(int)],
        _PREFILTER_RADIUS_SAMPLES,
        coarse,
    )


def downsample_area(planes: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Resize the last two axes to `shape`, with the same extent, by area averaging."""
    input_height, input_width = planes.shape[-2:]
    height, width = shape
    if (height, width) == (input_height, input_width):
        return np.asarray(planes, np.float32)
    average = Separable(
        build_area_weights(input_height, height), build_area_weights(input_width, width)
    )
    return average(planes)
