"""Lists of integers, stored flat."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

BLOCK_SIZE = 2**23  # values processed at a time, to bound temporary memory


def compute_offsets(lengths: Ints) -> NDArray[np.int64]:
    """Return the start of each consecutive run, followed by the end of the last."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def encode_pairs(rows: Ints, values: Ints) -> Ints:
    """Pack each pair of 32-bit integers into one 64-bit key."""
    return (rows.astype(np.int64) << 32) + values


def count_values(values: Ints, size: int) -> NDArray[np.int64]:
    """Apply `np.bincount` in blocks, since it copies its input to 64 bits."""
    counts = np.zeros(size, np.int64)
    block_size = max(size, 1 << 20)
    for start in range(0, len(values), block_size):
        counts += np.bincount(values[start : start + block_size], minlength=size)
    return counts


@dataclass(frozen=True)
class Ragged:
    """Row `r` is `values[offsets[r]:offsets[r + 1]]`."""

    offsets: NDArray[np.int64]
    values: NDArray[np.int32]

    @classmethod
    def make_empty(cls, row_count: int) -> Self:
        return cls(np.zeros(row_count + 1, np.int64), np.empty(0, np.int32))

    @classmethod
    def from_lists(cls, lists: Iterable[Sequence[int] | Ints]) -> Self:
        rows = [np.asarray(row, np.int32) for row in lists]
        lengths = np.array([len(row) for row in rows], np.int64)
        return cls(compute_offsets(lengths), np.concatenate([np.empty(0, np.int32), *rows]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> NDArray[np.int32]:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    @property
    def row_indices(self) -> NDArray[np.int32]:
        """The row of each value."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def locate_rows(self, rows: Ints) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the offsets of `rows` concatenated, and their value indices. Row -1 is empty."""
        starts = self.offsets[rows]
        lengths = (self.offsets[rows + 1] - starts) * (rows >= 0)
        offsets = compute_offsets(lengths)
        return offsets, np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)

    def take(self, rows: Ints) -> Ragged:
        offsets, indices = self.locate_rows(rows)
        return Ragged(offsets, self.values[indices])

    def slice_rows(self, rows: slice) -> Ragged:
        """Return consecutive rows, without copying their values."""
        offsets = self.offsets[rows.start : rows.stop + 1]
        return Ragged(offsets - offsets[0], self.values[offsets[0] : offsets[-1]])

    def append_rows(self, other: Ragged) -> Ragged:
        """Return these rows, followed by those of `other`."""
        offsets = np.concatenate([self.offsets, other.offsets[1:] + len(self.values)])
        return Ragged(offsets, np.concatenate([self.values, other.values]))

    def pad_rows(self, row_count: int) -> Ragged:
        """Return these rows, followed by empty ones up to `row_count`."""
        return self.append_rows(Ragged.make_empty(row_count - len(self)))

    def contains_pairs(self, rows: Ints, values: Ints) -> Mask:
        """Return whether each value is in its row. The two arrays broadcast."""
        sentinel = np.iinfo(np.int64).max
        keys = np.append(np.sort(encode_pairs(self.row_indices, self.values)), sentinel)
        queries = encode_pairs(rows, values)
        return np.asarray(keys[np.searchsorted(keys, queries)] == queries)

    def rank_values(self, *keys: NDArray[Any]) -> Ints:
        """Return each value's 0-based rank in its row, by ascending `keys`; the last is primary."""
        rows = self.row_indices
        ranks = np.empty(len(rows), np.int64)
        ranks[np.lexsort((*keys, rows))] = np.arange(len(rows)) - self.offsets[rows]
        return ranks

    def expand_values(self, lists: Ragged) -> Ragged:
        """Replace each value by the row of `lists` that it indexes."""
        offsets, indices = lists.locate_rows(self.values)
        return Ragged(offsets[self.offsets], lists.values[indices])

    def filter_values(self, mask: Mask) -> Ragged:
        """Return the same rows with only the values that `mask` selects."""
        if mask.all():
            return self
        lengths = np.empty(len(self), np.int64)
        for rows in self.make_blocks():
            ends = self.offsets[rows.start : rows.stop + 1]
            indices = np.flatnonzero(mask[ends[0] : ends[-1]])
            lengths[rows] = np.diff(np.searchsorted(indices, ends - ends[0]))
        return Ragged(compute_offsets(lengths), self.values[mask])

    def make_blocks(self) -> list[slice]:
        """Return consecutive row slices, each with about `BLOCK_SIZE` values."""
        starts = np.searchsorted(self.offsets, np.arange(BLOCK_SIZE, len(self.values), BLOCK_SIZE))
        return [slice(*ends) for ends in pairwise(sorted({0, *starts.tolist(), len(self)}))]

    def sample_rows(self, value_count: int, rng: np.random.Generator) -> Ints:
        """Return sorted random rows that contain about `value_count` values in total."""
        rows = rng.permutation(np.flatnonzero(self.lengths))
        return np.sort(rows[: np.searchsorted(np.cumsum(self.lengths[rows]), value_count) + 1])

    def sum_rows(self, table: NDArray[Any]) -> NDArray[Any]:
        """Return, for each row, the sum of the entries of `table` that its values index."""
        from fastmu2v.kernels.aggregation import sum_table_rows

        columns = np.ascontiguousarray(table, np.float32).reshape(len(table), prod(table.shape[1:]))
        sums = np.zeros((len(self), columns.shape[1]), np.float32)
        sum_table_rows(self.offsets, self.values, columns, sums)
        return sums.reshape(len(self), *table.shape[1:])

    def average_rows(self, table: NDArray[Any]) -> NDArray[Any]:
        """Like `sum_rows`, but the mean, for a 2-D `table`. An empty row gives zeros."""
        sums = self.sum_rows(table)
        sums /= np.maximum(self.lengths, 1)[:, None]
        return sums

    def transpose(self, column_count: int) -> tuple[Ragged, NDArray[np.int64]]:
        """Return the rows that contain each value, and the index in `values` of each entry."""
        matrix = self.to_scipy(column_count, np.arange(len(self.values))).tocsc()
        return Ragged(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)), matrix.data

    def to_scipy(self, column_count: int, weights: NDArray[Any] | None = None) -> csr_array:
        """Return a sparse matrix with 1, or the value's weight, in each value's column."""
        from scipy.sparse import csr_array

        data = np.ones(len(self.values), np.float32) if weights is None else weights
        return csr_array((data, self.values, self.offsets), (len(self), column_count), copy=True)
