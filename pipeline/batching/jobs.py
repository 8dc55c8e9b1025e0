"""The jobs of a batch, one per output file, and the settings that they share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr
from numpy.typing import ArrayLike

from infrasharp.io import count_frames, read
from infrasharp.stages.errors import InputError
from infrasharp.workflow.methods import (
    DEFAULT_GUIDED_METHOD,
    DEFAULT_UNGUIDED_METHOD,
    Method,
    resolve_method,
)
from infrasharp.workflow.options import RegistrationOptions

from .pairing import FilePair


@dataclass(frozen=True, kw_only=True, eq=False)
class BatchSettings:
    """The parameters of `batch` that determine the values in an output.

    `method` is None for the default, which depends on whether a frame has a guide. `methods` is
    cached before the settings are sent to a dask worker, so the worker uses the client's models.
    """

    reading: dict[str, Any]
    guide_reading: dict[str, Any]
    registration: RegistrationOptions
    method: Method | None
    scale: float | None
    weight: ArrayLike | None
    units: str | None
    keep: bool

    @cached_property
    def methods(self) -> dict[bool, Method]:
        """The method of a frame, by whether the frame has a guide."""
        device = self.registration.device
        return {
            True: self.method or resolve_method(DEFAULT_GUIDED_METHOD, device),
            False: self.method or resolve_method(DEFAULT_UNGUIDED_METHOD, device),
        }

    def list_models(self) -> list[tuple[str, str | None]]:
        """Return the kind and the model digest of each method that a job may use."""
        return [(method.kind, method.model_sha256) for method in self.methods.values()]

    def get_keyword_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of `upsample`, except `method`."""
        return self.registration.get_keyword_arguments() | {
            "scale": self.scale,
            "weight": self.weight,
            "units": self.units,
            "keep": self.keep,
        }


class FrameSource(NamedTuple):
    """One frame of a time stack, or the whole file if `frame_index` is None."""

    path: Path
    frame_index: int | None = None

    def read_image(self, read_options: dict[str, Any]) -> xr.DataArray:
        """Read the frame with the given options of `read`."""
        if self.frame_index is not None:
            read_options = read_options | {"frame": self.frame_index}
        return read(self.path, **read_options)


class Job(NamedTuple):
    """One output file and its inputs."""

    output: Path
    infrared: FrameSource
    guide: FrameSource | None

    @property
    def name(self) -> str:
        """The job's key in `Outcome.failed`."""
        path, frame_index = self.infrared
        return path.name if frame_index is None else f"{path.name}, frame {frame_index}"


def plan_jobs(pair: FilePair, output_stem: Path, suffix: str, settings: BatchSettings) -> list[Job]:
    """Return one job per frame of `pair`; the outputs of a time stack are numbered."""
    frame_count = _count_selected_frames(pair.infrared, settings.reading)
    guide, guide_frame_count = None, 1
    if pair.guide is not None:
        guide = FrameSource(pair.guide)
        guide_frame_count = _count_selected_frames(pair.guide, settings.guide_reading)
    if guide_frame_count not in (1, frame_count):
        raise InputError(
            f"the infrared has {frame_count} frames and the guide has {guide_frame_count}; "
            "give equal numbers of frames, or a single guide frame"
        )
    if frame_count == 1:
        return [Job(Path(f"{output_stem}{suffix}"), FrameSource(pair.infrared), guide)]
    jobs = []
    for index in range(frame_count):
        if guide is not None and guide_frame_count > 1:
            guide = FrameSource(guide.path, index)
        output = Path(f"{output_stem}_{index:05}{suffix}")
        jobs.append(Job(output, FrameSource(pair.infrared, index), guide))
    return jobs


def _count_selected_frames(path: Path, read_options: dict[str, Any]) -> int:
    """Return the number of frames that `read` returns with `read_options`."""
    if read_options.get("frame") is not None:
        return 1
    return count_frames(path, read_options.get("select"), read_options.get("axes"))
