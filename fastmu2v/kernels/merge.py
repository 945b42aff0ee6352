"""Merging the updates that threads or shards have made to their local copies of a row."""

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.jit import inline_kernel, kernel
from fastmu2v.kernels.reductions import multiply_to_lanes, sum_lanes
from fastmu2v.kernels.simd import Table, Vector, load_vector, store_vector


@inline_kernel
def merge_row_update(shared: Vector, base: Vector, local: Vector, writer_count: int) -> Vector:
    """Return `shared`, which other writers have moved from `base`, plus the update `local - base`.

    A frequently updated row converges between merges, so all its writers make the same update, and
    the sum would oscillate and diverge. So the projection onto the other writers' update is
    subtracted, much as in Adasum (Maleki et al., 2021). With few writers, keeping a fraction of it
    is stable and converges faster.
    """
    update, other_update = local - base, shared - base
    overlap = sum_lanes(multiply_to_lanes(update, other_update))
    if overlap > 0:
        repeated = overlap / max(overlap, sum_lanes(multiply_to_lanes(other_update, other_update)))
        update -= other_update * (repeated * np.float32(1 - 0.5 ** (writer_count - 1)))
    return shared + update


@kernel
def merge_rows(
    merged: Table,
    merged_rows: NDArray[np.int32],
    base: Table,
    base_rows: NDArray[np.int32],
    values: Table,
    writer_count: int,
) -> None:
    """Merge one writer's updates, `values - base[base_rows]`, into `merged[merged_rows]` in place.

    `merged_rows`, `base_rows` and `values` are aligned. All tables must have the same width.
    """
    for entry, row in enumerate(merged_rows):
        before, after = load_vector(base, base_rows[entry]), load_vector(values, entry)
        store_vector(
            merged, row, merge_row_update(load_vector(merged, row), before, after, writer_count)
        )


@kernel
def mark_changed_rows(
    table: Table, base: Table, rows: NDArray[np.int32], is_changed: NDArray[np.bool_]
) -> None:
    """Set `is_changed`, aligned with `rows`, to whether the tables differ there. NaN differs."""
    for index, row in enumerate(rows):
        update = load_vector(table, row) - load_vector(base, row)
        is_changed[index] = sum_lanes(multiply_to_lanes(update, update)) != 0
