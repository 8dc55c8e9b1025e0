"""A registered pair, decomposed into a smooth base u, guide detail h and regression slopes a."""

from functools import cached_property

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.scene import get_guide_planes, get_measurement
from infrasharp.stages.numerics import regression
from infrasharp.stages.numerics.normalise import Normalisation, fit_normalisation
from infrasharp.stages.numerics.sensor import Sensor

# Indices into a stack of planes that holds the guide channels followed by the infrared.
GUIDE_PLANES = slice(None, -1)
INFRARED_PLANE = -1


class ImagePair:
    """A standardised pair. Coarse-grid arrays are stored; fine-grid arrays are computed by window.

    Parameters
    ----------
    samples : ndarray of shape (coarse_row, coarse_column)
        Finite infrared samples, in any linear units.
    weight : ndarray of shape (coarse_row, coarse_column)
        The weight of each sample, from 0 to 1.
    guide : ndarray of shape (channel, row, column)
        The finite guide, in any units. It is stored without standardisation.
    sensor : Sensor
        The forward model from the fine grid to the coarse grid.
    normalisation : Normalisation, optional
        The normalisation of the whole scene, if this pair is one tile of it.
    """

    def __init__(
        self,
        samples: np.ndarray,
        weight: np.ndarray,
        guide: np.ndarray,
        sensor: Sensor,
        normalisation: Normalisation | None = None,
    ) -> None:
        self.guide = guide
        self.weight = weight
        self.sensor = sensor
        downsampled_guide = sensor.measure(guide)
        if normalisation is None:
            normalisation = fit_normalisation(samples, weight, downsampled_guide)
        self.normalisation = normalisation
        self.coarse_guide = normalisation.standardise_guide(downsampled_guide)
        self.samples = np.where(weight > 0, normalisation.infrared.apply(samples), np.float32(0))
        # Inpainting both images with the same weights preserves their local linear relation,
        # so the guide detail also restores the infrared where the weight is low.
        planes = np.concatenate([self.coarse_guide, self.samples[None]])
        self.planes = regression.inpaint_low_weight(planes, weight)
        self.spline_coefficients = sensor.prefilter(self.planes)
        self.fit = regression.fit_local_regression(self.planes, weight)

    @cached_property
    def relative_weight(self) -> np.ndarray:
        """The weight of each sample relative to its neighbours, from 0 to 1."""
        return regression.compute_relative_weight(self.weight)

    def split_base_and_detail(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return the infrared base u and the per-channel guide detail h in a fine-grid window."""
        upsampled = self.sensor.spline.apply_window(self.spline_coefficients, rows, columns)
        detail = self.normalisation.standardise_guide(self.guide[:, rows, columns])
        detail -= upsampled[GUIDE_PLANES]
        return upsampled[INFRARED_PLANE], detail

    def transfer_detail(
        self, slopes: np.ndarray, detail: np.ndarray, rows: slice, columns: slice
    ) -> np.ndarray:
        """Return a . h, the infrared detail that coarse `slopes` predict from guide `detail`."""
        return np.einsum(
            "cij,cij->ij", self.sensor.spline.apply_window(slopes, rows, columns), detail
        )


def build_image_pair(scene: xr.Dataset, normalisation: Normalisation | None = None) -> ImagePair:
    """Build the `ImagePair` of a single-frame scene."""
    samples, weight, sensor = get_measurement(scene)
    return ImagePair(samples, weight, get_guide_planes(scene), sensor, normalisation)
