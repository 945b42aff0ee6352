"""The item vectors that all dense terms share, so that top-k search is one pass over them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastmu2v.components.least_squares import solve_least_squares
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.matrices import normalize_rows
from fastmu2v.data.ragged import Floats, Ints, Mask, Ragged
from fastmu2v.kernels.sparse import CsrMatrix
from fastmu2v.kernels.topk import compute_block_norms
from fastmu2v.storage.schema import ArraySpec, Schema, Storable, ValueSpec


@dataclass(frozen=True, kw_only=True)
class ItemSpace(Storable):
    """Each item's vector is a row of equally wide blocks, one per component that adds a block.

    The vector of a cold item is predicted from its metadata.
    """

    key: ClassVar[str] = "item_space"
    schema: ClassVar[Schema] = {
        "blocks": ValueSpec(list),
        "vectors": ArraySpec(np.float32, ("item_count", "vector_width")),
        "block_norms": ArraySpec(np.float32, ("item_count", 2)),
        "is_cold": ArraySpec(np.bool_, ("item_count",)),
        "coefficients": ArraySpec(np.float32, ("item_feature_count", "vector_width")),
    }

    blocks: list[str]
    vectors: Floats
    block_norms: Floats
    is_cold: Mask  # per item: it has no events
    coefficients: Floats  # of the regression from item metadata to `vectors`

    @property
    def block_width(self) -> int:
        return int(self.vectors.shape[1]) // len(self.blocks)

    def get_block(self, name: str) -> Floats:
        """Return a view of the columns of one block."""
        start = self.blocks.index(name) * self.block_width
        return self.vectors[:, start : start + self.block_width]

    def set_block_rows(self, name: str, rows: Ints, values: Floats) -> None:
        """Overwrite some rows of one block, in place."""
        self.get_block(name)[rows] = values
        self.block_norms[rows] = compute_block_norms(self.vectors[rows])

    def solve_queries(
        self,
        name: str,
        items: Ragged,
        weights: Floats,
        targets: Floats,
        diagonal: Floats,
        thread_count: int = 1,
    ) -> Floats:
        """Run `solve_least_squares` on one block, with a problem for each row of `items`."""
        # A kernel needs contiguous rows, so each block of each item becomes a row of its own.
        rows = len(self.blocks) * items.values + self.blocks.index(name)
        table = self.vectors.reshape(-1, self.block_width)
        problems = CsrMatrix(items.offsets, rows, weights)
        return solve_least_squares(problems, targets, table, diagonal, thread_count)


def count_features(entities: EntitySet) -> int:
    """Return the inputs of a regression on metadata: labels, embedding columns and an intercept."""
    embedding_width = 0 if entities.embeddings is None else entities.embeddings.shape[1]
    return len(entities.vocabulary) + embedding_width + 1


def predict_from_metadata(
    coefficients: Floats, entities: EntitySet, rows: Ints | None = None
) -> Floats:
    """Apply a regression with one row of `coefficients` per feature to `rows`, or to all rows."""
    labels = entities.labels if rows is None else entities.labels.take(rows)
    predictions: Floats = labels.sum_rows(coefficients) + coefficients[-1]
    slopes = coefficients[len(entities.vocabulary) : -1]
    if entities.embeddings is not None and slopes.size:
        embeddings = entities.embeddings if rows is None else entities.embeddings[rows]
        predictions += normalize_rows(embeddings) @ slopes
    return predictions
