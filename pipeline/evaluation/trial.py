"""A trial: one method run and scored on one case, in that method's worker process."""

import pickle
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import xarray as xr

from infrasharp.io import read_image
from infrasharp.io.directories import list_images
from infrasharp.stages.errors import InputError
from infrasharp.workflow.methods import METHODS, Method, resolve_method

from .cases import Case
from .crops import extract_crop, select_crop_window
from .metrics import compute_metrics

_MEMORY_POLL_INTERVAL_SECONDS = 0.005

# The methods that this process has run once, so that loading and compilation are not timed.
_warmed_up_methods: set[Method] = set()


class TrialResult(NamedTuple):
    """The metrics by name (precomputed outputs have no time or memory) and the result's crop."""

    metrics: dict[str, float]
    crop: np.ndarray


def is_output_directory(method: str) -> bool:
    """Return whether `method` is a directory of precomputed outputs; method names take priority."""
    return method not in METHODS and Path(method).is_dir()


def run_trial(case_path: Path, scene_name: str, method: str, peak: float | None) -> TrialResult:
    """Score `method` on the `Case` that `compare` pickled to `case_path`."""
    case: Case = pickle.loads(case_path.read_bytes())
    resource_usage: dict[str, float] = {}
    if is_output_directory(method):
        sharp = _read_precomputed_output(Path(method), scene_name, case.truth.shape)
    else:
        upsampler = resolve_method(method)
        if "guide" not in case.scene and upsampler.spec.needs_guide:
            raise InputError(
                f"method {upsampler.kind!r} needs a guide; add one or choose an unguided method"
            )
        if upsampler not in _warmed_up_methods:
            upsampler(case.scene)
            _warmed_up_methods.add(upsampler)
        result, resource_usage = _profile_method(upsampler, case.scene)
        sharp = result["sharp"].values
    return TrialResult(
        metrics=compute_metrics(case, sharp, peak) | resource_usage,
        crop=extract_crop(sharp, select_crop_window(case.truth)),
    )


def _read_precomputed_output(
    directory: Path, scene_name: str, expected_shape: tuple[int, ...]
) -> np.ndarray:
    """Read another program's result for `scene_name` from `directory`, as one float32 band."""
    stems = (scene_name, f"{scene_name}_ir", f"{scene_name}_sharp")
    paths = [path for path in list_images(directory) if path.stem in stems]
    if len(paths) != 1:
        raise InputError(
            f"{directory.name} must contain one image named {scene_name}, but has {len(paths)}"
        )
    image = np.atleast_3d(read_image(paths[0])).mean(axis=2).astype(np.float32)
    if image.shape != expected_shape:
        raise InputError(
            f"{paths[0].name} has shape {image.shape}; give an image of shape {expected_shape}"
        )
    return image


def _profile_method(upsampler: Method, scene: xr.Dataset) -> tuple[xr.Dataset, dict[str, float]]:
    """Run `upsampler`; return its result, wall time and the process's peak resident memory."""
    process = psutil.Process()
    finished = threading.Event()
    resident_bytes = [process.memory_info().rss]

    def poll_memory() -> None:
        while not finished.wait(_MEMORY_POLL_INTERVAL_SECONDS):
            resident_bytes.append(process.memory_info().rss)

    threading.Thread(target=poll_memory, daemon=True).start()
    start_time = time.perf_counter()
    try:
        result = upsampler(scene)
        seconds = time.perf_counter() - start_time
    finally:
        finished.set()
    return result, {"seconds": seconds, "megabytes": max(resident_bytes) / 1e6}
