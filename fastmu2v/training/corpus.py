"""A data set as documents: its tokens and tags, and how often each occurs."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.ragged import Ragged, count_values
from fastmu2v.settings import Settings, uses_labels

type Counts = NDArray[np.float64]


@dataclass(frozen=True)
class Corpus:
    """Tokens are numbered items first, then item labels; tags users first, then user labels."""

    documents: Ragged  # per user: items, in time order
    tokens: Ragged  # per item: the tokens that it expands to
    tags: Ragged  # per user
    token_counts: Counts
    tag_counts: Counts  # the number of tokens in the tag's documents
    token_fraction: float = 1  # the part of `token_counts` in `documents`; below 1 in a shard

    @classmethod
    def from_dataset(cls, data: Dataset, settings: Settings) -> Self:
        documents = _get_liked_events(data)
        like_counts = count_values(documents.values, len(data.items)).astype(np.float64)
        tokens, token_counts = _expand_ids(
            data.items, like_counts, uses_labels(settings, "item"), settings.min_count
        )
        if settings.arch == "skipgram":
            return cls(
                documents, tokens, Ragged.make_empty(len(documents)), token_counts, np.zeros(0)
            )
        lengths = documents.sum_rows(tokens.lengths).astype(np.float64)
        tags, tag_counts = _expand_ids(data.users, lengths, uses_labels(settings, "user"), 1)
        return cls(documents, tokens, tags, token_counts, tag_counts)

    @cached_property
    def size(self) -> int:
        """The number of tokens in `documents` before subsampling, and at least 1."""
        return max(int(self.token_counts.sum() * self.token_fraction), 1)

    def make_chunks(self, tokens_per_chunk: float) -> NDArray[np.int64]:
        """Partition the events into ranges, as rows of first user, start and stop.

        A boundary falls between users, unless a user's document is longer than a chunk. That
        keeps the load balanced.
        """
        offsets = self.documents.offsets
        events_per_chunk = ceil(tokens_per_chunk * int(offsets[-1]) / self.size)
        starts = np.arange(0, offsets[-1], events_per_chunk)
        users = np.searchsorted(offsets, starts, side="right") - 1
        fits_in_chunk = offsets[users + 1] - offsets[users] <= events_per_chunk
        starts = np.where(fits_in_chunk, offsets[users], starts)
        return np.column_stack([users, starts, np.append(starts[1:], offsets[-1])])


def _get_liked_events(data: Dataset) -> Ragged:
    """Only the latest rating counts, so a rated item occurs once. Other likes keep repeats."""
    return data.interactions.likes if data.latest_wins else data.events.filter_values(data.liked)


def _expand_ids(
    entities: EntitySet, id_counts: Counts, with_labels: bool, min_count: int
) -> tuple[Ragged, Counts]:
    """Return each entity's id followed by its labels, and the count of each id and label."""
    id_count, label_count, labels = len(entities), len(entities.vocabulary), entities.labels
    ids = np.arange(id_count + 1)
    if not with_labels:
        counts = np.concatenate([id_counts, np.zeros(label_count)])
        return Ragged(ids, ids[:-1].astype(np.int32)), counts
    label_counts = np.bincount(labels.values, np.repeat(id_counts, labels.lengths), label_count)
    label_counts[label_counts < min_count] = 0
    labels = labels.filter_values(label_counts[labels.values] > 0)
    values = np.insert(labels.values + np.int32(id_count), labels.offsets[:-1], ids[:-1])
    return Ragged(labels.offsets + ids, values), np.concatenate([id_counts, label_counts])
