"""The figure for checking a registration by eye."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from skimage.feature import canny

from infrasharp import stages
from infrasharp.stages.dataset.attributes import REGISTRATION
from infrasharp.stages.dataset.contract import get_variable
from infrasharp.stages.dataset.scene import build_sensor, get_guide_planes, has_guide
from infrasharp.stages.errors import InputError
from infrasharp.stages.numerics.normalise import compute_display_limits
from infrasharp.stages.numerics.sensor import downsample_area

from .figures import NO_DATA_COLOUR

_MAX_SIDE_PIXELS = 1000
# Canny's Gaussian in infrared pixels, and its thresholds as quantiles of the gradient.
_EDGE_SIGMA = 0.5
_EDGE_QUANTILES = (0.8, 0.92)
_EDGE_RGBA = (1, 0.2, 0.1, 1)
_FIGURE_WIDTH_INCHES = 10


def edge_overlay(scene: xr.Dataset) -> Figure:
    """Plot the guide's edges over the registered infrared, to check the registration by eye.

    The infrared is interpolated bicubically, so it owes nothing to the guide but its position.

    Parameters
    ----------
    scene : xarray.Dataset
        One frame of a result of `infrasharp.register` or `infrasharp.upsample`, in either view.

    Returns
    -------
    matplotlib.figure.Figure
        The infrared in grey with the edges in red. No-data pixels are blue.

    Raises
    ------
    InputError
        If the scene has no guide, or its registration failed.

    Examples
    --------
    >>> from skimage import data, transform
    >>> import infrasharp
    >>> guide = data.camera()[:128, 192:320]
    >>> infrared = transform.downscale_local_mean(guide, 4)
    >>> scene = infrasharp.register(infrasharp.open_scene(infrared, guide), align=False)
    >>> infrasharp.reports.edge_overlay(scene).axes[0].get_title()
    'Guide edges over the infrared (registration: given)'
    """
    if not has_guide(scene):
        raise InputError("scene has no registered guide, so it has no edges to overlay")
    infrared = get_variable(stages.bicubic(scene), "sharp")
    height, width = infrared.shape
    reduction = max(max(height, width) / _MAX_SIDE_PIXELS, 1)
    shape = max(round(height / reduction), 1), max(round(width / reduction), 1)
    brightness = downsample_area(get_guide_planes(scene), shape).mean(axis=0)
    sigma = _EDGE_SIGMA * np.mean(build_sensor(scene).scale) / reduction
    is_edge = canny(brightness, sigma, *_EDGE_QUANTILES, use_quantiles=True)

    figure_height = _FIGURE_WIDTH_INCHES * min(height / width, 1.5) + 0.4
    figure = Figure((_FIGURE_WIDTH_INCHES, figure_height), layout="constrained")
    axis = figure.subplots()
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    axis.imshow(infrared, "gray", clim=compute_display_limits(infrared), extent=extent)
    axis.imshow(is_edge[..., None] * _EDGE_RGBA, extent=extent)
    title = f"Guide edges over the infrared (registration: {REGISTRATION.get(scene)})"
    axis.set(title=title, xticks=[], yticks=[], facecolor=NO_DATA_COLOUR)
    return figure
