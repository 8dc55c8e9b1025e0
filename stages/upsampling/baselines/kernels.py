"""The fast deformable kernel network (FDKN), by Kim, Ponce and Ham."""

import xarray as xr

from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages.dataset.contract import METHOD_OUTPUTS
from infrasharp.stages.dataset.scene import assign_sharp
from infrasharp.stages.dataset.stacks import map_over_frames
from infrasharp.stages.inference.network import BUNDLED_MODELS, load_network
from infrasharp.stages.upsampling.pair import build_image_pair

from .inputs import build_baseline_inputs


@map_over_frames(outputs=METHOD_OUTPUTS)
def deformable_kernels(
    scene: xr.Dataset, *, model: PathLike = BUNDLED_MODELS["fdkn"], device: str = "cpu"
) -> xr.Dataset:
    """Upsample by filtering a bicubic interpolation with kernels that a network predicts per pixel.

    Parameters
    ----------
    scene : xarray.Dataset
        An aligned or registered scene.
    model : str or path-like, optional
        An ONNX file of kind "fdkn"; the bundled one by default.
    device : {"cpu", "cuda", "coreml"}, default "cpu"
        The device that runs the network.

    Returns
    -------
    xarray.Dataset
        `scene` with ``sharp`` (y, x) in the units of the infrared, and ``flags`` (y, x).

    Raises
    ------
    InputError
        If `model` is unreadable or of another kind, or `device` is unavailable.

    References
    ----------
    Kim, Ponce and Ham, "Deformable Kernel Networks for Joint Image Filtering", International
    Journal of Computer Vision, 2021.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> guide = np.tri(32)
    >>> stages.deformable_kernels(open_scene(guide[::4, ::4], guide))["sharp"].shape
    (32, 32)
    """
    network = load_network(model, "fdkn", device=device)
    pair = build_image_pair(scene)
    (standardised,) = network.run_tiled(build_baseline_inputs(pair, network.metadata))
    sharp = pair.normalisation.infrared.inverse(standardised)
    return assign_sharp(scene, sharp, method="fdkn", model_sha256=network.sha256)
