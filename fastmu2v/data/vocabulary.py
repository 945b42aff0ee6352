"""Distinct strings and their row indices."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastmu2v.data.ragged import Ints

# A binary search in Python costs about as much as hashing this many stored strings.
_SEARCH_COST = 200


@dataclass(frozen=True)
class Vocabulary:
    """Ids or labels. The search index is an array too, so loading builds no hash table."""

    strings: pa.LargeStringArray
    order: NDArray[np.int32]  # the rows, sorted by their string's bytes

    @classmethod
    def from_strings(cls, strings: Sequence[str] | pa.Array) -> Self:
        import pyarrow.compute as pc

        array = pa.array(strings, pa.large_string())
        return cls(array, np.asarray(pc.sort_indices(array), np.int32))

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, row: int) -> str:
        return self._get_bytes(row).decode()

    def take(self, rows: Ints) -> pa.LargeStringArray:
        return self.strings.take(rows)

    def sort_rows(self) -> tuple[Vocabulary, NDArray[np.int32]]:
        """Return the vocabulary in sorted order, and the new row of each current row."""
        rows = np.arange(len(self), dtype=np.int32)
        ranks = np.empty_like(rows)
        ranks[self.order] = rows
        return Vocabulary(self.take(self.order), rows), ranks

    def find_indices(self, names: Sequence[str] | pa.Array) -> NDArray[np.int32]:
        """Return the row index of each name, or -1 for an unknown name."""
        if isinstance(names, Sequence) and len(names) <= max(len(self) // _SEARCH_COST, 20):
            return np.array([self._search_row(name.encode()) for name in names], np.int32)
        import pyarrow.compute as pc

        rows = pc.index_in(pa.array(names, pa.large_string()), self.strings)
        return np.asarray(rows.fill_null(-1), np.int32)

    def _search_row(self, name: bytes) -> int:
        order = self.order.data
        index = bisect_left(order, name, key=self._get_bytes)
        return order[index] if index < len(self) and self._get_bytes(order[index]) == name else -1

    def _get_bytes(self, row: int) -> bytes:
        offsets, text = self._buffers
        return bytes(text[offsets[row] : offsets[row + 1]])

    @cached_property
    def _buffers(self) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
        _, offsets, text = self.strings.buffers()
        return np.frombuffer(offsets, np.int64)[self.strings.offset :], np.frombuffer(text, "u1")
