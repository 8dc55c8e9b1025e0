"""Loading of ONNX models, and tiled inference with onnxruntime."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from infrasharp.stages._utils.digests import compute_file_digest
from infrasharp.stages._utils.storage import PathLike, require_file
from infrasharp.stages._utils.tiling import Window, map_over_tiles
from infrasharp.stages.errors import InputError

from .migrations import migrate_metadata
from .runtime import import_onnxruntime

MODEL_FORMAT = 3
# Each bundled file is named after its model kind.
BUNDLED_MODELS = {
    path.stem: path for path in sorted((Path(__file__).parents[1] / "models").glob("*.onnx"))
}
# The kind of an image-to-image model that has no infrasharp metadata.
EXTERNAL_KIND = "foreign"

_PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "coreml": "CoreMLExecutionProvider",
}
_FATAL_LOG_SEVERITY = 4
_MAX_CACHED_NETWORKS = 4
# The tile side, in input pixels, of a model whose metadata gives none.
_DEFAULT_TILE_SIZE = 512

# Values for the dynamic axes of an external model: the channel count and side of the probe image,
# the tile side including margins, and the multiple that tiles are padded to. Sides are in pixels.
_PROBE_CHANNEL_COUNT = 3
_PROBE_SIZE = 64
_EXTERNAL_TILE_SIZE = 320
_EXTERNAL_SIZE_MULTIPLE = 16
# The tile margin of an external model, in pixels. A fixed input side spans at least this many
# margins.
_EXTERNAL_MARGIN = 24
_MIN_MARGINS_PER_TILE = 6


def check_device(device: str) -> None:
    """Raise `InputError` unless the installed onnxruntime has a provider for `device`."""
    if device == "cpu":
        return
    providers = import_onnxruntime().get_available_providers()
    available = [name for name, provider in _PROVIDERS.items() if provider in providers]
    if device not in available:
        raise InputError(
            f"onnxruntime cannot use the device {device!r} here; choose {' or '.join(available)}, "
            "or install a build for it, such as onnxruntime-gpu for cuda"
        )


class _Metadata(dict[str, Any]):
    """The metadata of the model at `path`; a missing key is an InputError."""

    def __init__(self, path: Path, entries: dict[str, Any]) -> None:
        super().__init__(entries)
        self.path = path

    def __missing__(self, key: str) -> NoReturn:
        raise InputError(
            f"the metadata of {self.path} has no {key!r}; "
            "create the model again with `infrasharp export`"
        )


class Network:
    """An inference session with its `metadata`, which is probed if the file stores none."""

    def __init__(self, path: Path, device: str = "cpu") -> None:
        check_device(device)
        self.sha256 = compute_file_digest(path)
        self._open_session(path, device)
        if _PROVIDERS[device] not in self._session.get_providers():  # the CPU fallback is silent
            raise InputError(
                f"onnxruntime could not start on device {device!r}; check its driver, or use cpu"
            )
        if self.metadata["format"] > MODEL_FORMAT:
            raise InputError(
                f"{path} has model format {self.metadata['format']}, from a newer infrasharp than "
                f"this one (format {MODEL_FORMAT}); upgrade to use it"
            )
        self.kind: str = self.metadata["kind"]

    @property
    def has_uncertainty(self) -> bool:
        """Whether the model estimates the error of its result."""
        return self.kind == "graph" or self.metadata.get("shape", {}).get("uncertainty", False)

    def run(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Return all outputs of the model for batched `inputs`."""
        return self._session.run(None, inputs)

    def run_tiled(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        """Return the first output for (channel, row, column) `inputs` on one grid of any size."""
        metadata = self.metadata
        factor = metadata.get("factor", 1)
        size_multiple = metadata.get("multiple", metadata["stride"])
        _, height, width = next(iter(inputs.values())).shape
        output = np.empty((metadata["channels"], factor * height, factor * width), np.float32)

        def run_tile(source: Window, crop: Window, destination: Window) -> None:
            tile_shape = np.array([span.stop - span.start for span in source])
            extra_rows, extra_columns = -tile_shape % size_multiple
            padding = ((0, 0), (0, extra_rows), (0, extra_columns))
            tile_inputs = {
                name: np.pad(image[:, *source], padding, "edge")[None]
                for name, image in inputs.items()
            }
            output_batch = self.run(tile_inputs)[0]
            cropped = output_batch[0][:, *_scale_window(crop, factor)]
            output[:, *_scale_window(destination, factor)] = cropped

        tile_size = metadata.get("tile", _DEFAULT_TILE_SIZE)
        map_over_tiles(run_tile, (height, width), tile_size, metadata["margin"], metadata["stride"])
        return output

    def _open_session(self, path: Path, device: str) -> None:
        """Create the onnxruntime session, and read or probe `metadata`."""
        onnxruntime = import_onnxruntime()
        providers = [_PROVIDERS[device]]
        if device != "cpu":
            providers.append(_PROVIDERS["cpu"])
        options = onnxruntime.SessionOptions()
        # Running tiles in parallel scales better than threading within a tile.
        options.intra_op_num_threads = 1
        # A preallocated block for each tile shape would only increase the arena's memory use.
        options.enable_mem_pattern = False
        options.log_severity_level = _FATAL_LOG_SEVERITY
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers)
            stored = self._session.get_modelmeta().custom_metadata_map.get("infrasharp")
            entries = _Metadata(path, json.loads(stored) if stored else self._probe_metadata())
            self.metadata = _Metadata(path, migrate_metadata(entries))
        except InputError:
            raise
        except Exception as error:  # onnxruntime's exceptions have no narrower common base
            raise InputError(
                f"{path} is neither an infrasharp model nor an image-to-image ONNX model; "
                "create one with `infrasharp export`"
            ) from error

    def _probe_metadata(self) -> dict[str, Any]:
        """Infer the metadata of an external model by running it on a constant image."""
        (model_input,) = self._session.get_inputs()
        # A dynamic axis is reported as a name or None; it is 0 here.
        _, fixed_channel_count, *fixed_sizes = [
            size if isinstance(size, int) else 0 for size in model_input.shape
        ]
        channel_count = fixed_channel_count or _PROBE_CHANNEL_COUNT
        probe_sizes = [size or _PROBE_SIZE for size in fixed_sizes]
        probe = np.full((1, channel_count, *probe_sizes), 0.5, np.float32)
        output = self.run({model_input.name: probe})[0]
        factor = output.shape[2] // probe_sizes[0]
        if output.shape != (1, channel_count, *(factor * size for size in probe_sizes)):
            raise ValueError(
                f"output shape {output.shape} is not an integer upsampling of {probe.shape}"
            )
        margin = _EXTERNAL_MARGIN
        if any(fixed_sizes):
            margin = min(margin, min(probe_sizes) // _MIN_MARGINS_PER_TILE)
        return {
            "format": MODEL_FORMAT,
            "kind": EXTERNAL_KIND,
            "input": model_input.name,
            "channels": channel_count,
            "factor": factor,
            "margin": margin,
            "stride": 1,
            "tile": min(size or _EXTERNAL_TILE_SIZE for size in fixed_sizes) - 2 * margin,
            "multiple": [size or _EXTERNAL_SIZE_MULTIPLE for size in fixed_sizes],
        }


def load_network(path: PathLike, *kinds: str, device: str = "cpu") -> Network:
    """Load a model, cached until its file changes; if `kinds` are given it must be one of them."""
    path = require_file(path)
    file_status = path.stat()
    network = _load_cached_network(
        path.resolve(), device, file_status.st_mtime_ns, file_status.st_size
    )
    if kinds and network.kind not in kinds:
        raise InputError(f"{path} is a {network.kind} model; give a {' or '.join(kinds)} model")
    return network


@lru_cache(_MAX_CACHED_NETWORKS)
def _load_cached_network(path: Path, device: str, _mtime_ns: int, _size: int) -> Network:
    """Load a model; `_mtime_ns` and `_size` serve only as cache keys."""
    return Network(path, device)


def _scale_window(window: Window, factor: int) -> Window:
    """Return `window` on a grid that is `factor` times finer."""
    return tuple(slice(factor * span.start, factor * span.stop) for span in window)
