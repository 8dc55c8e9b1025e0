"""The GUNet authors' procedure, reimplemented on the CPU for timing. Its weights are random.

A ResNet-50 UNet computes 64 features on 256-pixel tiles, of which the central 192 are kept. Each
tile assembles D'D + lam L and runs 150 iterations of unpreconditioned conjugate gradients.
"""

import math
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from common import measure_median_seconds
from scipy.sparse.linalg import cg
from torch import nn

from infrasharp.stages import Sensor
from infrasharp.stages.numerics.affinity import GraphSettings, compute_affinities
from infrasharp.stages.solver import build_laplacian

TILE_SIDE_PIXELS = 256
TILE_STRIDE_PIXELS = 192
FEATURE_COUNT = 64
CG_ITERATIONS = 150
# The first row and column of the timed tile in the GUNet paper's real pair.
GUIDE_TILE_ORIGIN, INFRARED_TILE_ORIGIN = 1000, 130

STEM_CHANNELS = 64
BOTTLENECK_EXPANSION = 4
# (bottleneck width, block count) per encoder level.
ENCODER_LEVELS = ((64, 3), (128, 4), (256, 6), (512, 3))
# (skip-connection channels, output channels) per decoder level.
DECODER_LEVELS = ((1024, 256), (512, 128), (256, 64), (64, 32), (0, 16))


def build_conv_relu(in_channels, out_channels, kernel_size, stride=1):
    """Build a convolution and a ReLU. Batch normalisation folds into the weights at inference."""
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2)
    return nn.Sequential(convolution, nn.ReLU())


class Bottleneck(nn.Module):
    """The residual block of ResNet-50."""

    def __init__(self, in_channels, width, stride):
        super().__init__()
        out_channels = BOTTLENECK_EXPANSION * width
        self.body = nn.Sequential(
            build_conv_relu(in_channels, width, 1),
            build_conv_relu(width, width, 3, stride),
            nn.Conv2d(width, out_channels, 1),
        )
        if in_channels == out_channels:
            self.shortcut = nn.Identity()
        else:
            self.shortcut = nn.Conv2d(in_channels, out_channels, 1, stride)

    def forward(self, features):
        return torch.relu(self.body(features) + self.shortcut(features))


class ResNet50UNet(nn.Module):
    """A UNet with a ResNet-50 encoder."""

    def __init__(self):
        super().__init__()
        self.encoder = nn.ModuleList([build_conv_relu(1, STEM_CHANNELS, 7, stride=2)])
        channels = STEM_CHANNELS
        for level, (width, block_count) in enumerate(ENCODER_LEVELS):
            if level == 0:
                layers = [nn.MaxPool2d(3, 2, 1), Bottleneck(channels, width, stride=1)]
            else:
                layers = [Bottleneck(channels, width, stride=2)]
            channels = BOTTLENECK_EXPANSION * width
            layers += [Bottleneck(channels, width, stride=1) for _ in range(block_count - 1)]
            self.encoder.append(nn.Sequential(*layers))
        self.decoder = nn.ModuleList()
        for skip_channels, width in DECODER_LEVELS:
            first_layer = build_conv_relu(channels + skip_channels, width, 3)
            self.decoder.append(nn.Sequential(first_layer, build_conv_relu(width, width, 3)))
            channels = width
        self.head = nn.Conv2d(channels, FEATURE_COUNT, 3, padding=1)

    def forward(self, image):
        features, skips = image, []
        for level in self.encoder:
            features = level(features)
            skips.append(features)
        skips.pop()  # The deepest level is the decoder's input, not a skip connection.
        for level in self.decoder:
            features = nn.functional.interpolate(features, scale_factor=2.0)
            if skips:
                features = torch.cat([features, skips.pop()], dim=1)
            features = level(features)
        return self.head(features)


def estimate_gunet_seconds(infrared, guide):
    """Return the median of five timings of one tile, multiplied by the number of tiles."""
    guide_window = slice(GUIDE_TILE_ORIGIN, GUIDE_TILE_ORIGIN + TILE_SIDE_PIXELS)
    tile = np.ascontiguousarray(guide[None, None, guide_window, guide_window])
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        path = Path(directory) / "unet.onnx"
        torch.onnx.export(ResNet50UNet().eval(), torch.from_numpy(tile), path, verbose=False)
        session = onnxruntime.InferenceSession(path)
    coarse_side = round(TILE_SIDE_PIXELS * len(infrared) / len(guide))
    infrared_window = slice(INFRARED_TILE_ORIGIN, INFRARED_TILE_ORIGIN + coarse_side)
    samples = infrared[infrared_window, infrared_window].ravel()

    def solve_tile():
        features = session.run(None, {"image": tile})[0][0]
        sensor = Sensor(tile.shape[2:], (coarse_side, coarse_side)).measure.to_sparse()
        affinities = compute_affinities(features, GraphSettings(mu=0.01))
        laplacian = build_laplacian(affinities).astype(np.float32)
        matrix = (sensor.T @ sensor + laplacian).tocsr()
        cg(matrix, sensor.T @ samples, rtol=0, maxiter=CG_ITERATIONS)

    tile_count = math.prod(math.ceil(length / TILE_STRIDE_PIXELS) for length in guide.shape)
    return tile_count * measure_median_seconds({"tile": solve_tile}, 5)["tile"]
