"""Networks without a guide, which map `build_unguided_inputs` to the bicubic residual."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from infrasharp.stages.upsampling.unguided import SUBPIXEL_FACTOR

from .layers import GatedBlock, ResidualBlock, scale_parameters, to_convolution_layout

# The last layer starts small, so that the initial result is close to bicubic.
_INITIAL_HEAD_GAIN = 0.05


def _build_convolution(inputs: int, outputs: int, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    """Return a 3x3 convolution with Kaiming initialisation."""
    layer = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=bias)
    nn.init.kaiming_normal_(layer.weight, 0.5)
    return layer


class Subpixel(nn.Module):
    """Residual blocks on the sensor grid, so that the cost does not grow with the scale.

    After the first of `blocks`, `half_blocks` more run at half that resolution. With
    `uncertainty`, a second output channel is the logarithm of the error's Laplace scale, plus 1.
    """

    def __init__(
        self,
        width: int = 48,
        blocks: int = 5,
        half_width: int = 80,
        half_blocks: int = 0,
        uncertainty: bool = True,
    ) -> None:
        super().__init__()
        self.margin = 2 * blocks + 2 + (4 * half_blocks + 2 if half_blocks else 0)
        self.stride, self.channels = 2 if half_blocks else 1, 2 if uncertainty else 1
        self.stem = nn.Conv2d(2, width, 3, padding=1)
        self.blocks = nn.Sequential(*(ResidualBlock(width) for _ in range(blocks)))
        self.half_level = None
        if half_blocks:
            self.half_level = nn.Sequential(
                nn.Conv2d(width, half_width, 2, stride=2),
                *(
                    ResidualBlock(half_width) if index % 2 else GatedBlock(half_width, width)
                    for index in range(half_blocks)
                ),
                nn.Conv2d(half_width, 4 * width, 1),
                nn.PixelShuffle(2),
            )
        head = nn.Conv2d(width, self.channels * SUBPIXEL_FACTOR**2, 3, padding=1)
        self.head = scale_parameters(head, _INITIAL_HEAD_GAIN)

    def forward(self, image: Tensor) -> tuple[Tensor]:
        x = self.blocks[0](self.stem(image))
        if self.half_level is not None:
            x = x + to_convolution_layout(self.half_level(x))
        packed = self.head(self.blocks[1:](x))
        return (functional.pixel_shuffle(packed.float(), SUBPIXEL_FACTOR),)


class SkipNet(nn.Module):
    """Zou et al.'s 26 layers. `pool`, `concatenate` and `residual` are their three ablations."""

    margin, stride = 112, 8

    def __init__(
        self,
        width: int = 32,
        dropout: float = 0.0,
        pool: bool = False,
        concatenate: bool = True,
        residual: bool = True,
    ) -> None:
        super().__init__()
        self.concatenate, self.residual = concatenate, residual
        # The paper's ReLU is leaky here, which prevents dead units in a narrow network.
        self.activation = nn.Sequential(nn.LeakyReLU(0.05), nn.Dropout(dropout))
        self.encoders = nn.ModuleList(
            _build_convolution(n, width) for n in (1, width, width, width)
        )
        self.downs = nn.ModuleList(
            nn.MaxPool2d(2) if pool else _build_convolution(width, width, 2) for _ in range(3)
        )
        self.blocks = nn.ModuleList(self._build_double_convolution(width, width) for _ in range(4))
        self.bottom = _build_convolution(width, width)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(width, width, 2, 2) for _ in range(3))
        decoder_inputs = 2 * width if concatenate else width
        self.decoders = nn.ModuleList(
            self._build_double_convolution(decoder_inputs, width) for _ in range(3)
        )
        self.head = scale_parameters(_build_convolution(width, 1), _INITIAL_HEAD_GAIN)

    def _build_double_convolution(self, inputs: int, width: int) -> nn.Sequential:
        """Return two convolutions with the activation between them."""
        return nn.Sequential(
            _build_convolution(inputs, width), self.activation, _build_convolution(width, width)
        )

    def forward(self, image: Tensor) -> tuple[Tensor]:
        skips = [self.activation(self.encoders[0](image))]
        for down, encoder in zip(self.downs, self.encoders[1:], strict=True):
            skips.append(self.activation(encoder(self.activation(down(skips[-1])))))
        x = skips.pop()
        for block in self.blocks:
            x = self.activation(x + block(x) if self.residual else block(x))
        x = self.activation(self.bottom(x))
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            x, skip = self.activation(up(x)), skips.pop()
            x = self.activation(decoder(torch.cat([x, skip], 1) if self.concatenate else x + skip))
        return (self.head(x).float(),)


class VDSR(nn.Module):
    """Kim, Lee and Lee's twenty convolutions without bias."""

    margin, stride = 20, 1

    def __init__(self) -> None:
        super().__init__()
        layers = [_build_convolution(n, 64, bias=False) for n in [1, *[64] * 18]]
        self.layers = nn.ModuleList(layers)
        for layer in layers[1:]:
            # Identity initialisation lets this deep stack converge on a short budget.
            nn.init.dirac_(layer.weight).data += 0.01 * torch.randn_like(layer.weight)
        self.head = scale_parameters(_build_convolution(64, 1, bias=False), _INITIAL_HEAD_GAIN)

    def forward(self, image: Tensor) -> tuple[Tensor]:
        for layer in self.layers:
            image = layer(image).relu()
        return (self.head(image).float(),)


class SRCNN(nn.Module):
    """Dong et al.'s 9-5-5 network."""

    margin, stride = 8, 1

    def __init__(self) -> None:
        super().__init__()
        self.patches, self.mapping = nn.Conv2d(1, 64, 9, padding=4), nn.Conv2d(64, 32, 5, padding=2)
        self.head = scale_parameters(nn.Conv2d(32, 1, 5, padding=2), _INITIAL_HEAD_GAIN)

    def forward(self, image: Tensor) -> tuple[Tensor]:
        return (self.head(self.mapping(self.patches(image).relu()).relu()).float(),)
