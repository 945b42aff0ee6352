"""Sharded training in one process, without Ray."""

from dataclasses import replace
from itertools import chain

import numpy as np
import pytest

from fastmu2v.data.ragged import Ragged
from fastmu2v.settings import Settings
from fastmu2v.training.corpus import Corpus
from fastmu2v.training.sgd import Trainer
from fastmu2v.training.shard import (
    RowValues,
    Shard,
    SyncSchedule,
    get_shared_input_rows,
    partition_users,
    slice_corpus,
)


def create_shards(corpus, settings, shard_count):
    schedule = SyncSchedule.from_corpus(corpus, settings, shard_count)
    return schedule, [
        Shard(index, slice_corpus(corpus, users), settings, schedule)
        for index, users in enumerate(partition_users(corpus, shard_count))
    ]


def run_epoch(schedule, shards, epoch):
    """Return the mean loss, and all `RowUpdates` that were sent to owners."""
    totals, sent_updates = np.zeros(3), []
    for round_index in range(schedule.round_count):
        results = [shard.train_round(epoch, round_index) for shard in shards]
        shard_totals, *by_owner = zip(*results, strict=True)
        merged = [
            shard.merge_updates(*updates) for shard, updates in zip(shards, by_owner, strict=True)
        ]
        for shard in shards:
            shard.apply_updates(*merged)
        totals += sum(shard_totals)
        sent_updates += chain.from_iterable(by_owner)
    return totals[0] / totals[1], sent_updates


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("arch", ["dbow", "dm", "skipgram"])
def test_shards_agree_after_each_epoch_and_match_unsharded_loss(
    small_dataset, arch, threads, monkeypatch
):
    monkeypatch.setattr("fastmu2v.training.shard.ALWAYS_DUE_ROW_COUNT", 2)
    settings = Settings(arch=arch, epochs=10, threads=threads)
    corpus = Corpus.from_dataset(small_dataset, settings)
    trainer = Trainer(corpus, replace(settings, threads=1))
    schedule, shards = create_shards(corpus, settings, 3)
    assert len(np.unique(np.concatenate(schedule.periods))) > 1
    shared_row_counts = len(get_shared_input_rows(corpus)), len(corpus.token_counts)
    for epoch in range(settings.epochs):
        trainer.run_epoch(lambda _fraction: None)
        loss, sent_updates = run_epoch(schedule, shards, epoch)
        for table_index, row_count in enumerate(shared_row_counts):
            max_row = max(updates[table_index].rows.max(initial=0) for updates in sent_updates)
            assert max_row < row_count  # no user row is sent
            first, *others = (shard.read_rows(table_index, slice(0, row_count)) for shard in shards)
            assert all(np.array_equal(first, other) for other in others)
    assert loss == pytest.approx(trainer.vectors.losses[-1], rel=0.05)


def test_train_round_sends_only_changed_rows(small_dataset):
    settings = Settings(threads=1, inputs="ids")
    schedule, (shard, _) = create_shards(Corpus.from_dataset(small_dataset, settings), settings, 2)
    sent_rows = [
        inputs.rows
        for round_index in range(schedule.round_count)
        for inputs, _ in shard.train_round(0, round_index)[1:]
    ]
    assert set(np.concatenate(sent_rows)) == set(range(20))


def test_merge_updates_includes_rows_sent_by_any_shard(small_dataset):
    settings = Settings(threads=1)
    _, (shard, _) = create_shards(Corpus.from_dataset(small_dataset, settings), settings, 2)
    rows, base = np.array([3, 6], np.int32), shard.read_rows(0, slice(3, 7, 3))
    no_rows, (unit_x, unit_y) = RowValues(rows[:0], base[:0]), np.eye(2, base.shape[1], dtype="f4")
    inputs, outputs = shard.merge_updates(
        [RowValues(rows[:1], base[:1] + unit_x), no_rows], [RowValues(rows, base + unit_y), no_rows]
    )
    assert inputs.rows.tolist() == [3, 6] and not len(outputs.rows)
    np.testing.assert_allclose(inputs.values - base, [unit_x + unit_y, unit_y], atol=1e-5)


def test_partition_users_gives_every_shard_events(small_dataset):
    documents = Ragged.from_lists([[], [], [1] * 50, [], [2], [3], []])
    corpus = replace(Corpus.from_dataset(small_dataset, Settings()), documents=documents)
    assert partition_users(corpus, 8) == [slice(0, 7)]
    assert partition_users(corpus, 60) == [slice(0, 4), slice(4, 5), slice(5, 7)]
