"""The stage that falls back on the unguided result where the guide does not help."""

import xarray as xr

from infrasharp.stages.dataset.contract import assign_variables, get_variable
from infrasharp.stages.dataset.stacks import map_over_frames

from .unguided import enlarge

_BLENDED_VARIABLES = ("sharp", "uncertainty")


@map_over_frames(outputs=_BLENDED_VARIABLES)
def blend_unguided(scene: xr.Dataset, *, device: str = "cpu") -> xr.Dataset:
    """Blend a guided result with the default unguided one, by `guide_weight`.

    Parameters
    ----------
    scene : xarray.Dataset
        A scene after `warp_guide` and a guided method. Without ``guide_weight`` it is returned
        unchanged.
    device : {"cpu", "cuda", "coreml"}, default "cpu"
        The device that runs the unguided network.

    Returns
    -------
    xarray.Dataset
        The scene with ``sharp``, and ``uncertainty`` if the method has one, replaced by
        ``guide_weight * guided + (1 - guide_weight) * unguided``.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> noise = np.random.default_rng(0).random((64, 64))
    >>> scene = stages.linear(stages.warp_guide(open_scene(np.tri(16), noise)))
    >>> scene["guide_weight"][:] = 0
    >>> np.allclose(stages.blend_unguided(scene)["sharp"], stages.enlarge(scene)["sharp"])
    True
    """
    if "guide_weight" not in scene:
        return scene.copy()
    weight = get_variable(scene, "guide_weight")
    unguided = enlarge(scene, device=device)
    blended = {
        name: weight * get_variable(scene, name) + (1 - weight) * get_variable(unguided, name)
        for name in _BLENDED_VARIABLES
        if name == "sharp" or (name in scene and name in unguided)
    }
    return assign_variables(scene, blended)
