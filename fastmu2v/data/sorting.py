"""Sort events by user or item, then by time, then by input order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_ROWS_PER_BLOCK = 2**12  # rows sorted by time at once; a row index and a time must fit in 63 bits
_EVENTS_PER_CHUNK = 2**20


class EventOrder(NamedTuple):
    """The events of row `r` are at the input indices `indices[offsets[r]:offsets[r + 1]]`."""

    offsets: NDArray[np.int64]
    indices: NDArray[np.int64]


def sort_events(
    row_indices: NDArray[np.int32], row_count: int, times: NDArray[np.int64] | None
) -> EventOrder:
    """Sort events stably by `row_indices`, which are below `row_count`, and then by `times`."""
    # NumPy sorts plain integers with SIMD, many times faster than a stable argsort.
    # So each event's index is packed into the low bits of its key.
    order = np.empty(len(row_indices), np.int64)
    for start in range(0, len(row_indices), _EVENTS_PER_CHUNK):
        chunk = row_indices[start : start + _EVENTS_PER_CHUNK].astype(np.int64)
        order[start : start + len(chunk)] = chunk << 32 | np.arange(start, start + len(chunk))
    order.sort()
    starts = np.searchsorted(order, np.arange(row_count, dtype=np.int64) << 32)
    offsets = np.append(starts, len(order))
    order &= 2**32 - 1
    if times is not None and (times[1:] < times[:-1]).any():
        for first_row in range(0, row_count, _ROWS_PER_BLOCK):
            bounds = offsets[first_row : first_row + _ROWS_PER_BLOCK + 1]
            block = order[bounds[0] : bounds[-1]]
            keys = np.repeat(np.arange(len(bounds) - 1) << 50, np.diff(bounds)) + times[block]
            block[:] = block[np.argsort(keys, kind="stable")]
    return EventOrder(offsets, order)
