"""The stage that reconstructs the samples that are occluded in the infrared."""

import numpy as np
import xarray as xr

from infrasharp.stages._utils.threads import map_in_threads
from infrasharp.stages.dataset.contract import Flag, assign_variables, get_variable
from infrasharp.stages.dataset.radiance import convert_from_linear
from infrasharp.stages.dataset.registration import is_warp_free
from infrasharp.stages.dataset.scene import get_guide_planes, get_linear_samples
from infrasharp.stages.dataset.stacks import map_over_frames
from infrasharp.stages.numerics.banded import smooth_gaussian
from infrasharp.stages.numerics.normalise import fit_normalisation
from infrasharp.stages.numerics.resample import resize_nearest
from infrasharp.stages.numerics.sensor import downsample_area

# Samples above this fraction of the maximum weight are sources; the others are reconstructed.
_MIN_SOURCE_WEIGHT_FRACTION = 0.7
# The weight that a reconstructed sample of weight 0 receives.
_MAX_ADDED_WEIGHT = 0.1
# In samples: sources must lie within the support of this Gaussian around a target. More distant
# ones would only slow the search.
_SOURCE_REGION_SIGMA = 6.0

# One unit of feature distance: in samples for position and disparity, and in the guide's standard
# deviations for its value and its local mean.
_POSITION_SCALE = 10.0
_DISPARITY_SCALE = 3.0
_GUIDE_SCALE = 0.25
_LOCAL_MEAN_SCALE = 1.0
# In samples: the Gaussian sigma of that local mean.
_LOCAL_MEAN_SIGMA = 1.0

_NEIGHBOUR_COUNT = 20
_QUERIES_PER_TASK = 2000
# Bounds the inverse-distance weight of a neighbour with identical features.
_SQUARED_DISTANCE_FLOOR = 0.02
# In squared standard deviations of the guide.
_RIDGE_PENALTY = 0.02


@map_over_frames(outputs=("registered", "weight"))
def reconstruct_occlusions(scene: xr.Dataset) -> xr.Dataset:
    """Reconstruct the occluded and other low-weight samples of ``registered``.

    Each is predicted by a ridge regression on the guide, fitted to its 20 nearest high-weight
    neighbours in position, guide value and disparity. These usually lie on the same surface.
    Samples that are out of view or have no data are not reconstructed.

    Parameters
    ----------
    scene : xarray.Dataset
        The output of `warp`.

    Returns
    -------
    xarray.Dataset
        `scene` with updated ``registered`` (coarse_y, coarse_x), in the infrared's units, and
        ``weight``, which rises by at most 0.1. ``flags`` is unchanged. A scene that needs no warp
        is returned as a copy.

    Raises
    ------
    InputError
        If the scene needs a warp and `warp` has not been run.

    Examples
    --------
    >>> from infrasharp import open_scene, simulate, stages
    >>> pair = simulate(
    ...     3, guide_size=(240, 180), infrared_size=(64, 48), scale=4, disparities=(1, 7)
    ... )
    >>> scene = stages.rectify(open_scene(pair.infrared, pair.guide), rig=pair.rig)
    >>> warped = stages.warp(stages.estimate_disparity(scene, disparity=pair.disparity))
    >>> reconstructed = stages.reconstruct_occlusions(warped)
    >>> int(reconstructed["registered"].count()) > int(warped["registered"].count())
    True
    """
    if is_warp_free(scene):
        return scene.copy()
    get_variable(scene, "registered")  # raises unless `warp` has run
    samples, weight = get_linear_samples(scene)
    flags = resize_nearest(get_variable(scene, "flags"), samples.shape)
    is_excluded = (flags & (Flag.OUT_OF_VIEW | Flag.NO_DATA).value) > 0
    if "disparity" in scene:
        scale = scene.sizes["x"] / samples.shape[1]
        disparity = resize_nearest(get_variable(scene, "disparity"), samples.shape)
        disparity = np.nan_to_num(disparity) / scale
    else:
        disparity = np.zeros_like(samples)
    guide = downsample_area(get_guide_planes(scene), samples.shape)
    samples, weight = _reconstruct_samples(samples, weight, guide, disparity, is_excluded)
    registered = np.where(weight > 0, convert_from_linear(scene, samples), np.nan)
    return assign_variables(scene, {"registered": registered, "weight": weight})


def _reconstruct_samples(
    samples: np.ndarray,
    weight: np.ndarray,
    guide: np.ndarray,
    disparity: np.ndarray,
    is_excluded: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return new samples and weights. Arrays are on the coarse grid; `disparity` is in samples."""
    min_source_weight = _MIN_SOURCE_WEIGHT_FRACTION * weight.max()
    is_source = weight > min_source_weight
    is_target = ~is_source & ~is_excluded
    is_source &= smooth_gaussian(is_target.astype(np.float32), _SOURCE_REGION_SIGMA) > 0
    if is_source.sum() < _NEIGHBOUR_COUNT:
        return samples, weight

    normalisation = fit_normalisation(samples, weight, guide)
    guide = normalisation.standardise_guide(guide)
    guide /= np.sqrt(len(guide), dtype=np.float32)
    features = _build_search_features(guide, disparity)
    distance, index = _find_nearest_neighbours(features[:, is_source].T, features[:, is_target].T)
    standardised_prediction = _predict_by_ridge_regression(
        x=guide[:, is_source].T[index],
        y=normalisation.infrared.apply(samples)[is_source][index],
        weight=weight[is_source][index] / (distance**2 + _SQUARED_DISTANCE_FLOOR),
        query=guide[:, is_target].T,
    )
    prediction = normalisation.infrared.inverse(standardised_prediction)

    # Each target becomes the weighted mean of its measurement and its prediction.
    measured_weight = weight[is_target]
    added_weight = _MAX_ADDED_WEIGHT * (1 - measured_weight / min_source_weight)
    blend = added_weight / (measured_weight + added_weight)
    samples, weight = samples.copy(), weight.copy()
    samples[is_target] += blend * (prediction - samples[is_target])
    weight[is_target] += added_weight
    return samples, weight


def _build_search_features(guide: np.ndarray, disparity: np.ndarray) -> np.ndarray:
    """Return the (feature, row, column) coordinates of the nearest-neighbour search."""
    local_mean = smooth_gaussian(guide.sum(axis=0, keepdims=True), _LOCAL_MEAN_SIGMA)
    return np.concatenate(
        [
            np.indices(disparity.shape) / _POSITION_SCALE,
            guide / _GUIDE_SCALE,
            local_mean / _LOCAL_MEAN_SCALE,
            disparity[None] / _DISPARITY_SCALE,
        ]
    )


def _find_nearest_neighbours(
    points: np.ndarray, queries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (query, neighbour) distances and indices into `points`."""
    from sklearn.neighbors import KDTree  # slow to import, and aligned pairs never need it

    tree = KDTree(points)
    chunks = np.array_split(queries, len(queries) // _QUERIES_PER_TASK + 1)
    results = map_in_threads(lambda chunk: tree.query(chunk, _NEIGHBOUR_COUNT), chunks)
    distances, indices = zip(*results, strict=True)
    return np.concatenate(distances), np.concatenate(indices)


def _predict_by_ridge_regression(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, query: np.ndarray
) -> np.ndarray:
    """Fit `y = intercept + slopes . x` for each target, and evaluate it at that target's `query`.

    `x` is (target, neighbour, channel), `y` and `weight` are (target, neighbour), and `query` is
    (target, channel).
    """
    weight = weight / weight.sum(axis=1, keepdims=True)
    mean_x = np.einsum("nk,nkc->nc", weight, x)
    mean_y = (weight * y).sum(axis=1)
    centred_x = x - mean_x[:, None]
    weighted_x = (weight[..., None] * centred_x).mT
    normal_matrix = weighted_x @ centred_x + _RIDGE_PENALTY * np.eye(x.shape[2])
    slopes = np.linalg.solve(normal_matrix, weighted_x @ y[..., None])[..., 0]
    return mean_y + ((query - mean_x) * slopes).sum(axis=1)
