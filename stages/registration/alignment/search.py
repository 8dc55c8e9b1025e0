"""Exhaustive search over scale, rotation and translation, by FFT correlation of thumbnails."""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from infrasharp.stages._utils.threads import map_in_threads
from infrasharp.stages.geometry.rig import compute_resize_homography
from infrasharp.stages.numerics.resample import sample_bilinear
from infrasharp.stages.numerics.sensor import downsample_area
from infrasharp.stages.registration.frames import limit_shape

from .homography import transform_points
from .level import AlignmentLevel
from .orientation import compute_orientation_field

THUMBNAIL_SAMPLES = 2600
# Homographies that are closer than this, in level pixels, belong to the same optimum.
SAME_OPTIMUM_DISTANCE = 2

_MAX_GUIDE_PIXELS = 40 * THUMBNAIL_SAMPLES
_MIN_GUIDE_LENGTH = 3  # thumbnail pixels
# The search grid: the guide's field of view over the infrared's, and rotations about each quarter
# turn.
_FIELD_OF_VIEW_RATIOS = np.exp(np.arange(np.log(0.5), np.log(3.6), 0.055))
_ROLL_ANGLES = np.radians(np.arange(-14, 15, 3.5))
# The side of the square canvas of a rotated template, over the infrared thumbnail's longer side.
_CANVAS_RATIO = 1.1
_MIN_OVERLAP_FRACTION = 0.35
# Added to the variance of the correlation, as a fraction of its maximum over all translations.
_VARIANCE_FLOOR = 0.05
# In a periodic texture the highest peak may be the wrong one.
_PEAKS_PER_TEMPLATE = 2
_PEAK_RADIUS = 2  # level pixels


class _Template(NamedTuple):
    """The infrared orientation field rotated on a square canvas, and the map back to the level."""

    field: np.ndarray
    canvas_to_level: np.ndarray


class _Peak(NamedTuple):
    """A maximum of the standardised correlation."""

    z_score: float
    homography: np.ndarray


def search_similarity_transforms(
    level: AlignmentLevel, quarter_turns: list[int], max_count: int
) -> list[np.ndarray]:
    """Return the best distinct similarity transforms with a rotation near `quarter_turns`."""
    level = level.build_level(THUMBNAIL_SAMPLES)
    field = level.compute_infrared_orientation()
    templates = [
        _rotate_field(field, turn_count * np.pi / 2 + angle)
        for turn_count in quarter_turns
        for angle in _ROLL_ANGLES
    ]
    guide = level.frames.guide
    guide = downsample_area(guide, limit_shape(guide.shape[1:], _MAX_GUIDE_PIXELS))
    peaks_per_scale = map_in_threads(
        lambda ratio: _find_peaks_at_scale(level, guide, templates, ratio), _FIELD_OF_VIEW_RATIOS
    )
    peaks = [peak for scale_peaks in peaks_per_scale for peak in scale_peaks]

    selected: list[np.ndarray] = []
    for peak in sorted(peaks, key=lambda peak: -peak.z_score):
        distances = (level.compute_distance(peak.homography, other) for other in selected)
        if all(distance > SAME_OPTIMUM_DISTANCE for distance in distances):
            selected.append(peak.homography)
        if len(selected) == max_count:
            break
    return selected


def _find_peaks_at_scale(
    level: AlignmentLevel, guide: np.ndarray, templates: list[_Template], field_of_view_ratio: float
) -> list[_Peak]:
    """Correlate each template with `guide` at one scale, and return the highest peaks of each."""
    aspect_ratio = level.guide_size[1] / level.guide_size[0]
    width = field_of_view_ratio * np.sqrt(level.frames.infrared.size / aspect_ratio)
    shape = (
        max(round(width * aspect_ratio), _MIN_GUIDE_LENGTH),
        max(round(width), _MIN_GUIDE_LENGTH),
    )
    target = compute_orientation_field(downsample_area(guide, shape), np.ones(shape, np.float32))
    guide_to_target = compute_resize_homography(level.guide_size, shape[::-1])

    canvas_size = len(templates[0].field)
    fft_shape = [fft.next_fast_len(length + 2 * canvas_size // 3) for length in shape]
    spectrum = fft.fft2(target, fft_shape)
    energy_spectrum = fft.rfft2(np.abs(target) ** 2, fft_shape)
    row_lags, row_overlap = _compute_lags(fft_shape[0], shape[0], level.shape[0], canvas_size)
    column_lags, column_overlap = _compute_lags(fft_shape[1], shape[1], level.shape[1], canvas_size)
    has_overlap = np.outer(row_overlap, column_overlap) > _MIN_OVERLAP_FRACTION

    peaks = []
    for field, canvas_to_level in templates:
        correlation = fft.ifft2(spectrum * fft.fft2(field, fft_shape).conj()).real
        template_energy_spectrum = fft.rfft2(np.abs(field) ** 2, fft_shape)
        variance = fft.irfft2(energy_spectrum * template_energy_spectrum.conj(), fft_shape)
        std = np.sqrt(np.maximum(variance, 0) + _VARIANCE_FLOOR * variance.max() + 1e-9)
        z_scores = has_overlap * correlation / std
        for _ in range(_PEAKS_PER_TEMPLATE):
            z_score, row, column = _pop_maximum(z_scores)
            target_to_canvas = [[1, 0, -column_lags[column]], [0, 1, -row_lags[row]], [0, 0, 1]]
            guide_to_level = canvas_to_level @ target_to_canvas @ guide_to_target
            peaks.append(_Peak(z_score, np.linalg.solve(level.binning, guide_to_level)))
    return peaks


def _compute_lags(
    fft_length: int, target_length: int, infrared_length: int, canvas_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the canvas offset and the overlap fraction at each index of a cyclic correlation."""
    negative_count = (canvas_size + fft_length - target_length) // 2
    lags = (np.arange(fft_length) + negative_count) % fft_length - negative_count
    start = np.maximum(lags + (canvas_size - infrared_length) / 2, 0)
    stop = np.minimum(lags + (canvas_size + infrared_length) / 2, target_length)
    return lags, (stop - start).clip(0) / min(infrared_length, target_length)


def _pop_maximum(scores: np.ndarray) -> tuple[float, np.intp, np.intp]:
    """Return the maximum with its row and column, and zero its cyclic neighbourhood in place."""
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    maximum = float(scores[row, column])
    window = np.arange(-_PEAK_RADIUS, _PEAK_RADIUS + 1)
    scores[np.ix_((window + row) % scores.shape[0], (window + column) % scores.shape[1])] = 0
    return maximum, row, column


def _rotate_field(field: np.ndarray, angle: float) -> _Template:
    """Rotate an orientation field by `angle` radians about its centre."""
    canvas_size = round(_CANVAS_RATIO * max(field.shape))
    cos, sin = np.cos(angle), np.sin(angle)
    canvas_to_level = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    field_centre = (np.array(field.shape[::-1]) - 1) / 2
    rotated_canvas_centre = canvas_to_level[:2, :2].sum(axis=1) * (canvas_size - 1) / 2
    canvas_to_level[:2, 2] = field_centre - rotated_canvas_centre

    rows, columns = np.indices((canvas_size, canvas_size))
    x, y = transform_points(canvas_to_level, columns, rows)
    padded = np.pad([field.real, field.imag], ((0, 0), (1, 1), (1, 1)))
    real, imaginary = sample_bilinear(padded, x + 1, y + 1)
    # The field's phase is twice the gradient's angle.
    rotated = (real + 1j * imaginary) * np.exp(-2j * angle)
    return _Template(rotated.astype(np.complex64), canvas_to_level)


def search_translations(
    level: AlignmentLevel, homography: np.ndarray, max_count: int
) -> list[np.ndarray]:
    """Return the best other translations of `homography`, which the search grid may have missed."""
    radius = max(level.shape) // 2
    target = level.compute_guide_orientation(homography, radius)
    field = level.compute_infrared_orientation()
    correlation = fft.ifft2(fft.fft2(target) * fft.fft2(field, target.shape).conj()).real
    correlation = correlation[: 2 * radius + 1, : 2 * radius + 1]
    peaks = np.argwhere(correlation == ndimage.maximum_filter(correlation, 2 * _PEAK_RADIUS + 1))
    shifts = peaks[np.argsort(-correlation[*peaks.T])] - radius  # (dy, dx), best first
    shifts = shifts[np.abs(shifts).max(axis=1) > SAME_OPTIMUM_DISTANCE]
    return [level.update_homography(homography, shift[::-1]) for shift in shifts[:max_count]]
