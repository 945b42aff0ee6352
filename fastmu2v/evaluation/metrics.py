"""The two evaluation protocols, and the ranking metrics."""

from typing import Protocol

import numpy as np
from numpy.random import default_rng
from numpy.typing import NDArray

from fastmu2v.data.history import UserBatch
from fastmu2v.data.ragged import Floats, Mask, Ragged
from fastmu2v.evaluation.splits import EvaluationCase
from fastmu2v.model.search import Ranking

type RankedItems = NDArray[np.int32]
"""Item rows of shape (users, k), best first, padded with -1."""

METRICS = ("ndcg", "precision", "recall", "mrr", "coverage")
CATALOGUE_K = 10
SHOWN_K = 5


class Ranker(Protocol):
    """The methods of a `Model` or a baseline that evaluation calls."""

    def search_top_k(self, users: UserBatch, k: int, *, candidates: Mask | None = None) -> Ranking:
        """Return each user's best `k` unseen `candidates`."""

    def score_rows(self, users: UserBatch, items: Ragged, *, shown: bool = False) -> Floats:
        """Return the scores of each user's `items`, aligned with `items.values`."""


def evaluate_catalogue(
    ranker: Ranker, case: EvaluationCase, k: int = CATALOGUE_K
) -> dict[str, float]:
    """Return the mean metrics when all of a user's unseen candidates are ranked."""
    extra_count = int(case.excluded_items.lengths.max(initial=0))
    lists = ranker.search_top_k(case.users, k + extra_count, candidates=case.candidates).items
    if extra_count:
        lists = np.where(_mask_matches(lists, case.excluded_items), -1, lists)
        lists = np.take_along_axis(lists, np.argsort(lists < 0, stable=True), axis=1)
    return _compute_mean_metrics(lists[:, :k], case.test.likes, int(case.candidates.sum()))


def evaluate_shown(
    ranker: Ranker, case: EvaluationCase, k: int = SHOWN_K, seed: int = 0
) -> dict[str, float]:
    """Return the mean metrics when only a user's test items, liked or not, are ranked."""
    items = case.test.seen
    scores = ranker.score_rows(case.users, items, shown=True)
    ranks = items.rank_values(default_rng(seed).random(len(scores)), -scores)
    lists = np.full((len(items), k), -1, np.int32)
    lists[items.row_indices[ranks < k], ranks[ranks < k]] = items.values[ranks < k]
    return _compute_mean_metrics(lists, case.test.likes, len(np.unique(items.values)))


def compute_user_metrics(lists: RankedItems, likes: Ragged) -> dict[str, NDArray[np.float64]]:
    """Return each list's NDCG, precision, recall and reciprocal rank. Each user needs a like."""
    k = lists.shape[1]
    is_hit, like_counts = _mask_matches(lists, likes), likes.lengths
    discounts = 1 / np.log2(np.arange(k) + 2)
    hit_counts = is_hit.sum(axis=1)
    return {
        "ndcg": is_hit @ discounts / np.cumsum(discounts)[np.minimum(like_counts, k) - 1],
        "precision": hit_counts / k,
        "recall": hit_counts / like_counts,
        "mrr": (hit_counts > 0) / (is_hit.argmax(axis=1) + 1),
    }


def _compute_mean_metrics(
    lists: RankedItems, likes: Ragged, candidate_count: int
) -> dict[str, float]:
    user_metrics = compute_user_metrics(lists, likes)
    means = {name: float(values.mean()) for name, values in user_metrics.items()}
    return means | {"coverage": len(np.unique(lists[lists >= 0])) / candidate_count}


def _mask_matches(lists: RankedItems, items: Ragged) -> Mask:
    """Return which entries of `lists` are among the same user's `items`."""
    return items.contains_pairs(np.arange(len(lists))[:, None], lists)
