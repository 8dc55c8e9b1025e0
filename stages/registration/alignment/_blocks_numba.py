"""The kernel of two-dimensional block matching."""

import numpy as np

from infrasharp.stages._utils.compiling import compile_kernel

# Indices along the first axis of the kernel's output.
CROSS_PRODUCT, TARGET_ENERGY = 0, 1


@compile_kernel
def compute_cell_products(
    start: int, stop: int, template: np.ndarray, target: np.ndarray, cell_size: int, out: np.ndarray
) -> None:
    """Accumulate `template . target` and `target . target` over cells, for every displacement.

    `template` and the larger `target` are (2, row, column) vector fields. `out` must be zeroed and
    is (2, cell row, cell column, dy, dx); cell rows `start` to `stop` are processed.
    """
    search_size = out.shape[3]
    for row in range(start * cell_size, stop * cell_size):
        for column in range(out.shape[2] * cell_size):
            real, imaginary = template[0, row, column], template[1, row, column]
            for dy in range(search_size):
                target_real = target[0, row + dy, column : column + search_size]
                target_imaginary = target[1, row + dy, column : column + search_size]
                cross_product = out[CROSS_PRODUCT, row // cell_size, column // cell_size, dy]
                energy = out[TARGET_ENERGY, row // cell_size, column // cell_size, dy]
                for dx in range(search_size):
                    cross_product[dx] += real * target_real[dx] + imaginary * target_imaginary[dx]
                    energy[dx] += (
                        target_real[dx] * target_real[dx]
                        + target_imaginary[dx] * target_imaginary[dx]
                    )
