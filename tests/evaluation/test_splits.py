from dataclasses import replace

import numpy as np
import pytest

from fastmu2v.errors import InputError, SettingError
from fastmu2v.evaluation.date_split import split_by_date
from fastmu2v.evaluation.splits import RANDOM_TASKS, split_few_clicks, split_randomly

MILLISECONDS_PER_DAY = 86_400_000


def list_pairs(data, lists=None, users=None):
    """Return the (user row, item id) of each entry of `lists`, by default the events."""
    lists = data.events if lists is None else lists
    user_rows = lists.row_indices if users is None else users[lists.row_indices]
    return list(zip(user_rows.tolist(), data.items.ids.take(lists.values).to_pylist(), strict=True))


def list_test_pairs(split):
    (case,) = split.cases
    return list_pairs(split.train, case.test.seen, case.users.rows)


@pytest.mark.parametrize("task", RANDOM_TASKS)
def test_random_split_keeps_all_events_of_a_pair_together(rated_data, task):
    split = split_randomly(rated_data, task, 0)
    trained, tested = set(list_pairs(split.train)), set(list_test_pairs(split))
    assert tested and tested <= set(list_pairs(rated_data)) - trained
    assert list_pairs(split.train) == [pair for pair in list_pairs(rated_data) if pair in trained]
    assert split.train.times is None


@pytest.mark.parametrize(
    ("task", "users", "items"),
    [("warm", 120, 80), ("cold-item", 120, 60), ("cold-user", 90, 80), ("cold-both", 90, 60)],
)
def test_random_split_selects_users_and_candidates_by_task(rated_data, task, users, items):
    split = split_randomly(rated_data, task, 1)
    trained_users, trained = map(set, zip(*list_pairs(split.train), strict=True))
    assert (len(trained_users), len(trained)) == (users, items)
    assert {user in trained_users for user, _ in list_test_pairs(split)} == {users == 120}
    (case,) = split.cases
    candidates = set(split.train.items.ids.take(np.flatnonzero(case.candidates)).to_pylist())
    assert candidates == (trained if items == 80 else {str(i) for i in range(80)} - trained)
    assert {item for _, item in list_test_pairs(split)} <= candidates
    assert case.test.likes.lengths.all()


def test_warm_split_holds_out_a_quarter_of_the_pairs(rated_data):
    kept = set(list_pairs(split_randomly(rated_data, "warm", 0).train))
    assert len(kept) / len(set(list_pairs(rated_data))) == pytest.approx(0.75, abs=1e-3)


def test_random_split_is_determined_by_seed(rated_data):
    first, repeated, other = (
        list_test_pairs(split_randomly(rated_data, "warm", seed)) for seed in (3, 3, 4)
    )
    assert first == repeated != other


def test_shuffled_items_keep_their_metadata(rated_data):
    items = split_randomly(rated_data, "warm", 0).train.items
    ids = [int(name) for name in items.ids.strings.to_pylist()]
    assert ids != sorted(ids) == list(range(90))
    assert items.labels.values.tolist() == [i % 2 for i in ids]
    assert items.titles.to_pylist() == [f"Item {i}" for i in ids]
    assert items.embeddings.ravel().tolist() == ids


def test_few_clicks_cases_differ_only_in_history_and_labels(rated_data):
    split = split_few_clicks(rated_data, 0)
    first = split.cases[0]
    excluded = set(list_pairs(split.train, first.excluded_items))
    assert len(excluded) == 10 * len(first.users) > 0
    assert not excluded & set(list_pairs(split.train, first.test.seen))
    for case, clicks in zip(split.cases, [0, 1, 3, 10] * 2, strict=True):
        assert case.test is first.test
        assert set(case.users.rows) == {-1}
        assert set(case.users.interactions.likes.lengths) == {clicks}
        assert set(list_pairs(split.train, case.users.interactions.seen)) <= excluded
        assert set(case.users.labels.lengths) == {case.name.endswith("+labels")}


def test_case_sample_keeps_users_and_targets_aligned(rated_data):
    split = split_randomly(rated_data, "warm", 0)
    sampled = replace(split, cases=[split.cases[0].sample_users(7, seed=0)])
    users = set(sampled.cases[0].users.rows)
    assert len(users) == 7
    assert list_test_pairs(sampled) == [pair for pair in list_test_pairs(split) if pair[0] in users]


@pytest.mark.parametrize(("horizon_offset", "start"), [(0, 20), (2, 14)])
def test_date_split_trains_before_cut_and_tests_within_horizon(rated_data, horizon_offset, start):
    split = split_by_date(rated_data, "1970-01-21", "3d", horizon_offset=horizon_offset)
    days = rated_data.times // MILLISECONDS_PER_DAY
    assert list_pairs(split.train) == list_pairs(rated_data.filter_events(days < start))
    period = rated_data.filter_events((days >= start) & (days < start + 3))
    unseen_pairs = set(list_pairs(period)) - set(list_pairs(split.train))
    test_users = {user for user, item in unseen_pairs if user % 2 == int(item) % 2}
    assert set(list_test_pairs(split)) == {pair for pair in unseen_pairs if pair[0] in test_users}


def test_date_split_candidates_are_published_before_period_end(rated_data):
    published = np.zeros(90, np.int64)
    published[85:] = 25 * MILLISECONDS_PER_DAY
    dated = replace(rated_data, items=replace(rated_data.items, published=published))
    split = split_by_date(dated, "1970-01-21", "3d")
    assert sorted(map(int, split.train.items.ids.strings.to_pylist())) == list(range(85))
    assert not any("overestimates" in note for note in split.notes)


def test_date_split_notes_first_click_as_publication_time(rated_data):
    late = rated_data.filter_events(
        (rated_data.events.values != 0) | (rated_data.times >= 20 * MILLISECONDS_PER_DAY)
    )
    split = split_by_date(late, "1970-01-21", "3d")
    assert len(split.train.items) == 80
    assert split.train.items.published is None
    assert any("overestimates" in note for note in split.notes)


@pytest.mark.parametrize("horizon", ["1w", "7d", "7 days", "168H", "10080min"])
def test_date_split_accepts_equivalent_horizon_formats(rated_data, horizon):
    assert "to 1970-01-17 00:00" in split_by_date(rated_data, "1970-01-10", horizon).notes[0]


@pytest.mark.parametrize(
    ("cut", "horizon", "message"),
    [
        ("soon", "1d", "is not a date"),
        ("1970-01-10", "7", "is not a duration"),
        ("1970-01-10", "-1d", "is not a duration"),
        ("1970-01-10", "1m", "is not a duration"),
        ("1969-01-01", "1d", "no events before"),
        ("1971-01-01", "1d", "no events in the horizon"),
    ],
)
def test_date_split_rejects_invalid_cut_or_horizon(rated_data, cut, horizon, message):
    with pytest.raises(SettingError, match=message):
        split_by_date(rated_data, cut, horizon)


def test_date_split_requires_times(small_dataset):
    with pytest.raises(InputError, match="time_col"):
        split_by_date(small_dataset)
