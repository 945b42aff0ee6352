"""Histories keep their order and repeats, and aggregate into distinct pairs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastmu2v
from fastmu2v.data.history import EventSequences, UserBatch
from fastmu2v.data.ragged import Ragged
from fastmu2v.model.requests import resolve_users


class Event(NamedTuple):
    item: int
    is_liked: bool
    weight: float  # a binary fraction, so that sums are exact
    time: int


EVENTS = st.builds(
    Event, st.integers(0, 4), st.booleans(), st.sampled_from([0.25, 1, 3]), st.integers(0, 2**60)
)
HISTORIES = st.lists(st.lists(EVENTS, max_size=8), min_size=1, max_size=6)


def build_sequences(histories):
    events = [event for history in histories for event in history]
    return EventSequences(
        Ragged.from_lists([event.item for event in history] for history in histories),
        np.array([event.is_liked for event in events], bool),
        np.array([event.weight for event in events], np.float32),
        np.array([event.time for event in events], np.int64),
    )


def split_rows(lists, values):
    assert len(values) == len(lists.values)
    return [values[lists.offsets[row] : lists.offsets[row + 1]] for row in range(len(lists))]


def list_events(sequences):
    columns = sequences.items.values, sequences.liked, sequences.weights, sequences.times
    return split_rows(sequences.items, list(map(Event, *columns, strict=True)))


def list_pairs(interactions):
    pairs = zip(interactions.seen.values, interactions.pair_weights, strict=True)
    return split_rows(interactions.seen, list(pairs))


def aggregate_pairs_reference(history, latest_wins):
    totals = {}
    for item, is_liked, weight, _ in history:
        totals[item] = (0 if latest_wins else totals.get(item, 0)) + weight * is_liked
    return list(totals.items())


def draw_slice(data, size):
    start = data.draw(st.integers(0, size))
    return slice(start, data.draw(st.integers(start, size)))


@given(HISTORIES, st.data())
def test_take_keeps_order_and_repeats(histories, data):
    rows = data.draw(st.lists(st.integers(-1, len(histories) - 1)))
    taken = build_sequences(histories).take(np.array(rows, np.int64))
    assert list_events(taken) == [histories[row] if row >= 0 else [] for row in rows]


@given(HISTORIES, st.data())
def test_slice_rows_keeps_order_and_repeats(histories, data):
    rows = draw_slice(data, len(histories))
    assert list_events(build_sequences(histories).slice_rows(rows)) == histories[rows]


def test_selection_keeps_absent_columns_absent():
    sequences = EventSequences(Ragged.from_lists([[1, 1], [2]]), np.ones(3, bool))
    for selected in (sequences.take(np.array([0])), sequences.slice_rows(slice(0, 1))):
        assert selected.items.values.tolist() == [1, 1]
        assert selected.weights is selected.times is None


@given(HISTORIES, st.booleans(), st.booleans())
def test_aggregate_pairs_matches_reference(histories, latest_wins, has_weights):
    sequences = build_sequences(histories)
    if not has_weights:
        sequences = replace(sequences, weights=None)
        histories = [[event._replace(weight=1) for event in history] for history in histories]
    expected = [aggregate_pairs_reference(history, latest_wins) for history in histories]
    assert list_pairs(sequences.aggregate_pairs(latest_wins=latest_wins)) == expected


@given(HISTORIES, st.data())
def test_user_batch_selection_keeps_all_fields_aligned(histories, data):
    sequences, rows = build_sequences(histories), np.arange(len(histories))
    labels = Ragged.from_lists(rows[:, None])
    batch = UserBatch(rows, sequences, sequences.aggregate_pairs(latest_wins=False), labels)
    indices = np.array(data.draw(st.lists(st.sampled_from(rows.tolist()))), np.int64)
    users = draw_slice(data, len(histories))
    for selected, expected_rows in ((batch.take(indices), indices), (batch[users], rows[users])):
        expected = [histories[row] for row in expected_rows]
        assert selected.rows.tolist() == selected.labels.values.tolist() == expected_rows.tolist()
        assert list_events(selected.history) == expected
        assert list_pairs(selected.interactions) == [
            aggregate_pairs_reference(history, latest_wins=False) for history in expected
        ]


def test_loaded_dataset_gives_events_in_time_order_with_repeats(tmp_path):
    seconds = 1_700_000_000 + np.array([4, 1, 2, 3, 0])
    events = {"user_id": list("uuuuv"), "item_id": list("abcba"), "timestamp": seconds}
    fastmu2v.prepare(events).save(tmp_path)
    data = fastmu2v.load_dataset(tmp_path)
    batch = data.get_user_batch(data.users.ids.find_indices(["u"]))
    assert data.items.ids.take(batch.history.items.values).to_pylist() == list("bcba")
    assert batch.history.times.tolist() == sorted(1000 * seconds[:4])
    assert data.items.ids.take(batch.interactions.seen.values).to_pylist() == list("bca")
    assert batch.interactions.pair_weights.tolist() == [2, 1, 1]


def test_request_history_keeps_order_and_repeats(small_dataset):
    batch = resolve_users(small_dataset, None, None, [7, 3, 7, 7, 1]).get_user_batch()
    assert batch.history.items[0].tolist() == [7, 3, 7, 7, 1]
    assert batch.history.liked.tolist() == [True] * 5
    assert list_pairs(batch.interactions) == [[(7, 1), (3, 1), (1, 1)]]


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_repeated_request_item_counts_once_in_scores(small_dataset, recipe):
    model = fastmu2v.train(small_dataset, recipe=recipe, sample=0, epochs=2, threads=1)
    expected = model.recommend(history=[7, 23, 1], k=40)
    assert model.recommend(history=[7, 23, 7, 7, 1], k=40).equals(expected)
