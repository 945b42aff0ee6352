"""Where the rows of one data set are in a later version of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.matrices import to_csr, to_ragged
from fastmu2v.data.ragged import Floats, Ragged
from fastmu2v.data.vocabulary import Vocabulary
from fastmu2v.kernels.sparse import CsrMatrix


@dataclass(frozen=True)
class RowMapping:
    """Maps the rows of an earlier table to those of a later one."""

    sources: NDArray[np.int32]  # per later row: the earlier row, or -1
    source_count: int

    @classmethod
    def from_vocabularies(cls, earlier: Vocabulary, later: Vocabulary) -> Self:
        if later.strings[: len(earlier)].equals(earlier.strings):
            rows = np.arange(len(later), dtype=np.int32)
            return cls(np.where(rows < len(earlier), rows, -1), len(earlier))
        return cls(earlier.find_indices(later.strings), len(earlier))

    @cached_property
    def is_append_only(self) -> bool:
        return np.array_equal(self.sources[: self.source_count], np.arange(self.source_count))

    def concatenate(self, other: RowMapping) -> RowMapping:
        """Return the mapping of a table that has these rows, followed by those of `other`."""
        shifted = np.where(other.sources < 0, -1, other.sources + self.source_count)
        return RowMapping(np.append(self.sources, shifted), self.source_count + other.source_count)

    def remap_rows(self, table: NDArray[Any]) -> NDArray[Any]:
        """Return a copy in the later order, with zeros for the rows that `table` lacks."""
        if not len(table):
            return np.zeros((len(self.sources), *table.shape[1:]), table.dtype)
        remapped = table.take(self.sources, axis=0, mode="clip")
        remapped[(self.sources < 0) | (self.sources >= len(table))] = 0
        return remapped

    def remap_leading_rows(self, table: NDArray[Any]) -> NDArray[Any]:
        """Like `remap_rows`, for a table whose further rows follow the mapped ones unchanged."""
        mapped, remainder = np.split(table, [self.source_count])
        return np.vstack([self.remap_rows(mapped), remainder])

    def remap_matrix(self, matrix: CsrMatrix, column_mapping: RowMapping) -> CsrMatrix:
        """Renumber the rows and columns of `matrix`, and drop the entries of removed ones."""
        lists = to_ragged(matrix)
        if self.is_append_only and column_mapping.is_append_only:
            return to_csr(lists.pad_rows(len(self.sources)), matrix.weights)
        is_retained = column_mapping.sources >= 0
        later_columns = np.full(column_mapping.source_count, -1, np.int32)
        later_columns[column_mapping.sources[is_retained]] = np.flatnonzero(is_retained)
        offsets, indices = lists.locate_rows(self.sources)
        columns = later_columns[matrix.columns[indices]]
        retained = Ragged(offsets, columns).filter_values(columns >= 0)
        return to_csr(retained, matrix.weights[indices[columns >= 0]])


@dataclass(frozen=True)
class RowMappings:
    """The mappings of the four tables of a data set."""

    users: RowMapping
    items: RowMapping
    user_labels: RowMapping
    item_labels: RowMapping

    @classmethod
    def from_datasets(cls, earlier: Dataset, later: Dataset) -> Self:
        return cls(
            RowMapping.from_vocabularies(earlier.users.ids, later.users.ids),
            RowMapping.from_vocabularies(earlier.items.ids, later.items.ids),
            RowMapping.from_vocabularies(earlier.users.vocabulary, later.users.vocabulary),
            RowMapping.from_vocabularies(earlier.items.vocabulary, later.items.vocabulary),
        )

    def remap_user_vectors(self, vectors: Floats) -> Floats:
        """Scorers need no row for appended users, so the largest table is not copied for them."""
        return vectors if self.users.is_append_only else self.users.remap_rows(vectors)
