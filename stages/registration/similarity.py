"""A cross-spectral similarity metric: the residual variance of local linear regressions.

The infrared's high-pass detail is regressed on the guide's in small Gaussian windows, so the metric
is invariant to local contrast and polarity. The *cost* of a guide is the weighted mean log residual
variance, the *null cost* is that of the same guide displaced, and the *gain* is their difference.
A gain of 0 means that the images are unrelated.
"""

import numpy as np

from infrasharp.stages.numerics import regression
from infrasharp.stages.numerics.banded import smooth_gaussian

# Gaussian standard deviations, in samples.
_COST_WINDOW_SIGMA = 1.0
_TEXTURE_WINDOW_SIGMA = 1.0
_GAIN_WINDOW_SIGMA = 2.5
# The displacement of the guide under the null hypothesis, in samples along each axis.
_NULL_SHIFT = 5
# The high-pass filter spreads an unreliable sample to its neighbours, so their weight is
# multiplied by this power of the smoothed weight.
_NEIGHBOUR_WEIGHT_EXPONENT = 4
# Floors of the residual variance, as fractions of the infrared detail's global and local variance.
_GLOBAL_VARIANCE_FLOOR = 0.01
_LOCAL_VARIANCE_FLOOR = 0.01
# The local variance at which a sample has half weight, in multiples of the global floor.
_HALF_WEIGHT_VARIANCE = 10
# Ridge penalties, as fractions of the guide detail's global and local variance.
_GLOBAL_RIDGE = 1e-3
_LOCAL_RIDGE = 0.01
# A gain is significant above _MIN_GAIN + _GAIN_STANDARD_ERRORS / sqrt(effective sample count).
_MIN_GAIN = 0.1
_GAIN_STANDARD_ERRORS = 3


class RegressionSimilarity:
    """The metric for one standardised infrared image; guides are (channel, *samples.shape).

    Attributes
    ----------
    infrared_detail
        The high-pass infrared, which is the target of the regressions.
    regression_weight
        The weight of each sample in the regressions.
    cost_weight
        The weight of each sample in the cost, which is low where the infrared is flat.
    effective_sample_count
        The approximate number of valid samples that have texture.
    """

    def __init__(self, samples: np.ndarray, weight: np.ndarray, valid: np.ndarray) -> None:
        self._sample_weight = weight
        neighbour_weight = smooth_gaussian(weight, regression.NARROW_SIGMA)
        self.regression_weight = valid * weight * neighbour_weight**_NEIGHBOUR_WEIGHT_EXPONENT
        self.infrared_detail = self.extract_detail(samples)

        energy = self.regression_weight * self.infrared_detail**2
        global_variance = float(energy.sum() / (self.regression_weight.sum() + 1e-9))
        self._variance_floor = _GLOBAL_VARIANCE_FLOOR * global_variance + 1e-12
        # Flat regions carry no information, so they must not dominate the mean cost.
        local_variance = smooth_gaussian(energy, _TEXTURE_WINDOW_SIGMA)
        self.cost_weight = (
            self.regression_weight
            * local_variance
            / (local_variance + _HALF_WEIGHT_VARIANCE * self._variance_floor)
        )
        self.effective_sample_count = float(self.cost_weight.sum()) + 1e-6

    @property
    def significance_threshold(self) -> float:
        """The smallest gain that is significant when a single hypothesis is tested."""
        return _MIN_GAIN + _GAIN_STANDARD_ERRORS / np.sqrt(self.effective_sample_count)

    def extract_detail(self, planes: np.ndarray) -> np.ndarray:
        """High-pass filter `planes` after inpainting them where the infrared has low weight."""
        inpainted = regression.inpaint_low_weight(planes, self._sample_weight)
        return regression.compute_high_pass(inpainted)

    def fit_regression(
        self, guide_detail: np.ndarray, window_sigma: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the local ridge regression slopes and the residual variance."""
        planes = np.concatenate([guide_detail, self.infrared_detail[None]])
        products = regression.compute_weighted_products(planes, self.regression_weight)
        moments = smooth_gaussian(products, window_sigma)
        guide_variance, infrared_variance = moments[0], moments[-1]
        ridge = _GLOBAL_RIDGE * float(np.mean(guide_variance)) + 1e-9
        slopes = regression.solve_ridge_slopes(moments, len(guide_detail), ridge, _LOCAL_RIDGE)
        explained_variance = regression.compute_explained_variance(moments, slopes)
        residual_variance = np.maximum(infrared_variance - explained_variance, 0)
        local_floor = _LOCAL_VARIANCE_FLOOR * infrared_variance
        return slopes, residual_variance + local_floor + self._variance_floor

    def compute_cost(self, guide: np.ndarray) -> float:
        """Return the weighted mean log residual variance of the regression on `guide`."""
        weighted_cost = self.cost_weight * self.compute_cost_map(guide)
        return float(np.sum(weighted_cost) / self.effective_sample_count)

    def compute_null_cost(self, guide: np.ndarray) -> float:
        """Return the cost of `guide` when it is misregistered by `_NULL_SHIFT`."""
        return self.compute_cost(_apply_null_shift(guide))

    def compute_median_gain(self, guide: np.ndarray) -> float:
        """Return the weighted median over the image of the locally averaged gain."""
        local_gain = self.average_locally(self.compute_gain_map(guide), _GAIN_WINDOW_SIGMA)
        return float(
            np.quantile(local_gain, 0.5, weights=self.cost_weight + 1e-9, method="inverted_cdf")
        )

    def compute_gain_map(self, guide: np.ndarray) -> np.ndarray:
        """Return the null cost minus the cost at each sample."""
        return self.compute_cost_map(_apply_null_shift(guide)) - self.compute_cost_map(guide)

    def average_locally(self, values: np.ndarray, sigma: float) -> np.ndarray:
        """Return the mean of `values` in Gaussian windows, weighted by `cost_weight`."""
        local_weight = smooth_gaussian(self.cost_weight, sigma) + 1e-9
        return smooth_gaussian(self.cost_weight * values, sigma) / local_weight

    def compute_cost_map(self, guide: np.ndarray) -> np.ndarray:
        """Return the log residual variance at each sample."""
        _, residual_variance = self.fit_regression(self.extract_detail(guide), _COST_WINDOW_SIGMA)
        return np.log(residual_variance)


def _apply_null_shift(guide: np.ndarray) -> np.ndarray:
    """Shift `guide` cyclically by `_NULL_SHIFT`, or by half its size if that is less."""
    return np.roll(guide, [min(_NULL_SHIFT, length // 2) for length in guide.shape[1:]], (1, 2))


def build_interior_mask(shape: tuple[int, ...]) -> np.ndarray:
    """Return ones with a one-sample border of zeros, where a shift would sample off the guide."""
    mask = np.zeros(shape, np.float32)
    mask[1:-1, 1:-1] = 1
    return mask
