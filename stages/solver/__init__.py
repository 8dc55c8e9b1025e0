"""The solver of (D'WD + lam L) x = b, used by every graph method and by training.

D is the sensor's forward model, W the diagonal matrix of sample weights, and L the Laplacian of
the 4-connected pixel graph. A stands for the whole matrix, and ' for the transpose.
"""

from .strategy import Solution, Solver
from .system import System, build_adjacency, build_laplacian

__all__ = ["Solution", "Solver", "System", "build_adjacency", "build_laplacian"]
