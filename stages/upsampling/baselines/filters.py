"""OpenCV's edge-preserving filters, applied to the bicubic upsampling of the infrared.

The default parameters were tuned on the training pairs.
"""

import numpy as np
import xarray as xr

from infrasharp.stages._utils.validation import require_positive
from infrasharp.stages.dataset.contract import METHOD_OUTPUTS
from infrasharp.stages.dataset.scene import assign_sharp
from infrasharp.stages.dataset.stacks import map_over_frames
from infrasharp.stages.errors import import_extra
from infrasharp.stages.upsampling.pair import ImagePair, build_image_pair

from .inputs import standardise_guide, upsample_standardised

# Grey levels per standard deviation of the guide. OpenCV's guided filter treats small determinants
# as zero, so it needs a guide with about the range of an 8-bit image.
_GUIDED_FILTER_GAIN = 50
# The global smoother takes an 8-bit guide: its mean level, and its levels per standard deviation.
_SMOOTHER_MEAN_LEVEL = 128
_SMOOTHER_GAIN = 32


@map_over_frames(outputs=METHOD_OUTPUTS)
def guided_filter(scene: xr.Dataset, *, radius: float = 0.5, epsilon: float = 1e-3) -> xr.Dataset:
    """Upsample by applying the guided filter to a bicubic interpolation.

    Parameters
    ----------
    scene : xarray.Dataset
        An aligned or registered scene.
    radius : float, default 0.5
        The window radius, in infrared pixels.
    epsilon : float, default 1e-3
        The regularisation, as a fraction of the variance of the guide.

    Returns
    -------
    xarray.Dataset
        `scene` with ``sharp`` (y, x) in the units of the infrared, and ``flags`` (y, x).

    Raises
    ------
    InputError
        If `radius` or `epsilon` is not positive and finite.
    InfrasharpError
        If the ``opencv`` extra is not installed.

    References
    ----------
    He, Sun and Tang, "Guided Image Filtering", IEEE Transactions on Pattern Analysis and Machine
    Intelligence, 2013.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> guide = np.tri(32)
    >>> stages.guided_filter(open_scene(guide[::4, ::4], guide))["sharp"].shape
    (32, 32)
    """
    radius, epsilon = require_positive("radius", radius), require_positive("epsilon", epsilon)
    ximgproc = import_extra("cv2.ximgproc", "opencv")
    pair = build_image_pair(scene)
    radius_pixels = max(round(radius * max(pair.sensor.scale)), 1)
    standardised = ximgproc.guidedFilter(
        _GUIDED_FILTER_GAIN * _build_opencv_guide(pair),
        upsample_standardised(pair),
        radius_pixels,
        _GUIDED_FILTER_GAIN**2 * epsilon,
    )
    sharp = pair.normalisation.infrared.inverse(standardised)
    return assign_sharp(scene, sharp, method="guided-filter")


@map_over_frames(outputs=METHOD_OUTPUTS)
def global_smoother(scene: xr.Dataset, *, strength: float = 0.05, edge: float = 0.06) -> xr.Dataset:
    """Upsample by applying the fast global smoother to a bicubic interpolation.

    Parameters
    ----------
    scene : xarray.Dataset
        An aligned or registered scene.
    strength : float, default 0.05
        The smoothing weight (lambda), divided by the area of an infrared pixel in guide pixels.
    edge : float, default 0.06
        The range parameter (sigma), in standard deviations of the guide.

    Returns
    -------
    xarray.Dataset
        `scene` with ``sharp`` (y, x) in the units of the infrared, and ``flags`` (y, x).

    Raises
    ------
    InputError
        If `strength` or `edge` is not positive and finite.
    InfrasharpError
        If the ``opencv`` extra is not installed.

    References
    ----------
    Min et al., "Fast Global Image Smoothing Based on Weighted Least Squares", IEEE Transactions on
    Image Processing, 2014.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> guide = np.tri(32)
    >>> stages.global_smoother(open_scene(guide[::4, ::4], guide))["sharp"].shape
    (32, 32)
    """
    strength, edge = require_positive("strength", strength), require_positive("edge", edge)
    ximgproc = import_extra("cv2.ximgproc", "opencv")
    pair = build_image_pair(scene)
    guide_levels = _SMOOTHER_MEAN_LEVEL + _SMOOTHER_GAIN * _build_opencv_guide(pair)
    standardised = ximgproc.fastGlobalSmootherFilter(
        guide_levels.clip(0, 255).round().astype(np.uint8),
        upsample_standardised(pair),
        strength * float(np.prod(pair.sensor.scale)),
        _SMOOTHER_GAIN * edge,
    )
    sharp = pair.normalisation.infrared.inverse(standardised)
    return assign_sharp(scene, sharp, method="global-smoother")


def _build_opencv_guide(pair: ImagePair) -> np.ndarray:
    """Return the standardised guide in OpenCV's (row, column, channel) layout."""
    return np.dstack(list(standardise_guide(pair)))
