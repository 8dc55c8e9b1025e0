"""The network that turns a cost volume into probabilities of disparity."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from infrasharp.stages.registration.stereo.channels import SliceChannel
from infrasharp.stages.registration.stereo.volume import CONTEXT_CHANNEL_COUNT, SLICE_CHANNEL_COUNT

from .layers import (
    ResidualBlock,
    apply_leaky_relu,
    to_convolution_layout,
    upsample_nearest,
)

_AGGREGATED_CHANNELS = slice(
    SliceChannel.AGGREGATED_SIMILARITY_EVEN.value, SliceChannel.AGGREGATED_SIMILARITY_ODD.value + 1
)


def _broadcast_over_slices(operation: Callable, slices: Tensor, *planes: Tensor) -> Tensor:
    """Apply `operation` to each scene's slices and that scene's `planes`."""
    by_scene = slices.unflatten(0, (len(planes[0]), -1))
    return to_convolution_layout(
        operation(by_scene, *(plane[:, None] for plane in planes)).flatten(0, 1)
    )


class _LabelMixingBlock(nn.Module):
    """Mixes each slice with the maximum of its two neighbours and that of all slices."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.rival = nn.Conv2d(width, width, 1)
        self.mix = nn.Conv2d(width, width, 1)
        self.spatial = ResidualBlock(width)

    def forward(self, x: Tensor, scene_count: int) -> Tensor:
        slices = x.unflatten(0, (scene_count, -1))
        padded = torch.cat([slices[:, :1], slices, slices[:, -1:]], dim=1)
        neighbours = self.mix(
            to_convolution_layout(torch.maximum(padded[:, :-2], padded[:, 2:]).flatten(0, 1))
        )
        return self.spatial(
            _broadcast_over_slices(torch.add, x + neighbours, self.rival(slices.amax(dim=1)))
        )


class Matcher(nn.Module):
    """One 2-D UNet over every slice of the volume, so any disparity range is valid."""

    def __init__(self, narrow: int = 16, wide: int = 32) -> None:
        super().__init__()
        self.context = nn.Sequential(
            nn.Conv2d(CONTEXT_CHANNEL_COUNT, wide, 4, stride=2, padding=1),
            *(ResidualBlock(wide) for _ in range(3)),
        )
        self.bias, self.gate = nn.Conv2d(wide, narrow, 1), nn.Conv2d(wide, wide, 2, stride=2)
        self.stem = nn.Conv2d(SLICE_CHANNEL_COUNT, narrow, 3, padding=1)
        self.down = nn.ModuleList(nn.Conv2d(n, wide, 2, stride=2) for n in (narrow, wide, wide))
        self.quarter, self.eighth, self.rising = (_LabelMixingBlock(wide) for _ in range(3))
        self.merge = ResidualBlock(wide, narrow)
        self.up = nn.Conv2d(wide, narrow, 3, padding=1)
        self.last = nn.Conv2d(narrow, narrow, 3, padding=1)
        self.head = nn.Conv2d(narrow, 2, 1)

    def forward(self, volume: Tensor, context: Tensor) -> tuple[Tensor]:
        """Return (slice, 2, row, column) logits; the slices of each scene are consecutive."""
        scene_count, context = len(context), self.context(context)
        full = apply_leaky_relu(
            _broadcast_over_slices(torch.add, self.stem(volume), self.bias(context))
        )
        half = _broadcast_over_slices(
            torch.mul, apply_leaky_relu(self.down[0](full)), 2 * self.gate(context).sigmoid()
        )
        quarter = self.quarter(self.down[1](half), scene_count)
        quarter = self.rising(
            quarter + upsample_nearest(self.eighth(self.down[2](quarter), scene_count)), scene_count
        )
        full = full + upsample_nearest(
            self.up(apply_leaky_relu(self.merge(half + upsample_nearest(quarter))))
        )
        # The network corrects the similarities from the semi-global aggregation.
        return (
            3
            * (
                self.head(apply_leaky_relu(self.last(full))).float()
                + volume[:, _AGGREGATED_CHANNELS]
            ),
        )
