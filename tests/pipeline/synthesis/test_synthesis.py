"""Random patterns, band mappings and chessboard views."""

import numpy as np
import pytest

from infrasharp import InputError, Rig
from infrasharp.synthesis import patterns, simulate_boards
from infrasharp.synthesis.recolour import sample_band_mapping


@pytest.mark.parametrize(
    "draw_pattern", [patterns.draw_ink_mask, patterns.draw_spots, patterns.draw_shape_mask]
)
def test_pattern_is_float32_in_unit_range(draw_pattern):
    rng = np.random.default_rng(0)
    images = np.stack([draw_pattern(rng, 48) for _ in range(10)])
    assert images.shape == (10, 48, 48)
    assert images.dtype == np.float32
    assert 0 <= images.min() < images.max() <= 1


@pytest.mark.parametrize(("colour", "plane_count"), [(False, 2), (True, 4)])
def test_band_mapping_returns_guide_and_infrared_planes(colour, plane_count):
    rng = np.random.default_rng(0)
    bands = sample_band_mapping(rng, colour)(rng.random((3, 5, 7), np.float32))
    assert bands.shape == (plane_count, 5, 7)
    assert bands.dtype == np.float32


def test_board_views_have_opposite_polarity(simulation):
    (infrared,), (guide,) = simulate_boards(simulation.rig, (5, 4), square=30, count=1)
    # The background is light, so the dark squares are the outliers of each view.
    assert guide.mean() < np.median(guide)
    assert infrared.mean() > np.median(infrared) + 0.1


def test_simulate_boards_rejects_rig_without_pose():
    rig = Rig.planar((160, 120), (40, 30), np.eye(3))
    with pytest.raises(InputError, match=r"Rig\.from_pose"):
        simulate_boards(rig, (5, 4), square=30, count=1)
