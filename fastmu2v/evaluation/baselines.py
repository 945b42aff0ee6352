"""The base class of every baseline, and the baselines that are not personalised."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.history import UserBatch
from fastmu2v.data.ragged import Floats, Ints, Mask, Ragged
from fastmu2v.errors import InputError
from fastmu2v.model.search import Ranking
from fastmu2v.parallel import make_slices

_SCORES_PER_BLOCK = 1 << 22
_MILLISECONDS_PER_HOUR = 3_600_000


class Baseline(ABC):
    """A `Ranker` that is derived from `score_all_items`."""

    def __init__(self, data: Dataset) -> None:
        self.data = data

    @abstractmethod
    def score_all_items(self, users: UserBatch) -> Floats:
        """Return scores of shape (users, items), or (items,) if they are equal for all users."""

    def search_top_k(self, users: UserBatch, k: int, *, candidates: Mask | None = None) -> Ranking:
        top_items = np.full((len(users), k), -1, np.int32)
        top_scores = np.full((len(users), k), -np.inf, np.float32)
        k = min(k, len(self.data.items))
        penalties = np.where(True if candidates is None else candidates, 0, np.inf).astype("f4")
        for rows, block, scores in self._score_blocks(users):
            costs, seen = penalties - scores, block.interactions.seen
            costs[seen.row_indices, seen.values] = np.inf
            best = np.argpartition(costs, k - 1)[:, :k]
            best = np.take_along_axis(best, np.take_along_axis(costs, best, 1).argsort(), 1)
            top_items[rows, :k], top_scores[rows, :k] = best, -np.take_along_axis(costs, best, 1)
        top_items[top_scores == -np.inf] = -1
        return Ranking(top_items, top_scores)

    def score_rows(self, users: UserBatch, items: Ragged, *, shown: bool = False) -> Floats:
        block_scores = []
        for rows, _, scores in self._score_blocks(users):
            block_items = items.take(rows)
            block_scores.append(scores[block_items.row_indices, block_items.values])
        return np.concatenate(block_scores)

    def _score_blocks(self, users: UserBatch) -> Iterator[tuple[Ints, UserBatch, Floats]]:
        """Yield each block's indices in `users`, its users, and their scores of every item."""
        item_count = len(self.data.items)
        for block_slice in make_slices(len(users), max(_SCORES_PER_BLOCK // item_count, 1)):
            rows = np.arange(block_slice.start, block_slice.stop)
            block = users.take(rows)
            yield rows, block, np.broadcast_to(self.score_all_items(block), (len(rows), item_count))


class Random(Baseline):
    """An independent random order for each user."""

    def __init__(self, data: Dataset, seed: int = 0) -> None:
        super().__init__(data)
        self.rng = np.random.default_rng(seed)

    def score_all_items(self, users: UserBatch) -> Floats:
        return self.rng.random((len(users), len(self.data.items)), np.float32)


class Popularity(Random):
    """The number of users who like each item. Ties are broken at random for each user."""

    def __init__(self, data: Dataset, seed: int = 0) -> None:
        super().__init__(data, seed)
        self.counts = np.bincount(data.interactions.likes.values, minlength=len(data.items))

    def score_all_items(self, users: UserBatch) -> Floats:
        return super().score_all_items(users) + self.counts.astype(np.float32)


class DecayedPopularity(Baseline):
    """Like counts with exponential decay. `half_life` is in hours; the default suits news."""

    def __init__(self, data: Dataset, half_life: float = 2) -> None:
        super().__init__(data)
        if data.times is None:
            raise InputError("Decayed popularity needs the time of each event.")
        ages = (data.times.max() - data.times) / (half_life * _MILLISECONDS_PER_HOUR)
        self.counts = np.bincount(data.events.values, data.liked * 0.5**ages, len(data.items))

    def score_all_items(self, users: UserBatch) -> Floats:
        return self.counts.astype(np.float32)
