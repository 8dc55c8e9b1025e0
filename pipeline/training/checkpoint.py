"""Models on disk: checkpoints to resume from, and exported files to start from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import numpy_helper

from infrasharp.stages._utils.storage import PathLike, require_file, write_atomically
from infrasharp.stages.errors import InfrasharpError, InputError
from infrasharp.stages.inference.migrations import migrate_metadata
from infrasharp.stages.inference.network import BUNDLED_MODELS, MODEL_FORMAT, load_network
from infrasharp.stages.numerics.affinity import GraphSettings

from .models import Model, build_model


def write_checkpoint(path: Path, model: Model, state: dict[str, Any]) -> None:
    """Write `model`, which `export` converts, and the `state` that resumes its training."""
    content = {"format": MODEL_FORMAT, **model.get_metadata(), "model": model.state_dict()}
    with write_atomically(path) as temporary_path:
        torch.save(content | {"state": state}, temporary_path)


def load_tensors(path: PathLike) -> Any:
    """Load a torch or safetensors file without running any code in it."""
    path = require_file(path)
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many exception types for an invalid file
        raise InputError(
            f"{path} cannot be read as a checkpoint of plain tensors; give a file that "
            "`infrasharp train` wrote, or a saved state_dict"
        ) from error


def is_infrasharp_checkpoint(content: Any) -> bool:
    """Return whether `content` has the keys that `write_checkpoint` stores."""
    return isinstance(content, dict) and {"format", "kind", "model", "state"} <= content.keys()


def restore_checkpoint(content: Any, path: PathLike) -> tuple[Model, dict[str, Any]]:
    """Return the model and the training state in `content`; errors name `path`."""
    if not is_infrasharp_checkpoint(content):
        raise InputError(
            f"{path} is not an infrasharp checkpoint; `infrasharp export` may convert it"
        )
    if content["format"] > MODEL_FORMAT:
        raise InputError(f"{path} was written by a newer infrasharp; upgrade to read it")
    model = build_model(migrate_metadata(content))
    model.load_state_dict(content["model"])
    return model, content["state"]


def read_checkpoint(path: PathLike) -> tuple[Model, dict[str, Any]]:
    """Return the model and the training state in a checkpoint file."""
    return restore_checkpoint(load_tensors(path), path)


def read_model(path: PathLike) -> Model:
    """Return the model in a checkpoint or in an exported ONNX file."""
    if Path(path).suffix.lower() != ".onnx":
        return read_checkpoint(path)[0]
    model = build_model(load_network(path).metadata)
    initialisers = {tensor.name: tensor for tensor in onnx.load(Path(path)).graph.initializer}
    state_dict = model.network.state_dict()
    for name, tensor in state_dict.items():
        if name in initialisers:
            state_dict[name] = torch.tensor(numpy_helper.to_array(initialisers[name]))
        elif tensor.is_floating_point():
            raise InfrasharpError(f"{path} lacks the weights {name!r}; start from its checkpoint")
    model.network.load_state_dict(state_dict)
    return model


def load_initial_model(
    kind: str, start: PathLike, preset: str | None, settings: Mapping[str, Any]
) -> Model:
    """Return the model that a new run starts from, for the options of `train`."""
    graph = {name: value for name, value in settings.items() if name in GraphSettings._fields}
    if graph and kind not in ("graph", "gunet"):
        raise InputError(f"a {kind} model has no graph; remove {', '.join(graph)} from settings")
    shape = {name: value for name, value in settings.items() if name not in graph}
    model = build_model({"kind": kind, "preset": preset, "shape": shape, "graph": graph})
    if start == "scratch":
        model.load_pretrained_weights()
        return model
    if preset or settings:
        raise InputError(
            f"preset and settings define a new model, but start={str(start)!r}; start from scratch"
        )
    return read_model(BUNDLED_MODELS[kind] if start == "shipped" else start)
