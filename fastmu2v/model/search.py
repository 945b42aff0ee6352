"""From queries to ranked lists and scores. Both recipes are served from here."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.matrices import to_csr
from fastmu2v.data.ragged import Floats, Ints, Mask, Ragged
from fastmu2v.kernels.heap import allocate_heaps
from fastmu2v.kernels.simd import LANES, allocate_aligned, allocate_table, as_table
from fastmu2v.kernels.sparse import CsrMatrix, SparseAccumulator, allocate_accumulator
from fastmu2v.kernels.topk import (
    ItemArrays,
    UserArrays,
    compute_block_norms,
    fill_heaps,
    score_pairs,
)


class Ranking(NamedTuple):
    items: NDArray[np.int32]  # (users, k), best first, padded with -1
    scores: Floats


@dataclass(frozen=True)
class ScoreQuery:
    """How some users of a batch score some of the items."""

    user_indices: Ints  # in the batch
    vectors: Floats
    bias: Floats  # per item; -inf for the items that another query covers
    sparse_features: tuple[CsrMatrix, ...]  # one for each sparse map of the `ItemArrays`
    sparse_weights: Floats  # (users, sparse maps)

    def to_user_arrays(self) -> UserArrays:
        vectors = allocate_aligned(*self.vectors.shape)  # a load across cache lines costs double
        vectors[:] = self.vectors
        return UserArrays(as_table(vectors), self.sparse_features, self.sparse_weights)


def make_dense_query(
    item_arrays: ItemArrays, user_indices: Ints, vectors: Floats, bias: Floats
) -> ScoreQuery:
    """Return a query whose sparse terms are all zero."""
    map_count, no_features = len(item_arrays.sparse_maps), to_csr(Ragged.make_empty(len(vectors)))
    weights = np.zeros((len(vectors), map_count), np.float32)
    return ScoreQuery(user_indices, vectors, bias, (no_features,) * map_count, weights)


def search_top_k(
    item_arrays: ItemArrays,
    queries: Iterable[ScoreQuery],
    excluded: Ragged,
    k: int,
    candidates: Mask | None = None,
) -> Ranking:
    """Return each user's exact top `k` among `candidates`, without their row of `excluded`."""
    items, scores = allocate_heaps(len(excluded), k)
    visited = np.zeros(len(item_arrays.vectors), np.uint16)
    products, buffer = allocate_table(LANES, LANES), allocate_aligned(1, 4 * LANES)[0]
    buffers = *_allocate_accumulators(item_arrays), visited, products, buffer
    for query in queries:
        indices = query.user_indices
        bias = query.bias if candidates is None else np.where(candidates, query.bias, -np.inf)
        users, norms = query.to_user_arrays(), compute_block_norms(query.vectors)
        skipped = excluded if len(indices) == len(excluded) else excluded.take(indices)
        heap_items, heap_scores = items[indices], scores[indices]
        arguments = bias, users, norms, skipped.offsets, skipped.values, heap_items, heap_scores
        fill_heaps(item_arrays, *arguments + buffers)
        items[indices], scores[indices] = heap_items, heap_scores
    order = np.arange(len(excluded))[:, None], np.lexsort((items, -scores))
    return Ranking(items[order], scores[order])


def score_items(item_arrays: ItemArrays, queries: Iterable[ScoreQuery], items: Ragged) -> Floats:
    """Return the score of each of each user's `items`, aligned with `items.values`."""
    scores = np.zeros(len(items.values), np.float32)
    accumulators = _allocate_accumulators(item_arrays)
    for query in queries:
        offsets, indices = items.locate_rows(query.user_indices)
        query_scores = scores[indices]
        pairs = offsets, items.values[indices], query_scores
        score_pairs(item_arrays, query.bias, query.to_user_arrays(), *pairs, *accumulators)
        scores[indices] = query_scores
    return scores


def _allocate_accumulators(item_arrays: ItemArrays) -> tuple[SparseAccumulator, SparseAccumulator]:
    intermediate_size = max(len(second.offsets) for _, second in item_arrays.sparse_maps)
    return allocate_accumulator(len(item_arrays.vectors)), allocate_accumulator(intermediate_size)
