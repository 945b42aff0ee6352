"""Users' histories: as ordered events, as distinct pairs, and in batches to recommend for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.ragged import Floats, Ints, Mask, Ragged


@dataclass(frozen=True)
class EventSequences:
    """Each user's events, oldest first and with repeats. Arrays are aligned with `items.values`."""

    items: Ragged
    liked: Mask
    weights: Floats | None = None  # None gives every event the weight 1
    times: NDArray[np.int64] | None = None  # Unix milliseconds

    def take(self, rows: Ints) -> EventSequences:
        """Return the sequences of `rows`. Row -1 is empty."""
        offsets, indices = self.items.locate_rows(rows)
        return self._select_events(Ragged(offsets, self.items.values[indices]), indices)

    def slice_rows(self, rows: slice) -> EventSequences:
        events = slice(self.items.offsets[rows.start], self.items.offsets[rows.stop])
        return self._select_events(self.items.slice_rows(rows), events)

    def aggregate_pairs(self, *, latest_wins: bool) -> InteractionMatrix:
        """Merge repeats. With `latest_wins` a pair's last event counts; otherwise likes add up."""
        from fastmu2v.kernels.aggregation import aggregate_repeats

        events = self.items
        weights = np.empty(0, np.float32) if self.weights is None else self.weights
        offsets, items = np.zeros_like(events.offsets), np.empty_like(events.values)
        pair_weights = np.empty(len(items), np.float32)
        pair_ends = np.zeros(events.values.max(initial=-1) + 1, np.int64)
        inputs = events.offsets, events.values, self.liked, weights, latest_wins
        aggregate_repeats(*inputs, pair_ends, offsets, items, pair_weights)
        return InteractionMatrix(Ragged(offsets, items[: offsets[-1]]), pair_weights[: offsets[-1]])

    def _select_events(self, items: Ragged, events: Ints | slice) -> EventSequences:
        weights = None if self.weights is None else self.weights[events]
        times = None if self.times is None else self.times[events]
        return EventSequences(items, self.liked[events], weights, times)


@dataclass(frozen=True)
class InteractionMatrix:
    """Each user's distinct items, in order of first occurrence."""

    seen: Ragged
    pair_weights: Floats  # aligned with `seen.values`: the total weight of likes; 0 for a non-like

    @cached_property
    def likes(self) -> Ragged:
        return self.seen.filter_values(self.pair_weights > 0)

    def take(self, rows: Ints) -> InteractionMatrix:
        """Return the pairs of `rows`. Row -1 is empty."""
        offsets, indices = self.seen.locate_rows(rows)
        seen = Ragged(offsets, self.seen.values[indices])
        return InteractionMatrix(seen, self.pair_weights[indices])

    def slice_rows(self, rows: slice) -> InteractionMatrix:
        pairs = slice(self.seen.offsets[rows.start], self.seen.offsets[rows.stop])
        return InteractionMatrix(self.seen.slice_rows(rows), self.pair_weights[pairs])

    def filter_pairs(self, mask: Mask) -> InteractionMatrix:
        return InteractionMatrix(self.seen.filter_values(mask), self.pair_weights[mask])


@dataclass(frozen=True)
class UserBatch:
    """Users to recommend for, with everything that is known about them."""

    rows: Ints  # each user's row in the model; -1 for a cold-start user
    history: EventSequences
    interactions: InteractionMatrix  # `history` with its repeats merged
    labels: Ragged

    @classmethod
    def from_interactions(cls, interactions: InteractionMatrix, labels: Ragged) -> Self:
        """Build cold-start users whose history has one event for each pair."""
        liked = interactions.pair_weights > 0
        weights = np.where(liked, interactions.pair_weights, np.float32(1))
        history = EventSequences(interactions.seen, liked, weights)
        return cls(np.full(len(labels), -1), history, interactions, labels)

    @classmethod
    def from_labels(cls, labels: Ragged) -> Self:
        """Build cold-start users with no history."""
        interactions = InteractionMatrix(Ragged.make_empty(len(labels)), np.empty(0, np.float32))
        return cls.from_interactions(interactions, labels)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: Ints) -> UserBatch:
        history, interactions = self.history.take(indices), self.interactions.take(indices)
        return UserBatch(self.rows[indices], history, interactions, self.labels.take(indices))

    def __getitem__(self, users: slice) -> UserBatch:
        if users.stop - users.start == len(self):
            return self
        history, interactions = self.history.slice_rows(users), self.interactions.slice_rows(users)
        return UserBatch(self.rows[users], history, interactions, self.labels.slice_rows(users))
