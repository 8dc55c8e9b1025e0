"""The options of the registration front end."""

import os
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
import xarray as xr

from infrasharp.io.input_files import get_source_files
from infrasharp.io.reading import read
from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages.dataset.attributes import REGISTRATION
from infrasharp.stages.dataset.placement import get_fine_shape
from infrasharp.stages.dataset.scene import has_guide
from infrasharp.stages.errors import InputError
from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.inference.network import check_device
from infrasharp.stages.registration.backward_map import get_effective_rig

from .opening import open_image
from .sources import Source, open_array

RepairMode = bool | Literal["replace"]
View = Literal["guide", "infrared"]
# A Dataset is an earlier result, whose rig is reused.
RigSource = Rig | PathLike | xr.Dataset

_CORRECTION_OPTIONS = ("dark", "flat")
_IMAGE_OPTIONS = (*_CORRECTION_OPTIONS, "disparity", "depth")


def check_boolean(value: object, name: str, choices: str = "True or False") -> None:
    """Raise InputError unless the option `name` is a Boolean, an integer or None."""
    if not isinstance(value, int | np.integer | np.bool | None):
        actual = repr(value) if isinstance(value, str) else f"of type {type(value).__name__}"
        raise InputError(f"{name} is {actual}; give {choices}")


@dataclass(frozen=True, kw_only=True, eq=False)
class RegistrationOptions:
    """The keyword parameters of `register`, validated on construction.

    `view` is None until `select_viewpoint` resolves it, and `scale` applies to the infrared view.
    `input_files` lists the files that `read_files` has replaced by their contents.
    """

    view: View | None = None
    scale: float | None = None
    rig: RigSource | None = None
    align: bool = True
    repair: RepairMode = True
    dark: Source | None = None
    flat: Source | None = None
    disparity: Source | None = None
    depth: Source | None = None
    strict: bool = False
    device: str = "cpu"
    input_files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        check_device(str(self.device))
        if self.view not in (None, *get_args(View)):
            raise InputError(f'view is {self.view!r}; give "guide" or "infrared"')
        if self.scale is not None and self.view != "infrared":
            raise InputError(
                f'scale is {self.scale}, but register takes it only with view="infrared"; give it '
                "to open_scene instead"
            )
        if isinstance(self.rig, xr.Dataset):
            object.__setattr__(self, "rig", _extract_rig(self.rig))
        if not isinstance(self.rig, Rig | str | os.PathLike | None):
            raise InputError(
                f'rig is of type {type(self.rig).__name__}; give a Rig, a path or "rectified"'
            )
        check_boolean(self.align, "align")
        check_boolean(self.strict, "strict")
        if not (isinstance(self.repair, str) and self.replaces_suspects):
            check_boolean(self.repair, "repair", 'True, False or "replace"')
        if self.rig is None and (self.disparity is not None or self.depth is not None):
            raise InputError(
                'a disparity or depth map needs a rig; give a calibrated rig, or rig="rectified"'
            )

    @property
    def has_calibration_frames(self) -> bool:
        """Whether a dark frame or a flat field is given."""
        return self.dark is not None or self.flat is not None

    @property
    def replaces_suspects(self) -> bool:
        """Whether suspect pixels are to be replaced without further evidence."""
        return self.repair == "replace"

    def get_keyword_arguments(self) -> dict[str, Any]:
        """Return the options as keyword arguments of `register`."""
        names = [field.name for field in fields(self) if field.name != "input_files"]
        return {name: getattr(self, name) for name in names}

    def check_scene(self, scene: xr.Dataset) -> None:
        """Raise InputError if `scene` cannot be registered with these options."""
        if not isinstance(scene, xr.Dataset) or "infrared" not in scene:
            raise InputError(
                "scene is not a Dataset with an infrared; give the result of open_scene"
            )
        get_fine_shape(scene)  # Raises if there is neither a guide nor a scale.
        if self.rig is not None and "guide" not in scene:
            raise InputError("a rig needs a guide; give the visible image second")

    def read_files(self) -> Self:
        """Return a copy with the rig and the images loaded.

        A map becomes a (row, column, channel) array. A dark or flat frame becomes a DataArray,
        whose metadata determines its conversion to the infrared's units.
        """
        contents: dict[str, Any] = {}
        input_files = list(self.input_files)
        if isinstance(self.rig, str | os.PathLike) and self.rig != "rectified":
            contents["rig"] = Rig.load(self.rig)
            input_files.append(Path(self.rig).resolve())
        for name in _IMAGE_OPTIONS:
            image = getattr(self, name)
            if image is None:
                continue
            if isinstance(image, str | os.PathLike):
                image = read(image)
            if isinstance(image, xr.DataArray):
                input_files += get_source_files(image)
            open_option = open_array if name in _CORRECTION_OPTIONS else open_image
            contents[name] = open_option(image, name)
        return replace(self, input_files=tuple(input_files), **contents)


def _extract_rig(result: xr.Dataset) -> Rig:
    """Return the rig with which an earlier result was registered."""
    if not REGISTRATION.is_set(result) or not has_guide(result):
        raise InputError(
            "rig is a Dataset without a registered guide; give a result whose registration "
            "succeeded"
        )
    return get_effective_rig(result)
