"""The stage that attaches a rig's epipolar geometry to a scene."""

import xarray as xr

from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages.dataset.attributes import GUIDE_SIZE_AS_READ
from infrasharp.stages.dataset.contract import get_variable
from infrasharp.stages.dataset.placement import check_size_order
from infrasharp.stages.dataset.registration import get_layout, record_failure, reset_registration
from infrasharp.stages.dataset.stacks import share_across_frames
from infrasharp.stages.geometry.rig import Rig

from .alignment.level import AlignmentLevel
from .alignment.parallax import estimate_baseline
from .frames import build_frames


@share_across_frames(outputs=())
def rectify(scene: xr.Dataset, *, rig: Rig | PathLike, strict: bool = False) -> xr.Dataset:
    """Validate a rig against the scene's frames, and record it for the stereo stages.

    No image is resampled. The stereo stages follow each guide pixel along its epipolar curve, which
    supports any baseline, lens and overlap, and keeps the results on the guide's grid.

    Parameters
    ----------
    scene : xarray.Dataset
        The output of `infrasharp.open_scene` or `repair`, with a guide.
    rig : Rig, str or path-like
        A rig, the path of a rig file, or ``"rectified"`` if the frames' rows already correspond.
        For a planar rig without a baseline direction, the direction is estimated from the scene.
    strict : bool, default False
        Raise instead of warning if that direction cannot be estimated.

    Returns
    -------
    xarray.Dataset
        `scene` with the rig as YAML in ``attrs["rig"]`` and ``attrs["registration"]`` set to
        ``"rig"``. The results of any earlier registration are removed.

    Raises
    ------
    InputError
        If the rig file is invalid, the rig's image sizes differ from the frames', or its cameras
        do not overlap.
    RegistrationError
        If the baseline direction cannot be estimated and `strict` is true.

    Warns
    -----
    RegistrationWarning
        If the baseline direction cannot be estimated and `strict` is false.
        ``attrs["registration"]`` is then ``"failed"``.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> guide = np.random.default_rng(0).random((96, 128))
    >>> scene = stages.rectify(open_scene(guide[::4, ::4], guide), rig="rectified")
    >>> scene.attrs["registration"]
    'rig'
    """
    rig = _resolve_rig(scene, rig)
    layout = get_layout(scene, rig)
    scene = reset_registration(scene, "rig")
    if rig.parallax is None:
        level = AlignmentLevel(build_frames(scene, layout.working_shape), rig.guide.size)
        completed_rig = estimate_baseline(level, rig)
        if completed_rig is None:
            reason = "the rig has no baseline direction, and no block matches to estimate it from"
            return record_failure(scene, reason, strict)
        rig = completed_rig
    return scene.assign_attrs(rig=rig.to_yaml())


def _resolve_rig(scene: xr.Dataset, rig: Rig | PathLike) -> Rig:
    """Return `rig` as a `Rig`, resized if the scene's guide was downsampled when it was opened."""
    if rig == "rectified":
        guide_shape = get_variable(scene, "guide").shape
        infrared_shape = get_variable(scene, "infrared").shape
        check_size_order(guide_shape, infrared_shape)
        guide_height, guide_width, _ = guide_shape
        infrared_height, infrared_width = infrared_shape
        rig = Rig.rectified((guide_width, guide_height), (infrared_width, infrared_height))
    elif not isinstance(rig, Rig):
        rig = Rig.load(rig)
    if rig.guide.size == tuple(GUIDE_SIZE_AS_READ.get(scene, ())):
        return rig.resized(guide=(scene.sizes["x"], scene.sizes["y"]))
    return rig
