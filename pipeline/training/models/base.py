"""The interface between a trainable model and the trainer and exporter."""

import inspect
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from infrasharp.training.data.corpus import Corpus

Arrays = dict[str, np.ndarray]
Tensors = dict[str, Tensor]
# Standardised mean squared errors well below this value contribute no gradient.
_DEFAULT_ERROR_FLOOR = 2e-3


class AdamSettings(NamedTuple):
    """A paper's own optimiser settings, with a constant learning rate."""

    learning_rate: float
    betas: tuple[float, float]


class Model(nn.Module, ABC):
    """A network with its batch sampler and its loss, which `forward` returns.

    `sample_batch` does all work on the host and reads no parameter, so it can run in a worker
    process. `forward` takes its result as tensors.
    """

    network: Any
    # High-resolution pixels in a batch.
    batch_pixels = 100_000
    adam: AdamSettings | None = None

    def __init__(self, metadata: dict[str, Any]) -> None:
        super().__init__()
        self.kind, self.preset = metadata["kind"], metadata.get("preset")
        self.shape: dict[str, Any] = metadata.get("shape", {})

    def build_network(self, network_class: type[nn.Module]) -> nn.Module:
        """Build the network, and record its default arguments in `shape` for storage."""
        arguments = inspect.signature(network_class).bind(**self.shape)
        arguments.apply_defaults()
        self.shape = dict(arguments.arguments)
        return network_class(**self.shape)

    def load_pretrained_weights(self) -> None:
        """Load any weights that training from scratch starts with."""

    def get_metadata(self) -> dict[str, Any]:
        """Return the settings that rebuild this model and run its export."""
        return {"kind": self.kind, "preset": self.preset, "shape": self.shape}

    @abstractmethod
    def sample_batch(self, corpus: Corpus, rng: Generator, pixel_count: int) -> Arrays:
        """Return the inputs and targets for about `pixel_count` high-resolution pixels."""

    @abstractmethod
    def build_example_inputs(self, size: int) -> Arrays:
        """Return network inputs whose dynamic axes all grow with `size`."""

    def run_network(self, batch: Tensors, *input_names: str) -> Tensor:
        """Run the network, in bfloat16 where the hardware supports it."""
        inputs = {name: batch[name] for name in input_names}
        device_type = inputs[input_names[0]].device.type
        if device_type == "cuda":
            has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            has_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        with torch.autocast(device_type, torch.bfloat16, has_bfloat16):
            return self.network(**inputs)[0]

    def get_tiling_metadata(self) -> dict[str, int]:
        """Return the settings that `Network.run_tiled` reads."""
        return {name: getattr(self.network, name, 1) for name in ("margin", "stride", "channels")}


def build_example_image(channel_count: int, size: int) -> Arrays:
    """Return a random `image` input whose height and width grow with `size`."""
    shape = (1, channel_count, 32 * size, 32 * size + 32)
    return {"image": np.random.default_rng(0).standard_normal(shape, np.float32)}


def compute_relative_loss(
    result: Tensor, baseline: Tensor, truth: Tensor, floor: float = _DEFAULT_ERROR_FLOOR
) -> Tensor:
    """Return the mean over patches of log((MSE + floor) / (MSE of `baseline` + floor)).

    The ratio keeps difficult patches from dominating. NaN in `truth` is ignored.
    """

    def compute_mse(image: Tensor) -> Tensor:
        return (image - truth).nan_to_num().square().mean(dim=(1, 2))

    return ((compute_mse(result) + floor) / (compute_mse(baseline) + floor)).log().mean()


def compute_laplace_loss(error: Tensor, log_error: Tensor) -> Tensor:
    """Return the negative log-likelihood of `error` for a Laplace scale of exp(log_error - 1).

    Only `log_error` receives a gradient. NaN in `error` is ignored.
    """
    magnitude = error.detach().abs().nan_to_num()
    return (error.isfinite() * (magnitude * (1 - log_error).exp() + log_error - 1)).mean()
