"""Each thread has a copy of the most frequently updated (hot) rows, to avoid cache contention."""

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.ragged import Floats

MERGE_PERIODS = 2 ** np.arange(6)  # a row is merged after one of these numbers of chunks
# The bounds on the number of updates by one thread after which a row is merged.
MIN_UPDATES_PER_MERGE, MAX_UPDATES_PER_MERGE = 32, 512
# Per longest period. A merge costs about as much as this many contended writes.
MIN_HOT_ROW_UPDATES = 6
MAX_ROW_COPIES = 32_768  # hot rows times threads


class HotRows:
    """Selects the hot rows and schedules their merges.

    Args:
        update_counts: Shape (2, rows): how often one chunk updates each input and output row.
        thread_count: With one thread, no row is hot.
        chunks_per_thread: In one epoch.

    Attributes:
        rows: The hot rows, most frequently updated first.
    """

    def __init__(self, update_counts: Floats, thread_count: int, chunks_per_thread: int) -> None:
        frequencies = update_counts.max(axis=0)
        is_hot = (frequencies * MERGE_PERIODS[-1] >= MIN_HOT_ROW_UPDATES) & (thread_count > 1)
        rows = np.flatnonzero(is_hot)
        order = np.argsort(-frequencies[rows], stable=True)
        self.rows = rows[order[: MAX_ROW_COPIES // thread_count]]
        # Merges cause cache misses. More data and fewer threads tolerate staler rows.
        updates_per_merge = max(
            min(4 * chunks_per_thread, MAX_UPDATES_PER_MERGE / max(thread_count - 1, 1)),
            MIN_UPDATES_PER_MERGE,
        )
        tiers = np.searchsorted(MERGE_PERIODS[:-1], updates_per_merge / frequencies[self.rows])
        self._tier_ends = np.searchsorted(tiers, np.arange(len(MERGE_PERIODS)), side="right")
        self._scheduled_chunk_counts = [0] * thread_count

    def __len__(self) -> int:
        return len(self.rows)

    def schedule_merges(self, thread_index: int, chunk_count: int) -> NDArray[np.int64]:
        """Advance a thread by `chunk_count`. Return how many of `rows` it merges after each."""
        chunk_numbers = self._scheduled_chunk_counts[thread_index] + np.arange(1, chunk_count + 1)
        self._scheduled_chunk_counts[thread_index] += chunk_count
        tiers = (chunk_numbers[:, None] % MERGE_PERIODS[1:] == 0).sum(axis=1)
        return self._tier_ends[tiers]  # type: ignore[no-any-return]
