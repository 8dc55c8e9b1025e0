"""The channels of the matcher network's inputs. Exported models depend on their order."""

from enum import IntEnum

# `SliceChannel.INFRARED_LEVEL` is x / (1 + LEVEL_COMPRESSION * |x|) for standardised infrared x.
LEVEL_COMPRESSION = 0.2


class SliceChannel(IntEnum):
    """Channels of `volume`, which has one slice for each pair of labels (even, odd).

    Channels without a suffix describe the even label; `ZNCC` is the mean over both.
    """

    # Decreasing functions of the matching cost and of the aggregated cost.
    SIMILARITY_EVEN = 0
    SIMILARITY_ODD = 1
    AGGREGATED_SIMILARITY_EVEN = 2
    AGGREGATED_SIMILARITY_ODD = 3
    # The label minus the initial disparity, compressed to (-1, 1).
    DISPARITY_OFFSET = 4
    # Evidence that the label lies behind, or in front of, its sensor pixel's best match.
    OCCLUDED = 5
    OCCLUDING = 6
    # The cues: statistics of the matching window, each multiplied by the sensor pixel's weight.
    ZNCC = 7
    GUIDE_Z_SCORE = 8
    INFRARED_Z_SCORE = 9
    INFRARED_CONTRAST = 10
    INFRARED_WEIGHT = 11
    GUIDE_CONTRAST = 12
    INFRARED_LEVEL = 13


FIRST_CUE_CHANNEL = SliceChannel.ZNCC.value
CUE_COUNT = len(SliceChannel) - FIRST_CUE_CHANNEL


class ContextChannel(IntEnum):
    """Channels of `context`, which has twice the coarse grid's resolution."""

    GUIDE_DETAIL = 0
    GUIDE_BRIGHTNESS = 1
    VERTICAL_GRADIENT = 2
    HORIZONTAL_GRADIENT = 3
    MATCH_SCORE = 4
