"""Disparity on the coarse grid: the search for its range, and the learned matcher."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from infrasharp.stages._utils.threads import map_in_threads
from infrasharp.stages._utils.tiling import choose_tile_size, iter_tile_spans
from infrasharp.stages.geometry.layout import GridLayout, compute_layout
from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.inference.network import Network
from infrasharp.stages.numerics.sensor import downsample_area
from infrasharp.stages.registration.frames import Frames, limit_shape

from ._readout_numba import compute_subpixel_labels
from .volume import LABEL_STEP, NETWORK_STRIDE, CostVolume

# The range search runs on at most this many samples, over this fraction of the guide's longer
# side in each direction.
_RANGE_SEARCH_SAMPLES = 9000
_RANGE_SEARCH_FRACTION = 0.4
# In binned infrared pixels: how far the search extends beyond infinity for a rig with a pose.
_INFINITY_MARGIN = 2
# Sorted disparities form separate clusters across a gap of half their spread between these
# percentiles, plus a constant in binned infrared pixels.
_SPREAD_PERCENTILES = (10, 90)
_MIN_CLUSTER_GAP = 3
# False matches form small isolated clusters; those below this fraction of all matches are dropped.
_MIN_CLUSTER_FRACTION = 0.03
# The range spans these percentiles, widened by a fraction of itself plus binned infrared pixels.
_RANGE_PERCENTILES = (0.2, 99.8)
_RANGE_MARGIN_FRACTION = 0.15
_RANGE_MARGIN = 2

# Limits on rows * columns * labels: of the cost volume, and of one network run.
_MAX_VOLUME_CELLS = 12e6
_MAX_TILE_CELLS = 1.4e6
_MIN_TILE_ROWS = 64
# Softmax temperature; above 1 because the logits are overconfident on held-out scenes.
_SOFTMAX_TEMPERATURE = 1.9


class DisparityRange(NamedTuple):
    """A scene's disparity limits in guide pixels, and statistics of its reliable matches."""

    low: float
    high: float
    mean_sign: float
    matched_fraction: float


def reduce_resolution(frames: Frames, rig: Rig, max_samples: float) -> tuple[Frames, GridLayout]:
    """Bin the infrared until the coarse grid has about `max_samples` samples or fewer."""
    layout = compute_layout(rig)
    fraction = max_samples / np.prod(layout.coarse_shape)
    if fraction < 1:
        shape = limit_shape(frames.infrared.shape, frames.infrared.size * fraction)
        frames = frames.resize_infrared(shape)
        layout = compute_layout(rig.resized(infrared=shape[::-1]), np.inf)
    working_shape = tuple(np.minimum(layout.working_shape, frames.guide.shape[1:]).tolist())
    guide = downsample_area(frames.guide, working_shape)
    return frames._replace(guide=guide), layout._replace(working_shape=working_shape)


def estimate_disparity_range(frames: Frames, rig: Rig) -> DisparityRange:
    """Estimate the scene's disparity range by a wide search at low resolution."""
    frames, layout = reduce_resolution(frames, rig, _RANGE_SEARCH_SAMPLES)
    search_high = _RANGE_SEARCH_FRACTION * max(rig.guide.size)
    search_low = -_INFINITY_MARGIN / layout.pixels_per_disparity if rig.baseline else -search_high
    volume = CostVolume(frames, layout, search_low, search_high)
    is_reliable = volume.find_reliable_samples()
    matches = np.sort(volume.initial_disparity[is_reliable]) if is_reliable.any() else np.zeros(1)

    low, high = np.percentile(
        _remove_small_clusters(matches, layout.pixels_per_disparity), _RANGE_PERCENTILES
    )
    margin = _RANGE_MARGIN_FRACTION * (high - low) + _RANGE_MARGIN / layout.pixels_per_disparity
    return DisparityRange(
        low=float(max(low - margin, volume.labels[0])),
        high=float(min(high + margin, volume.labels[-1])),
        mean_sign=float(np.sign(matches).mean()),
        matched_fraction=float(is_reliable.mean()),
    )


def _remove_small_clusters(disparities: np.ndarray, step: float) -> np.ndarray:
    """Drop small isolated clusters from sorted `disparities`, unless all clusters are small."""
    spread = np.ptp(np.percentile(disparities, _SPREAD_PERCENTILES))
    min_gap = spread / 2 + _MIN_CLUSTER_GAP / step
    clusters = np.split(disparities, np.flatnonzero(np.diff(disparities) > min_gap) + 1)
    min_size = _MIN_CLUSTER_FRACTION * len(disparities)
    large_clusters = [cluster for cluster in clusters if len(cluster) > min_size]
    return np.concatenate(large_clusters or clusters)


def negate_disparity(rig: Rig) -> Rig:
    """Return the same geometry with the opposite sign convention for disparity."""
    return replace(rig, parallax=tuple(-np.array(rig.parallax)), near=-rig.near)


def match_frames(
    frames: Frames, rig: Rig, low: float, high: float, network: Network
) -> tuple[np.ndarray, np.ndarray, GridLayout]:
    """Return disparity, confidence and their layout, binned if the volume would be too large."""
    if rig.near < 0:
        # The network requires disparity to grow towards the cameras.
        disparity, confidence, layout = match_frames(
            frames, negate_disparity(rig), -high, -low, network
        )
        return -disparity, confidence, layout
    layout = compute_layout(rig)
    sample_count = np.prod(layout.coarse_shape)
    cell_count = sample_count * (high - low) * layout.pixels_per_disparity / LABEL_STEP
    # Binning shrinks all three axes of the volume, and samples span two of them.
    max_samples = sample_count * min(_MAX_VOLUME_CELLS / cell_count, 1) ** (2 / 3)
    frames, layout = reduce_resolution(frames, rig, max_samples)
    disparity, confidence = infer_disparity(CostVolume(frames, layout, low, high), network)
    return disparity, confidence, layout


def infer_disparity(volume: CostVolume, network: Network) -> tuple[np.ndarray, np.ndarray]:
    """Return the network's disparity, and the probability that it is within one infrared pixel."""
    height, width = volume.layout.coarse_shape
    mean_label, confidence = np.empty((2, height, width), np.float32)

    def run_tile(span: tuple[slice, slice, slice]) -> None:
        read_rows, kept_rows, write_rows = span
        tile = np.empty((2, read_rows.stop - read_rows.start, width), np.float32)
        canonical_label, canonical_confidence = volume.to_canonical_orientation(tile)
        row_count, column_count = canonical_label.shape
        (logits,) = network.run(volume.build_inputs(read_rows))
        # (label pair, 2, padded row, padded column) -> (label, row, column)
        logits = logits.reshape(-1, *logits.shape[2:])[:, :row_count, :column_count]
        probability = np.exp((logits - logits.max(axis=0)) / _SOFTMAX_TEMPERATURE)
        probability /= probability.sum(axis=0)
        compute_subpixel_labels(probability, canonical_label, canonical_confidence)
        mean_label[write_rows], confidence[write_rows] = tile[:, kept_rows]

    max_rows = max(_MAX_TILE_CELLS / (width * len(volume.labels)), _MIN_TILE_ROWS)
    tile_rows = choose_tile_size(height, max_rows, _MIN_TILE_ROWS)
    map_in_threads(run_tile, iter_tile_spans(height, tile_rows, NETWORK_STRIDE, NETWORK_STRIDE))
    return volume.labels[0] + volume.label_spacing * mean_label, confidence
