"""What a component is given to fit or update itself. Shared inputs are computed on first use."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmu2v.components.forecast import TrendParameters
from fastmu2v.components.item_space import ItemSpace, predict_from_metadata
from fastmu2v.components.relevance import compute_label_relevance
from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.history import InteractionMatrix
from fastmu2v.data.mapping import RowMappings
from fastmu2v.data.ragged import Floats, Ints, Mask, Ragged, count_values
from fastmu2v.kernels.topk import compute_block_norms
from fastmu2v.settings import Settings, uses_labels

if TYPE_CHECKING:  # it imports SciPy, which a request does not need
    from fastmu2v.components.ridge import Ridge

CONTENT_PENALTY = 50  # of the regression from item metadata to vectors and popularity
MAX_REGRESSION_ROWS = 50_000  # more add time and little else
MAX_PAIRS = 20_000_000  # above this, a sample of the users is fitted, to bound memory


class TrainedVectors(NamedTuple):
    """The result of SGD. Fitting modifies it in place, since it can be too large to copy."""

    users: Floats
    inputs: Floats  # per item
    outputs: Floats  # per item
    is_from_model: bool = False  # taken from a fitted model, and so older than the data


@dataclass(kw_only=True)
class FitContext:
    """The inputs of one fit, and the components that are fitted so far."""

    data: Dataset
    settings: Settings
    trend: TrendParameters | None  # None if recency does not matter in this data
    trained_vectors: TrainedVectors | None = None  # None in an incremental update
    is_new_item: Mask | None = None  # the cold items that count as new; None is all of them
    components: dict[type, Any] = field(default_factory=dict)
    _item_blocks: dict[str, Floats] = field(default_factory=dict)

    def add_item_block(self, name: str, vectors: Floats) -> None:
        """Append columns to the item vectors. Rows of cold items are replaced by predictions."""
        if "_item_vectors" in vars(self):
            raise RuntimeError(f"The component that adds {name!r} must set has_item_block.")
        self._item_blocks[name] = vectors

    @property
    def median_pair_weight(self) -> float:
        """The weight of a like whose confidence is 1."""
        return self.data.median_pair_weight

    @cached_property
    def item_space(self) -> ItemSpace:
        coefficients, cold_rows = self.content_coefficients[:, :-1], np.flatnonzero(self.is_cold)
        return self._build_item_space(self._item_vectors, coefficients, self.items, cold_rows)

    @cached_property
    def like_counts(self) -> Floats:
        """Per item: the number of users who like it."""
        likes = self.data.interactions.likes
        return count_values(likes.values, len(self.data.items)).astype(np.float32)

    @cached_property
    def view_counts(self) -> NDArray[np.int64]:
        """Per item: the number of users who have seen it."""
        return count_values(self.data.interactions.seen.values, len(self.data.items))

    @cached_property
    def is_cold(self) -> Mask:
        return np.asarray(self.view_counts == 0)

    @cached_property
    def interaction_sample(self) -> InteractionMatrix:
        """The pairs of all users, or of as many as `MAX_PAIRS` allows."""
        interactions = self.data.interactions
        if len(interactions.seen.values) <= MAX_PAIRS:
            return interactions
        return interactions.take(interactions.seen.sample_rows(MAX_PAIRS, self._rng))

    @cached_property
    def items(self) -> EntitySet:
        """The items, without the metadata that the settings exclude."""
        return self._filter_metadata(self.data.items, "item", self.like_counts)

    @cached_property
    def users(self) -> EntitySet:
        """The users, without the metadata that the settings exclude."""
        users = replace(self.data.users, embeddings=None)
        return self._filter_metadata(users, "user", self.data.interactions.likes.lengths)

    @property
    def item_rows(self) -> Ints:
        """The items that regressions are fitted on."""
        return self._regression_rows[0]

    @property
    def user_rows(self) -> Ints:
        """The users that regressions are fitted on."""
        return self._regression_rows[1]

    @cached_property
    def item_ridge(self) -> Ridge:
        from fastmu2v.components.ridge import Ridge

        vectors = self._item_vectors[self.item_rows]
        return Ridge(self.items, self.item_rows, vectors, self.label_relevance)

    @cached_property
    def user_ridge(self) -> Ridge:
        from fastmu2v.components.ridge import Ridge

        return Ridge(self.users, self.user_rows)

    @cached_property
    def label_relevance(self) -> Floats:
        """Per item label, from 0 to 1, as measured on the ALS factors."""
        blocks = np.hsplit(self._item_vectors, len(self._block_names))
        factors = blocks[self._block_names.index("als")][self.item_rows]
        return compute_label_relevance(self.items, self.item_rows, factors)

    @cached_property
    def content_coefficients(self) -> Floats:
        """One regression from item metadata to the vectors and, in the last column, popularity."""
        rows = self.item_rows
        popularity = np.log1p(self.like_counts[rows], dtype=np.float64).astype(np.float32)
        targets = np.column_stack([self._item_vectors[rows], popularity])
        return self.item_ridge.fit(targets, CONTENT_PENALTY)

    @cached_property
    def _item_vectors(self) -> Floats:
        vectors = np.hstack(list(self._item_blocks.values()))
        blocks = np.hsplit(vectors, len(self._item_blocks))
        self._item_blocks = dict(zip(self._item_blocks, blocks, strict=True))  # frees the originals
        return vectors

    @property
    def _block_names(self) -> list[str]:
        return list(self._item_blocks)

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.settings.seed)

    @cached_property
    def _regression_rows(self) -> tuple[Ints, Ints]:
        """Drawn together, so that they do not depend on the order of the components."""
        has_events = self.data.interactions.seen.lengths > 0
        return self._sample_rows(~self.is_cold), self._sample_rows(has_events)

    def _build_item_space(
        self, vectors: Floats, coefficients: Floats, items: EntitySet, rows: Ints
    ) -> ItemSpace:
        """Replace `rows` of `vectors`, in place, by predictions from the metadata of `items`."""
        vectors[rows] = predict_from_metadata(coefficients, items, rows)
        return ItemSpace(
            blocks=self._block_names,
            vectors=vectors,
            block_norms=compute_block_norms(vectors),
            is_cold=self.is_cold,
            coefficients=np.ascontiguousarray(coefficients),
        )

    def _sample_rows(self, mask: Mask) -> Ints:
        rows = np.flatnonzero(mask)
        if len(rows) <= MAX_REGRESSION_ROWS:
            return rows
        return np.sort(self._rng.choice(rows, MAX_REGRESSION_ROWS, replace=False))

    def _filter_metadata(
        self, entities: EntitySet, entity_type: str, like_counts: Ints | Floats
    ) -> EntitySet:
        labels, embeddings = entities.labels, entities.embeddings
        if not uses_labels(self.settings, entity_type):
            zeros = None if embeddings is None else np.zeros_like(embeddings)
            return replace(entities, labels=Ragged.make_empty(len(entities)), embeddings=zeros)
        # At 1, even a label with no likes is kept, since it learns from its shared features.
        if self.settings.min_count > 1:
            weights = np.repeat(like_counts.astype(np.float64), labels.lengths)
            counts = np.bincount(labels.values, weights, len(entities.vocabulary))
            labels = labels.filter_values((counts >= self.settings.min_count)[labels.values])
        return replace(entities, labels=labels)


@dataclass(kw_only=True)
class UpdateContext(FitContext):
    """The context of an incremental update. `item_space` is a writable, remapped copy."""

    mappings: RowMappings
    previous_item_space: ItemSpace
    previous_median_pair_weight: float
    changed_items: Ints  # items whose events have changed enough for their vectors to be refitted

    def add_item_block(self, name: str, vectors: Floats) -> None:
        """Replace the trained items' rows of an existing block."""
        rows = np.flatnonzero(~self.is_cold)
        self.item_space.set_block_rows(name, rows, vectors[rows])

    @cached_property
    def untrained_items(self) -> Ints:
        """The items that are cold now, or were before. Their values start from predictions."""
        was_trained = self.mappings.items.remap_rows(~self.previous_item_space.is_cold)
        return np.flatnonzero(~was_trained | self.is_cold)

    @property
    def median_pair_weight(self) -> float:
        return self.previous_median_pair_weight

    @cached_property
    def item_space(self) -> ItemSpace:
        previous = self.previous_item_space
        vectors = self.mappings.items.remap_rows(previous.vectors)
        coefficients = self.mappings.item_labels.remap_leading_rows(previous.coefficients)
        return self._build_item_space(vectors, coefficients, self.data.items, self.untrained_items)

    @cached_property
    def _item_vectors(self) -> Floats:
        return self.item_space.vectors

    @property
    def _block_names(self) -> list[str]:
        return self.previous_item_space.blocks
