"""The standardised infrared and guide frames of a scene, before registration."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.scene import get_guide_planes, get_linear_samples
from infrasharp.stages.numerics.normalise import (
    Standardisation,
    compute_guide_moments,
    fit_channel_projection,
    fit_standardisation,
    project_channels,
)
from infrasharp.stages.numerics.regression import inpaint_low_weight
from infrasharp.stages.numerics.sensor import downsample_area

# The guide's moments are estimated from a regular subsample of about this many pixels.
_GUIDE_SUBSAMPLE_PIXELS = 50_000


class Frames(NamedTuple):
    """A standardised (row, column) infrared frame and (channel, row, column) guide.

    `standardisation.inverse(infrared)` restores the units of the measurement.
    """

    infrared: np.ndarray
    weight: np.ndarray
    guide: np.ndarray
    standardisation: Standardisation

    def resize_infrared(self, shape: tuple[int, int]) -> Frames:
        """Return the frames with `infrared` and `weight` area-averaged to `shape`."""
        return self._replace(
            infrared=downsample_area(self.infrared, shape),
            weight=downsample_area(self.weight, shape),
        )


def standardise_frames(samples: np.ndarray, weight: np.ndarray, guide: np.ndarray) -> Frames:
    """Standardise both images to positive skewness, which removes their units and polarity."""
    standardisation = fit_standardisation(samples, weight)
    infrared = np.where(weight > 0, standardisation.apply(samples), 0).astype(np.float32)
    return Frames(
        inpaint_low_weight(infrared, weight), weight, _standardise_guide(guide), standardisation
    )


def _standardise_guide(guide: np.ndarray) -> np.ndarray:
    """Standardise each channel, with one common sign that makes their sum positively skewed."""
    stride = max(1, int(np.sqrt(guide[0].size / _GUIDE_SUBSAMPLE_PIXELS)))
    subsample = guide[:, ::stride, ::stride].astype(np.float32)
    uniform_weight = np.ones(subsample.shape[1:], np.float32)
    means, stds = compute_guide_moments(subsample, uniform_weight)
    brightness = (subsample / stds[:, None, None]).sum(axis=0)
    stds *= np.copysign(1, fit_standardisation(brightness, uniform_weight).signed_std)
    means, stds = means[:, None, None], stds[:, None, None]
    projection = fit_channel_projection((subsample - means) / stds, uniform_weight)
    return project_channels((guide - means) / stds, projection)


def build_frames(scene: xr.Dataset, guide_shape: tuple[int, int]) -> Frames:
    """Return the standardised frames of `scene`, with the guide area-averaged to `guide_shape`."""
    samples, weight = get_linear_samples(scene, registered=False)
    guide = downsample_area(get_guide_planes(scene), guide_shape)
    return standardise_frames(samples, weight, guide)


def limit_shape(shape: tuple[int, ...], max_pixels: float) -> tuple[int, int]:
    """Scale `shape` down to about `max_pixels` if it is larger, preserving its aspect ratio."""
    factor = min(np.sqrt(max_pixels / (shape[0] * shape[1])), 1)
    return max(round(shape[0] * factor), 1), max(round(shape[1] * factor), 1)
