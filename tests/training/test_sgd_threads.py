"""Load balancing, the hot-row schedule, and convergence with many threads."""

from dataclasses import replace

import numpy as np
import pytest

import fastmu2v
from fastmu2v.data.ragged import Ragged
from fastmu2v.settings import Settings
from fastmu2v.training.corpus import Corpus
from fastmu2v.training.hot_rows import MERGE_PERIODS, HotRows


@pytest.mark.parametrize("seed", range(5))
def test_chunks_cover_each_event_once_and_split_only_long_histories(small_dataset, seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 20, 200)
    lengths[rng.integers(200)] = lengths.sum()
    events = Ragged.from_lists(rng.integers(40, size=length) for length in lengths)
    data = replace(small_dataset, events=events, liked=np.ones(lengths.sum(), bool))
    users, starts, stops = Corpus.from_dataset(data, Settings(inputs="ids")).make_chunks(100).T
    assert [*starts, lengths.sum()] == [0, *stops]
    assert users.tolist() == events.row_indices[starts].tolist()
    assert 80 < (stops - starts)[:-1].min() <= (stops - starts).max() < 120
    assert set(users[starts != events.offsets[users]]) == {lengths.argmax()}


def test_hot_rows_merge_frequency_increases_with_update_count():
    update_counts = np.array([[0.01, 9, 100_000, 0.5], [0, 0, 0, 0]], np.float32)
    hot_rows = HotRows(update_counts, thread_count=16, chunks_per_thread=4)
    assert hot_rows.rows.tolist() == [2, 1, 3]
    merge_counts = np.concatenate(
        [hot_rows.schedule_merges(3, 5), hot_rows.schedule_merges(3, MERGE_PERIODS[-1] - 5)]
    )
    assert [(merge_counts > hot_row).sum() for hot_row in range(3)] == [32, 8, 1]
    assert len(HotRows(update_counts, thread_count=1, chunks_per_thread=4)) == 0


def run_round_robin(tasks, run_task, thread_count):
    """Simulate the interleaving of threads that each have a core, on any number of cores."""
    for index, task in enumerate(tasks):
        run_task(index % thread_count, task)


@pytest.mark.parametrize("arch", ["dbow", "dm", "skipgram"])
@pytest.mark.parametrize(
    ("threads", "is_simulated"), [(2, False), (2, True), (4, True), (64, True)]
)
def test_multithreaded_loss_matches_single_threaded_loss(arch, threads, is_simulated, monkeypatch):
    data, settings = fastmu2v.demo_data(), {"recipe": "paper", "arch": arch, "sample": 0}
    expected_loss = fastmu2v.train(data, threads=1, **settings).losses[-1]
    if is_simulated:
        monkeypatch.setattr("fastmu2v.training.sgd.run_in_threads", run_round_robin)
        monkeypatch.setattr("fastmu2v.training.sgd.MULTIPLY_ADDS_PER_CALL", 1)
    loss = fastmu2v.train(data, threads=threads, **settings).losses[-1]
    untrained_loss = 6 * np.log(2)
    assert untrained_loss - loss == pytest.approx(untrained_loss - expected_loss, rel=0.08)
