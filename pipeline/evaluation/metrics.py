"""Image quality metrics against a ground truth."""

import numpy as np
import xarray as xr
from skimage.metrics import structural_similarity

from infrasharp.stages.dataset.scene import build_sensor, get_infrared_values

from .cases import Case

# Added to the normalised mean squared error, so that an exact result scores 200 dB.
_MSE_FLOOR = 1e-20
# Excludes the border within the radius of SSIM's 11x11 Gaussian window.
_SSIM_INTERIOR = np.s_[5:-5, 5:-5]


def compute_metrics(case: Case, sharp: np.ndarray, peak: float | None) -> dict[str, float]:
    """Return the `psnr`, `ssim` and `consistency` of `sharp`.

    PSNR and SSIM cover the pixels where the truth is finite. A NaN in `sharp` is replaced by the
    truth's mean, so that omitting difficult pixels does not improve the score. If `peak` is None,
    the truth's range is used, which makes the metrics invariant to the data's offset and gain.
    """
    is_scored = np.isfinite(case.truth)
    truth_values = case.truth[is_scored].astype(float)
    if peak:
        offset, data_range = 0, peak
    else:
        offset, data_range = truth_values.min(), np.ptp(truth_values) or 1
    fill_value = truth_values.mean()
    estimate = np.where(is_scored & np.isfinite(sharp), sharp, fill_value) - offset
    truth = np.where(is_scored, case.truth, fill_value) - offset

    mean_squared_error = np.mean((estimate - truth)[is_scored] ** 2)
    _, ssim_map = structural_similarity(
        estimate,
        truth,
        data_range=data_range,
        gaussian_weights=True,
        use_sample_covariance=False,
        full=True,
    )
    return {
        "psnr": float(-10 * np.log10(mean_squared_error / data_range**2 + _MSE_FLOOR)),
        "ssim": float(ssim_map[_SSIM_INTERIOR][is_scored[_SSIM_INTERIOR]].mean()),
        "consistency": float(100 * _compute_rms_residual(case.scene, sharp) / data_range),
    }


def _compute_rms_residual(scene: xr.Dataset, sharp: np.ndarray) -> np.floating:
    """Return the weighted RMS difference between the samples and the sensor model of `sharp`."""
    samples, weight = get_infrared_values(scene)
    residual = build_sensor(scene).measure(sharp) - samples
    weight = weight * np.isfinite(residual)
    return np.sqrt(np.sum(weight * np.nan_to_num(residual) ** 2) / weight.sum())
