from itertools import pairwise, starmap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmu2v.data.ragged import Ragged
from fastmu2v.kernels.als import solve_rows
from fastmu2v.kernels.simd import allocate_aligned, as_table
from fastmu2v.kernels.sparse import CsrMatrix


def make_problems(seed, lengths, dim):
    rng = np.random.default_rng(seed)
    vectors = allocate_aligned(30, dim)
    vectors[:, :dim] = rng.normal(size=(30, dim)) / dim**0.5
    columns = Ragged.from_lists(rng.integers(30, size=length) for length in lengths)
    weights, targets = rng.uniform([[0], [-2]], 2, (2, len(columns.values))).astype(np.float32)
    diagonal = rng.uniform(1, 4, vectors.shape[1]).astype(np.float32)
    return CsrMatrix(columns.offsets, columns.values, weights), targets, vectors, diagonal


def solve_with_kernel(problems, targets, vectors, diagonal, step_count):
    solutions = allocate_aligned(len(problems.offsets) - 1, vectors.shape[1])
    solutions[:] = np.nan
    tables = as_table(vectors), as_table(diagonal[None])
    solve_rows(problems, targets, *tables, step_count, as_table(solutions))
    return solutions


def solve_rows_reference(problems, targets, vectors, diagonal):
    for entries in starmap(slice, pairwise(problems.offsets)):
        rows = vectors[problems.columns[entries]].astype(float)
        matrix = np.diag(diagonal) + rows.T * problems.weights[entries] @ rows
        yield np.linalg.solve(matrix, targets[entries] @ rows)


@pytest.mark.parametrize("dim", [1, 16, 100])
@given(seed=st.integers(0, 2**32), lengths=st.lists(st.integers(0, 40), min_size=1, max_size=5))
def test_solve_rows_matches_numpy(dim, seed, lengths):
    arguments = make_problems(seed, lengths, dim)
    actual = solve_with_kernel(*arguments, step_count=50)
    expected = np.array(list(solve_rows_reference(*arguments)))
    errors, norms = np.linalg.norm([actual - expected, expected], axis=2)
    assert (errors <= 0.02 * norms + 1e-6).all()
    assert not actual[:, dim:].any()


def test_solve_rows_reduces_error_with_each_step():
    arguments = make_problems(0, [40], 16)
    (expected,) = solve_rows_reference(*arguments)
    errors = [np.linalg.norm(solve_with_kernel(*arguments, count) - expected) for count in range(5)]
    assert (np.diff(errors) < 0).all()


def test_solve_rows_returns_zeros_for_zero_vectors():
    problems, targets, vectors, diagonal = make_problems(0, [3], 16)
    assert not solve_with_kernel(problems, targets, 0 * vectors, diagonal, 6).any()
