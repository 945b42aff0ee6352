"""Dictionary-encoded id columns, and columns that describe users or items."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastmu2v.data.ids import read_column_ids
from fastmu2v.data.ragged import Ints, Mask
from fastmu2v.data.values import FALSE_VALUES, TRUE_VALUES
from fastmu2v.readers.parsing import (
    dictionary_encode,
    is_list,
    normalize_type,
    sample_values,
    to_strings,
)
from fastmu2v.readers.tables import SourceTable


@dataclass(frozen=True)
class IdColumn:
    """Each row's id, as an index into the distinct ids."""

    codes: NDArray[np.int32]
    ids: pa.LargeStringArray  # "" for a blank

    @classmethod
    def from_table(cls, table: SourceTable, column_name: str) -> Self:
        description = table.describe_column(column_name)
        codes, distinct_values = dictionary_encode(table.data[column_name], description)
        ids = read_column_ids(distinct_values, description)
        if pa.types.is_integer(distinct_values.type):
            return cls(codes, ids)
        merged_codes, ids = dictionary_encode(ids, description)  # `a` and `a ` are one id
        return cls(codes if len(ids) == len(distinct_values) else merged_codes[codes], ids)

    def match_id(self, entity_id: str) -> Mask:
        """Return a mask of the rows that have this id."""
        return np.asarray(self.codes == pc.index(self.ids, entity_id).as_py())

    def filter_rows(self, mask: Mask) -> IdColumn:
        """Return only the rows that `mask` selects, and only the ids that occur in them."""
        codes = self.codes[mask]
        is_used = np.zeros(len(self.ids), bool)
        is_used[codes] = True
        return IdColumn((np.cumsum(is_used, dtype=np.int32) - 1)[codes], self.ids.filter(is_used))


@dataclass(frozen=True)
class EntityColumn:
    """Cells that describe users or items. One id can have any number of cells."""

    name: str
    description: str  # for messages
    row_indices: Ints  # per cell, the row of its user or item
    cells: pa.Array

    @cached_property
    def flattened(self) -> EntityColumn:
        """The column with one cell for each list element; `self` if it has no lists."""
        if not is_list(self.cells.type):
            return self
        lengths = np.asarray(pc.list_value_length(self.cells).fill_null(0))
        elements = normalize_type(self.cells.flatten()).combine_chunks()
        row_indices = np.repeat(self.row_indices, lengths)
        return replace(self, row_indices=row_indices, cells=elements).flattened

    @cached_property
    def dictionary(self) -> tuple[NDArray[np.int32], pa.Array]:
        """The code of each flattened cell, and the distinct values."""
        return dictionary_encode(self.flattened.cells, self.description)

    @property
    def distinct_values(self) -> pa.Array:
        return self.dictionary[1]

    @cached_property
    def sample(self) -> list[str]:
        """An evenly spaced sample of the distinct, normalized, non-blank values."""
        texts = to_strings(sample_values(self.distinct_values), self.description)
        return list(filter(None, dict.fromkeys(texts)))

    @cached_property
    def is_binary(self) -> bool:
        is_nested = pa.types.is_nested(self.cells.type)
        return not is_nested and {*self.sample} <= TRUE_VALUES | FALSE_VALUES
