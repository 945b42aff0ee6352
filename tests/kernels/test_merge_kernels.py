import numpy as np
import pytest

from fastmu2v.kernels.jit import kernel
from fastmu2v.kernels.merge import mark_changed_rows, merge_rows
from fastmu2v.kernels.sgd import WeightTables, merge_hot_rows
from fastmu2v.kernels.simd import LANES, as_table


def merge_row_reference(shared, base, local, writer_count):
    update, other_update = local - base, shared - base
    repeated = np.clip(update @ other_update / (other_update @ other_update + 1e-30), 0, 1)
    return shared + update - (1 - 2.0 ** (1 - writer_count)) * repeated * other_update


@kernel
def call_merge_hot_rows(weights, thread_index, row_count):
    merge_hot_rows(weights, thread_index, row_count)


@pytest.mark.parametrize("writer_count", [2, 3, 100])
def test_merge_rows_matches_reference(writer_count):
    rng = np.random.default_rng(writer_count)
    merged, base, values = rng.normal(size=(3, 40, 2 * LANES)).astype(np.float32)
    merged_rows, base_rows = rng.permuted(np.tile(np.arange(40, dtype=np.int32), (2, 1)), axis=1)
    # The first ten updates are multiples of the other writers' update.
    other_updates = (merged[merged_rows] - base[base_rows])[:10]
    values[:10] = base[base_rows[:10]] + np.linspace(-2, 3, 10)[:, None] * other_updates
    expected = merged.copy()
    for row, base_row, local in zip(merged_rows, base_rows, values, strict=True):
        expected[row] = merge_row_reference(merged[row], base[base_row], local, writer_count)
    merge_rows(
        as_table(merged), merged_rows, as_table(base), base_rows, as_table(values), writer_count
    )
    np.testing.assert_allclose(merged, expected, atol=1e-5)


@pytest.mark.parametrize("writer_count", [2, 4, 16, 1000])
def test_merge_rows_bounds_the_sum_of_identical_updates(writer_count):
    merged, base, rows = np.zeros((1, LANES), "f4"), np.zeros((1, LANES), "f4"), np.int32([0])
    for _ in range(writer_count):
        merge_rows(as_table(merged), rows, as_table(base), rows, as_table(base + 1), writer_count)
    assert (merged >= 1).all() and (merged <= 1.5).all()


def test_merge_hot_rows_updates_shared_rows_and_thread_copies():
    rng = np.random.default_rng(0)
    inputs, outputs = (rng.normal(size=(size, LANES)).astype(np.float32) for size in (11, 10))
    shared_rows, expected = np.int32([10, 8]), [inputs.copy(), outputs.copy()]
    for table_index, hot_row in [(0, 0), (0, 1), (1, 1)]:  # hot row 0 is a tag: no output row
        rows = [shared_rows[hot_row], 6 + hot_row, 2 + hot_row]
        expected[table_index][rows] = merge_row_reference(*expected[table_index][rows], 2)
    call_merge_hot_rows(WeightTables(as_table(inputs), as_table(outputs), shared_rows, 2), 1, 2)
    np.testing.assert_allclose(np.vstack([inputs, outputs]), np.vstack(expected), atol=1e-5)


def test_mark_changed_rows_detects_small_differences_and_nan():
    base = np.random.default_rng(0).normal(size=(5, 2 * LANES)).astype(np.float32)
    table, rows, is_changed = base.copy(), np.int32([4, 3, 1, 0]), np.empty(4, bool)
    table[[1, 2, 4], [31, 0, 7]] += [1e-6, 1, np.nan]
    mark_changed_rows(as_table(table), as_table(base), rows, is_changed)
    assert is_changed.tolist() == (table != base).any(axis=1)[rows].tolist() == [1, 0, 1, 0]
