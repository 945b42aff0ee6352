"""One small least-squares problem for each user or item."""

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.jit import inline_kernel, kernel
from fastmu2v.kernels.reductions import multiply_to_lanes, sum_lanes
from fastmu2v.kernels.simd import Table, Vector, load_vector, make_zero_vector, store_vector
from fastmu2v.kernels.sparse import CsrMatrix


@kernel
def solve_rows(
    problems: CsrMatrix,
    targets: NDArray[np.float32],
    vectors: Table,
    diagonal_table: Table,
    step_count: int,
    solutions: Table,
) -> None:
    """Solve (diag(diagonal) + Σ weight·v·v') x = Σ target·v for each row of `problems`.

    The sums run over the row's entries. Conjugate gradients start from zero, with the diagonal as
    the preconditioner. All tables must have the same width.

    Args:
        problems: An entry's column selects v from `vectors`.
        targets: Aligned with `problems.weights`.
        vectors: One row per column of `problems`.
        diagonal_table: One row: the diagonal, which must be positive, padding included.
        step_count: The maximum number of iterations.
        solutions: Output, one row per row of `problems`.
    """
    diagonal = load_vector(diagonal_table, 0)
    inverse = 1 / diagonal
    for row in range(len(solutions)):
        start, stop = problems.offsets[row], problems.offsets[row + 1]
        solution = residual = make_zero_vector(vectors)
        for entry in range(start, stop):
            residual += targets[entry] * load_vector(vectors, problems.columns[entry])
        direction = residual * inverse
        error = _compute_dot(residual, direction)
        tolerance = max(np.float32(1e-5) * error, np.float32(1e-25))
        for _ in range(step_count):
            if error <= tolerance:
                break
            product = diagonal * direction
            for entry in range(start, stop):
                vector = load_vector(vectors, problems.columns[entry])
                product += problems.weights[entry] * _compute_dot(vector, direction) * vector
            step_size = error / _compute_dot(direction, product)
            solution += step_size * direction
            residual -= step_size * product
            previous_error, error = error, _compute_dot(residual, residual * inverse)
            direction = residual * inverse + error / previous_error * direction
        store_vector(solutions, row, solution)


@inline_kernel
def _compute_dot(a: Vector, b: Vector) -> np.float32:
    return sum_lanes(multiply_to_lanes(a, b))  # type: ignore[no-any-return]
