"""Score = dot product + item bias + sparse terms: for given pairs, and for the top k items."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.heap import push_heap
from fastmu2v.kernels.jit import inline_kernel, kernel
from fastmu2v.kernels.reductions import is_any_above, multiply_to_lanes, sum_lanes, sum_lanes_by_row
from fastmu2v.kernels.simd import LANES, Table, load_vector, make_zero_vector, store_vector
from fastmu2v.kernels.sparse import CsrMatrix, SparseAccumulator, accumulate_row, clear_accumulator

_ROUNDING_MARGIN = np.float32(1.0001)  # keeps a bound above the dot product as float32 computes it


class SparseMap(NamedTuple):
    """A sparse linear map from a user's features to item scores: `first`, or `first @ second`."""

    first: CsrMatrix
    second: CsrMatrix = CsrMatrix(  # with no offsets, `first` leads directly to the items
        np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)
    )


class ItemArrays(NamedTuple):
    """The item side of the score. Numba needs at least one sparse map, which may be empty."""

    vectors: Table
    block_norms: NDArray[np.float32]  # (items, 2), from `compute_block_norms`
    sparse_maps: tuple[SparseMap, ...]


class UserArrays(NamedTuple):
    """The user side of the score."""

    vectors: Table
    sparse_features: tuple[CsrMatrix, ...]  # per sparse map: users by its input rows
    sparse_weights: NDArray[np.float32]  # (users, sparse maps)


def compute_block_norms(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the norm of each half of each row. They bound a dot product tighter than one norm."""
    halves = vectors.reshape(len(vectors), 2, vectors.shape[1] // 2)
    return np.sqrt(np.einsum("ijk,ijk->ij", halves, halves)) * _ROUNDING_MARGIN  # type: ignore[no-any-return]


@kernel
def score_pairs(
    item_arrays: ItemArrays,
    bias: NDArray[np.float32],
    users: UserArrays,
    offsets: NDArray[np.int64],
    items: NDArray[np.int32],
    scores: NDArray[np.float32],
    sparse_scores: SparseAccumulator,
    intermediate: SparseAccumulator,
) -> None:
    """Fill `scores`, aligned with each user's `items`. A bias of -inf leaves a score unchanged."""
    for user in range(len(users.vectors)):
        size = _accumulate_sparse_terms(item_arrays, users, user, sparse_scores, intermediate)
        vector = load_vector(users.vectors, user)
        for pair in range(offsets[user], offsets[user + 1]):
            item = items[pair]
            if bias[item] > -np.inf:
                dot = sum_lanes(multiply_to_lanes(vector, load_vector(item_arrays.vectors, item)))
                scores[pair] = dot + bias[item] + sparse_scores.sums[item]
        clear_accumulator(sparse_scores, size)


@kernel
def fill_heaps(
    item_arrays: ItemArrays,
    bias: NDArray[np.float32],
    users: UserArrays,
    user_norms: NDArray[np.float32],
    excluded_offsets: NDArray[np.int64],
    excluded_items: NDArray[np.int32],
    heap_items: NDArray[np.int32],
    heap_scores: NDArray[np.float32],
    sparse_scores: SparseAccumulator,
    intermediate: SparseAccumulator,
    visited: NDArray[np.uint16],
    products: Table,
    buffer: NDArray[np.float32],
) -> None:
    """Push every item with a finite bias onto each user's heap, unless it is excluded for them.

    The result is exact. Users are processed 16 at a time, one per SIMD lane. Items with a sparse
    term come first, since they tend to score highest. Most other items are then pruned by the
    Cauchy-Schwarz bound, without reading their vectors.

    Args:
        user_norms: Shape (users, 2), from `compute_block_norms`.
        visited: Zeros, one per item. Bit `lane` marks an item as done for that lane's user.
        products: Work buffer of `LANES` rows of `LANES` floats.
        buffer: Work buffer of 4 * `LANES` floats.
    """
    thresholds_at, first_norms_at, second_norms_at, scores_at = 0, LANES, 2 * LANES, 3 * LANES
    for start in range(0, len(users.vectors), LANES):
        lane_count = min(LANES, len(users.vectors) - start)
        buffer[thresholds_at:first_norms_at] = np.inf
        for lane in range(lane_count):
            user, lane_bit = start + lane, np.uint16(1 << lane)
            for entry in range(excluded_offsets[user], excluded_offsets[user + 1]):
                visited[excluded_items[entry]] |= lane_bit
            size = _accumulate_sparse_terms(item_arrays, users, user, sparse_scores, intermediate)
            vector, items, scores = (
                load_vector(users.vectors, user),
                heap_items[user],
                heap_scores[user],
            )
            for item in sparse_scores.rows[:size]:
                if bias[item] > -np.inf and not visited[item] & lane_bit:
                    visited[item] |= lane_bit
                    dot = sum_lanes(
                        multiply_to_lanes(vector, load_vector(item_arrays.vectors, item))
                    )
                    push_heap(items, scores, item, dot + bias[item] + sparse_scores.sums[item])
            clear_accumulator(sparse_scores, size)
            buffer[thresholds_at + lane] = scores[0]
            buffer[first_norms_at + lane] = user_norms[user, 0]
            buffer[second_norms_at + lane] = user_norms[user, 1]

        thresholds, item_norms = load_vector(buffer, thresholds_at), item_arrays.block_norms
        first_norms, second_norms = (
            load_vector(buffer, first_norms_at),
            load_vector(buffer, second_norms_at),
        )
        for item in range(len(bias)):
            bounds = first_norms * item_norms[item, 0] + second_norms * item_norms[item, 1]
            if not is_any_above(bounds + bias[item], thresholds):
                continue
            vector = load_vector(item_arrays.vectors, item)
            if lane_count == 1:  # one reduction is far cheaper than sixteen, and rounds the same
                dot = sum_lanes(multiply_to_lanes(load_vector(users.vectors, start), vector))
                dense_scores = make_zero_vector(buffer) + dot + bias[item]
            else:
                for lane in range(lane_count):
                    user_vector = load_vector(users.vectors, start + lane)
                    store_vector(products, lane, multiply_to_lanes(user_vector, vector))
                dense_scores = sum_lanes_by_row(products, 0) + bias[item]
            if is_any_above(dense_scores, thresholds):
                store_vector(buffer, scores_at, dense_scores)
                for lane in range(lane_count):
                    score, user = buffer[scores_at + lane], start + lane
                    if score > buffer[thresholds_at + lane] and not visited[item] >> lane & 1:
                        push_heap(heap_items[user], heap_scores[user], item, score)
                        buffer[thresholds_at + lane] = heap_scores[user, 0]
                thresholds = load_vector(buffer, thresholds_at)
        visited[:] = 0


@inline_kernel
def _accumulate_sparse_terms(
    item_arrays: ItemArrays,
    users: UserArrays,
    user: int,
    scores: SparseAccumulator,
    intermediate: SparseAccumulator,
) -> int:
    """Sum one user's sparse terms into `scores`, and return its number of items."""
    size = 0
    for term in range(len(item_arrays.sparse_maps)):
        features, (first, second) = users.sparse_features[term], item_arrays.sparse_maps[term]
        term_weight = users.sparse_weights[user, term]
        start, stop = features.offsets[user], features.offsets[user + 1]
        if len(second.offsets):
            count = _accumulate_rows(first, features, start, stop, term_weight, intermediate, 0)
            for row in intermediate.rows[:count]:
                size = accumulate_row(second, row, intermediate.sums[row], scores, size)
            clear_accumulator(intermediate, count)
        else:
            size = _accumulate_rows(first, features, start, stop, term_weight, scores, size)
    return size


@inline_kernel
def _accumulate_rows(
    matrix: CsrMatrix,
    features: CsrMatrix,
    start: int,
    stop: int,
    scale: float,
    accumulator: SparseAccumulator,
    size: int,
) -> int:
    """Add the rows of `matrix` that entries `start` to `stop` of `features` select and weight."""
    for entry in range(start, stop):
        weight = scale * features.weights[entry]
        size = accumulate_row(matrix, features.columns[entry], weight, accumulator, size)
    return size
