"""Separable linear operators on images, stored as one banded matrix per axis.

The sensor model, its adjoint, every interpolator and every smoothing filter has this form.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from infrasharp.stages._utils.threads import parallelise_rows

from ._banded_numba import filter_horizontally, multiply_horizontally, multiply_vertically

# A continuous filter kernel: maps offsets in input pixels to unnormalised weights.
ImpulseResponse = Callable[[np.ndarray], np.ndarray]

# Normalised taps of this magnitude or less are dropped, which narrows the band.
_NEGLIGIBLE_TAP = 1e-9
_GAUSSIAN_TRUNCATION_SIGMAS = 2.5


class Banded(NamedTuple):
    """A matrix with `input_count` columns whose row i holds `taps[i]` from column `first[i]` on."""

    first: np.ndarray
    taps: np.ndarray
    input_count: int

    @property
    def output_count(self) -> int:
        """The number of rows."""
        return len(self.first)

    @property
    def tap_count(self) -> int:
        """The number of stored entries per row."""
        return self.taps.shape[1]

    def restrict_outputs(self, outputs: slice, margin: int = 0) -> tuple[Banded, slice]:
        """Return the submatrix of rows `outputs`, and its input range widened by `margin`."""
        first = self.first[outputs]
        start = max(int(first.min()) - margin, 0)
        stop = min(int(first.max()) + self.tap_count + margin, self.input_count)
        return Banded(first - start, self.taps[outputs], stop - start), slice(start, stop)

    def restrict_inputs(self, inputs: slice) -> tuple[Banded, np.ndarray]:
        """Return the submatrix of the rows whose band lies within `inputs`, and their indices."""
        first = self.first - inputs.start
        input_count = inputs.stop - inputs.start
        rows = np.flatnonzero((first >= 0) & (first + self.tap_count <= input_count))
        return Banded(first[rows], self.taps[rows], input_count), rows

    def to_sparse(self) -> sparse.csr_array:
        """Return the matrix in CSR format, without explicit zeros."""
        columns = self._compute_column_indices().ravel().astype(np.int32)
        row_pointers = np.arange(self.output_count + 1, dtype=np.int32) * self.tap_count
        matrix = sparse.csr_array(
            (self.taps.flatten(), columns, row_pointers), (self.output_count, self.input_count)
        )
        matrix.eliminate_zeros()
        return matrix

    def to_dense(self) -> np.ndarray:
        """Return the matrix as an (output, input) array."""
        matrix = np.zeros((self.output_count, self.input_count), self.taps.dtype)
        np.put_along_axis(matrix, self._compute_column_indices(), self.taps, axis=1)
        return matrix

    def transpose(self) -> Banded:
        """Return the transposed matrix."""
        rows, tap_indices = np.nonzero(self.taps)
        columns = self.first[rows] + tap_indices
        values = self.taps[rows, tap_indices]
        return _assemble_matrix(columns, rows, values, (self.input_count, self.output_count))

    def _compute_column_indices(self) -> np.ndarray:
        """Return the column index of each element of `taps`."""
        return self.first[:, None] + np.arange(self.tap_count)


def _assemble_matrix(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> Banded:
    """Build a banded matrix from coordinate-format entries, summing duplicates."""
    output_count, input_count = shape
    first = np.full(output_count, input_count - 1)
    np.minimum.at(first, rows, columns)
    tap_count = int((columns - first[rows]).max(initial=0)) + 1
    first = np.minimum(first, input_count - tap_count)
    flat_indices = rows * tap_count + columns - first[rows]
    taps = np.bincount(flat_indices, values, minlength=output_count * tap_count)
    return Banded(first, taps.reshape(output_count, tap_count).astype(np.float32), input_count)


def build_sampling_matrix(
    centres: np.ndarray, response: ImpulseResponse, radius: float, input_count: int
) -> Banded:
    """Build the matrix whose output i is a weighted mean of the inputs around `centres[i]`.

    The weights are `response(input_index - centre)` at offsets below `radius`, normalised to sum
    to 1. Indices outside the input are clamped, which replicates the border.
    """
    columns = np.floor(centres - radius).astype(int)[:, None] + np.arange(1, int(2 * radius) + 2)
    offsets = columns - centres[:, None]
    values = np.where(np.abs(offsets) < radius, response(offsets), 0)
    values /= values.sum(axis=1, keepdims=True)
    rows, tap_indices = np.nonzero(np.abs(values) > _NEGLIGIBLE_TAP)
    columns = columns[rows, tap_indices].clip(0, input_count - 1)
    return _assemble_matrix(rows, columns, values[rows, tap_indices], (len(centres), input_count))


class Separable(NamedTuple):
    """The operator `rows @ image @ columns.T` on the last two axes of an array."""

    rows: Banded
    columns: Banded

    def __call__(self, image: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Apply the operator, in float64 for float64 input and otherwise in float32.

        `out`, if given, must be C-contiguous.
        """
        input_height, input_width = self.rows.input_count, self.columns.input_count
        if image.shape[-2:] != (input_height, input_width):
            raise ValueError(
                f"image has shape {image.shape}; "
                f"this operator needs shape (..., {input_height}, {input_width})"
            )
        dtype = np.float64 if image.dtype == np.float64 else np.float32
        stack = np.ascontiguousarray(image).reshape(-1, input_height, input_width)
        height, width = self.rows.output_count, self.columns.output_count
        if out is None:
            out = np.empty((*image.shape[:-2], height, width), dtype)
        out_stack = out.reshape(len(stack), height, width)
        # The horizontal pass is the slower one, so it runs on the array with fewer rows.
        if height < input_height:
            intermediate = np.empty((len(stack), height, input_width), dtype)
            _apply_vertical_pass(self.rows, stack, intermediate)
            _apply_horizontal_pass(self.columns, intermediate, out_stack)
        else:
            intermediate = np.empty((len(stack), input_height, width), dtype)
            _apply_horizontal_pass(self.columns, stack, intermediate)
            _apply_vertical_pass(self.rows, intermediate, out_stack)
        return out

    def apply_window(self, image: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
        """Return `self(image)[..., rows, columns]` without computing the other outputs."""
        row_matrix, input_rows = self.rows.restrict_outputs(rows)
        column_matrix, input_columns = self.columns.restrict_outputs(columns)
        return Separable(row_matrix, column_matrix)(image[..., input_rows, input_columns])

    def transpose(self) -> Separable:
        """Return the adjoint operator."""
        return Separable(self.rows.transpose(), self.columns.transpose())

    def to_sparse(self) -> sparse.csr_array:
        """Return the matrix that acts on images flattened in row-major order."""
        return sparse.kron(self.rows.to_sparse(), self.columns.to_sparse(), format="csr")


def _apply_vertical_pass(matrix: Banded, stack: np.ndarray, out: np.ndarray) -> None:
    """Write `matrix @ plane` to `out` for each plane of `stack`."""
    pixel_count = max(stack.size, out.size)
    parallelise_rows(
        multiply_vertically, out.shape[1], pixel_count, matrix.first, matrix.taps, stack, out
    )


def _apply_horizontal_pass(matrix: Banded, stack: np.ndarray, out: np.ndarray) -> None:
    """Write `plane @ matrix.T` to `out` for each plane of `stack`."""
    source = stack.reshape(-1, stack.shape[2])
    target = out.reshape(-1, out.shape[2])
    pixel_count = max(stack.size, out.size)
    operands = matrix.first, matrix.taps, source, target
    # The band of a convolution follows the diagonal, except within half a band of the borders.
    left = min(matrix.tap_count // 2, matrix.output_count - 1)
    right = matrix.output_count - left
    if left < right and stack.shape == out.shape and (np.diff(matrix.first[left:right]) == 1).all():
        parallelise_rows(filter_horizontally, len(target), pixel_count, left, right, *operands)
    else:
        parallelise_rows(multiply_horizontally, len(target), pixel_count, *operands)


@lru_cache(256)
def _build_gaussian_matrix(size: int, sigma: float) -> Banded:
    """Build a Gaussian filter for an axis of length `size`."""
    radius = _GAUSSIAN_TRUNCATION_SIGMAS * sigma + 0.5
    return build_sampling_matrix(
        np.arange(size), lambda offset: np.exp(-0.5 * (offset / sigma) ** 2), radius, size
    )


def smooth_gaussian(image: np.ndarray, sigma: float) -> np.ndarray:
    """Blur the last two axes with a Gaussian whose standard deviation is `sigma` pixels."""
    height, width = image.shape[-2:]
    blur = Separable(_build_gaussian_matrix(height, sigma), _build_gaussian_matrix(width, sigma))
    return blur(image)


def _build_box_matrix(size: int, cell_count: float) -> Banded:
    """Build a box filter of fractional width `size / cell_count` for an axis of length `size`."""
    radius = size / cell_count / 2 + 0.5
    return build_sampling_matrix(
        np.arange(size), lambda offset: np.minimum(radius - np.abs(offset), 1), radius, size
    )


def compute_box_means(planes: np.ndarray, coarse: tuple[float, float]) -> np.ndarray:
    """Box-filter the last two axes; the box is one cell of a grid of shape `coarse`."""
    height, width = planes.shape[-2:]
    coarse_height, coarse_width = coarse
    box = Separable(
        _build_box_matrix(height, coarse_height), _build_box_matrix(width, coarse_width)
    )
    return box(planes)
