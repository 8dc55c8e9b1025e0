"""Array operators and their Numba kernels."""
