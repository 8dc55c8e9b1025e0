"""The ResNet-UNet of the `graph` method. Its lowest level is the sensor grid at every scale."""

from torch import Tensor, nn

from infrasharp.stages.upsampling.network_inputs import (
    COARSE_CHANNEL_COUNT,
    FINE_CHANNEL_COUNT,
    NON_FEATURE_OUTPUT_COUNT,
)

from .layers import (
    ResidualBlock,
    apply_leaky_relu,
    to_convolution_layout,
    upsample_nearest,
)


class UNet(nn.Module):
    """Maps the inputs of `NetworkInputs` to the planes of `decode_outputs`, packed 2x2.

    `half` and `quarter` are the channel counts at those fractions of the guide's resolution.
    """

    def __init__(
        self,
        half: int = 32,
        quarter: int = 48,
        blocks: int = 2,
        coarse_blocks: int = 4,
        features: int = 2,
        curves: bool = True,
    ) -> None:
        super().__init__()
        # The radius of the receptive field, in guide pixels and in samples.
        self.margins = 16 + 8 * blocks, 2 * coarse_blocks
        self.coarse = nn.Sequential(
            nn.Conv2d(COARSE_CHANNEL_COUNT + 2 * curves, quarter, 1),
            *(ResidualBlock(quarter) for _ in range(coarse_blocks)),
        )
        self.stem = nn.Conv2d(FINE_CHANNEL_COUNT + curves, half, 4, stride=2, padding=1)
        self.down = nn.Conv2d(half, quarter, 4, stride=2, padding=1)
        self.middle = nn.Sequential(*(ResidualBlock(quarter) for _ in range(blocks)))
        self.up = nn.Conv2d(quarter, half, 1)
        self.refine = ResidualBlock(half, half // 2)
        self.head = nn.Conv2d(half, 4 * (NON_FEATURE_OUTPUT_COUNT + features + curves), 1)
        # The initial output is the mean of the two regressions, on a nearly uniform graph.
        self.head.weight.data *= 0.1
        self.head.bias.data.zero_()[:8] = 0.5  # type: ignore[union-attr]

    def forward(
        self, fine: Tensor, coarse: Tensor, row_link: Tensor, column_link: Tensor
    ) -> tuple[Tensor]:
        context = row_link @ (
            self.coarse[1:](to_convolution_layout(self.coarse[0](coarse))) @ column_link
        )
        half = apply_leaky_relu(self.stem(fine))
        quarter = self.middle(self.down(half) + to_convolution_layout(context))
        half = self.refine(half + upsample_nearest(self.up(quarter)))
        return (self.head(half).float(),)
