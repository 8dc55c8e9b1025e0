"""The diagnostics figure and the HTML report of one result."""

import io
import math

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import imsave

from infrasharp.stages._utils.storage import PathLike, escape_surrogates
from infrasharp.stages.dataset.attributes import INFRARED_FILE, REGISTRATION_FAILURE, SOLVER_HISTORY
from infrasharp.stages.dataset.contract import STACK_DIMS, Flag, get_variable
from infrasharp.stages.dataset.scene import build_sensor
from infrasharp.stages.numerics.normalise import compute_display_limits

from .arguments import load_first_frame
from .figures import NO_DATA_COLOUR, before_after, get_samples
from .page import check_page_path, render_png, write_page

# For unflagged pixels, then for each `Flag` in order of its bit.
_FLAG_COLOURS = ("whitesmoke", "black", "tab:red", "gold", "tab:orange", NO_DATA_COLOUR, "orchid")
_PANELS_PER_ROW = 3
# A logarithmic axis cannot show a residual of 0.
_MIN_PLOTTED_RESIDUAL = 1e-12
_MAX_SLIDER_SIDE_PIXELS = 1600


def diagnostics(scene: xr.Dataset) -> Figure:
    """Plot the measurement, flags, uncertainty, disparity, confidence and solver convergence.

    Variables that `scene` lacks are omitted, as are the disparity and its confidence if the
    disparity is 0 everywhere. A pixel with several flags is coloured by its highest bit.

    Parameters
    ----------
    scene : xarray.Dataset
        A result of `infrasharp.upsample` or `infrasharp.register`. Only the first frame of a stack
        is shown.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per quantity, three to a row.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> guide = np.random.default_rng(0).random((64, 64))
    >>> scene = infrasharp.upsample(guide[::4, ::4], guide, method="bicubic", align=False)
    >>> infrasharp.reports.diagnostics(scene).savefig("diagnostics.png")
    """
    scene = load_first_frame(scene)
    names = ["infrared", "flags", "uncertainty"]
    if "disparity" in scene and scene["disparity"].any():
        names += ["disparity", "confidence"]
    names = [name for name in names if name in scene]
    residuals = SOLVER_HISTORY.get(scene)
    panel_count = len(names) if residuals is None else len(names) + 1
    row_count = math.ceil(panel_count / _PANELS_PER_ROW)

    figure = Figure((12, 3.3 * row_count), layout="constrained")
    axes = [
        figure.add_subplot(row_count, _PANELS_PER_ROW, index + 1) for index in range(panel_count)
    ]
    for axis, name in zip(axes, names, strict=False):
        if name == "flags":
            _plot_flags(figure, axis, get_variable(scene, name))
        else:
            _plot_variable(figure, axis, scene, name)
        axis.set_title(scene[name].attrs.get("long_name", name), parse_math=False)
        axis.set(xticks=[], yticks=[])
    if residuals is not None:
        axes[-1].semilogy(np.maximum(residuals, _MIN_PLOTTED_RESIDUAL), ".-")
        axes[-1].set(title="solver", xlabel="iteration", ylabel="relative residual")
    return figure


def _plot_flags(figure: Figure, axis: Axes, flags: np.ndarray) -> None:
    """Colour each pixel by the highest bit that is set in `flags`."""
    _, bit_lengths = np.frexp(flags.astype(np.float32))
    labels = ["measured", *(name.lower().replace("_", " ") for name in Flag.__members__)]
    mappable = axis.imshow(
        bit_lengths,
        ListedColormap(_FLAG_COLOURS),
        clim=(-0.5, len(labels) - 0.5),
        interpolation="nearest",
    )
    figure.colorbar(mappable).set_ticks(range(len(labels)), labels=labels)


def _plot_variable(figure: Figure, axis: Axes, scene: xr.Dataset, name: str) -> None:
    """Show the continuous variable `name` with a colour bar in its units."""
    values = get_variable(scene, name)
    colour_map = "gray" if name == "infrared" else "viridis"
    mappable = axis.imshow(values, colour_map, clim=compute_display_limits(values))
    units = escape_surrogates(scene[name].attrs.get("units", "infrared units"))
    figure.colorbar(mappable).set_label("" if units == "1" else units, parse_math=False)


def scene_report(scene: xr.Dataset, path: PathLike) -> None:
    """Write a self-contained HTML report of one result.

    The page has the `before_after` figure, a before/after slider, the `diagnostics` figure and
    the scene's attributes. The first two are omitted if `scene` has no `sharp` variable.

    Parameters
    ----------
    scene : xarray.Dataset
        A result of `infrasharp.upsample` or `infrasharp.register`. Only the first frame of a stack
        is shown.
    path : str or os.PathLike
        The output file, with the suffix ``.html``.

    Raises
    ------
    InputError
        If `path` is an input file of `scene`, has another suffix or cannot be written, or if
        `scene` is lazy and has more than 100 megapixels per frame.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> guide = np.random.default_rng(0).random((64, 64))
    >>> scene = infrasharp.upsample(guide[::4, ::4], guide, method="bicubic", align=False)
    >>> infrasharp.reports.scene_report(scene, "sharp.html")
    """
    frame = load_first_frame(scene)
    check_page_path(path, scene)
    result_pngs = None
    if "sharp" in frame:
        result_pngs = (render_png(before_after(frame)), *_render_slider_images(frame))
    context = {
        "title": INFRARED_FILE.get(frame, "infrasharp result"),
        "is_stack": any(dim in scene.dims for dim in STACK_DIMS),
        "registration_failure": REGISTRATION_FAILURE.get(frame),
        "result_pngs": result_pngs,
        "diagnostics_png": render_png(diagnostics(frame)),
        "attributes": [
            (name, value) for name, value in frame.attrs.items() if name != SOLVER_HISTORY.name
        ],
    }
    write_page(path, "scene.html", context)


def _render_slider_images(scene: xr.Dataset) -> tuple[bytes, bytes]:
    """Render the samples (nearest-neighbour upsampled) and the result on one grey scale."""
    sharp = get_variable(scene, "sharp")
    stride = math.ceil(max(sharp.shape) / _MAX_SLIDER_SIDE_PIXELS)
    limits = compute_display_limits(sharp)
    samples = get_samples(scene)
    for axis, positions in enumerate(build_sensor(scene).compute_positions()):
        samples = samples.take(np.rint(positions[::stride]).astype(int), axis, mode="clip")
    return _encode_grey_png(samples, limits), _encode_grey_png(sharp[::stride, ::stride], limits)


def _encode_grey_png(image: np.ndarray, limits: tuple[float, float]) -> bytes:
    """Encode `image` as a PNG with `limits` mapped to black and white; NaN is transparent."""
    stream = io.BytesIO()
    imsave(stream, image, vmin=limits[0], vmax=limits[1], cmap="gray", format="png")
    return stream.getvalue()
