"""Estimation of the homography: hypothesis generation, coarse-to-fine selection and validation."""

from typing import NamedTuple

import numpy as np

from .blocks import DISPLACEMENT_THRESHOLD, BlockMatches, fit_consensus_similarity, match_blocks
from .flow import fit_flow
from .homography import MotionModel
from .level import DEFAULT_ITERATION_COUNT, AlignmentLevel, Score
from .parallax import fit_parallax
from .search import (
    SAME_OPTIMUM_DISTANCE,
    THUMBNAIL_SAMPLES,
    search_similarity_transforms,
    search_translations,
)

# Gains are those of `RegressionSimilarity`, in units of log variance.
# No search is expected to improve on this gain near the nominal homography.
_CONCLUSIVE_GAIN = 0.7
_NOMINAL_ITERATION_COUNT = 4
# Upright rotations are searched first, and the other quarter turns only if that fails.
_QUARTER_TURN_GROUPS = ([0], [1, 2, 3])
_SEARCH_CANDIDATE_COUNT = 8
_TRANSLATION_CANDIDATE_COUNT = 3
_PRIOR_CANDIDATE_COUNT = 12
_MAX_PRIOR_DISTANCE = 0.1  # fraction of the level's longer side

# A more general motion model is kept if its gain exceeds
# ratio * previous gain + margin + penalty / effective sample count.
_MODEL_GAIN_RATIO = 1.02  # chromatic aberration alone accounts for 1 to 2 %
_MODEL_GAIN_MARGIN = 0.005
_MODEL_COMPLEXITY_PENALTY = 6

_PYRAMID_SAMPLE_RATIO = 4
# The pyramid has no level with this many times the samples of the finest, or more.
_PYRAMID_LIMIT_RATIO = 2
# Coarser levels are refined as similarity transforms, and finer ones as affine transforms.
_MAX_SIMILARITY_SAMPLES = 4 * THUMBNAIL_SAMPLES
# A periodic texture fits almost as well one period away until finer detail is resolved, so up to
# this many other optima, with at least this fraction of the best total gain, go to the next level.
_MAX_ALTERNATIVE_COUNT = 3
_MIN_ALTERNATIVE_RATIO = 0.5

# Validation of the best of many hypotheses; see `_validate_hypothesis`.
_SEARCH_THRESHOLD_FACTOR = 1.5
_DECISIVE_GAIN_MARGIN = 1
_DECISIVE_PEAK_RATIO = 4
_MIN_ALIGNED_BLOCK_COUNT = 15
# The factor by which the block consensus must raise the total gain to replace an estimate.
_MIN_CONSENSUS_GAIN_RATIO = 1.2


class Hypothesis(NamedTuple):
    """A homography and its score."""

    homography: np.ndarray
    score: Score


class Estimate(NamedTuple):
    """The best hypothesis, and whether it is unlikely to be a chance match."""

    hypothesis: Hypothesis
    is_reliable: bool


def estimate_near_prior(level: AlignmentLevel, infrared_view: np.ndarray) -> Estimate | None:
    """Refine the prior `infrared_view`: the infrared's centre (x, y) and width in guide pixels.

    Return None unless the result is significant and within `_MAX_PRIOR_DISTANCE` of the prior. The
    prior is independent evidence, so the stricter test for a searched hypothesis does not apply.
    """
    centre_x, centre_y, width = infrared_view
    scale = level.infrared_size[0] / width
    prior = np.diag([scale, scale, 1])
    prior[:2, 2] = (np.array(level.infrared_size) - 1) / 2 - prior[:2, :2] @ [centre_x, centre_y]
    max_distance = _MAX_PRIOR_DISTANCE * max(level.shape)
    candidates = [
        homography
        for homography in search_similarity_transforms(level, [0], _PRIOR_CANDIDATE_COUNT)
        if level.compute_distance(homography, prior) < max_distance
    ]
    best, _ = _select_coarse_to_fine(level, [prior, *candidates])
    if best.score.is_significant and level.compute_distance(best.homography, prior) < max_distance:
        return Estimate(best, is_reliable=True)
    return None


def estimate_globally(level: AlignmentLevel, initial: Hypothesis) -> Estimate:
    """Refine `initial`, a near-nominal homography, and search unless the result is conclusive."""
    best = select_motion_model(level, initial, _NOMINAL_ITERATION_COUNT)
    is_reliable = best.score.is_significant
    distance = level.compute_distance(best.homography, level.nominal_homography)
    if is_reliable and distance < SAME_OPTIMUM_DISTANCE and best.score.gain > _CONCLUSIVE_GAIN:
        return Estimate(best, is_reliable)
    for quarter_turns in _QUARTER_TURN_GROUPS:
        searched, is_valid = estimate_by_search(level, quarter_turns)
        if (is_valid or not is_reliable) and searched.score.total_gain > best.score.total_gain:
            best, is_reliable = searched, is_valid
        if is_reliable or fit_flow(level, best.homography).is_improvement:
            break
        if fit_parallax(level, best.homography) is not None:
            break
    return Estimate(best, is_reliable)


def estimate_by_search(level: AlignmentLevel, quarter_turns: list[int]) -> Estimate:
    """Return the best homography with a rotation near `quarter_turns`."""
    candidates = search_similarity_transforms(level, quarter_turns, _SEARCH_CANDIDATE_COUNT)
    best, peak_ratio = _select_coarse_to_fine(level, candidates, _TRANSLATION_CANDIDATE_COUNT)
    return Estimate(best, _validate_hypothesis(level, best, peak_ratio))


def estimate_from_consensus(
    level: AlignmentLevel, current: Hypothesis, matches: BlockMatches
) -> Estimate | None:
    """Return the estimate that the displaced blocks agree on, if it clearly improves `current`."""
    candidate = fit_consensus_similarity(matches, current.homography)
    consensus, _ = _select_coarse_to_fine(level, [candidate])
    is_better = consensus.score.total_gain > _MIN_CONSENSUS_GAIN_RATIO * current.score.total_gain
    if is_better and _validate_hypothesis(level, consensus, peak_ratio=1):
        return Estimate(consensus, is_reliable=True)
    return None


def select_motion_model(
    level: AlignmentLevel, initial: Hypothesis, iteration_count: int = DEFAULT_ITERATION_COUNT
) -> Hypothesis:
    """Refine with increasingly general motion models, keeping each that clearly raises the gain."""
    best, homography = initial, initial.homography
    for model in (MotionModel.SIMILARITY, MotionModel.AFFINE, MotionModel.PROJECTIVE):
        homography = level.refine_homography(homography, model, iteration_count)
        score = level.compute_score(homography)
        penalty = _MODEL_COMPLEXITY_PENALTY / score.effective_sample_count
        if score.gain > _MODEL_GAIN_RATIO * best.score.gain + _MODEL_GAIN_MARGIN + penalty:
            best = Hypothesis(homography, score)
    return best


def _select_coarse_to_fine(
    level: AlignmentLevel, candidates: list[np.ndarray], translation_count: int = 0
) -> tuple[Hypothesis, float]:
    """Refine and prune `candidates` on a pyramid, and return the best with its peak ratio.

    The peak ratio is the total gain of the best over that of the next distinct optimum.
    `translation_count` other translations of the best are added after the coarsest level.
    """
    sample_limit = _PYRAMID_LIMIT_RATIO * level.shape[0] * level.shape[1]
    sample_count = THUMBNAIL_SAMPLES
    runner_up_ratio = 0.0
    while True:
        is_fine = sample_count > _MAX_SIMILARITY_SAMPLES
        model = MotionModel.AFFINE if is_fine else MotionModel.SIMILARITY
        best, alternatives = _rank_candidates(level.build_level(sample_count), candidates, model)
        candidates = [best.homography]
        for rank, alternative in enumerate(alternatives[:_MAX_ALTERNATIVE_COUNT]):
            ratio = alternative.score.total_gain / max(best.score.total_gain, 1e-9)
            if rank == 0:
                runner_up_ratio = ratio
            if ratio > _MIN_ALTERNATIVE_RATIO:
                candidates.append(alternative.homography)
        if translation_count > 0 and sample_count == THUMBNAIL_SAMPLES:
            next_level = level.build_level(_PYRAMID_SAMPLE_RATIO * sample_count)
            candidates += search_translations(next_level, best.homography, translation_count)
        sample_count *= _PYRAMID_SAMPLE_RATIO
        if sample_count >= sample_limit:
            break
    best = Hypothesis(best.homography, level.compute_score(best.homography))
    return select_motion_model(level, best), 1 / max(runner_up_ratio, 1e-9)


def _rank_candidates(
    level: AlignmentLevel, candidates: list[np.ndarray], model: MotionModel
) -> tuple[Hypothesis, list[Hypothesis]]:
    """Refine `candidates`; return the best, and those at other optima by decreasing total gain."""
    refined = [level.refine_homography(candidate, model) for candidate in candidates]
    hypotheses = [Hypothesis(homography, level.compute_score(homography)) for homography in refined]
    hypotheses.sort(key=lambda hypothesis: -hypothesis.score.total_gain)
    best = hypotheses[0]
    alternatives = [
        hypothesis
        for hypothesis in hypotheses
        if level.compute_distance(best.homography, hypothesis.homography) > SAME_OPTIMUM_DISTANCE
    ]
    return best, alternatives


def _validate_hypothesis(level: AlignmentLevel, hypothesis: Hypothesis, peak_ratio: float) -> bool:
    """Return whether the best of many hypotheses is unlikely to be a chance match.

    Multiple testing inflates its gain, especially in images with few edges. It must therefore pass
    a raised threshold, and have a decisive gain, a decisive `peak_ratio` or enough aligned blocks.
    """
    gain, threshold = hypothesis.score.gain, hypothesis.score.significance_threshold
    if gain < _SEARCH_THRESHOLD_FACTOR * threshold:
        return False
    if gain > _DECISIVE_GAIN_MARGIN + threshold or peak_ratio > _DECISIVE_PEAK_RATIO:
        return True
    distances = np.hypot(*match_blocks(level, hypothesis.homography).offset)
    return bool(np.sum(distances < DISPLACEMENT_THRESHOLD) >= _MIN_ALIGNED_BLOCK_COUNT)
