"""Iterative solvers for many small linear systems."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmu2v.data.ragged import Floats
from fastmu2v.kernels.als import solve_rows
from fastmu2v.kernels.simd import allocate_aligned, as_table
from fastmu2v.kernels.sparse import CsrMatrix
from fastmu2v.parallel import make_slices, run_in_threads

ALS_STEP_COUNT = 6  # of conjugate gradients; more do not change the ranking


def solve_least_squares(
    problems: CsrMatrix, targets: Floats, vectors: Floats, diagonal: Floats, thread_count: int = 1
) -> Floats:
    """Solve (diag(diagonal) + Σ weight·v·v') x = Σ target·v for each row of `problems`.

    The sums run over the row's entries. An entry's column selects v from `vectors`, and `targets`
    is aligned with the entries.
    """
    solutions = allocate_aligned(len(problems.offsets) - 1, vectors.shape[1])
    tables = as_table(vectors), as_table(np.asarray(diagonal, np.float32)[None])

    def solve_slice(_thread_index: int, rows: slice) -> None:
        batch = problems._replace(offsets=problems.offsets[rows.start : rows.stop + 1])
        solve_rows(batch, targets, *tables, ALS_STEP_COUNT, as_table(solutions[rows]))

    run_in_threads(make_slices(len(solutions), 512), solve_slice, thread_count)
    return solutions


def run_conjugate_gradients(
    multiply: Callable[[Floats], Floats],
    right_side: Floats,
    preconditioner: Floats,
    sum_by_system: Callable[[Floats], Any],
    step_count: int,
) -> Floats:
    """Solve many independent systems `multiply(x) = right_side` at once.

    `preconditioner` is the diagonal of the matrices. `sum_by_system` gives each entry the sum over
    the entries of its own system.
    """
    solution, residual = np.zeros_like(right_side), right_side.copy()
    direction = residual / preconditioner
    error = sum_by_system(residual * direction)
    tolerance = 1e-4 * error
    for _ in range(step_count):
        if not (is_active := error > tolerance).any():
            break
        product = multiply(direction)
        step_size = is_active * error / np.maximum(sum_by_system(direction * product), 1e-30)
        solution += step_size * direction
        residual -= step_size * product
        gradient = residual / preconditioner
        previous_error, error = error, sum_by_system(residual * gradient)
        direction = gradient + is_active * error / np.maximum(previous_error, 1e-30) * direction
    return solution
