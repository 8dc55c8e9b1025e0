"""The layout of per-edge arrays on the 4-connected pixel grid.

Such an array has shape (2, row, column). Element [RIGHT, i, j] belongs to the edge from pixel
(i, j) to (i, j + 1), and [DOWN, i, j] to the edge to (i + 1, j). Edges that would leave the image
are stored as zero.
"""

import numpy as np

RIGHT = 0
DOWN = 1


def zero_boundary_edges(edges: np.ndarray) -> None:
    """Set the edges that would leave the image to zero, in place."""
    edges[RIGHT, :, -1] = 0
    edges[DOWN, -1] = 0
