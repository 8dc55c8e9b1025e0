"""The methods that need neither a network nor a solver: `linear` and `bicubic`."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from infrasharp.stages._utils.threads import parallelise_rows
from infrasharp.stages.dataset.contract import METHOD_OUTPUTS
from infrasharp.stages.dataset.scene import assign_sharp, build_sensor, get_infrared_values
from infrasharp.stages.dataset.stacks import map_over_frames
from infrasharp.stages.numerics.normalise import Normalisation, fit_standardisation
from infrasharp.stages.numerics.regression import inpaint_low_weight

from .pair import build_image_pair
from .shrinkage import shrink_slopes

# The size of a strip of rows, small enough to stay in the CPU cache.
_STRIP_PIXELS = 500_000
_MIN_STRIP_ROWS = 32
# The parameter of Keys' cubic kernel that OpenCV and torch use.
_OPENCV_CUBIC_PARAMETER = -0.75


@map_over_frames(outputs=METHOD_OUTPUTS)
def linear(scene: xr.Dataset, *, normalisation: Normalisation | None = None) -> xr.Dataset:
    """Upsample by local ridge regression of the infrared on the guide.

    The result is a spline interpolation of the samples plus the guide's detail multiplied by the
    regression slopes, which shrink where the guide is noisy or fits poorly. One back-projection
    step then reduces the residual against the samples.

    Parameters
    ----------
    scene : xarray.Dataset
        An aligned or registered scene.
    normalisation : Normalisation, optional
        The normalisation of a larger scene, if `scene` is one tile of it.

    Returns
    -------
    xarray.Dataset
        `scene` with ``sharp`` (y, x) in the units of the infrared, and ``flags`` (y, x).

    Raises
    ------
    InputError
        If either image has no valid pixel, or the scale is outside 1 to 16.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> guide = np.tri(32)
    >>> stages.linear(open_scene(guide[::4, ::4], guide))["sharp"].shape
    (32, 32)
    """
    pair = build_image_pair(scene, normalisation)
    sensor = pair.sensor
    slopes = shrink_slopes(pair)
    columns = slice(None)
    sharp = np.empty(sensor.fine, np.float32)

    def predict_strip(rows: slice) -> None:
        base, guide_detail = pair.split_base_and_detail(rows, columns)
        detail = pair.transfer_detail(slopes, guide_detail, rows, columns)
        np.add(base, detail, out=sharp[rows])

    _map_over_strips(predict_strip, sensor.fine)
    residual = pair.relative_weight * (pair.samples - sensor.measure(sharp))
    standardisation = pair.normalisation.infrared
    residual_coefficients = sensor.prefilter(residual) * standardisation.signed_std

    def back_project_strip(rows: slice) -> None:
        strip = sharp[rows]
        strip *= standardisation.signed_std
        strip += sensor.spline.apply_window(residual_coefficients, rows, columns)
        strip += standardisation.offset

    _map_over_strips(back_project_strip, sensor.fine)
    return assign_sharp(scene, sharp, method="linear")


@map_over_frames(outputs=METHOD_OUTPUTS)
def bicubic(scene: xr.Dataset) -> xr.Dataset:
    """Upsample by bicubic interpolation, with the kernel of OpenCV and torch.

    Temperatures are interpolated directly, without conversion to radiance.

    Parameters
    ----------
    scene : xarray.Dataset
        An aligned or registered scene. A guide defines only the output grid.

    Returns
    -------
    xarray.Dataset
        `scene` with ``sharp`` (y, x) in the units of the infrared, and ``flags`` (y, x).

    Raises
    ------
    InputError
        If the infrared has no valid pixel, or the scale is outside 1 to 16.

    References
    ----------
    Keys, "Cubic Convolution Interpolation for Digital Image Processing", IEEE Transactions on
    Acoustics, Speech, and Signal Processing, 1981.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> stages.bicubic(open_scene(np.tri(8), scale=4))["sharp"].shape
    (32, 32)
    """
    values, weight = get_infrared_values(scene)
    interpolator = build_sensor(scene).build_cubic(a=_OPENCV_CUBIC_PARAMETER)
    samples = np.where(weight > 0, values, 0).astype(np.float32)
    offset = fit_standardisation(samples, weight).offset
    sharp = interpolator(inpaint_low_weight(samples - offset, weight))
    sharp += offset
    return assign_sharp(scene, sharp, interpolated=True, method="bicubic")


def _map_over_strips(process_strip: Callable[[slice], None], shape: tuple[int, int]) -> None:
    """Call `process_strip(rows)` in parallel on strips that cover an image of `shape`."""
    height, width = shape
    strip_height = max(_MIN_STRIP_ROWS, _STRIP_PIXELS // width)

    def process_rows(start: int, stop: int) -> None:
        for top in range(start, stop, strip_height):
            process_strip(slice(top, min(top + strip_height, stop)))

    parallelise_rows(process_rows, height, height * width)
