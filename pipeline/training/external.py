"""Conversion of third-party checkpoints."""

import math
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from infrasharp.stages.errors import InputError, import_extra

from .models import Model, build_model
from .networks.unguided import VDSR

# Transformers export only at a fixed size; this one is a multiple of the usual window sizes.
_FIXED_TILE_SIZE = 96
_STATE_DICT_WRAPPER_KEYS = ("params_ema", "params", "state_dict", "model_state_dict", "model")
_MAX_REASON_LENGTH = 200


class ExternalModel(NamedTuple):
    """An image-to-image network for values from 0 to 1, and an input to trace it with."""

    network: nn.Module
    example: np.ndarray
    has_dynamic_size: bool


class _ImageToImage(nn.Module):
    """Adapts a network, which may predict only a residual, to return a whole image."""

    def __init__(self, inner: nn.Module, is_residual: bool) -> None:
        super().__init__()
        self.inner, self.is_residual = inner, is_residual

    def forward(self, image: Tensor) -> tuple[Tensor]:
        return (image + self.inner(image)[0] if self.is_residual else self.inner(image),)


def convert_external_checkpoint(content: Any) -> Model | ExternalModel:
    """Convert a checkpoint of GUNet's authors, of pytorch-vdsr, or one that spandrel recognises."""
    state_dict = _extract_state_dict(content)
    try:
        if "log_mu" in state_dict:
            return _convert_gunet(state_dict)
        if "residual_layer.17.conv.weight" in state_dict:
            return _convert_vdsr(state_dict)
    except (KeyError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:_MAX_REASON_LENGTH]
        raise InputError(
            f"the checkpoint's tensors do not fit its architecture ({reason}); give a complete "
            "checkpoint"
        ) from error
    spandrel = import_extra("spandrel", "papers")
    try:
        descriptor = spandrel.ModelLoader().load_from_state_dict(state_dict)
    except spandrel.UnsupportedModelError as error:
        raise InputError(
            "the checkpoint's architecture is unknown; export it to ONNX with its own code, and "
            "give that file as the method"
        ) from error
    shape = (1, descriptor.input_channels, _FIXED_TILE_SIZE, _FIXED_TILE_SIZE)
    example = np.random.default_rng(0).random(shape, np.float32)
    network = _ImageToImage(descriptor.model, is_residual=False)
    return ExternalModel(network, example, has_dynamic_size=False)


def _extract_state_dict(content: Any) -> dict[str, Tensor]:
    """Remove the wrappers and the key prefix that training scripts add."""
    for key in _STATE_DICT_WRAPPER_KEYS:
        if isinstance(content, dict) and isinstance(content.get(key), dict):
            content = content[key]
    if not isinstance(content, dict):
        raise InputError("the checkpoint holds no named tensors; give a saved state_dict")
    return {str(name).removeprefix("module."): value for name, value in content.items()}


def _convert_gunet(state_dict: dict[str, Tensor]) -> Model:
    """Load the authors' weights. Their code divides by mu squared where their paper has mu."""
    mu = math.exp(state_dict.pop("log_mu").item()) ** 2 + 1e-6
    graph = {"lam": math.exp(state_dict.pop("log_lambda").item()), "mu": mu}
    model = build_model({"kind": "gunet", "preset": "paper", "graph": graph, "guide_range": "unit"})
    model.network.load_state_dict(state_dict)
    return model


def _convert_vdsr(state_dict: dict[str, Tensor]) -> ExternalModel:
    """Load pytorch-vdsr's weights into `VDSR`."""
    network = VDSR()
    layer_names = ["input", *(f"residual_layer.{index}.conv" for index in range(18)), "output"]
    key_pairs = zip(network.state_dict(), layer_names, strict=True)
    network.load_state_dict({key: state_dict[f"{layer}.weight"] for key, layer in key_pairs})
    example = np.random.default_rng(0).random((1, 1, 40, 56), np.float32)
    return ExternalModel(_ImageToImage(network, is_residual=True), example, has_dynamic_size=True)
