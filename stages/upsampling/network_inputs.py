"""The input and output channels of the `graph` network, independent of the guide's channel count.

Detail is divided by its local contrast, and the network's output is multiplied by the infrared
contrast. Low- and high-contrast structure are therefore treated alike, and the network cannot add
detail where the infrared is constant. The channel order is part of the stored model format.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from infrasharp.stages.numerics.banded import Banded, build_sampling_matrix, smooth_gaussian
from infrasharp.stages.numerics.regression import (
    NARROW_SIGMA,
    WIDE_SIGMA,
    compute_weighted_products,
)

from .fourier_regression import FourierRegression
from .pair import GUIDE_PLANES, INFRARED_PLANE, ImagePair

Array = Any  # a NumPy array or a torch tensor


class FineChannel(IntEnum):
    """Channels of the "fine" input. Models with the setting `curves` off lack the last."""

    NARROW_DETAIL = 0
    WIDE_DETAIL = 1
    GUIDE_DETAIL = 2
    GUIDE_BANDPASS = 3
    INFRARED_BANDPASS = 4
    ROW_PHASE = 5
    COLUMN_PHASE = 6
    FOURIER_DETAIL = 7


class CoarseChannel(IntEnum):
    """Channels of the "coarse" input. Models with the setting `curves` off lack the last two."""

    GUIDE_HIGHPASS = 0
    INFRARED_HIGHPASS = 1
    GUIDE_BANDPASS = 2
    INFRARED_BANDPASS = 3
    GUIDE_LEVEL = 4
    INFRARED_LEVEL = 5
    GUIDE_LOG_CONTRAST = 6
    INFRARED_LOG_CONTRAST = 7
    GUIDE_LOG_TOTAL_CONTRAST = 8
    WEIGHT = 9
    LOG_SCALE = 10
    RELATIVE_BLUR = 11
    NARROW_RESIDUAL = 12
    NARROW_LOG_RESIDUAL_RATIO = 13
    NARROW_CORRELATION = 14
    WIDE_RESIDUAL = 15
    WIDE_LOG_RESIDUAL_RATIO = 16
    WIDE_CORRELATION = 17
    FOURIER_RESIDUAL = 18
    FOURIER_LOG_RESIDUAL_RATIO = 19


# Input channel counts without the Fourier regression.
FINE_CHANNEL_COUNT = int(FineChannel.FOURIER_DETAIL)
COARSE_CHANNEL_COUNT = int(CoarseChannel.FOURIER_RESIDUAL)
# Fine channels other than the detail of the narrow, wide and Fourier regressions.
_NON_REGRESSION_CHANNEL_COUNT = len(FineChannel) - 3
# The coarse branch joins the fine branch at this stride, so windows start on multiples of it.
STRIDE = 4

# The output planes are, in order: a gain for each of `_DETAIL_CANDIDATES`, a bias, the graph
# features, the log error, the outlier logit, and a gain for each fine input past
# `FINE_CHANNEL_COUNT`.
_DETAIL_CANDIDATES = (FineChannel.NARROW_DETAIL, FineChannel.WIDE_DETAIL, FineChannel.GUIDE_DETAIL)
_BIAS_OUTPUT = len(_DETAIL_CANDIDATES)
_FEATURE_OUTPUTS = slice(_BIAS_OUTPUT + 1, -2)
_LOG_ERROR_OUTPUT = -2
_OUTLIER_LOGIT_OUTPUT = -1
# Without the Fourier regression: the gains, the bias, the log error and the outlier logit.
NON_FEATURE_OUTPUT_COUNT = len(_DETAIL_CANDIDATES) + 3

# Indices into a two-plane stack of guide brightness and infrared.
_GUIDE, _INFRARED = 0, 1
# The minimum contrast of the guide and the infrared, in scene standard deviations, squared.
_VARIANCE_FLOORS = np.array([0.01, 0.005], np.float32)[:, None, None] ** 2
# Gaussian window of the local mean and the local contrast, in samples.
_CONTRAST_SIGMA = 1.0
# Fine pixels per sample at which `CoarseChannel.LOG_SCALE` is 0.
_REFERENCE_SAMPLE_AREA = 64
# How far the network may deviate from a near-exact regression, in residual standard deviations.
_MAX_DEVIATION_STDS = 4
# That limit doubles at this ratio of residual to contrast, so guide noise can still be rejected.
_DEVIATION_DOUBLING_RESIDUAL = 0.02
# The outlier logit is offset, scaled and clipped by these before it is exponentiated.
_OUTLIER_LOGIT_OFFSET = 1
_OUTLIER_LOGIT_GAIN = 3
_OUTLIER_LOGIT_LIMITS = (-9, 12)


class NetworkOutputs(NamedTuple):
    """The decoded output planes; `detail` is a . h + b in units of the local contrast."""

    detail: Array
    features: Array
    log_error: Array
    outlier_logit: Array


def decode_outputs(planes: Array, fine: Array) -> NetworkOutputs:
    """Decode the network's output `planes`, given its `fine` input; both have channels first."""
    extra_candidates = fine[FINE_CHANNEL_COUNT:]
    common_count = len(planes) - len(extra_candidates)
    common, extra_gains = planes[:common_count], planes[common_count:]
    detail = common[_BIAS_OUTPUT]
    for index, channel in enumerate(_DETAIL_CANDIDATES):
        detail = detail + common[index] * fine[channel]
    for gain, candidate in zip(extra_gains, extra_candidates, strict=True):
        detail = detail + gain * candidate
    return NetworkOutputs(
        detail, common[_FEATURE_OUTPUTS], common[_LOG_ERROR_OUTPUT], common[_OUTLIER_LOGIT_OUTPUT]
    )


def clamp_detail(detail: Array, regressed_detail: Array, residual_std: Array) -> Array:
    """Clamp `detail` near `regressed_detail` where the regression's `residual_std` is small.

    All three are in units of the local contrast. Without the clamp, the network's own error
    appears as a false peak beside a small, very bright object.
    """
    max_deviation = residual_std * (
        _MAX_DEVIATION_STDS + _MAX_DEVIATION_STDS / _DEVIATION_DOUBLING_RESIDUAL * residual_std
    )
    return detail.clip(regressed_detail - max_deviation, regressed_detail + max_deviation)


def discount_weight(weight: Array, outlier_logit: Array) -> Array:
    """Reduce `weight` by `outlier_logit`; weights of 0 and 1 are unchanged.

    Computes w / (1 + (1 - w) * exp(clip(3 * (outlier_logit + 1), -9, 12))).
    """
    log_odds = _OUTLIER_LOGIT_GAIN * (outlier_logit + _OUTLIER_LOGIT_OFFSET)
    return weight / (1 + (1 - weight) * math.e ** log_odds.clip(*_OUTLIER_LOGIT_LIMITS))


class WindowInputs(NamedTuple):
    """The network's `inputs` by name, and the planes that turn its detail into a prediction.

    The prediction is `base + contrast * detail`; `residual_std` is the standard deviation of
    the narrow regression's residual.
    """

    inputs: dict[str, np.ndarray]
    base: np.ndarray
    contrast: np.ndarray
    residual_std: np.ndarray


class _Regression(NamedTuple):
    """One local regression of the infrared on the guide, and the input channels that it fills."""

    highpass: np.ndarray  # the regressors, followed by the infrared
    slopes: np.ndarray
    moments: np.ndarray
    sigma: float
    transfer_detail: Callable[[np.ndarray, slice, slice], np.ndarray]
    detail_channel: FineChannel
    residual_channel: CoarseChannel
    residual_ratio_channel: CoarseChannel

    def compute_residual(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the residual of each sample, and its floored local variance."""
        predicted = np.einsum("cij,cij->ij", self.slopes, self.highpass[GUIDE_PLANES])
        residual = self.highpass[INFRARED_PLANE] - predicted
        variance = smooth_gaussian(weight * residual**2, self.sigma) + _VARIANCE_FLOORS[_INFRARED]
        return residual, variance


class _Contrast(NamedTuple):
    """Local standard deviations on the coarse grid; `total_guide` includes sub-sample texture."""

    guide: np.ndarray
    infrared: np.ndarray
    total_guide: np.ndarray


type _CoarsePlanes = dict[CoarseChannel, np.ndarray]


class NetworkInputs:
    """The coarse inputs of a whole `pair`, and the fine inputs of any window of it.

    `curves` is the stored model setting that enables the Fourier regression.
    """

    def __init__(self, pair: ImagePair, curves: bool) -> None:
        self.pair = pair
        sensor = pair.sensor
        brightness = pair.normalisation.standardise_guide(pair.guide).mean(axis=0)
        self._regressions = _build_linear_regressions(pair)
        if curves:
            self._regressions.append(_build_fourier_regression(pair, brightness))

        levels = _average_guide_planes(pair.planes)
        highpass = _average_guide_planes(pair.fit.details)
        local_mean = smooth_gaussian(levels, _CONTRAST_SIGMA)
        # Squared in place, to avoid another fine-grid array.
        contrast = _compute_contrast(pair, highpass, np.square(brightness, out=brightness))

        planes = (
            _build_image_planes(levels, highpass, local_mean, contrast)
            | _build_sensor_planes(pair)
            | _build_correlation_planes(highpass, pair.weight)
        )
        residual_variances = {}
        for regression in self._regressions:
            residual, variance = regression.compute_residual(pair.weight)
            infrared_variance = regression.moments[INFRARED_PLANE] + _VARIANCE_FLOORS[_INFRARED]
            planes[regression.residual_channel] = np.arcsinh(2 * residual / contrast.infrared)
            planes[regression.residual_ratio_channel] = np.log(variance / infrared_variance) / 2
            residual_variances[regression.detail_channel] = variance
        self._coarse = np.stack([planes[channel] for channel in sorted(planes)])

        bandpass = _average_guide_planes(pair.spline_coefficients) - local_mean
        residual_std = np.sqrt(
            residual_variances[FineChannel.NARROW_DETAIL] + (1 - pair.weight) * contrast.infrared**2
        )
        # `window` upsamples these in one call and unpacks them in this order.
        self._spline_coefficients = np.stack(
            [*bandpass, contrast.total_guide, contrast.infrared, residual_std]
        )

        row_positions, column_positions = sensor.compute_positions()
        self._row_phase = np.cos(2 * np.pi * row_positions).astype(np.float32)
        self._column_phase = np.cos(2 * np.pi * column_positions).astype(np.float32)
        self._row_link = _build_link_matrix(row_positions, sensor.scale[0], sensor.coarse[0])
        self._column_link = _build_link_matrix(column_positions, sensor.scale[1], sensor.coarse[1])

    def build_window_inputs(
        self, rows: slice, columns: slice, coarse_margin: int = 0
    ) -> WindowInputs:
        """Build the inputs of a fine-grid window, with `coarse_margin` samples of context.

        The "fine" input is zero-padded to a multiple of `STRIDE`; the other planes are not.
        """
        base, guide_detail = self.pair.split_base_and_detail(rows, columns)
        guide_bandpass, infrared_bandpass, guide_contrast, contrast, residual_std = (
            self.pair.sensor.spline.apply_window(self._spline_coefficients, rows, columns)
        )
        height, width = base.shape
        channel_count = _NON_REGRESSION_CHANNEL_COUNT + len(self._regressions)
        padded_shape = (channel_count, height + -height % STRIDE, width + -width % STRIDE)
        padded = np.zeros(padded_shape, np.float32)
        fine = padded[:, :height, :width]
        for regression in self._regressions:
            regressed_detail = regression.transfer_detail(guide_detail, rows, columns)
            np.divide(regressed_detail, contrast, out=fine[regression.detail_channel])
        np.divide(guide_detail.mean(axis=0), guide_contrast, out=fine[FineChannel.GUIDE_DETAIL])
        np.divide(guide_bandpass, guide_contrast, out=fine[FineChannel.GUIDE_BANDPASS])
        np.divide(infrared_bandpass, contrast, out=fine[FineChannel.INFRARED_BANDPASS])
        fine[FineChannel.ROW_PHASE] = self._row_phase[rows, None]
        fine[FineChannel.COLUMN_PHASE] = self._column_phase[columns]

        row_link, coarse_rows = self._row_link.restrict_outputs(
            _divide_by_stride(rows), coarse_margin
        )
        column_link, coarse_columns = self._column_link.restrict_outputs(
            _divide_by_stride(columns), coarse_margin
        )
        inputs = {
            "fine": padded[None],
            "coarse": np.ascontiguousarray(self._coarse[None, :, coarse_rows, coarse_columns]),
            "row_link": row_link.to_dense(),
            "column_link": np.ascontiguousarray(column_link.to_dense().T),
        }
        return WindowInputs(inputs, base, contrast, residual_std)


def _build_linear_regressions(pair: ImagePair) -> list[_Regression]:
    """Describe the narrow-window and wide-window linear regressions of `pair`."""
    fit = pair.fit
    narrow = _Regression(
        highpass=fit.details,
        slopes=fit.narrow_slopes,
        moments=fit.narrow_moments,
        sigma=NARROW_SIGMA,
        transfer_detail=partial(pair.transfer_detail, fit.narrow_slopes),
        detail_channel=FineChannel.NARROW_DETAIL,
        residual_channel=CoarseChannel.NARROW_RESIDUAL,
        residual_ratio_channel=CoarseChannel.NARROW_LOG_RESIDUAL_RATIO,
    )
    wide = _Regression(
        highpass=fit.details,
        slopes=fit.wide_slopes,
        moments=fit.wide_moments,
        sigma=WIDE_SIGMA,
        transfer_detail=partial(pair.transfer_detail, fit.wide_slopes),
        detail_channel=FineChannel.WIDE_DETAIL,
        residual_channel=CoarseChannel.WIDE_RESIDUAL,
        residual_ratio_channel=CoarseChannel.WIDE_LOG_RESIDUAL_RATIO,
    )
    return [narrow, wide]


def _build_fourier_regression(pair: ImagePair, brightness: np.ndarray) -> _Regression:
    """Fit the narrow-window regression with Fourier features of the guide `brightness`."""
    fourier = FourierRegression(pair, brightness)
    return _Regression(
        highpass=fourier.fit.details,
        slopes=fourier.fit.narrow_slopes,
        moments=fourier.fit.narrow_moments,
        sigma=NARROW_SIGMA,
        transfer_detail=fourier.transfer_detail,
        detail_channel=FineChannel.FOURIER_DETAIL,
        residual_channel=CoarseChannel.FOURIER_RESIDUAL,
        residual_ratio_channel=CoarseChannel.FOURIER_LOG_RESIDUAL_RATIO,
    )


def _average_guide_planes(planes: np.ndarray) -> np.ndarray:
    """Reduce guide and infrared `planes` to two: the guide brightness and the infrared."""
    return np.stack([planes[GUIDE_PLANES].mean(axis=0), planes[INFRARED_PLANE]])


def _compute_contrast(
    pair: ImagePair, highpass: np.ndarray, squared_brightness: np.ndarray
) -> _Contrast:
    """Compute local contrasts from the coarse `highpass` and the fine `squared_brightness`."""
    guide, infrared = np.sqrt(smooth_gaussian(highpass**2, _CONTRAST_SIGMA) + _VARIANCE_FLOORS)
    # Texture finer than a sample is included, or dividing by the contrast would amplify it.
    subsample_variance = np.maximum(
        pair.sensor.measure(squared_brightness) - pair.coarse_guide.mean(axis=0) ** 2, 0
    )
    total_guide = np.sqrt(guide**2 + smooth_gaussian(subsample_variance, NARROW_SIGMA))
    return _Contrast(guide, infrared, total_guide)


def _build_image_planes(
    levels: np.ndarray, highpass: np.ndarray, local_mean: np.ndarray, contrast: _Contrast
) -> _CoarsePlanes:
    """Build the coarse channels that describe each image separately."""
    bandpass = local_mean - smooth_gaussian(levels, WIDE_SIGMA)
    return {
        CoarseChannel.GUIDE_HIGHPASS: highpass[_GUIDE] / contrast.guide,
        CoarseChannel.INFRARED_HIGHPASS: highpass[_INFRARED] / contrast.infrared,
        CoarseChannel.GUIDE_BANDPASS: np.arcsinh(bandpass[_GUIDE] / contrast.guide),
        CoarseChannel.INFRARED_BANDPASS: np.arcsinh(bandpass[_INFRARED] / contrast.infrared),
        CoarseChannel.GUIDE_LEVEL: np.arcsinh(levels[_GUIDE]),
        CoarseChannel.INFRARED_LEVEL: np.arcsinh(levels[_INFRARED]),
        CoarseChannel.GUIDE_LOG_CONTRAST: np.log(contrast.guide) / 2 + 1,
        CoarseChannel.INFRARED_LOG_CONTRAST: np.log(contrast.infrared) / 2 + 1,
        CoarseChannel.GUIDE_LOG_TOTAL_CONTRAST: np.log(contrast.total_guide) / 2 + 1,
    }


def _build_sensor_planes(pair: ImagePair) -> _CoarsePlanes:
    """Build the coarse channels that describe the measurement: weight, scale and blur."""
    log_error = np.log(np.prod(pair.sensor.scale) / _REFERENCE_SAMPLE_AREA) / 2
    relative_blur = 2 * pair.sensor.blur / np.mean(pair.sensor.scale)
    return {
        CoarseChannel.WEIGHT: pair.weight,
        CoarseChannel.LOG_SCALE: np.full_like(pair.weight, log_error),
        CoarseChannel.RELATIVE_BLUR: np.full_like(pair.weight, relative_blur),
    }


def _build_correlation_planes(highpass: np.ndarray, weight: np.ndarray) -> _CoarsePlanes:
    """Build the local correlation of guide brightness and infrared, over both windows."""
    products = compute_weighted_products(highpass, weight)
    planes = {}
    for channel, sigma in (
        (CoarseChannel.NARROW_CORRELATION, NARROW_SIGMA),
        (CoarseChannel.WIDE_CORRELATION, WIDE_SIGMA),
    ):
        guide_variance, covariance, infrared_variance = smooth_gaussian(products, sigma)
        planes[channel] = covariance / np.sqrt(
            (guide_variance + _VARIANCE_FLOORS[_GUIDE])
            * (infrared_variance + _VARIANCE_FLOORS[_INFRARED])
        )
    return planes


def _build_link_matrix(positions: np.ndarray, scale: float, sample_count: int) -> Banded:
    """Build antialiased linear interpolation from the coarse grid to every `STRIDE`-th pixel."""
    centres = positions[::STRIDE] + (STRIDE - 1) / 2 / scale
    radius = max(1, STRIDE / scale)
    return build_sampling_matrix(centres, lambda t: radius - np.abs(t), radius, sample_count)


def _divide_by_stride(span: slice) -> slice:
    """Return the range of `STRIDE`-pixel cells that covers the fine-grid `span`."""
    return slice(span.start // STRIDE, math.ceil(span.stop / STRIDE))
