"""Summaries, figures and the HTML report of a result of `infrasharp.compare`."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages.numerics.normalise import compute_display_limits

from .arguments import check_dataset
from .page import check_page_path, render_png, write_page


class Metric(NamedTuple):
    """The units of a comparison variable, and its heading and number format in tables."""

    units: str
    heading: str
    format_spec: str


METRICS = {
    "psnr": Metric("dB", "PSNR (dB)", ".2f"),
    "ssim": Metric("1", "SSIM", ".4f"),
    "consistency": Metric("% of peak", "misfit to the samples (% of peak)", ".3f"),
    "seconds": Metric("s", "seconds", ".3g"),
    "megabytes": Metric("MB", "memory (MB)", ".0f"),
}
_MAX_CROP_FIGURES = 8


def averages(comparison: xr.Dataset) -> xr.Dataset:
    """Average each method's metrics over the scenes.

    Scenes on which every method failed are excluded. A method that failed on any other scene has
    NaN means, so all finite means cover the same scenes.

    Parameters
    ----------
    comparison : xarray.Dataset
        A result of `infrasharp.compare`.

    Returns
    -------
    xarray.Dataset
        `psnr`, `ssim`, `consistency`, `seconds` and `megabytes` along the dimension `upsampler`.

    Examples
    --------
    >>> import numpy as np
    >>> import xarray as xr
    >>> from infrasharp.reports import averages
    >>> scores = xr.DataArray([[30, 31], [34, np.nan]], dims=("scene", "upsampler"))
    >>> names = ["psnr", "ssim", "consistency", "seconds", "megabytes"]
    >>> averages(xr.Dataset(dict.fromkeys(names, scores)))["psnr"].values.tolist()
    [32.0, nan]
    """
    check_dataset(comparison, "comparison", "psnr", "compare")
    return _select_scored_scenes(comparison[list(METRICS)]).mean("scene", skipna=False)


def _select_scored_scenes(comparison: xr.Dataset) -> xr.Dataset:
    """Select the scenes on which at least one method succeeded."""
    return comparison.isel(scene=comparison["psnr"].notnull().any("upsampler").values)


def quality_against_time(comparison: xr.Dataset) -> Figure:
    """Plot each method's mean PSNR against its mean run time.

    Precomputed outputs have no run time and are drawn as horizontal lines.

    Parameters
    ----------
    comparison : xarray.Dataset
        A result of `infrasharp.compare`.

    Returns
    -------
    matplotlib.figure.Figure
        PSNR in dB against seconds per scene, on a logarithmic time axis.

    Examples
    --------
    >>> import xarray as xr
    >>> from infrasharp.reports import quality_against_time
    >>> scores = xr.DataArray([[30, 36]], {"scene": ["cup"], "upsampler": ["bicubic", "graph"]})
    >>> names = ["psnr", "ssim", "consistency", "seconds", "megabytes"]
    >>> figure = quality_against_time(xr.Dataset(dict.fromkeys(names, scores)))
    >>> [label.get_text() for label in figure.axes[0].texts]
    ['bicubic', 'graph']
    """
    means = averages(comparison)
    figure = Figure((8, 4.5), layout="constrained")
    axis = figure.subplots()
    axis.set(xlabel="seconds for a scene", ylabel="PSNR (dB)")
    for method, psnr, seconds in zip(
        means["upsampler"].values, means["psnr"].values, means["seconds"].values, strict=True
    ):
        if np.isfinite(seconds):
            axis.set_xscale("log")
            axis.plot(seconds, psnr, "o")
            axis.annotate(
                method, (seconds, psnr), (5, 3), textcoords="offset points", parse_math=False
            )
        elif np.isfinite(psnr):
            axis.axhline(psnr, color="grey", linestyle=":")
            axis.text(0.01, psnr, method, transform=axis.get_yaxis_transform(), parse_math=False)
    axis.margins(0.15)
    return figure


def crops_figure(comparison: xr.Dataset, scene: str) -> Figure:
    """Plot each method's crop of one scene, with its signed error below it.

    The first column shows the ground truth and the guide. Methods that failed are omitted.

    Parameters
    ----------
    comparison : xarray.Dataset
        A result of `infrasharp.compare`.
    scene : str
        A label of the `scene` coordinate.

    Returns
    -------
    matplotlib.figure.Figure
        Values and errors are in the data's units.

    Raises
    ------
    KeyError
        If `comparison` has no such scene.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> np.save("noise.npy", np.random.default_rng(0).random((64, 64)))
    >>> comparison = infrasharp.compare(".", ["bicubic"], progress=False)
    >>> figure = infrasharp.reports.crops_figure(comparison, "noise")
    >>> [axis.get_title() for axis in figure.axes[:2]]
    ['truth', 'bicubic']
    """
    check_dataset(comparison, "comparison", "crop", "compare")
    results = comparison.sel(scene=scene)
    results = results.isel(upsampler=results["psnr"].notnull().values)
    truth, crops = results["truth_crop"].values, results["crop"].values
    errors = crops - truth
    value_limits = compute_display_limits(truth)
    min_error, max_error = compute_display_limits(errors.reshape(-1, errors.shape[-1]))
    error_limit = max(abs(min_error), abs(max_error)) or 1

    method_count = results.sizes["upsampler"]
    column_count = method_count + 1
    figure = Figure((1.9 * column_count + 1, 4.3), layout="constrained")
    axes = figure.subplots(2, column_count, squeeze=False)
    value_mappable = axes[0, 0].imshow(truth, "gray", clim=value_limits)
    axes[0, 0].set_title("truth")
    if results["guide_crop"].notnull().any():
        axes[1, 0].imshow(results["guide_crop"], "gray")
        axes[1, 0].set_title("guide")
    for index, method in enumerate(results["upsampler"].values):
        crop_axis, error_axis = axes[:, index + 1]
        crop_axis.imshow(crops[index], "gray", clim=value_limits)
        crop_axis.set_title(method, parse_math=False)
        error_mappable = error_axis.imshow(
            errors[index], "RdBu_r", clim=(-error_limit, error_limit)
        )
        error_axis.set_title(f"{results['psnr'].values[index]:.2f} dB")
    for axis in axes.flat:
        axis.set_axis_off()
    figure.colorbar(value_mappable, ax=axes[0], label="value", pad=0.01)
    if method_count > 0:
        figure.colorbar(error_mappable, ax=axes[1], label="error", pad=0.01)
    return figure


def _format_metrics(result: xr.Dataset) -> list[str]:
    """Format the scalar metrics of `result` as table cells, with "-" for a missing value."""
    cells = []
    for name, metric in METRICS.items():
        value = result[name].item()
        cells.append(format(value, metric.format_spec) if np.isfinite(value) else "-")
    return cells


def format_mean_rows(comparison: xr.Dataset) -> list[list[str]]:
    """Return a header row, then one row of formatted means per method."""
    means = averages(comparison)
    rows = [["method", *(metric.heading for metric in METRICS.values())]]
    for method in means["upsampler"].values:
        rows.append([str(method), *_format_metrics(means.sel(upsampler=method))])
    return rows


def comparison_report(comparison: xr.Dataset, path: PathLike) -> None:
    """Write a self-contained HTML report of a comparison.

    The page has the mean metrics, the `quality_against_time` figure, any failures, the
    `crops_figure` of up to 8 evenly spaced scenes, and the metrics of every scene.

    Parameters
    ----------
    comparison : xarray.Dataset
        A result of `infrasharp.compare`.
    path : str or os.PathLike
        The output file, with the suffix ``.html``.

    Raises
    ------
    InputError
        If `path` is an input file of `comparison`, has another suffix or cannot be written.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> np.save("noise.npy", np.random.default_rng(0).random((64, 64)))
    >>> comparison = infrasharp.compare(".", ["bicubic"], progress=False)
    >>> infrasharp.reports.comparison_report(comparison, "comparison.html")
    """
    check_dataset(comparison, "comparison", "crop", "compare")
    check_page_path(path, comparison)
    scene_rows, failure_rows = [], []
    for scene_name in comparison["scene"].values.tolist():
        for method in comparison["upsampler"].values.tolist():
            result = comparison.sel(scene=scene_name, upsampler=method)
            scene_rows.append([scene_name, method, *_format_metrics(result)])
            if problem := result["problem"].item():
                failure_rows.append([scene_name, method, problem])

    scored_names = _select_scored_scenes(comparison)["scene"].values.tolist()
    stride = max(math.ceil(len(scored_names) / _MAX_CROP_FIGURES), 1)
    header, *mean_rows = format_mean_rows(comparison)
    context = {
        "title": f"Methods on {comparison.attrs['folder']}",
        "scene_count": comparison.sizes["scene"],
        "basis_counts": Counter(basis for basis in comparison["basis"].values.tolist() if basis),
        "peak": comparison.attrs["peak"],
        "header": header,
        "mean_rows": mean_rows,
        "quality_png": render_png(quality_against_time(comparison)),
        "failure_rows": failure_rows,
        "crop_pngs": {
            name: render_png(crops_figure(comparison, name)) for name in scored_names[::stride]
        },
        "scene_rows": scene_rows,
    }
    write_page(path, "comparison.html", context)
