"""The plane-to-plane map that fits corresponding points."""

import numpy as np
from numpy.typing import ArrayLike

from infrasharp.stages.errors import InputError

# By point count; more points than these give a homography.
_TRANSFORM_TYPES = {2: "similarity", 3: "affine"}
# Points are collinear if their spread across the best line is below this fraction of that along it.
_MIN_SPREAD_RATIO = 0.01


def fit_point_transform(source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """Return the most general 3x3 map from `source` to `target` that the points determine."""
    from skimage.transform import estimate_transform  # slow to import

    source, target = np.asarray(source, float), np.asarray(target, float)
    is_point_list = source.ndim == 2 and source.shape[1] == 2 and len(source) >= 2
    if not is_point_list or source.shape != target.shape or not np.isfinite(source + target).all():
        raise InputError(
            f"the points have shapes {target.shape} and {source.shape}; give the same two or more "
            "points in each image, as finite (column, row) pairs"
        )
    for points in (source, target):
        along, across = np.linalg.svdvals(points - points.mean(axis=0))
        if along == 0 or (len(points) > 2 and across < _MIN_SPREAD_RATIO * along):
            raise InputError("the points coincide or lie on one line; spread them over the image")
    transform = estimate_transform(_TRANSFORM_TYPES.get(len(source), "projective"), source, target)
    if not transform:
        raise InputError("the points determine no transform; spread them over the image")
    return transform.params
