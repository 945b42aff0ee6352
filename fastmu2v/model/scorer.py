"""What a recipe must provide to be served."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import IntEnum
from typing import ClassVar, Self

import numpy as np

from fastmu2v.components.scoring import Contribution
from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.history import UserBatch
from fastmu2v.data.ragged import Floats, Ints, Mask, Ragged
from fastmu2v.kernels.simd import pad_width
from fastmu2v.kernels.topk import ItemArrays
from fastmu2v.model.search import ScoreQuery, score_items
from fastmu2v.settings import Settings
from fastmu2v.storage.schema import Payload, Sizes


class Source(IntEnum):
    """What a user's recommendations are based on. Results show the name in lower case."""

    HISTORY = 0
    LABELS = 1
    POPULAR = 2


class Scorer(ABC):
    """Scores items for users. Vectors are padded with zeros to whole cache lines."""

    key: ClassVar[str]  # a literal that identifies the class in storage
    settings: Settings

    @property
    @abstractmethod
    def item_vectors(self) -> Floats:
        """What the vector of a query is multiplied with, for every item."""

    @property
    @abstractmethod
    def item_arrays(self) -> ItemArrays: ...

    @abstractmethod
    def build_queries(self, users: UserBatch) -> Iterator[ScoreQuery]:
        """Yield queries that together cover each pair of a user and an item once."""

    @abstractmethod
    def get_sources(self, users: UserBatch) -> Ints:
        """Return each user's `Source`."""

    @abstractmethod
    def mask_trained_users(self, users: UserBatch) -> Mask:
        """Return which users have a vector of their own."""

    @abstractmethod
    def compute_user_vectors(self, users: UserBatch) -> Floats:
        """Return the users' positions in the space of `item_vectors`."""

    @abstractmethod
    def infer_item_vectors(self, items: EntitySet) -> Floats:
        """Return rows like those of `item_vectors`, from metadata alone."""

    @abstractmethod
    def get_label_vectors(self, entity_type: str, rows: Ints) -> Floats:
        """Return the positions of "user" or "item" labels in the space of `item_vectors`."""

    @abstractmethod
    def compute_case_biases(self) -> Floats:
        """Return every item's bias for each user case. Trained users come first."""

    @abstractmethod
    def compute_serving_item_vectors(self) -> Floats:
        """Return unpadded item vectors for an inner-product index, which end in the case biases."""

    @abstractmethod
    def compute_serving_user_vectors(self, users: UserBatch) -> Floats:
        """Return vectors whose product with those is the score without its sparse terms."""

    @abstractmethod
    def explain(self, data: Dataset, user: UserBatch, item: int) -> Iterator[Contribution]:
        """Yield contributions that add up to the score of `item` for a batch of one user."""

    @abstractmethod
    def save(self) -> Payload: ...

    @classmethod
    @abstractmethod
    def load(cls, payload: Payload, settings: Settings) -> Self: ...

    @abstractmethod
    def validate(self, sizes: Sizes) -> None:
        """Raise `ValueError` unless kernels stay in bounds, given the data set's `sizes`."""

    def score(self, users: UserBatch, items: Ragged) -> Floats:
        """Return the score of each of each user's `items`."""
        return score_items(self.item_arrays, self.build_queries(users), items)

    def score_shown(self, users: UserBatch, items: Ragged) -> Floats:
        """Like `score`, for how much each item will be liked once it is seen."""
        return self.score(users, items)

    def strip_padding(self, vectors: Floats) -> Floats:
        dim = self.settings.dim
        return vectors[:, np.arange(vectors.shape[1]) % pad_width(dim) < dim]
