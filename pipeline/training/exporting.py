"""Conversion of a checkpoint to one ONNX file."""

import json
import logging
import warnings

import numpy as np
import onnx
import torch
from torch import nn

from infrasharp.stages._utils.storage import PathLike, validate_output_path, write_atomically
from infrasharp.stages.errors import InfrasharpError
from infrasharp.stages.inference.network import MODEL_FORMAT, load_network

from .checkpoint import is_infrasharp_checkpoint, load_tensors, restore_checkpoint
from .external import ExternalModel, convert_external_checkpoint
from .loading import convert_to_tensors
from .models.base import Arrays

_MAX_EXPORT_ERROR = 1e-3
_ONNX_OPSET = 18


def export(checkpoint: PathLike, output: PathLike) -> float:
    """Write a checkpoint as one ONNX file that carries its own settings.

    The file is written only if onnxruntime agrees with torch on an input other than the traced
    one.

    Parameters
    ----------
    checkpoint : path-like
        A checkpoint from `train`, from GUNet's authors or from pytorch-vdsr, or one that spandrel
        recognises, such as SwinIR's. No code in it is run.
    output : path-like
        The ``.onnx`` file to write.

    Returns
    -------
    float
        The largest difference between the outputs of onnxruntime and torch, relative to the
        largest output magnitude where that exceeds 1.

    Raises
    ------
    InputError
        If `checkpoint` is unreadable or has an unknown architecture.
    InfrasharpError
        If the difference is 1e-3 or more.

    Examples
    --------
    >>> from pathlib import Path
    >>> from skimage import data, io
    >>> from infrasharp.training import export, train
    >>> Path("frames").mkdir()
    >>> io.imsave("frames/camera.png", data.camera())
    >>> history = train(["frames"], "srcnn.pt", kind="srcnn", steps=1, progress=False)
    >>> export("srcnn.pt", "srcnn.onnx") < 1e-3
    True
    """
    validate_output_path(output, [checkpoint], (".onnx",))
    content = load_tensors(checkpoint)
    if is_infrasharp_checkpoint(content):
        model, state = restore_checkpoint(content, checkpoint)
    else:
        model, state = convert_external_checkpoint(content), {}  # type: ignore[assignment]
    network = model.network.eval()
    if isinstance(model, ExternalModel):
        proto = _trace_network(network, {"image": model.example}, model.has_dynamic_size)
        check_image = model.example[..., 8:, 8:] if model.has_dynamic_size else 1 - model.example
        check_inputs = {"image": np.ascontiguousarray(check_image)}
    else:
        proto = _trace_network(network, model.build_example_inputs(2), has_dynamic_size=True)
        check_inputs = model.build_example_inputs(3)
        metadata = {"format": MODEL_FORMAT, **model.get_metadata()}
        metadata |= {name: state[name] for name in ("step", "seconds") if name in state}
        onnx.helper.set_model_props(proto, {"infrasharp": json.dumps(metadata)})
    with write_atomically(output) as temporary_path, torch.no_grad():
        onnx.save(proto, temporary_path)
        (expected,) = network(**convert_to_tensors(check_inputs))
        (actual,) = load_network(temporary_path).run(check_inputs)
        error = float(np.abs(actual - expected.numpy()).max() / expected.abs().max().clamp(min=1))
        if not error < _MAX_EXPORT_ERROR:
            raise InfrasharpError(
                f"the export differs from torch by {error:.1e}; retrain the model"
            )
    return error


def _trace_network(network: nn.Module, inputs: Arrays, has_dynamic_size: bool) -> onnx.ModelProto:
    """Trace to ONNX; with `has_dynamic_size`, all axes but channels and singletons are dynamic."""
    dynamic_shapes = {
        name: {
            axis: torch.export.Dim.DYNAMIC
            for axis, size in enumerate(array.shape)
            if has_dynamic_size and size > 1 and (array.ndim, axis) != (4, 1)
        }
        for name, array in inputs.items()
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter warns about its own internals
        program = torch.onnx.export(
            network,
            kwargs=convert_to_tensors(inputs),
            dynamic_shapes=dynamic_shapes,
            opset_version=_ONNX_OPSET,
            # Optimisation folds batch normalisation, whose weights fine-tuning needs.
            optimize=not any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules()),
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    # The exporter's metadata holds local file paths.
    for part in (graph.node, graph.input, graph.output, graph.value_info, graph.initializer):
        for item in part:
            del item.metadata_props[:]
    del graph.metadata_props[:]
    return proto
