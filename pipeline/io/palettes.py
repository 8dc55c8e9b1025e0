"""Recovery of the intensity levels of a false-colour image from its palette."""

import numpy as np

from infrasharp.stages.errors import InputError

_PALETTE_SIZE = 256
_MIN_DISTINCT_COLOURS = 16
# A colour that a palette repeats may span at most this many levels.
_MAX_REPEAT_SPAN_LEVELS = 4
# All palettes that match an image must agree to within this many levels.
_MAX_DISAGREEMENT_LEVELS = 1


def invert_palette(rgb: np.ndarray) -> tuple[np.ndarray, str]:
    """Return each pixel's level (0 to 255) and the name of the matching Matplotlib colormap.

    Raises InputError unless every colour matches exactly and the levels are unambiguous.
    """
    valid = np.isfinite(rgb).all(axis=2)
    colours, colour_indices = np.unique(_pack_rgb(rgb[valid]), return_inverse=True)
    matches = _match_palettes(colours)
    if not matches or np.ptp(list(matches.values()), axis=0).max() > _MAX_DISAGREEMENT_LEVELS:
        raise InputError(
            "the infrared image is a colour image in no known palette, not a measurement; export "
            "the radiometric file, 16-bit TIFF or CSV instead, and pass the infrared first"
        )
    name, colour_levels = next(iter(matches.items()))
    levels = np.full(valid.shape, np.nan, np.float32)
    levels[valid] = colour_levels[colour_indices]
    return levels, name


def _pack_rgb(rgb: np.ndarray) -> np.ndarray:
    """Pack 8-bit RGB triples into 24-bit integers."""
    return rgb.astype(int) @ [1 << 16, 1 << 8, 1]


def _match_palettes(colours: np.ndarray) -> dict[str, np.ndarray]:
    """Map the name of each colormap that contains all packed `colours` to their levels."""
    from matplotlib import colormaps

    if not _MIN_DISTINCT_COLOURS <= len(colours) <= _PALETTE_SIZE:
        return {}
    matches = {}
    for name, colormap in colormaps.items():
        if name.endswith("_r") or colormap.N != _PALETTE_SIZE:
            continue
        unquantised = 255 * colormap(np.arange(_PALETTE_SIZE))[:, :3]
        for quantise in (np.floor, np.rint):  # Matplotlib truncates; OpenCV rounds
            is_equal = colours[:, None] == _pack_rgb(quantise(unquantised))
            first_level = is_equal.argmax(axis=1)
            last_level = _PALETTE_SIZE - 1 - is_equal[:, ::-1].argmax(axis=1)
            repeat_span = (last_level - first_level).max()
            if is_equal.any(axis=1).all() and repeat_span <= _MAX_REPEAT_SPAN_LEVELS:
                matches[name] = (first_level + last_level) / 2
    return matches
