"""The stage that upsamples with a single-image super-resolution network."""

from typing import Any

import numpy as np
import xarray as xr

from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages.dataset.contract import METHOD_OUTPUTS
from infrasharp.stages.dataset.scene import assign_sharp, get_measurement
from infrasharp.stages.dataset.stacks import map_over_frames
from infrasharp.stages.inference.network import (
    BUNDLED_MODELS,
    EXTERNAL_KIND,
    Network,
    load_network,
)
from infrasharp.stages.numerics.banded import smooth_gaussian
from infrasharp.stages.numerics.normalise import Standardisation, fit_standardisation
from infrasharp.stages.numerics.regression import inpaint_low_weight
from infrasharp.stages.numerics.sensor import Sensor

from .uncertainty import compute_error_std, convert_uncertainty

UNGUIDED_KINDS = ("subpixel", "skipnet", "vdsr", "srcnn")
# The output grid of a "subpixel" model is this many times finer than the sensor's, at any scale.
SUBPIXEL_FACTOR = 4
_MAX_TRAINED_SCALE = 8
# The base-2 logarithm of the scale at which the scale channel of a "subpixel" model is 0.
_REFERENCE_LOG_SCALE = 2
# Gaussian window of the high-pass filter, in samples.
_DETAIL_SIGMA = 2.0
_RESIDUAL_OUTPUT, _LOG_ERROR_OUTPUT = 0, 1


def compute_detail(samples: np.ndarray) -> np.ndarray:
    """Return the high-pass component of `samples`."""
    return samples - smooth_gaussian(samples, _DETAIL_SIGMA)


def build_unguided_inputs(kind: str, detail: np.ndarray, sensor: Sensor) -> dict[str, np.ndarray]:
    """Build the inputs of a model of `kind` from the standardised `detail` of the samples.

    "subpixel" takes the detail and a constant scale channel. The other kinds take the bicubic
    upsampling of the detail, as published.
    """
    if kind != "subpixel":
        return {"image": sensor.build_cubic()(detail)[..., None, :, :]}
    scale = min(np.sqrt(np.prod(sensor.scale)), _MAX_TRAINED_SCALE)
    scale_channel = np.full_like(detail, np.log2(scale) - _REFERENCE_LOG_SCALE)
    return {"image": np.stack([detail, scale_channel], axis=-3)}


@map_over_frames(outputs=METHOD_OUTPUTS)
def enlarge(
    scene: xr.Dataset,
    *,
    model: PathLike = BUNDLED_MODELS["subpixel"],
    spread: float | None = None,
    device: str = "cpu",
) -> xr.Dataset:
    """Upsample the infrared with a single-image super-resolution network.

    Parameters
    ----------
    scene : xarray.Dataset
        An aligned or registered scene. A guide defines only the output grid.
    model : str or path-like, optional
        An ONNX file of kind "subpixel", "skipnet", "vdsr" or "srcnn", or any image-to-image ONNX
        model that takes (1, channel, row, column) values from 0 to 1. The default is the bundled
        "subpixel" model.
    spread : float, optional
        The signed standard deviation of the high-pass infrared of a larger scene (its attribute
        ``model_detail_spread``), if `scene` is one tile of it.
    device : {"cpu", "cuda", "coreml"}, default "cpu"
        The device that runs the network.

    Returns
    -------
    xarray.Dataset
        `scene` with ``sharp`` (y, x) in the units of the infrared, and ``flags`` (y, x). A
        "subpixel" model that estimates its error also adds ``uncertainty`` (y, x).

    Raises
    ------
    InputError
        If `model` is unreadable or of another kind, or `device` is unavailable.

    References
    ----------
    Zou et al., "Super-resolution reconstruction of infrared images based on a convolutional neural
    network with skip connections", Optics and Lasers in Engineering, 2021 ("skipnet").

    Kim, Lee and Lee, "Accurate Image Super-Resolution Using Very Deep Convolutional Networks",
    CVPR 2016 ("vdsr").

    Dong, Loy, He and Tang, "Learning a Deep Convolutional Network for Image Super-Resolution",
    ECCV 2014 ("srcnn").

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> scene = stages.enlarge(open_scene(np.tri(8), scale=4))
    >>> scene["sharp"].shape, scene.attrs["method"]
    ((32, 32), 'subpixel')
    """
    network = load_network(model, *UNGUIDED_KINDS, EXTERNAL_KIND, device=device)
    samples, weight, sensor = get_measurement(scene)
    offset = fit_standardisation(samples, weight).offset
    samples = inpaint_low_weight(samples - offset, weight)
    attributes: dict[str, Any] = {"model_sha256": network.sha256}
    if network.kind == EXTERNAL_KIND:
        sharp, error_std = _run_external_network(network, samples, sensor), None
    else:
        detail = compute_detail(samples)
        signed_std = spread or fit_standardisation(detail, weight).signed_std
        attributes["model_detail_spread"] = signed_std
        sharp, error_std = _run_residual_network(network, samples, detail, signed_std, sensor)
    sharp += offset
    uncertainty = None if error_std is None else convert_uncertainty(scene, error_std, sharp)
    return assign_sharp(scene, sharp, uncertainty, guided=False, method=network.kind, **attributes)


def _run_residual_network(
    network: Network, samples: np.ndarray, detail: np.ndarray, signed_std: float, sensor: Sensor
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return bicubic plus the predicted residual, and the error's standard deviation if any."""
    sharp = sensor.build_cubic()(samples)
    # The residual decreases to 0 from scale 2 to scale 1, where the samples are the result.
    gain = signed_std * min(max(sensor.scale) - 1, 1)
    if gain == 0:
        return sharp, np.zeros_like(sharp) if network.has_uncertainty else None
    outputs = network.run_tiled(build_unguided_inputs(network.kind, detail / signed_std, sensor))
    outputs[_RESIDUAL_OUTPUT] *= gain
    if network.kind == "subpixel":
        outputs = sensor.build_cubic(SUBPIXEL_FACTOR)(outputs)
    sharp += outputs[_RESIDUAL_OUTPUT]
    if not network.has_uncertainty:
        return sharp, None
    return sharp, compute_error_std(abs(gain), outputs[_LOG_ERROR_OUTPUT])


def _run_external_network(network: Network, samples: np.ndarray, sensor: Sensor) -> np.ndarray:
    """Run an external model on `samples`, or on their bicubic upsampling if its factor is 1."""
    factor = network.metadata["factor"]
    unit_range = Standardisation(float(samples.min()), float(np.ptp(samples)))
    # In float32, unlike `Standardisation.apply`; `samples` is already centred.
    image = (samples - unit_range.offset) / (unit_range.signed_std or 1)
    if factor == 1:
        image = sensor.build_cubic()(image)
    channels = np.broadcast_to(image, (network.metadata["channels"], *image.shape))
    output = network.run_tiled({network.metadata["input"]: channels})
    upsampled = unit_range.inverse(output.mean(axis=0))
    return upsampled if factor == 1 else sensor.build_cubic(factor)(upsampled)
