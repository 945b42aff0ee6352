"""One worker's part of a run: a range of users, and a local copy of the rows that users share.

An epoch is divided into rounds. After each, every shard sends each row that is due, and that it
has changed, to the row's owner shard. The owner merges the versions, and all shards apply the
result. A `table_index` is 0 for the inputs and 1 for the outputs.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.ragged import Floats, Ragged
from fastmu2v.kernels.merge import mark_changed_rows, merge_rows
from fastmu2v.kernels.simd import as_table
from fastmu2v.settings import Settings
from fastmu2v.training.corpus import Corpus
from fastmu2v.training.sgd import Trainer, count_row_updates

MIN_ROUND_TOKENS = 200_000  # per thread, so that a round takes longer than its communication
MIN_ROUND_COUNT = 8  # per epoch
UPDATES_PER_MERGE = 2_000  # by one shard, until a row is due; they take longer than its transfer
ALWAYS_DUE_ROW_COUNT = 2_048  # each table's most frequently updated rows are due in every round


class RowValues(NamedTuple):
    rows: NDArray[np.int32]
    values: Floats  # aligned with `rows`


type RowUpdates = list[RowValues]  # per table


@dataclass(frozen=True)
class SyncSchedule:
    """When shared rows are merged: frequently updated ones in every round, all after an epoch."""

    shard_count: int
    round_count: int  # per epoch; a power of two
    periods: list[NDArray[np.int32]]  # per table and row: rounds between merges; a power of two

    @classmethod
    def from_corpus(cls, corpus: Corpus, settings: Settings, shard_count: int) -> Self:
        max_round_count = corpus.size / (shard_count * settings.threads * MIN_ROUND_TOKENS)
        round_count = 2 ** int(np.log2(max(max_round_count, MIN_ROUND_COUNT)))
        inputs, outputs = count_row_updates(corpus, settings) / (shard_count * round_count)
        periods = []
        for counts in (inputs[get_shared_input_rows(corpus)], outputs[: len(corpus.token_counts)]):
            intervals = (UPDATES_PER_MERGE / counts.clip(1e-9)).clip(1, round_count)
            intervals[np.argsort(-counts, stable=True)[:ALWAYS_DUE_ROW_COUNT]] = 1
            periods.append(1 << np.ceil(np.log2(intervals)).astype(np.int32))
        return cls(shard_count, round_count, periods)

    def find_due_rows(self, table_index: int, round_index: int, owner: int) -> NDArray[np.int32]:
        """Return the rows that the shard `owner` merges after round `round_index`."""
        max_period = (round_index + 1) & -(round_index + 1)  # the largest power-of-two divisor
        indices = np.flatnonzero(self.periods[table_index][owner :: self.shard_count] <= max_period)
        return (indices * self.shard_count + owner).astype(np.int32)


class Shard:
    """Trains on a corpus from `slice_corpus`. Its input rows are tokens, user labels, its users."""

    def __init__(
        self, shard_index: int, corpus: Corpus, settings: Settings, schedule: SyncSchedule
    ) -> None:
        self._shard_index, self._settings, self._schedule = shard_index, settings, schedule
        # All shards use one seed and have the shared rows first, so they initialize them equally.
        self._trainer = Trainer(corpus, settings, schedule.round_count)
        self._tables = self._trainer.vectors.inputs, self._trainer.vectors.outputs
        self._bases = [  # the shared rows as of their last merge
            table[: len(periods)].copy()
            for table, periods in zip(self._tables, schedule.periods, strict=True)
        ]

    def train_round(
        self, epoch: int, round_index: int
    ) -> tuple[NDArray[np.float64] | RowUpdates, ...]:
        """Return the totals (loss, targets, bytes to send), then the updates for each owner."""
        entropy = [self._settings.seed, epoch, round_index, self._shard_index]
        totals = self._trainer.run_round(epoch, round_index, entropy, lambda _fraction: None)
        self._trainer.gather_weights()
        by_owner = [
            [self._collect_changes(table_index, round_index, owner) for table_index in (0, 1)]
            for owner in range(self._schedule.shard_count)
        ]
        byte_count = sum(
            rows.nbytes + values.nbytes for updates in by_owner for rows, values in updates
        )
        return np.append(totals, byte_count), *by_owner

    def merge_updates(self, *by_shard: RowUpdates) -> RowUpdates:
        """Merge every shard's updates to the rows that this shard owns. Return the new values."""
        results = []
        for base, versions in zip(self._bases, zip(*by_shard, strict=True), strict=True):
            all_rows = np.unique(np.concatenate([version.rows for version in versions]))
            merged = base.take(all_rows, axis=0)
            for rows, values in versions:
                indices = np.searchsorted(all_rows, rows).astype(np.int32)
                merge_rows(
                    as_table(merged), indices, as_table(base), rows, as_table(values), len(versions)
                )
            results.append(RowValues(all_rows, merged))
        return results

    def apply_updates(self, *by_owner: RowUpdates) -> None:
        """Overwrite the shared rows with each owner's result of `merge_updates`."""
        for updates in by_owner:
            for table, base, (rows, values) in zip(self._tables, self._bases, updates, strict=True):
                as_table(table)[rows] = as_table(base)[rows] = as_table(values)
        self._trainer.invalidate_hot_rows()

    def scale_weights(self, factor: float) -> None:
        self._trainer.scale_weights(factor)
        for base in self._bases:
            base *= factor

    def read_rows(self, table_index: int, rows: slice) -> Floats:
        return self._tables[table_index][rows]

    def write_rows(self, table_index: int, rows: slice, values: Floats) -> None:
        """Set `rows` before the first round. They must be all shared rows or all user rows."""
        self._tables[table_index][rows] = values
        if rows.start < len(self._bases[table_index]):
            self._bases[table_index][rows] = values

    def _collect_changes(self, table_index: int, round_index: int, owner: int) -> RowValues:
        due_rows = self._schedule.find_due_rows(table_index, round_index, owner)
        table, is_changed = self._tables[table_index], np.empty(len(due_rows), bool)
        mark_changed_rows(as_table(table), as_table(self._bases[table_index]), due_rows, is_changed)
        rows = due_rows[is_changed]
        return RowValues(rows, table.take(rows, axis=0))


def get_shared_input_rows(corpus: Corpus) -> NDArray[np.int64]:
    """Return the input rows of the tokens and the user labels, numbered as in the whole run."""
    token_count, tag_count = len(corpus.token_counts), len(corpus.tag_counts)
    label_rows = token_count + np.arange(len(corpus.documents), tag_count)
    return np.append(np.arange(token_count), label_rows)


def partition_users(corpus: Corpus, shard_count: int) -> list[slice]:
    """Return at most `shard_count` ranges of users with similar, nonzero numbers of events."""
    offsets = corpus.documents.offsets
    event_boundaries = np.arange(1, shard_count) * offsets[-1] // shard_count
    users = np.unique(np.searchsorted(offsets, event_boundaries, side="right") - 1)
    boundaries = [0, *users[offsets[users] > 0].tolist(), len(corpus.documents)]
    return [slice(start, stop) for start, stop in pairwise(boundaries)]


def slice_corpus(corpus: Corpus, users: slice) -> Corpus:
    """Return a shard's corpus. It keeps the global token counts, and so the global negatives."""
    documents, tags = corpus.documents.slice_rows(users), corpus.tags.slice_rows(users)
    fraction = len(documents.values) / len(corpus.documents.values)
    shard_corpus = replace(corpus, documents=documents, tags=tags, token_fraction=fraction)
    if not len(corpus.tag_counts):
        return shard_corpus
    user_count = len(corpus.documents)
    label_counts = corpus.tag_counts[user_count:] * fraction
    shifts = np.where(tags.values < user_count, len(label_counts) - users.start, -user_count)
    return replace(
        shard_corpus,
        tags=Ragged(tags.offsets, (tags.values + shifts).astype(np.int32)),
        tag_counts=np.concatenate([label_counts, corpus.tag_counts[users]]),
    )
