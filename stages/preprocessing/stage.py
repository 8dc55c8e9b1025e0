"""The `repair` stage, which corrects sensor defects before any resampling."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from infrasharp.stages.dataset.attributes import PLANCK_B
from infrasharp.stages.dataset.contract import (
    SENSOR_DIMS,
    Flag,
    assign_variables,
    get_variable,
    list_variables_from,
)
from infrasharp.stages.dataset.placement import get_sensor_shape
from infrasharp.stages.dataset.radiance import count_temperatures, get_planck_converter
from infrasharp.stages.dataset.scene import get_sensor_flags
from infrasharp.stages.dataset.stacks import map_over_frames

from .calibration import Calibration, convert_calibration_frame
from .candidates import Candidates, centre_and_inpaint, detect_candidates
from .evidence import Defects, confirm_defects
from .persistence import find_persistent_defects
from .saturation import estimate_saturation_level
from .stripes import Stripes

_OUTPUTS = list_variables_from("repair")
# The temporary variables that pass the persistent `Defects` of each band to its frames.
_PERSISTENT_DIMS = {
    "persistent_pixels": SENSOR_DIMS,
    "persistent_row_offsets": SENSOR_DIMS[:1],
    "persistent_column_offsets": SENSOR_DIMS[1:],
}


def repair(
    scene: xr.Dataset,
    *,
    dark: ArrayLike | None = None,
    flat: ArrayLike | None = None,
    saturation: float | None = None,
    detect: bool = True,
    replace_suspects: bool = False,
) -> xr.Dataset:
    """Correct non-uniformity and confirmed defects, and flag suspect and saturated pixels.

    An outlier or a stripe is changed only on evidence that it is a defect: it is in `dark` or
    `flat` too, it persists while the scene moves over a time stack, or its value is a rail of the
    sensor's range. A dead pixel then gets weight 0, so that the upsampling method reconstructs it,
    and a stripe is subtracted; both are flagged `Flag.DEAD`. Any other is kept as measured and
    flagged `Flag.SUSPECT`. Saturated pixels are flagged `Flag.SATURATED` and keep their value,
    which is a lower bound.

    Parameters
    ----------
    scene : xarray.Dataset
        A scene from `open_scene`. Each band is processed separately.
    dark : array_like of shape (sensor_y, sensor_x), optional
        A frame recorded without light, in the infrared's units. It is subtracted.
    flat : array_like of shape (sensor_y, sensor_x), optional
        A frame of uniform illumination, as recorded. The corrected frame is
        ``(infrared - dark) / (flat - dark) * median(flat - dark)``. Pixels whose response is not
        between 0.2 and 3 times the median are dead.
    saturation : float, optional
        The value at which the sensor clips, in the infrared's units. The default is
        ``attrs["saturation_level"]``, or the frame's maximum if that is lower and is clipped.
    detect : bool, default True
        Search the frames for outliers and stripes. Features that are optically blurred or visible
        in the guide are neither changed nor flagged.
    replace_suspects : bool, default False
        Treat every detected outlier and stripe as a defect. This erases real features that are one
        pixel wide.

    Returns
    -------
    xarray.Dataset
        A copy of `scene` with three variables on the sensor's grid: `repaired` (float32, in the
        infrared's units), `repaired_weight` (float32, 0 to 1) and `sensor_flags` (uint8).

    Raises
    ------
    InputError
        If the infrared has no valid pixel, `dark` or `flat` has another shape than the infrared,
        or no pixel responds in `flat`.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> infrared = np.full((16, 16), 100.0)
    >>> infrared[5, 7], infrared[10, 3] = 0, 170
    >>> scene = stages.repair(open_scene(infrared))
    >>> float(scene["repaired"][5, 7]), stages.Flag(int(scene["sensor_flags"][5, 7])).name
    (100.0, 'DEAD')
    >>> float(scene["repaired"][10, 3]), stages.Flag(int(scene["sensor_flags"][10, 3])).name
    (170.0, 'SUSPECT')
    """
    scene = scene.drop_vars(_OUTPUTS, errors="ignore")
    shape = get_sensor_shape(scene)
    calibration = Calibration(
        convert_calibration_frame(dark, "dark", shape),
        convert_calibration_frame(flat, "flat", shape),
    )
    if detect and "time" in scene["infrared"].dims:
        scene = _assign_persistent_defects(scene, calibration)
    scene = _repair_frame(
        scene,
        calibration=calibration,
        saturation=saturation,
        detect=detect,
        replace_suspects=replace_suspects,
    )
    return scene if dark is None else _drop_planck_if_relative(scene)


def _drop_planck_if_relative(scene: xr.Dataset) -> xr.Dataset:
    """Drop `PLANCK_B` if subtracting the dark frame has left differences of temperature."""
    converter = get_planck_converter(scene)
    if converter and not count_temperatures(scene["repaired"].values, converter).is_absolute:
        del scene.attrs[PLANCK_B.name]
    return scene


def _assign_persistent_defects(scene: xr.Dataset, calibration: Calibration) -> xr.Dataset:
    """Add the variables of `_PERSISTENT_DIMS` to a time stack."""
    has_bands = "band" in scene["infrared"].dims
    stacks = [scene.isel(band=i) for i in range(scene.sizes["band"])] if has_bands else [scene]
    fields = zip(*(find_persistent_defects(stack, calibration) for stack in stacks), strict=True)
    return scene.assign(
        {
            name: (("band", *dims), np.stack(arrays)) if has_bands else (dims, arrays[0])
            for (name, dims), arrays in zip(_PERSISTENT_DIMS.items(), fields, strict=True)
        }
    )


@map_over_frames(outputs=_OUTPUTS)
def _repair_frame(
    scene: xr.Dataset,
    *,
    calibration: Calibration,
    saturation: float | None,
    detect: bool,
    replace_suspects: bool,
) -> xr.Dataset:
    """Repair one frame, and drop its variables of `_PERSISTENT_DIMS`."""
    values, weight = calibration.correct_frame(scene)
    valid = weight > 0
    if "persistent_pixels" in scene:
        persistent = Defects(*(scene[name].values for name in _PERSISTENT_DIMS))
        scene = scene.drop_vars(_PERSISTENT_DIMS)
    else:
        persistent = Defects.create_empty(values.shape)
    candidates = (
        detect_candidates(values, valid, scene) if detect else Candidates.create_empty(values.shape)
    )
    defects = confirm_defects(scene, candidates, calibration, persistent, replace_suspects)

    flags = get_sensor_flags(scene)
    is_measured = flags == 0
    dead = is_measured & (defects.pixels | ~valid)
    weight[dead] = 0
    valid = weight > 0
    level = estimate_saturation_level(scene) if saturation is None else float(saturation)
    flags[valid & (get_variable(scene, "infrared") >= level)] = Flag.SATURATED
    flags[dead] = Flag.DEAD
    flags[valid & candidates.pixels] |= np.uint8(Flag.SUSPECT)

    repaired = np.where(valid, values, np.float32("nan"))
    for axis, stripes, offsets in (
        (1, candidates.rows, defects.row_offsets),
        (0, candidates.columns, defects.column_offsets),
    ):
        if stripes.offsets.any():
            repaired = repaired - np.expand_dims(offsets, axis)
            flags |= valid * np.expand_dims(_compute_line_flags(stripes, offsets), axis)

    needs_inpainting = ~valid & (flags == Flag.DEAD.value)
    if needs_inpainting.any():
        inpainted, reference_value = centre_and_inpaint(repaired, valid)
        repaired[needs_inpainting] = inpainted[needs_inpainting] + reference_value
    return assign_variables(
        scene, {"repaired": repaired, "repaired_weight": weight, "sensor_flags": flags}
    )


def _compute_line_flags(stripes: Stripes, subtracted: np.ndarray) -> np.ndarray:
    """Return DEAD for a significantly changed line, and SUSPECT for a mostly uncorrected one."""
    is_changed = np.abs(subtracted) > stripes.min_significant_offset
    remainder = np.abs(stripes.offsets - subtracted)
    is_kept = remainder > np.maximum(np.abs(subtracted), stripes.min_significant_offset)
    return is_changed * np.uint8(Flag.DEAD) | is_kept * np.uint8(Flag.SUSPECT)
