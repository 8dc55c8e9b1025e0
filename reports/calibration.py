"""The figure of a calibration's reprojection errors."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .arguments import check_dataset


def calibration_figure(views: xr.Dataset) -> Figure:
    """Plot the reprojection errors of a calibration.

    Each camera has one row: the detected corners coloured by reprojection error, and the RMS
    error of each view. Rejected views are red and labelled with their status.

    Parameters
    ----------
    views : xarray.Dataset
        The `views` field of the result of `infrasharp.calibrate`.

    Returns
    -------
    matplotlib.figure.Figure
        Errors are in the pixels of the respective camera.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import Camera, Rig, calibrate
    >>> from infrasharp.reports import calibration_figure
    >>> from infrasharp.synthesis import simulate_boards
    >>> guide = Camera((320, 240), (400, 400), (159.5, 119.5))
    >>> infrared = Camera((160, 120), (200, 200), (79.5, 59.5))
    >>> rig = Rig.from_pose(guide, infrared, rotation=np.eye(3), translation=(-40, 0, 0))
    >>> images = simulate_boards(rig, corners=(7, 6), square=30, count=4)
    >>> figure = calibration_figure(calibrate(*images, (7, 6), square=30).views)
    >>> figure.savefig("rig-errors.png")
    """
    check_dataset(views, "views", "residual", "calibrate(...).views")
    figure = Figure((12, 8), layout="constrained")
    is_used = (views["status"] == "used").values
    axes = figure.subplots(2, 2, width_ratios=(2, 3))
    for (corner_axis, error_axis), camera in zip(axes, views["camera"].values, strict=True):
        camera_views = views.sel(camera=camera)
        _plot_corners(figure, corner_axis, camera_views, is_used)
        _plot_view_errors(error_axis, camera_views, is_used)
    return figure


def _plot_corners(figure: Figure, axis: Axes, views: xr.Dataset, is_used: np.ndarray) -> None:
    """Scatter one camera's corners over its frame, coloured by reprojection error."""
    camera = views["camera"].item()
    x, y = views["corners"].values[is_used].reshape(-1, 2).T
    errors = np.linalg.norm(views["residual"].values[is_used], axis=2).ravel()
    figure.colorbar(axis.scatter(x, y, s=8, c=errors, vmin=0), label=f"error ({camera} pixels)")
    width, height = views["size"].values
    axis.set(xlim=(0, width), ylim=(height, 0), aspect=1, title=f"{camera}: corners used")


def _plot_view_errors(axis: Axes, views: xr.Dataset, is_used: np.ndarray) -> None:
    """Draw one camera's RMS error per view as bars, and label the rejected views."""
    indices = np.arange(len(is_used))
    axis.bar(indices, views["error"].values, color=np.where(is_used, "tab:blue", "tab:red"))
    for index in indices[~is_used]:
        status = views["status"].values[index]
        axis.text(index, 0, f" {status}", rotation=90, ha="center", va="bottom")
    axis.set_xticks(indices, views["view"].values, rotation=90, parse_math=False)
    axis.set(xlim=(-1, len(indices)), ylabel=f"RMS error ({views['camera'].item()} pixels)")
