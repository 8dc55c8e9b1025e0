"""The stage that runs a network to compute per-pixel graph features."""

import numpy as np
import xarray as xr

from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages._utils.tiling import Window, map_over_tiles
from infrasharp.stages.dataset.contract import assign_variables, list_variables_from
from infrasharp.stages.dataset.radiance import convert_from_linear
from infrasharp.stages.dataset.stacks import map_over_frames
from infrasharp.stages.errors import InputError
from infrasharp.stages.inference._pixel_shuffle_numba import apply_pixel_shuffle
from infrasharp.stages.inference.network import BUNDLED_MODELS, Network, load_network
from infrasharp.stages.numerics.normalise import Normalisation

from .baselines.inputs import build_baseline_inputs
from .network_inputs import (
    STRIDE,
    FineChannel,
    NetworkInputs,
    clamp_detail,
    decode_outputs,
    discount_weight,
)
from .pair import ImagePair, build_image_pair
from .uncertainty import compute_error_std, convert_uncertainty

_OUTPUTS = list_variables_from("extract_features")
_MIN_TILE_PIXELS = 16
# The coarse branch dominates memory at small scales, so the tile side is also limited in samples.
_MAX_TILE_SAMPLES = 200


@map_over_frames(outputs=_OUTPUTS)
def extract_features(
    scene: xr.Dataset,
    *,
    model: PathLike = BUNDLED_MODELS["graph"],
    normalisation: Normalisation | None = None,
    tile: int = 1040,
    device: str = "cpu",
) -> xr.Dataset:
    """Compute the per-pixel features that `build_graph` and `diffuse` compare.

    Parameters
    ----------
    scene : xarray.Dataset
        An aligned or registered scene.
    model : str or path-like, optional
        An ONNX file from ``infrasharp export``, of kind "graph", "gunet" or "gad". The default is
        the bundled "graph" model.
    normalisation : Normalisation, optional
        The normalisation of a larger scene, if `scene` is one tile of it.
    tile : int, default 1040
        The maximum side, in guide pixels, of the tiles that a "graph" model processes. It affects
        memory use but not the result.
    device : {"cpu", "cuda", "coreml"}, default "cpu"
        The device that runs the network.

    Returns
    -------
    xarray.Dataset
        `scene` with ``features`` (feature, y, x), and with the model's graph settings as
        ``graph_*`` attributes. A "graph" model also adds ``prediction`` and ``uncertainty`` (y, x),
        in the units of the infrared, and ``solve_weight`` (coarse_y, coarse_x).

    Raises
    ------
    InputError
        If `tile` is below 16, `model` is unreadable or of another kind, or `device` is unavailable.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> guide = np.tri(32)
    >>> scene = stages.extract_features(open_scene(guide[::4, ::4], guide))
    >>> scene["features"].shape
    (2, 32, 32)
    """
    if tile < _MIN_TILE_PIXELS:
        raise InputError(f"tile={tile} is too small; give at least {_MIN_TILE_PIXELS} pixels")
    network = load_network(model, "graph", "gunet", "gad", device=device)
    pair = build_image_pair(scene, normalisation)
    if network.kind == "graph":
        arrays = _run_graph_network(network, pair, tile)
        arrays["uncertainty"] = convert_uncertainty(
            scene, arrays["uncertainty"], arrays["prediction"]
        )
        arrays["prediction"] = convert_from_linear(scene, arrays["prediction"])
    else:
        arrays = {"features": network.run_tiled(build_baseline_inputs(pair, network.metadata))}
    settings = {f"graph_{name}": value for name, value in network.metadata["graph"].items()}
    return assign_variables(
        scene.drop_vars(_OUTPUTS, errors="ignore"),
        arrays,
        model_kind=network.kind,
        model_sha256=network.sha256,
        **settings,
    )


def _run_graph_network(network: Network, pair: ImagePair, tile: int) -> dict[str, np.ndarray]:
    """Return the stage's variables in linear units, from tiles overlapping by a receptive field."""
    architecture = network.metadata["shape"]
    fine_margin, coarse_margin = network.metadata["margins"]
    network_inputs = NetworkInputs(pair, architecture["curves"])
    standardisation = pair.normalisation.infrared
    shape = pair.sensor.fine
    features = np.empty((architecture["features"], *shape), np.float32)
    prediction = np.empty(shape, np.float32)
    uncertainty = np.empty(shape, np.float32)
    outlier_logit = np.empty(shape, np.float32)
    has_reduced_weights = pair.weight.min() < 1

    def run_tile(source: Window, crop: Window, destination: Window) -> None:
        rows, columns = source
        window = network_inputs.build_window_inputs(rows, columns, coarse_margin)
        packed_batch = network.run(window.inputs)[0]
        planes = apply_pixel_shuffle(packed_batch[0])[:, *crop]
        fine = window.inputs["fine"][0][:, *crop]
        outputs = decode_outputs(planes, fine)
        contrast = window.contrast[crop]
        detail = clamp_detail(
            outputs.detail, fine[FineChannel.NARROW_DETAIL], window.residual_std[crop] / contrast
        )
        error_std = compute_error_std(contrast, outputs.log_error)
        prediction[destination] = standardisation.inverse(window.base[crop] + contrast * detail)
        uncertainty[destination] = abs(standardisation.signed_std) * error_std
        features[:, *destination] = outputs.features
        if has_reduced_weights:
            outlier_logit[destination] = outputs.outlier_logit

    tile = min(tile, int(_MAX_TILE_SAMPLES * min(pair.sensor.scale)))
    map_over_tiles(run_tile, shape, tile, fine_margin, STRIDE)
    solve_weight = pair.weight
    if has_reduced_weights:
        solve_weight = discount_weight(pair.weight, pair.sensor.measure(outlier_logit))
    return {
        "features": features,
        "prediction": prediction,
        "uncertainty": uncertainty,
        "solve_weight": solve_weight,
    }
