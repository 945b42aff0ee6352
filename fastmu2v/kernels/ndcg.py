"""NDCG of many short lists, fast enough for a search over term weights."""

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.jit import kernel


@kernel
def compute_discounted_gains(
    offsets: NDArray[np.int64],
    scores: NDArray[np.float32],
    hit_offsets: NDArray[np.int64],
    hits: NDArray[np.int32],
    discounts: NDArray[np.float64],
    gains: NDArray[np.float64],
) -> None:
    """Write the discount at each hit's rank into `gains`. Tied scores get their median rank.

    Args:
        offsets: Shape (lists + 1,), into `scores`.
        scores: The score of each candidate.
        hit_offsets: Shape (lists + 1,), into `hits`.
        hits: For each list, the indices in `scores` of its relevant items.
        discounts: Shape (k,). A rank beyond k, or a NaN score, has gain 0.
        gains: Output, aligned with `hits`.
    """
    for row in range(len(offsets) - 1):
        row_scores = scores[offsets[row] : offsets[row + 1]]
        for hit in range(hit_offsets[row], hit_offsets[row + 1]):
            score, double_rank = scores[hits[hit]], -1
            for index in range(len(row_scores)):
                double_rank += int(row_scores[index] > score) + int(row_scores[index] >= score)
            gains[hit] = discounts[double_rank // 2] if 0 <= double_rank < 2 * len(discounts) else 0
