"""Layers that several networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# Residual branches start small, so that a deep stack starts near the identity.
_INITIAL_BRANCH_GAIN = 0.3


def apply_leaky_relu(x: Tensor) -> Tensor:
    """Activate in place. Under Muon, most plain ReLUs of a small network die."""
    return functional.leaky_relu(x, 0.1, inplace=True)


def to_convolution_layout(x: Tensor) -> Tensor:
    """Return `x` in the memory layout for which the following convolutions are fastest."""
    if torch.onnx.is_in_onnx_export():
        # An identity pooling makes onnxruntime convert to its blocked NCHWc layout.
        return functional.max_pool2d(x, 1)
    return x.contiguous(memory_format=torch.channels_last)


def upsample_nearest(x: Tensor) -> Tensor:
    """Double the height and the width."""
    return functional.interpolate(x, scale_factor=2.0)


def scale_parameters(layer: nn.Conv2d, gain: float) -> nn.Conv2d:
    """Multiply the initial weights and bias of `layer` by `gain`, and return it."""
    for parameter in layer.parameters():
        parameter.data *= gain
    return layer


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions with a skip connection."""

    def __init__(self, width: int, inner_width: int | None = None) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, inner_width or width, 3, padding=1)
        self.second = nn.Conv2d(inner_width or width, width, 3, padding=1)
        self.second.weight.data *= _INITIAL_BRANCH_GAIN

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(apply_leaky_relu(self.first(x)))


class GatedBlock(nn.Module):
    """A residual block whose activation is the product of a value and a tanh gate."""

    def __init__(self, width: int, inner_width: int) -> None:
        super().__init__()
        self.value = nn.Conv2d(width, inner_width, 3, padding=1)
        self.gate = nn.Conv2d(width, inner_width, 3, padding=1)
        self.second = nn.Conv2d(inner_width, width, 3, padding=1)
        self.second.weight.data *= _INITIAL_BRANCH_GAIN

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.value(x) * self.gate(x).tanh())
