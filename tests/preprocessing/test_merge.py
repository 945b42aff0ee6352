"""Merging later tables is equivalent to preparing them with the original ones."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastmu2v import Mu2vError, Mu2vWarning, prepare
from fastmu2v.data.dataset import pack_dataset, validate_dataset
from fastmu2v.preprocessing.merge import get_origin_fingerprint, merge_dataset
from tests.tables import list_events

pytestmark = pytest.mark.filterwarnings("ignore::fastmu2v.Mu2vWarning")
START_TIME = 1_700_000_000


def make_events(rows, value_column="rating"):
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", value_column, "timestamp"])
    return frame.assign(timestamp=frame["timestamp"] + START_TIME)


def list_validated_events(data):
    """Return the events sorted by user id, since merged users are appended unsorted."""
    validate_dataset(pack_dataset(data))
    return sorted(list_events(data), key=lambda event: event[0])


def get_labels(entities, entity_id):
    (row,) = entities.ids.find_indices([entity_id])
    return sorted(entities.vocabulary.take(entities.labels[row]).to_pylist())


EVENTS = st.tuples(*map(st.sampled_from, ("abc", "xyz", (1, 5), range(4))))


@settings(max_examples=40)
@given(st.lists(EVENTS, max_size=12), st.lists(EVENTS, min_size=1, max_size=12))
def test_merging_an_overlapping_log_equals_preparing_it(first, later):
    first = [("u", "i", 5, 0), *first]
    all_events = make_events(first + later)
    merged = merge_dataset(prepare(make_events(first), positive=">=4"), all_events)
    assert list_validated_events(merged) == list_validated_events(
        prepare(all_events, positive=">=4")
    )
    assert merge_dataset(merged, all_events) is merged
    assert merge_dataset(merged, make_events(later)) is merged


def test_merge_applies_the_prepared_positive_rule():
    data = prepare(make_events([("a", "x", 9, 0), ("a", "y", 2, 1)]))  # a ten-point scale: >=7
    # Prepared separately, these would be likes on a five-point scale.
    merged = merge_dataset(data, make_events([("b", "x", 5, 2), ("b", "y", 4, 3)]))
    assert merged.liked.tolist() == [True, False, False, False]


def test_merge_keeps_event_type_indices_and_accepts_a_batch_without_likes():
    data = prepare(
        make_events([("a", "x", "view", 0), ("a", "y", "like", 1)], "event"), positive="like"
    )
    merged = merge_dataset(
        data, make_events([("b", "x", "view", 2), ("b", "y", "bounce", 3)], "event")
    )
    merged = merge_dataset(merged, make_events([("c", "x", "LIKE", 4)], "event"))
    types = [merged.rules["types"][int(value)] for value in merged.values]
    assert types == ["view", "like", "view", "bounce", "like"]
    assert merged.liked.tolist() == [False, True, False, False, True]


def test_merge_without_times_skips_only_an_identical_batch(small_tables):
    click = {"user_id": [0], "item_id": [20]}
    merged = merge_dataset(prepare(**small_tables), click)
    with pytest.warns(Mu2vWarning, match="earlier update"):
        assert merge_dataset(merged, click) is merged
    assert len(merge_dataset(merged, {"user_id": [0, 1], "item_id": [20, 20]}).liked) == 2003


def test_merge_replaces_only_non_blank_fields():
    items = {"item_id": ["x", "y"], "genre": ["a|b", "b"], "size": ["s", "m"], "title": ["X", "Y"]}
    data = prepare(make_events([("u", "x", 5, 0)]), items=items, treat={"title": "name"})
    rows = [{"item_id": "x", "genre": "c"}, {"item_id": "a", "size": "l", "title": "A"}]
    merged = merge_dataset(data, items=rows)
    assert get_labels(merged.items, "x") == ["genre=c", "size=s"]
    assert get_labels(merged.items, "y") == ["genre=b", "size=m"]
    assert get_labels(merged.items, "a") == ["size=l"]
    assert merged.items.titles.to_pylist() == ["X", "Y", "A"]
    assert merge_dataset(merged, items=rows) is merged
    merged = merge_dataset(merged, remove_items=["y"])
    assert get_origin_fingerprint(merged) == get_origin_fingerprint(data)


def test_event_fields_do_not_overwrite_existing_labels():
    data = prepare(make_events([("a", "x", 5, 0)]).assign(device="tv"), user_fields="device")
    merged = merge_dataset(
        data, make_events([("a", "y", 5, 1), ("b", "y", 5, 1)]).assign(device=["car", "phone"])
    )
    assert [get_labels(merged.users, user) for user in "ab"] == [["device=tv"], ["device=phone"]]
    assert len(merged.users.vocabulary) == 2


def test_merge_adds_publication_times_and_embeddings():
    items = {"item_id": ["x"], "embedding": [[1.0, 2.0]], "published": ["2024-01-01"]}
    data = prepare(make_events([("u", "x", 5, 0)]), items=items)
    new_items = {"item_id": ["n"], "embedding": [[3.0, 4.0]], "published": ["2024-01-02"]}
    merged = merge_dataset(data, make_events([("u", "m", 5, 1)]), items=new_items)
    assert merged.items.embeddings.tolist() == [[1, 2], [3, 4], [0, 0]]
    assert np.diff(merged.items.published[:2]) == 86_400_000
    with pytest.raises(Mu2vError, match="3 numbers"):
        merge_dataset(data, items={"item_id": ["n"], "embedding": [[1.0, 2.0, 3.0]]})


def test_removed_item_is_restored_by_a_table_row_but_not_by_an_event():
    data = prepare(make_events([("a", "x", 5, 0), ("a", "y", 5, 1), ("b", "x", 5, 2)]))
    removed = merge_dataset(data, remove_items=["x"])
    late_events = make_events([("b", "x", 5, 3), ("b", "y", 5, 3)])
    with pytest.warns(Mu2vWarning, match="1 of a removed item"):
        merged = merge_dataset(removed, late_events)
    assert [row[:2] for row in list_validated_events(merged)] == [("a", "y"), ("b", "y")]
    assert len(merge_dataset(merged, late_events, items={"item_id": ["x"]}).liked) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"events": {"user_id": ["a"], "item_id": ["x"]}}, "rating|timestamp"),
        ({"events": make_events([("a", "x", 5, 9)]), "time_col": "none"}, "only one has times"),
        ({"remove_users": ["a"]}, "no like"),
        ({"positive": "all"}, "no option 'positive'"),
    ],
)
def test_merge_rejects_incompatible_arguments(arguments, message):
    with pytest.raises(Mu2vError, match=message):
        merge_dataset(prepare(make_events([("a", "x", 5, 0)])), **arguments)
