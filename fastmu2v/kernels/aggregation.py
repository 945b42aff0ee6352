"""Sums over ragged arrays."""

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.jit import kernel


@kernel
def aggregate_repeats(
    offsets: NDArray[np.int64],
    items: NDArray[np.int32],
    liked: NDArray[np.bool_],
    weights: NDArray[np.float32],
    latest_wins: bool,
    pair_ends: NDArray[np.int64],
    pair_offsets: NDArray[np.int64],
    pair_items: NDArray[np.int32],
    pair_weights: NDArray[np.float32],
) -> None:
    """Write each user's distinct items, in order of first occurrence, and their like weights.

    Args:
        offsets: Shape (users + 1,), into `items`, `liked` and `weights`.
        items: Shape (events,).
        liked: Shape (events,).
        weights: Shape (events,), or empty if every weight is 1.
        latest_wins: Whether an event replaces the earlier ones of its pair. If not, likes add up.
        pair_ends: Work buffer of zeros, one per item. Holds 1 + the index of its latest pair.
        pair_offsets: Output of shape (users + 1,). Its first entry must be 0.
        pair_items: Output of shape (events,), valid up to `pair_offsets[-1]`.
        pair_weights: Output, aligned with `pair_items`.
    """
    pair_count = 0
    for user in range(len(offsets) - 1):
        for event in range(offsets[user], offsets[user + 1]):
            item = items[event]
            if pair_ends[item] <= pair_offsets[user]:
                pair_ends[item] = pair_count + 1
                pair_items[pair_count] = item
                pair_weights[pair_count] = 0
                pair_count += 1
            if latest_wins:
                pair_weights[pair_ends[item] - 1] = 0
            if liked[event]:
                pair_weights[pair_ends[item] - 1] += weights[event] if len(weights) else 1
        pair_offsets[user + 1] = pair_count


@kernel
def sum_table_rows(
    offsets: NDArray[np.int64],
    values: NDArray[np.int32],
    table: NDArray[np.float32],
    sums: NDArray[np.float32],
) -> None:
    """Add to each row of `sums`, in place, the rows of `table` that its `values` select.

    Args:
        offsets: Shape (rows + 1,), into `values`.
        values: Row indices of `table`.
        table: Shape (table rows, columns).
        sums: Shape (rows, columns).
    """
    for row in range(len(sums)):
        for entry in range(offsets[row], offsets[row + 1]):
            for column in range(table.shape[1]):
                sums[row, column] += table[values[entry], column]
