"""Random square patterns for data augmentation: text, smooth noise, spots and shapes."""

import string
from functools import cache

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from infrasharp.stages.numerics.sensor import Sensor

# The text page that ink masks are cropped from. Sizes are in pixels; integer ranges are half-open.
_PAGE_SIZE = (1024, 2048)
_CHARACTERS = list(string.ascii_letters + string.digits + " " * 8)
_CHARACTERS_PER_LINE = 160
_FONT_SIZE_RANGE = (10, 60)
_FONT_SIZE_PER_STROKE_PIXEL = 25
_LINE_SPACING_RANGE = (1.1, 3)  # in font sizes
_POLYLINE_COUNT = 60
_POLYLINE_VERTEX_COUNT = 4
_POLYLINE_STEP_STD = 40
_POLYLINE_WIDTH_RANGE = (1, 6)
_QUARTER_TURN_CHOICES = (0, 0, 1, 2, 3)

_SPOT_COUNT_RANGE = (1, 6)
_SPOT_LOG_RADIUS_RANGE = (0.7, 2.7)  # natural logarithm of pixels
_SPOT_LOG_ASPECT_STD = 0.2
_ROUND_SPOT_PROBABILITY = 0.6
_SPOT_EDGE_WIDTH_RANGE = (0.3, 1.5)  # in pixels
_SPOT_LEVEL_RANGE = (0.4, 1)

_BLOB_PROBABILITY = 0.5
_BLOB_CELL_COUNT_RANGE = (3, 9)
_BLOB_THRESHOLD = 0.1
_MIN_BLOB_GRADIENT = 1e-6
_RECTANGLE_ANGLE_STD = 0.03  # in radians
_RECTANGLE_ROOT_HALF_SIDE_RANGE = (0.13, 0.8)  # square root of a fraction of the image side
_SHAPE_EDGE_WIDTH_RANGE = (1, 3)  # in pixels


def compute_coverage(signed_distance: np.ndarray) -> np.ndarray:
    """Convert a signed distance in edge widths, positive inside, to coverage from 0 to 1."""
    return (0.5 + signed_distance).clip(0, 1)


@cache
def _render_text_page() -> np.ndarray:
    """Render a fixed page of random text and polylines, as coverage from 0 to 1."""
    rng = np.random.default_rng(0)
    page = Image.new("L", _PAGE_SIZE)
    drawing = ImageDraw.Draw(page)
    top = 0
    while top < page.height:
        font_size = int(rng.integers(*_FONT_SIZE_RANGE))
        text = "".join(rng.choice(_CHARACTERS, _CHARACTERS_PER_LINE))
        stroke_width = int(rng.integers(1 + font_size // _FONT_SIZE_PER_STROKE_PIXEL))
        font = ImageFont.load_default(font_size)
        drawing.text((0, top), text, 255, font, stroke_width=stroke_width)
        top += int(font_size * rng.uniform(*_LINE_SPACING_RANGE))
    for _ in range(_POLYLINE_COUNT):
        origin = rng.uniform(0, page.size)
        steps = rng.normal(0, _POLYLINE_STEP_STD, (_POLYLINE_VERTEX_COUNT, 2))
        vertices = origin + steps.cumsum(axis=0)
        drawing.line(vertices.ravel().tolist(), 255, int(rng.integers(*_POLYLINE_WIDTH_RANGE)))
    return np.asarray(page, np.float32) / 255


def draw_ink_mask(rng: Generator, size: int) -> np.ndarray:
    """Return a random (size, size) crop of printed text, as coverage from 0 to 1."""
    page = np.rot90(_render_text_page(), int(rng.choice(_QUARTER_TURN_CHOICES)))
    top = rng.integers(page.shape[0] - size)
    left = rng.integers(page.shape[1] - size)
    return page[top : top + size, left : left + size]


def generate_smooth_noise(rng: Generator, size: int, cell_count: int) -> np.ndarray:
    """Return (size, size) noise, interpolated from `cell_count` standard normal values per side."""
    values = rng.standard_normal((cell_count, cell_count), np.float32)
    return Sensor((size, size), (cell_count, cell_count)).spline(values)


def draw_spots(rng: Generator, size: int) -> np.ndarray:
    """Return a (size, size) image of a few small uniform spots on a background of 0."""
    rows, columns = np.ogrid[:size, :size]
    image = np.zeros((size, size), np.float32)
    for _ in range(rng.integers(*_SPOT_COUNT_RANGE)):
        centre_row, centre_column = rng.uniform(0, size, 2)
        radius = np.exp(rng.uniform(*_SPOT_LOG_RADIUS_RANGE))
        aspect_ratio = np.exp(rng.normal(0, _SPOT_LOG_ASPECT_STD))
        row_distance = np.abs(rows - centre_row)
        column_distance = np.abs(columns - centre_column) * aspect_ratio
        if rng.random() < _ROUND_SPOT_PROBABILITY:
            distance = np.hypot(row_distance, column_distance)
        else:
            distance = np.maximum(row_distance, column_distance)
        coverage = compute_coverage((radius - distance) / rng.uniform(*_SPOT_EDGE_WIDTH_RANGE))
        image += coverage * (rng.uniform(*_SPOT_LEVEL_RANGE) - image)
    return image


def draw_shape_mask(rng: Generator, size: int) -> np.ndarray:
    """Return an antialiased (size, size) mask of random blobs or of one rectangle."""
    if rng.random() < _BLOB_PROBABILITY:
        signed_distance = _sample_blob_distance(rng, size)
    else:
        signed_distance = _sample_rectangle_distance(rng, size)
    edge_width = rng.uniform(*_SHAPE_EDGE_WIDTH_RANGE)
    return compute_coverage(signed_distance / edge_width).astype(np.float32)


def _sample_blob_distance(rng: Generator, size: int) -> np.ndarray:
    """Return the approximate signed distance in pixels to a level set of smooth noise."""
    cell_count = int(rng.integers(*_BLOB_CELL_COUNT_RANGE))
    field = generate_smooth_noise(rng, size, cell_count) - _BLOB_THRESHOLD
    return field / (np.hypot(*np.gradient(field)) + _MIN_BLOB_GRADIENT)


def _sample_rectangle_distance(rng: Generator, size: int) -> np.ndarray:
    """Return the signed distance in pixels to a rectangle that is often nearly axis-aligned."""
    rows, columns = np.ogrid[:size, :size]
    angle = rng.choice([0, rng.uniform(0, np.pi)]) + rng.normal(0, _RECTANGLE_ANGLE_STD)
    centre_row, centre_column = rng.uniform(0, size, 2)
    half_height, half_width = size * rng.uniform(*_RECTANGLE_ROOT_HALF_SIDE_RANGE, 2) ** 2
    y, x = rows - centre_row, columns - centre_column
    rotated_y = y * np.cos(angle) + x * np.sin(angle)
    rotated_x = x * np.cos(angle) - y * np.sin(angle)
    return np.minimum(half_height - np.abs(rotated_y), half_width - np.abs(rotated_x))
