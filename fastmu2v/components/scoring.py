"""What a component is given to score a batch of users, or to explain one score."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastmu2v.components.item_space import ItemSpace
from fastmu2v.data.dataset import Dataset
from fastmu2v.data.history import InteractionMatrix, UserBatch
from fastmu2v.data.matrices import to_csr
from fastmu2v.data.ragged import Floats, Mask
from fastmu2v.kernels.sparse import CsrMatrix

HISTORY_SHRINKAGE = 8  # pseudo-likes added to a history's length, so that one click counts little
NON_LIKE_CONFIDENCE = 0.5
MAX_LIKE_CONFIDENCE = 4


def compute_confidence(interactions: InteractionMatrix, median_pair_weight: float) -> Floats:
    """Return how much each pair counts: 1 for a median like, and 2 for four times its weight."""
    pair_weights = interactions.pair_weights
    likes = np.minimum(np.sqrt(pair_weights / np.float32(median_pair_weight)), MAX_LIKE_CONFIDENCE)
    return np.where(pair_weights > 0, likes, NON_LIKE_CONFIDENCE)


@dataclass
class ScoreContext:
    """A batch of users, and the features that several components derive from it."""

    users: UserBatch
    item_space: ItemSpace
    median_pair_weight: float
    active_terms: Container[str]  # the terms that have a weight for these users

    @cached_property
    def confidence(self) -> Floats:
        """Aligned with the users' pairs."""
        return compute_confidence(self.users.interactions, self.median_pair_weight)

    @cached_property
    def is_liked(self) -> Mask:
        """Aligned with the users' pairs."""
        return self.users.interactions.pair_weights > 0

    @cached_property
    def liked_items(self) -> CsrMatrix:
        """Users by items: the confidence in a like, and 0 for a non-like."""
        return to_csr(self.users.interactions.seen, self.confidence * self.is_liked)

    @cached_property
    def like_counts(self) -> Floats:
        return self.users.interactions.likes.lengths.astype(np.float32)

    @cached_property
    def history_scales(self) -> Floats:
        """Per user: makes a sum over likes grow with the square root of their number."""
        return np.reciprocal(np.sqrt(self.like_counts + HISTORY_SHRINKAGE))


class Contribution(NamedTuple):
    """One row of `explain`."""

    kind: str
    name: str
    value: float


TRAINED_VECTOR = Contribution("taste", "trained vector", 1)
"""What belongs to no single event or label."""


@dataclass
class ExplainContext(ScoreContext):
    """A batch of one user, and the item whose score is explained."""

    data: Dataset
    item: int

    def attribute_to_history(self, values: Iterable[float]) -> list[Contribution]:
        """Name `values`, which are aligned with the user's pairs."""
        pairs = zip(self.users.interactions.seen.values, self.is_liked, values, strict=True)
        return [
            Contribution("like" if is_liked else "non-like", self.data.items.ids[row], value)
            for row, is_liked, value in pairs
        ]

    def attribute_to_user_labels(self, values: Iterable[float]) -> list[Contribution]:
        """Name `values`, which are aligned with the user's labels."""
        labels = zip(self.users.labels.values, values, strict=True)
        names = self.data.users.vocabulary
        return [Contribution("user label", names[row], value) for row, value in labels]

    def attribute_to_item_labels(self, values: Iterable[float]) -> list[Contribution]:
        """Name `values`, which are aligned with the item's labels."""
        labels = zip(self.data.items.labels[self.item], values, strict=True)
        names = self.data.items.vocabulary
        return [Contribution("item label", names[row], value) for row, value in labels]
