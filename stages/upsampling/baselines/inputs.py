"""The inputs of the guided baselines: the guide, and the bicubic upsampling of the infrared."""

from typing import Any

import numpy as np

from infrasharp.stages.upsampling.pair import INFRARED_PLANE, ImagePair


def standardise_guide(pair: ImagePair) -> np.ndarray:
    """Return grey or RGB guide planes, standardised without matching the infrared's polarity."""
    guide_std = np.abs(pair.normalisation.guide_signed_std)
    guide = pair.normalisation._replace(guide_signed_std=guide_std).standardise_guide(pair.guide)
    return guide if len(guide) == 3 else guide.mean(axis=0, keepdims=True)


def upsample_standardised(pair: ImagePair) -> np.ndarray:
    """Return the bicubic upsampling of the standardised, inpainted infrared."""
    return pair.sensor.build_cubic()(pair.planes[INFRARED_PLANE])


def build_baseline_inputs(pair: ImagePair, metadata: dict[str, Any]) -> dict[str, np.ndarray]:
    """Stack the guide channels that a model takes and, except for GUNet, the bicubic infrared."""
    if metadata.get("guide_range") == "unit":
        peak = 255 if pair.guide.dtype == np.uint8 else max(float(pair.guide.max()), 1)
        guide = pair.guide / np.float32(peak)
    else:
        guide = standardise_guide(pair)
    channel_count = metadata["guide_channels"]
    if len(guide) != channel_count:
        guide = np.broadcast_to(guide.mean(axis=0), (channel_count, *guide.shape[1:]))
    planes = [guide]
    if metadata["kind"] != "gunet":
        planes.append(upsample_standardised(pair)[None])
    return {"image": np.concatenate(planes)}
