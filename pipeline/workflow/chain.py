"""`register` and `upsample`: the stages chained into one call."""

import xarray as xr
from numpy.typing import ArrayLike

from infrasharp.io.input_files import record_input_files
from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages.dataset.scene import has_guide
from infrasharp.stages.errors import InputError

from .front_end import needs_tiling, run_front_end
from .methods import DEFAULT_GUIDED_METHOD, DEFAULT_UNGUIDED_METHOD, Method, resolve_method
from .opening import open_scene
from .options import RegistrationOptions, RepairMode, RigSource, View, check_boolean
from .sources import Source
from .tiles import choose_tile_size, upsample_in_tiles
from .viewpoint import select_viewpoint


def register(
    scene: xr.Dataset,
    *,
    view: View = "guide",
    scale: float | None = None,
    rig: RigSource | None = None,
    align: bool = True,
    repair: RepairMode = True,
    dark: Source | None = None,
    flat: Source | None = None,
    disparity: Source | None = None,
    depth: Source | None = None,
    strict: bool = False,
    device: str = "cpu",
) -> xr.Dataset:
    """Repair the infrared, resample it to the guide's viewpoint and fit the sensor model.

    This is `upsample` without the upsampling method, so several methods can share one registration.

    Parameters
    ----------
    scene : xarray.Dataset
        The result of `open_scene`, with a guide or a scale.
    view : {"guide", "infrared"}, default "guide"
        The viewpoint of the output grid. For "infrared", the guide is resampled instead.
    scale : float, optional
        Output pixels per infrared pixel in the infrared view, as for `stages.warp_guide`.
    rig : Rig, path, xarray.Dataset or "rectified", optional
        The calibration of the two cameras, an earlier result whose rig to reuse, or "rectified" if
        their rows already correspond.
        Without a rig, the geometry is taken from map coordinates or estimated from the images.
    align : bool, default True
        If False, treat the pair or the rig as exact, with no sensor shift or blur.
    repair : bool or "replace", default True
        True corrects defects for which there is evidence, and flags other outliers and stripes
        `SUSPECT`. "replace" corrects those too. False detects nothing. See `stages.repair`.
    dark, flat : path, array_like or xarray.DataArray, optional
        The dark frame and flat field, with the infrared's (row, column) shape and units.
    disparity, depth : path, array_like or xarray.DataArray, optional
        A map on the guide's grid that replaces stereo matching; it requires `rig`. Disparity is in
        guide pixels, and depth is in the units of the rig's baseline. NaN is unknown.
    strict : bool, default False
        Raise instead of warning if registration fails.
    device : {"cpu", "cuda", "coreml"}, default "cpu"
        The device for the networks. Everything else runs on the CPU.

    Returns
    -------
    xarray.Dataset
        `scene` with `registered` (in the infrared's units) and `weight` on the coarse grid,
        `flags` on the guide's grid, and the attributes `registration`, `sensor_shift` and
        `sensor_blur`. A stereo pair also has `disparity` and `confidence`.

    Raises
    ------
    InputError
        If the options contradict each other or the scene, or a file cannot be read.
    RegistrationError
        If `strict` is True and the guide does not match the infrared.

    Warns
    -----
    RegistrationWarning
        If `strict` is False and the guide does not match the infrared. ``attrs["registration"]``
        is then "failed", and the methods ignore the guide.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> guide = np.random.default_rng(0).random((32, 40))
    >>> infrared = guide.reshape(8, 4, 10, 4).mean(axis=(1, 3))
    >>> scene = infrasharp.register(infrasharp.open_scene(infrared, guide), align=False)
    >>> scene["registered"].shape, scene.attrs["registration"]
    ((8, 10), 'given')
    >>> infrasharp.stages.linear(scene)["sharp"].shape
    (32, 40)
    """
    options = RegistrationOptions(
        view=view,
        scale=scale,
        rig=rig,
        align=align,
        repair=repair,
        dark=dark,
        flat=flat,
        disparity=disparity,
        depth=depth,
        strict=strict,
        device=device,
    )
    return run_front_end(scene, options).scene


def upsample(
    infrared: Source,
    guide: Source | None = None,
    *,
    view: View | None = None,
    use_guide: bool = True,
    rig: RigSource | None = None,
    method: PathLike | None = None,
    align: bool = True,
    scale: float | None = None,
    weight: ArrayLike | None = None,
    units: str | None = None,
    repair: RepairMode = True,
    dark: Source | None = None,
    flat: Source | None = None,
    disparity: Source | None = None,
    depth: Source | None = None,
    strict: bool = False,
    keep: bool = False,
    device: str = "cpu",
) -> xr.Dataset:
    """Upsample an infrared image, with the help of any guide image, keeping its units.

    This runs `open_scene`, `register` and the stages of `method`. If an input is backed by dask,
    a result in the guide view is lazy too, and is computed tile by tile.

    Parameters
    ----------
    infrared : path, array_like or xarray.DataArray
        Shape (row, column) or (row, column, band), in any units. A DataArray may have `time` and
        `band` dimensions in any order. NaN and masked values are no-data.
    guide : path, array_like or xarray.DataArray, optional
        A higher-resolution image of the scene, with shape (row, column) or (row, column, channel).
        If `infrared` is a FLIR JPEG, the default is its embedded photo.
    view : {"guide", "infrared"}, optional
        The viewpoint and framing of the result. In the infrared view the guide is resampled and the
        measurement is not, so a registration error costs only the guide's help. That is the default
        for an embedded photo, and "guide" is the default for two images.
    use_guide : bool, default True
        If False, ignore `guide` and any embedded photo.
    rig : Rig, path, xarray.Dataset or "rectified", optional
        The calibration of the two cameras, an earlier result whose rig to reuse, or "rectified" if
        their rows already correspond.
        Without a rig, the geometry is taken from map coordinates or estimated from the images.
    method : str or path, optional
        A name in `METHODS`, or the path of an ONNX model. The default is "graph" with a guide and
        "subpixel" without one; "linear" is the fastest method that uses the guide.
    align : bool, default True
        If False, treat the pair or the rig as exact, with no sensor shift or blur.
    scale : float, optional
        Output pixels per infrared pixel. The default is the guide's own grid in the guide view, the
        integer nearest to its resolution (at least 2) in the infrared view, and 4 without a guide.
    weight : array_like, optional
        The weight of each infrared pixel, from 0 to 1, with shape (row, column). A pixel of weight
        0 has no effect on the result and is reconstructed from its neighbours.
    units : str, optional
        The units of `infrared`, overriding those of the file or DataArray. Temperatures in "K",
        "degC" or "degF" are upsampled as radiance.
    repair : bool or "replace", default True
        True corrects defects for which there is evidence, and flags other outliers and stripes
        `SUSPECT`. "replace" corrects those too. False detects nothing. See `stages.repair`.
    dark, flat : path, array_like or xarray.DataArray, optional
        The dark frame and flat field, with the infrared's (row, column) shape and units.
    disparity, depth : path, array_like or xarray.DataArray, optional
        A map on the guide's grid that replaces stereo matching; it requires `rig`. Disparity is in
        guide pixels, and depth is in the units of the rig's baseline. NaN is unknown.
    strict : bool, default False
        Raise instead of warning if registration fails.
    keep : bool, default False
        Keep the intermediates `features`, `prediction`, `solve_weight` and `affinity`, at about
        20 bytes per pixel. A lazy result cannot keep them.
    device : {"cpu", "cuda", "coreml"}, default "cpu"
        The device for the networks. Everything else runs on the CPU.

    Returns
    -------
    xarray.Dataset
        The inputs and their registration, with these variables of dimensions
        ([time], [band], y, x):

        - `sharp`: the float32 result, in the infrared's units; NaN where nothing was measured.
        - `flags`: a `stages.Flag` bit mask that marks missing and reconstructed pixels.
        - `uncertainty`: the expected error of `sharp`, in the same units ("graph" and "subpixel").

    Raises
    ------
    InputError
        If an image, file or option cannot be used.
    RegistrationError
        If `strict` is True and the guide does not match the infrared.
    ConvergenceError
        If the solver does not reach its tolerance.

    Warns
    -----
    RegistrationWarning
        If `strict` is False and the guide does not match the infrared. ``attrs["registration"]``
        is then "failed", and the infrared is upsampled without the guide, in its own view.

    See Also
    --------
    batch : Upsample a directory or a time stack.
    save : Write the result.

    Examples
    --------
    >>> from skimage import data
    >>> import infrasharp
    >>> photo = data.astronaut()[:128, 160:320]
    >>> infrared = photo[..., 0].reshape(32, 4, 40, 4).mean(axis=(1, 3))
    >>> result = infrasharp.upsample(infrared, photo[..., 1:], align=False, units="counts")
    >>> result["sharp"].shape, result["sharp"].attrs["units"]
    ((128, 160), 'counts')

    Without a guide:

    >>> infrasharp.upsample(infrared, scale=2)["sharp"].shape
    (64, 80)
    """
    options = RegistrationOptions(
        view=view,
        rig=rig,
        align=align,
        repair=repair,
        dark=dark,
        flat=flat,
        disparity=disparity,
        depth=depth,
        strict=strict,
        device=device,
    )
    check_boolean(keep, "keep")
    check_boolean(use_guide, "use_guide")
    # The method is resolved first, so that an invalid one is rejected before any image is read.
    resolved_method = None if method is None else resolve_method(method, device)
    scene = open_scene(infrared, guide, weight=weight, units=units)
    scene, options = select_viewpoint(
        scene, options, scale=scale, use_guide=use_guide, is_guide_embedded=guide is None
    )
    return upsample_scene(scene, resolved_method, options, keep)


def upsample_scene(
    scene: xr.Dataset, method: Method | None, options: RegistrationOptions, keep: bool
) -> xr.Dataset:
    """Register and upsample the result of `select_viewpoint`; `method=None` selects the default."""
    if options.view == "infrared" or not needs_tiling(scene):
        scene = run_front_end(scene, options).scene
        method = method or _resolve_default_method(scene, options)
        return method(_record_model(scene, method), keep)
    if keep:
        raise InputError("keep=True is not supported for a result computed in tiles; omit keep")
    method = method or _resolve_default_method(scene, options)
    registered, patches = run_front_end(_record_model(scene, method), options, tiled_method=method)
    return upsample_in_tiles(registered, patches, method, choose_tile_size(scene))


def _resolve_default_method(scene: xr.Dataset, options: RegistrationOptions) -> Method:
    """Return the guided default if `scene` has a usable guide, and otherwise the unguided one."""
    name = DEFAULT_GUIDED_METHOD if has_guide(scene) else DEFAULT_UNGUIDED_METHOD
    return resolve_method(name, options.device)


def _record_model(scene: xr.Dataset, method: Method) -> xr.Dataset:
    """Add the method's model, if it has one, to the files that `save` must not overwrite."""
    return scene if method.model is None else record_input_files(scene, [method.model])
