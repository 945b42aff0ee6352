"""Helpers for dense and sparse matrices."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.ragged import Floats, Ints, Ragged
from fastmu2v.data.specs import RaggedSpec
from fastmu2v.kernels.sparse import CsrMatrix
from fastmu2v.storage.schema import ArraySpec, Payload, Size, Sizes


def normalize_rows(vectors: Floats) -> Floats:
    """Scale each row to length 1. A zero row stays zero."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.asarray(vectors / np.where(norms > 0, norms, 1)[:, None])


def take_rows_or_zeros(table: Floats, rows: Ints) -> Floats:
    """Return `table[rows]`, with zeros for each row that is negative or past the end."""
    result = np.zeros((len(rows), table.shape[1]), np.float32)
    is_present = (rows >= 0) & (rows < len(table))
    result[is_present] = table[rows[is_present]]
    return result


def to_csr(lists: Ragged, weights: Floats | None = None) -> CsrMatrix:
    """Return a matrix with a weight, by default 1, in the column of each value of `lists`."""
    if weights is None:
        weights = np.ones(len(lists.values), np.float32)
    return CsrMatrix(lists.offsets, lists.values, weights)


def to_ragged(matrix: CsrMatrix) -> Ragged:
    """Return the columns of each row of `matrix`."""
    return Ragged(matrix.offsets, matrix.columns)


def get_column_entries(matrix: CsrMatrix, rows: Ints, column: int) -> NDArray[np.float64]:
    """Return `matrix[rows, column]`."""
    offsets, indices = to_ragged(matrix).locate_rows(rows)
    entries = Ragged(offsets, matrix.columns[indices])
    weights = matrix.weights[indices] * (entries.values == column)
    return np.asarray(np.bincount(entries.row_indices, weights, len(rows)), np.float64)


@dataclass(frozen=True)
class CsrSpec:
    """The storage spec of a `CsrMatrix`."""

    row_count: Size
    column_count: Size

    def write(self, payload: Payload, key: str, value: CsrMatrix) -> None:
        payload.arrays.update(zip(self._make_keys(key), value, strict=True))

    def read(self, payload: Payload, key: str) -> CsrMatrix:
        return CsrMatrix(*(payload.arrays[part] for part in self._make_keys(key)))

    def validate(self, key: str, value: CsrMatrix, sizes: Sizes) -> None:
        RaggedSpec(self.row_count, self.column_count).validate(key, to_ragged(value), sizes)
        ArraySpec(np.float32, value.columns.shape).validate(f"{key}.weights", value.weights, sizes)

    @staticmethod
    def _make_keys(key: str) -> tuple[str, ...]:
        return f"{key}.offsets", f"{key}.columns", f"{key}.weights"
