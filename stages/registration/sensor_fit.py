"""The stage that estimates the sensor's shift and blur from the image pair."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.attributes import VIEW
from infrasharp.stages.dataset.contract import assign_variables
from infrasharp.stages.dataset.geography import assign_coordinates
from infrasharp.stages.dataset.placement import build_nominal_sensor, get_fine_shape
from infrasharp.stages.dataset.scene import (
    build_sensor,
    get_flags,
    get_guide_planes,
    get_infrared_values,
    get_linear_samples,
    has_guide,
)
from infrasharp.stages.dataset.stacks import map_over_frames, share_across_frames
from infrasharp.stages.errors import InputError
from infrasharp.stages.numerics import regression
from infrasharp.stages.numerics.banded import Banded, Separable
from infrasharp.stages.numerics.sensor import Sensor, build_area_weights, downsample_area

from .frames import standardise_frames
from .similarity import RegressionSimilarity, build_interior_mask

# The parameter vector is (row shift, column shift, blur), in samples.
_SHIFT, _BLUR = slice(0, 2), 2
_PARAMETER_BOUNDS = ((-1.5, 1.5), (-1.5, 1.5), (0, 1.5))
_MAX_GIVEN_BLUR = 4  # samples
# Coordinate descent: the step of each sweep in samples, and the longest move in steps.
_STEP_SIZES = (0.4, 0.25, 0.15, 0.08)
_MAX_MOVE = 2

_MIN_INFRARED_LENGTH = 8  # samples
# The fit uses about this many samples along each axis at most, in contiguous runs.
_MAX_FIT_LENGTH = 96
_RUN_LENGTH = 24
# Guide pixels per sample. A guide above the first is reduced to the second, which resolves any
# shift and blur at a fraction of the cost.
_MAX_GUIDE_SCALE = 4
_REDUCED_GUIDE_SCALE = 3

# A smaller correction is more likely to be chromatic aberration or chance.
_MIN_CORRECTION = 0.5  # guide pixels
_MIN_RELATIVE_IMPROVEMENT = 0.05  # fraction of the gain
# Undoing blur amplifies whatever the guide does not explain, and a band whose own features are
# smooth, as temperature is, only looks blurred. The fitted blur is phased in between these gains.
_BLUR_EVIDENCE_GAINS = (1.2, 1.8)
# The cost reduction that is attributed to denoising when the residual is entirely guide noise.
_MAX_DENOISING_IMPROVEMENT = 0.3
# The median absolute mixed second difference of white noise, in standard deviations.
_MEDIAN_MIXED_DIFFERENCE = 1.35


class _SensorFit(NamedTuple):
    """A sensor and its `RegressionSimilarity` gain, which is 0 for unrelated images."""

    sensor: Sensor
    gain: float


def fit_sensor(
    scene: xr.Dataset, *, shift: tuple[float, float] | None = None, blur: float | None = None
) -> xr.Dataset:
    """Estimate the infrared sensor's shift and blur, and simulate that sensor on the guide.

    Each parameter is estimated unless it is given. An estimate is zero unless it improves the
    match between the images significantly. A blur is also reduced, down to zero, unless the guide
    explains most of the infrared's detail.

    Parameters
    ----------
    scene : xarray.Dataset
        A scene from `open_scene` or a later registration stage. If `warp` has not run, the pair is
        treated as aligned. One sensor is fitted for all the frames of a stack.
    shift : tuple of float, optional
        The (down, right) offset of the samples from their nominal positions, in guide pixels.
        Estimates reach 1.5 infrared pixels.
    blur : float, optional
        The standard deviation, in guide pixels, of the infrared optics' Gaussian blur in excess of
        the guide's. Estimates reach 1.5 infrared pixels.

    Returns
    -------
    xarray.Dataset
        The scene with the attributes ``sensor_shift`` and ``sensor_blur``, and with ``registered``,
        ``weight`` and ``flags`` if it lacked them. A scene with a guide also gets ``coarse_guide``,
        of shape (coarse rows, coarse columns, channel): the guide as the sensor would record it.
        If anything was estimated, the attribute ``guide_match`` is the reduction in the log
        residual variance of the infrared's detail that the guide achieves; 0 means no relation.

    Raises
    ------
    InputError
        If `shift` is not two numbers of magnitude below half the guide's shape, or `blur` is not
        between 0 and four infrared pixels.

    See Also
    --------
    align : Estimate larger displacements.
    Sensor : The forward model that these parameters define.

    Examples
    --------
    >>> from skimage import data
    >>> import infrasharp
    >>> from infrasharp.stages import Sensor, fit_sensor
    >>> guide = data.camera()[:256, 128:384].astype("float32") / 255
    >>> infrared = Sensor((256, 256), (32, 32), (2.0, -3.0)).measure(guide)
    >>> scene = fit_sensor(infrasharp.open_scene(infrared, guide))
    >>> scene.attrs["sensor_shift"].round()
    array([ 2., -3.])
    >>> scene["coarse_guide"].shape
    (32, 32, 1)
    """
    _check_parameters(scene, shift, blur)
    if shift is None and VIEW.is_set(scene):
        shift = (0, 0)  # the output grid is defined by the sensor
    scene = assign_coordinates(scene)
    if "registered" not in scene:
        scene = _assign_aligned_samples(scene)
    return _assign_sensor(scene, shift=shift, blur=blur)


def _check_parameters(
    scene: xr.Dataset, shift: tuple[float, float] | None, blur: float | None
) -> None:
    """Raise InputError if `shift` or `blur` is given and out of range."""
    if shift is not None:
        max_shift = np.array(get_fine_shape(scene)) / 2
        if np.shape(shift) != (2,) or not (np.abs(shift) < max_shift).all():
            raise InputError(
                f"shift is {shift}; give (down, right) in guide pixels, with magnitudes below "
                f"half the guide's shape, ({max_shift[0]:g}, {max_shift[1]:g})"
            )
    if blur is not None:
        max_blur = _MAX_GIVEN_BLUR * max(build_nominal_sensor(scene).scale)
        if not 0 <= blur <= max_blur:
            raise InputError(
                f"blur is {blur}; give between 0 and {max_blur:g} guide pixels "
                f"({_MAX_GIVEN_BLUR} infrared pixels)"
            )


@map_over_frames(outputs=("registered", "weight", "flags"))
def _assign_aligned_samples(scene: xr.Dataset) -> xr.Dataset:
    """Add the outputs of `warp` for a pair that needs no warping."""
    values, weight = get_infrared_values(scene)
    return assign_variables(
        scene, {"registered": values, "weight": weight, "flags": get_flags(scene)}
    )


@share_across_frames(outputs=("coarse_guide",))
def _assign_sensor(
    scene: xr.Dataset, *, shift: tuple[float, float] | None, blur: float | None
) -> xr.Dataset:
    """Add the sensor's attributes and `coarse_guide`, estimating the parameters that are None."""
    given_shift = np.array((0, 0) if shift is None else shift, float)
    scene = scene.assign_attrs(sensor_shift=given_shift, sensor_blur=float(blur or 0))
    sensor = build_sensor(scene)
    if not has_guide(scene):
        return scene
    guide = get_guide_planes(scene)
    if shift is None or blur is None:
        is_free = np.array([shift is None, shift is None, blur is None])
        samples, weight = get_linear_samples(scene)
        fit = _estimate_sensor(samples, weight, guide, sensor, is_free)
        scene = scene.assign_attrs(
            guide_match=fit.gain,
            sensor_shift=given_shift + fit.sensor.shift - sensor.shift,
            sensor_blur=fit.sensor.blur,
        )
        sensor = fit.sensor
    return assign_variables(scene, {"coarse_guide": np.moveaxis(sensor.measure(guide), 0, 2)})


class _SensorObjective:
    """The similarity cost of the sensor's parameters, on the most textured rows and columns."""

    def __init__(
        self, samples: np.ndarray, weight: np.ndarray, guide: np.ndarray, initial: Sensor
    ) -> None:
        self._initial = initial
        self._guide_shape = [
            round(_REDUCED_GUIDE_SCALE * length / scale) if scale > _MAX_GUIDE_SCALE else length
            for length, scale in zip(initial.fine, initial.scale, strict=True)
        ]
        frames = standardise_frames(samples, weight, downsample_area(guide, self._guide_shape))
        self._guide = frames.guide
        valid = build_interior_mask(samples.shape)
        texture = valid * weight * np.abs(regression.compute_high_pass(frames.infrared))
        self._indices = (
            _select_textured_runs(texture.sum(axis=1)),
            _select_textured_runs(texture.sum(axis=0)),
        )
        subset = np.ix_(*self._indices)
        self.metric = RegressionSimilarity(frames.infrared[subset], weight[subset], valid[subset])
        self._costs: dict[tuple[float, ...], float] = {}

    def measure_guide(self, parameters: np.ndarray) -> np.ndarray:
        """Return the selected samples of the guide as a sensor with `parameters` measures them."""
        operators = []
        for axis, indices in enumerate(self._indices):
            length = self._guide_shape[axis]
            reduction = length / self._initial.fine[axis]
            scale = reduction * self._initial.scale[axis]
            shift = reduction * self._initial.shift[axis] + parameters[_SHIFT][axis] * scale
            blur = parameters[_BLUR] * scale
            weights = build_area_weights(length, self._initial.coarse[axis], shift, scale, blur)
            operators.append(Banded(weights.first[indices], weights.taps[indices], length))
        return Separable(*operators)(self._guide)

    def compute_cost(self, parameters: np.ndarray) -> float:
        """Return the memoised cost of `parameters`."""
        key = tuple(parameters)
        if key not in self._costs:
            self._costs[key] = self.metric.compute_cost(self.measure_guide(parameters))
        return self._costs[key]


def _estimate_sensor(
    samples: np.ndarray, weight: np.ndarray, guide: np.ndarray, initial: Sensor, is_free: np.ndarray
) -> _SensorFit:
    """Optimise the parameters where `is_free`, and keep only the significant corrections."""
    if min(samples.shape) < _MIN_INFRARED_LENGTH:
        return _SensorFit(initial, 0.0)
    objective = _SensorObjective(samples, weight, guide, initial)
    metric = objective.metric
    pixels_per_sample = np.array([*initial.scale, np.mean(initial.scale)])
    nominal = np.array([0, 0, initial.blur]) / pixels_per_sample
    best = _minimise_by_coordinate_descent(objective.compute_cost, nominal, is_free)
    gain = metric.compute_null_cost(objective.measure_guide(nominal)) - objective.compute_cost(best)
    if gain < metric.significance_threshold:
        return _SensorFit(initial, gain)

    shift_threshold = _MIN_RELATIVE_IMPROVEMENT * gain + 1 / np.sqrt(metric.effective_sample_count)
    blur_threshold = shift_threshold
    if best[_BLUR] != nominal[_BLUR]:
        # Any blur also attenuates the guide's noise, which is part of the residual.
        noise_fraction = _estimate_noise_fraction(guide[len(guide) // 2], initial)
        blur_threshold += _MAX_DENOISING_IMPROVEMENT * min(noise_fraction * np.exp(gain), 1)
    for index, threshold in ((_BLUR, blur_threshold), (_SHIFT, shift_threshold)):
        reverted = best.copy()
        reverted[index] = nominal[index]
        correction = np.linalg.norm((best - nominal)[index] * pixels_per_sample[index])
        if (
            correction < _MIN_CORRECTION
            or objective.compute_cost(reverted) - objective.compute_cost(best) < threshold
        ):
            best = reverted
    best[_BLUR] = np.interp(gain, _BLUR_EVIDENCE_GAINS, (nominal[_BLUR], best[_BLUR]))
    row_shift, column_shift, blur = (best * pixels_per_sample).tolist()
    return _SensorFit(initial.with_shift_and_blur((row_shift, column_shift), blur), gain)


def _estimate_noise_fraction(plane: np.ndarray, sensor: Sensor) -> float:
    """Return the noise's fraction of the variance between adjacent samples of a guide plane."""
    stride = max(round(sensor.scale[0]), 2)
    row_differences = plane[:-1:stride].astype(np.float32) - plane[1::stride].astype(np.float32)
    mixed_differences = np.diff(row_differences)[:, ::stride]
    noise_std = np.median(np.abs(mixed_differences)) / _MEDIAN_MIXED_DIFFERENCE
    total_variance = np.mean(np.diff(downsample_area(plane, sensor.coarse)) ** 2)
    return float(2 * noise_std**2 / np.prod(sensor.scale) / (total_variance + 1e-30))


def _select_textured_runs(texture: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the contiguous runs with the highest mean `texture`."""
    runs = np.array_split(np.arange(len(texture)), max(len(texture) // _RUN_LENGTH, 1))
    runs.sort(key=lambda run: -texture[run].mean())
    return np.sort(np.concatenate(runs[: _MAX_FIT_LENGTH // _RUN_LENGTH]))


def _minimise_by_coordinate_descent(
    compute_cost: Callable[[np.ndarray], float], initial: np.ndarray, is_free: np.ndarray
) -> np.ndarray:
    """Minimise by parabolic interpolation along each free parameter, with decreasing steps."""
    best = initial
    for step in _STEP_SIZES:
        for index in np.flatnonzero(is_free):
            lower, upper = _PARAMETER_BOUNDS[index]
            centre = np.clip(best[index], lower + step, upper - step)
            probes = np.tile(best, (3, 1))
            probes[:, index] = centre - step, centre, centre + step
            before, middle, after = map(compute_cost, probes)
            move = (before - after) / (2 * max(before + after - 2 * middle, 1e-9))
            vertex = best.copy()
            vertex[index] = np.clip(
                centre + np.clip(move, -_MAX_MOVE, _MAX_MOVE) * step, lower, upper
            )
            best = min([best, *probes, vertex], key=compute_cost)
    return best
