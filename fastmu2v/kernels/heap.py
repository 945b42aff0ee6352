"""The top k of a stream, kept in a min-heap. An empty entry has item -1 and score -inf."""

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.jit import inline_kernel


def allocate_heaps(heap_count: int, k: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Return the items and the scores of empty heaps, both of shape (heap_count, k)."""
    return np.full((heap_count, k), -1, np.int32), np.full((heap_count, k), -np.inf, np.float32)


@inline_kernel
def push_heap(
    items: NDArray[np.int32], scores: NDArray[np.float32], item: int, score: float
) -> None:
    """Replace the heap's minimum with `item`, in place, if `score` is greater. NaN never is.

    `items` and `scores` are one heap, of shape (k,), with k at least 1.
    """
    if not score > scores[0]:
        return
    parent, child = 0, 1
    while child < len(scores):
        if child + 1 < len(scores) and scores[child + 1] < scores[child]:
            child += 1
        if scores[child] >= score:
            break
        items[parent], scores[parent] = items[child], scores[child]
        parent, child = child, 2 * child + 1
    items[parent], scores[parent] = item, score
