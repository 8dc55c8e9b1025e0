"""The networks of the guided baselines. Each takes the result of `build_baseline_inputs`."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from infrasharp.stages.errors import import_extra

from .layers import (
    ResidualBlock,
    apply_leaky_relu,
    upsample_nearest,
)


class CompactFeatures(nn.Module):
    """A small UNet whose first features are initially its compressed input channels."""

    margin, stride, channels = 32, 4, 8

    def __init__(self, input_channels: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(input_channels, 32, 4, stride=2, padding=1)
        self.down = nn.Conv2d(32, 48, 4, stride=2, padding=1)
        self.middle = nn.Sequential(ResidualBlock(48), ResidualBlock(48))
        self.up, self.refine = nn.Conv2d(48, 32, 1), ResidualBlock(32, 16)
        self.head = nn.Conv2d(32, 4 * self.channels, 1)
        self.head.weight.data *= 0.1
        self.head.bias.data.zero_()  # type: ignore[union-attr]

    def forward(self, image: Tensor) -> tuple[Tensor]:
        half = apply_leaky_relu(self.stem(image))
        quarter = self.up(self.middle(self.down(half)))
        half = self.refine(half + upsample_nearest(quarter))
        skip = functional.pad(
            torch.asinh(2 * image) / 2, (0, 0, 0, 0, 0, self.channels - image.shape[1])
        )
        return (skip + functional.pixel_shuffle(self.head(half).contiguous(), 2).float(),)


class ResNetFeatures(nn.Module):
    """The GUNet paper's network, with the parameter names of its authors' checkpoints.

    Its receptive field of about 400 pixels exceeds `margin`, so tiles agree only approximately.
    """

    margin, stride, channels = 96, 32, 64

    def __init__(self) -> None:
        super().__init__()
        unet = import_extra("segmentation_models_pytorch", "papers").Unet
        self.feature_extractor = unet("resnet50", encoder_weights=None, in_channels=1, classes=64)

    def load_imagenet_weights(self) -> None:
        """Download the encoder's ImageNet weights, and sum them over the colour channels."""
        hub = import_extra("huggingface_hub", "papers")
        weights = import_extra("safetensors.torch", "papers").load_file(
            hub.hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
        )
        weights["conv1.weight"] = weights["conv1.weight"].sum(dim=1, keepdim=True)
        self.feature_extractor.encoder.load_state_dict(weights)

    def forward(self, image: Tensor) -> tuple[Tensor]:
        return (self.feature_extractor(image).float(),)


class _KernelBranch(nn.Module):
    """Predicts nine kernel weights and their sampling offsets for each pixel."""

    def __init__(self, input_channels: int) -> None:
        super().__init__()
        widths = (16 * input_channels, 32, 32, 64, 64, 128, 128)
        layers: list[nn.Module] = []
        for index in range(6):
            layers.append(nn.Conv2d(widths[index], widths[index + 1], 3, padding=1))
            if index % 2 == 0:
                layers.append(nn.BatchNorm2d(widths[index + 1]))
            layers.append(nn.ReLU())
        self.body, self.head = nn.Sequential(*layers), nn.Conv2d(128, 16 * 27, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        out = self.head(self.body(functional.pixel_unshuffle(image, 4))).contiguous()
        weights, offsets = functional.pixel_shuffle(out, 4).float().split([9, 18], dim=1)
        return weights.sigmoid(), offsets


class FDKN(nn.Module):
    """Kim, Ponce and Ham's fast deformable kernel network, with nine centred taps."""

    margin, stride, channels = 36, 4, 1
    taps: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.guide, self.target = _KernelBranch(3), _KernelBranch(1)
        # Taps start three pixels apart, since an upsampled image barely varies between neighbours.
        self.register_buffer("taps", torch.cartesian_prod(*[torch.tensor([-3.0, 0, 3])] * 2))

    def forward(self, image: Tensor) -> tuple[Tensor]:
        target, (height, width) = image[:, 3:], image.shape[2:]
        guide_weights, guide_offsets = self.guide(image[:, :3])
        target_weights, target_offsets = self.target(target)
        weights, offsets = guide_weights * target_weights, guide_offsets * target_offsets
        offsets = (offsets.unflatten(1, (9, 2)) + self.taps[..., None, None]).clamp(-7, 7)
        x = (2 * (offsets[:, :, 0] + torch.arange(width, device=image.device)) + 1) / width - 1
        y = (
            2 * (offsets[:, :, 1] + torch.arange(height, device=image.device)[:, None]) + 1
        ) / height - 1
        grid = torch.stack([x, y], dim=-1).flatten(1, 2)
        samples = functional.grid_sample(target, grid, padding_mode="border", align_corners=False)
        weights = weights - weights.mean(dim=1, keepdim=True)
        return (target + (weights * samples.view_as(weights)).sum(dim=1, keepdim=True),)
