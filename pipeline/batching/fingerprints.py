"""Fingerprints of everything that determines a batch output: inputs, options, model and version."""

import hashlib
import json
import os
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from infrasharp.io.companions import list_image_files
from infrasharp.stages._utils.digests import compute_file_digest
from infrasharp.stages.dataset.attributes import GAIN_OFFSET
from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.inference.network import BUNDLED_MODELS

from .jobs import BatchSettings, FrameSource, Job

VERSION = version("infrasharp")
# The options of `read` that choose one image among those in a file.
_SELECTION_OPTIONS = ("select", "frame")


class InputIdentity(NamedTuple):
    """The fingerprints of one input image: its absolute path, and the contents of all its files."""

    location: str
    content: str

    def is_same_input(self, other: InputIdentity) -> bool:
        """Return whether `other` is this input, possibly either moved or modified."""
        return self.location == other.location or self.content == other.content


def identify_inputs(job: Job, settings: BatchSettings) -> dict[str, InputIdentity]:
    """Return the identity of each input of `job`, by role."""
    inputs = {"infrared": _identify_input(job.infrared, settings.reading)}
    if job.guide is not None:
        inputs["guide"] = _identify_input(job.guide, settings.guide_reading)
    return inputs


def compute_settings_fingerprint(settings: BatchSettings) -> str:
    """Return the fingerprint of the options, the models and this installation's version."""
    options = settings.get_keyword_arguments() | {"method": settings.list_models()}
    options["scale"] = None if settings.scale is None else float(settings.scale)
    content = [describe_installation(), settings.reading, settings.guide_reading, options]
    return compute_fingerprint(content, _serialise_value)


def describe_installation() -> str:
    """Return the version and the stereo matcher's digest, which are common to all methods."""
    return f"infrasharp {VERSION} with matcher {compute_file_digest(BUNDLED_MODELS['matcher'])}"


def compute_fingerprint(content: object, serialise: Callable[[Any], Any]) -> str:
    """Return the digest of `content` as JSON; `serialise` converts the types that JSON lacks."""
    return compute_digest(json.dumps(content, default=serialise, sort_keys=True).encode())


def compute_digest(data: bytes) -> str:
    """Return the SHA-256 digest of `data`."""
    return hashlib.sha256(data).hexdigest()


def _identify_input(source: FrameSource, read_options: dict[str, Any]) -> InputIdentity:
    """Return the identity of the image that `read_options` select from `source`."""
    selection = [source.frame_index, *map(read_options.get, _SELECTION_OPTIONS)]
    digests = [compute_file_digest(path) for path in list_image_files(source.path)]
    return InputIdentity(
        location=compute_fingerprint([os.fspath(source.path), selection], _serialise_value),
        content=compute_fingerprint([digests, selection], _serialise_value),
    )


def _serialise_value(value: Any) -> Any:
    """Return the JSON form of a rig, a DataArray, an array or a NumPy scalar."""
    if isinstance(value, Rig):
        return value.to_yaml()
    if isinstance(value, xr.DataArray):
        coordinates = {str(name): index.values for name, index in value.coords.items()}
        gain_offset = value.encoding.get(GAIN_OFFSET.name)
        return value.dims, value.values, coordinates, value.attrs, gain_offset
    array = np.ma.asarray(value)
    if array.dtype.hasobject:  # Its bytes are memory addresses.
        return str(array.tolist())
    return array.shape, array.dtype.str, compute_digest(array.tobytes())
