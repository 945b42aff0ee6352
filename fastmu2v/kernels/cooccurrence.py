"""Item co-occurrence, and the matrix products that fit a weight to each co-occurring pair."""

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.heap import push_heap
from fastmu2v.kernels.jit import kernel
from fastmu2v.kernels.sparse import (
    CsrMatrix,
    SparseAccumulator,
    accumulate_value,
    clear_accumulator,
)


@kernel
def find_top_cooccurrences(
    like_offsets: NDArray[np.int64],
    likes: NDArray[np.int32],
    item_user_offsets: NDArray[np.int64],
    item_users: NDArray[np.int32],
    like_indices: NDArray[np.int64],
    distance_weights: NDArray[np.float32],
    damping: NDArray[np.float32],
    heap_items: NDArray[np.int32],
    heap_scores: NDArray[np.float32],
    accumulator: SparseAccumulator,
) -> None:
    """Push onto each item's heap the items that occur near it in users' sequences of likes.

    Args:
        like_offsets: Shape (users + 1,), into `likes`.
        likes: Each user's liked items, in order.
        item_user_offsets: Shape (rows + 1,), into `item_users`. A row is one item to process.
        item_users: The users who like each row's item.
        like_indices: Aligned with `item_users`: the index of that like in `likes`.
        distance_weights: Entry d is the weight of two likes d apart. Greater distances weigh 0.
        damping: Shape (items,). Multiplies a co-occurring item's summed weight.
        heap_items: Shape (rows, k), from `allocate_heaps`. Modified in place.
        heap_scores: Aligned with `heap_items`. Modified in place.
        accumulator: One entry per item. It must be clear, and is left clear.
    """
    for row in range(len(item_user_offsets) - 1):
        size = 0
        for entry in range(item_user_offsets[row], item_user_offsets[row + 1]):
            user, center = item_users[entry], like_indices[entry]
            start = max(like_offsets[user], center - len(distance_weights) + 1)
            for index in range(start, min(like_offsets[user + 1], center + len(distance_weights))):
                if index != center:
                    weight = distance_weights[np.uint64(abs(index - center))]
                    size = accumulate_value(accumulator, size, likes[np.uint64(index)], weight)
        items, scores = heap_items[row], heap_scores[row]
        for item in accumulator.rows[:size]:
            push_heap(items, scores, item, accumulator.sums[item] * damping[item])
        clear_accumulator(accumulator, size)


@kernel
def add_gram_product(
    like_offsets: NDArray[np.int64],
    likes: NDArray[np.int32],
    matrix: CsrMatrix,
    use_identity: bool,
    predictions: NDArray[np.float32],
    product: NDArray[np.float32],
) -> None:
    """Add X'XB to `product`, only at the entries that B stores. X is the binary like matrix.

    Args:
        like_offsets: Shape (users + 1,), into `likes`.
        likes: Each user's distinct liked items.
        matrix: B, of shape (items, items).
        use_identity: Add X'X at the same entries instead.
        predictions: Work buffer of zeros, one per item. It is left zero.
        product: Aligned with `matrix.weights`. Modified in place.
    """
    offsets = matrix.offsets
    for user in range(len(like_offsets) - 1):
        liked_items = likes[like_offsets[user] : like_offsets[user + 1]]
        for item in liked_items:
            if use_identity:
                predictions[item] = 1
                continue
            for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
                predictions[np.uint32(matrix.columns[entry])] += matrix.weights[entry]
        for item in liked_items:
            for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
                product[entry] += predictions[np.uint32(matrix.columns[entry])]
        for item in liked_items:
            predictions[item] = 0
            for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
                predictions[np.uint32(matrix.columns[entry])] = 0
