"""Sparse matrices and vectors inside kernels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.jit import inline_kernel


class CsrMatrix(NamedTuple):
    """Row `r` has the entries `offsets[r]` to `offsets[r + 1]` of `columns` and `weights`."""

    offsets: NDArray[np.int64]
    columns: NDArray[np.int32]
    weights: NDArray[np.float32]


class SparseAccumulator(NamedTuple):
    """Sums for a few of many rows. It lists the active rows, so clearing takes time in those only.

    The caller tracks `size`, the number of active rows.
    """

    sums: NDArray[np.float32]
    is_active: NDArray[np.bool_]
    rows: NDArray[np.int32]  # the first `size` entries are the active rows


def allocate_accumulator(row_count: int) -> SparseAccumulator:
    """Return a clear accumulator for the rows 0 to `row_count` - 1."""
    rows = np.empty(row_count + 1, np.int32)  # `accumulate_value` writes one entry past `size`
    return SparseAccumulator(np.zeros(row_count, np.float32), np.zeros(row_count, bool), rows)


@inline_kernel
def accumulate_row(
    matrix: CsrMatrix, row: int, weight: float, accumulator: SparseAccumulator, size: int
) -> int:
    """Add `weight` times one `row` of `matrix` to `accumulator`, and return its new `size`."""
    if weight != 0:
        for entry in range(np.uint64(matrix.offsets[row]), np.uint64(matrix.offsets[row + 1])):
            size = accumulate_value(
                accumulator, size, matrix.columns[entry], weight * matrix.weights[entry]
            )
    return size


@inline_kernel
def accumulate_value(accumulator: SparseAccumulator, size: int, row: int, value: float) -> int:
    """Add `value` to the sum of `row`, and return the new `size` of `accumulator`."""
    accumulator.sums[np.uint32(row)] += value
    accumulator.rows[np.uint64(size)] = row
    size += not accumulator.is_active[np.uint32(row)]
    accumulator.is_active[np.uint32(row)] = True
    return size


@inline_kernel
def clear_accumulator(accumulator: SparseAccumulator, size: int) -> None:
    """Reset the `size` active rows of `accumulator`, in place."""
    for row in accumulator.rows[:size]:
        accumulator.sums[np.uint32(row)] = 0
        accumulator.is_active[np.uint32(row)] = False
