"""A 2x2 pixel shuffle in Numba, because the operator is slow in onnxruntime."""

import numpy as np

from infrasharp.stages._utils.compiling import ONE, TWO, compile_kernel


def apply_pixel_shuffle(packed: np.ndarray) -> np.ndarray:
    """Rearrange (4 * plane, row, column) into (plane, 2 * row, 2 * column), as torch does."""
    plane_count, height, width = packed.shape
    # Allocated here because NumPy requests huge pages; Numba's arrays fault in page by page.
    out = np.empty((plane_count // 4, 2 * height, 2 * width), packed.dtype)
    _interleave_planes(packed, out)
    return out


@compile_kernel
def _interleave_planes(packed: np.ndarray, out: np.ndarray) -> None:
    """Fill each 2x2 cell of `out` from four consecutive planes of `packed`."""
    for plane in range(len(out)):
        for row in range(out.shape[1]):
            first_plane = 4 * plane + 2 * (row % 2)
            packed_row = row // 2
            for column in range(np.uint64(packed.shape[2])):
                out[plane, row, TWO * column] = packed[first_plane, packed_row, column]
                out[plane, row, TWO * column + ONE] = packed[first_plane + 1, packed_row, column]
