"""The figure of a scene's inputs and result, side by side."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from infrasharp.stages._utils.storage import escape_surrogates
from infrasharp.stages.dataset.attributes import METHOD, RIG
from infrasharp.stages.dataset.contract import get_variable
from infrasharp.stages.dataset.scene import build_sensor
from infrasharp.stages.errors import InputError
from infrasharp.stages.numerics.normalise import compute_display_limits, stretch_contrast

from .arguments import load_first_frame

NO_DATA_COLOUR = "steelblue"
# Height over width; taller images are letterboxed.
_MAX_PANEL_ASPECT = 1.5


class _Panel(NamedTuple):
    """One column of the figure. `extent` is (left, right, bottom, top) in guide pixels."""

    name: str
    image: np.ndarray
    extent: tuple[float, float, float, float]
    colour_limits: tuple[float, float]


def before_after(
    scene: xr.Dataset, *, zoom: tuple[slice, slice] | None = None, title: str = ""
) -> Figure:
    """Plot the guide, the registered infrared and the result side by side.

    The top row shows the full images and the bottom row a magnified region. Both infrared images
    share one colour bar, in the data's units. No-data pixels are blue.

    Parameters
    ----------
    scene : xarray.Dataset
        A result of `infrasharp.upsample`. Only the first frame of a stack is shown.
    zoom : tuple of slice, optional
        The region to magnify, as (rows, columns) on the guide's grid. The default is the central
        quarter of each axis.
    title : str, optional
        The figure's title.

    Returns
    -------
    matplotlib.figure.Figure
        Three columns, or two if the scene has no guide.

    Raises
    ------
    InputError
        If `scene` has no `sharp` variable, or `zoom` is not a non-empty region.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> guide = np.random.default_rng(0).random((64, 64))
    >>> scene = infrasharp.upsample(guide[::4, ::4], guide, method="bicubic", align=False)
    >>> figure = infrasharp.reports.before_after(scene, zoom=np.s_[:16, :16])
    >>> figure.axes[2].get_title()
    'sharp (bicubic), 64x64'
    """
    scene = load_first_frame(scene)
    height, width = get_variable(scene, "sharp").shape
    top, bottom, left, right = _resolve_zoom(zoom, height, width)
    panels = _build_panels(scene)

    figure_size = (4 * len(panels), 0.9 + 7.2 * min(height / width, _MAX_PANEL_ASPECT))
    figure = Figure(figure_size, layout="constrained")
    axes = figure.subplots(2, len(panels))
    for (full_axis, zoom_axis), panel in zip(axes.T, panels, strict=True):
        for axis in (full_axis, zoom_axis):
            mappable = axis.imshow(
                panel.image, "gray", clim=panel.colour_limits, extent=panel.extent
            )
            axis.set(xticks=[], yticks=[], facecolor=NO_DATA_COLOUR)
        mappable.set_interpolation("nearest")
        panel_title = f"{panel.name}, {panel.image.shape[1]}x{panel.image.shape[0]}"
        full_axis.set_title(escape_surrogates(panel_title), parse_math=False)
        full_axis.set(
            xlim=(-0.5, width - 0.5),
            ylim=(height - 0.5, -0.5),
        )
        full_axis.add_patch(
            Rectangle((left, top), right - left, bottom - top, fill=False, color="gold")
        )
        zoom_axis.set(xlim=(left - 0.5, right - 0.5), ylim=(bottom - 0.5, top - 0.5))
    colour_bar = figure.colorbar(mappable, ax=axes, shrink=0.8, pad=0.01, aspect=30)
    units = scene["sharp"].attrs.get("units", "infrared units")
    colour_bar.set_label(escape_surrogates(units), parse_math=False)
    figure.suptitle(escape_surrogates(title), parse_math=False)
    return figure


def get_samples(scene: xr.Dataset) -> np.ndarray:
    """Return the registered infrared, or the infrared as read if there is none."""
    return get_variable(scene, "registered" if "registered" in scene else "infrared")


def _resolve_zoom(zoom: tuple[slice, slice] | None, height: int, width: int) -> tuple[int, ...]:
    """Return the (top, bottom, left, right) of the magnified region."""
    match (_get_central_quarter(height), _get_central_quarter(width)) if zoom is None else zoom:
        case (slice() as rows, slice() as columns):
            top, bottom, _ = rows.indices(height)
            left, right, _ = columns.indices(width)
            if top < bottom and left < right:
                return top, bottom, left, right
    raise InputError(
        f"zoom is {zoom!r}; give two slices that select a region of the {height} rows and "
        f"{width} columns"
    )


def _get_central_quarter(length: int) -> slice:
    """Return the central quarter of an axis of `length` pixels."""
    return slice(3 * length // 8, 5 * length // 8 + 1)


def _build_panels(scene: xr.Dataset) -> list[_Panel]:
    """Return the panels of the guide (if any), the samples and the result, in that order."""
    sharp = get_variable(scene, "sharp")
    height, width = sharp.shape
    guide_extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    row_edges, column_edges = build_sensor(scene).compute_edges()
    top, bottom = row_edges[[0, -1]] - 0.5
    left, right = column_edges[[0, -1]] - 0.5
    limits = compute_display_limits(sharp)

    panels = []
    if "guide" in scene:
        guide = get_variable(scene, "guide")
        is_rgb = guide.shape[2] == 3
        stretched = stretch_contrast(guide if is_rgb else guide.mean(axis=2))
        panels.append(_Panel("guide", np.nan_to_num(stretched), guide_extent, (0, 1)))
    samples_name = "registered infrared" if RIG.is_set(scene) else "infrared"
    panels.append(_Panel(samples_name, get_samples(scene), (left, right, bottom, top), limits))
    panels.append(_Panel(f"sharp ({METHOD.get(scene)})", sharp, guide_extent, limits))
    return panels
