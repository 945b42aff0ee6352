"""Parsing events: ids, likes, weights, order and row counts."""

import numpy as np
import pandas as pd
import pytest

from fastmu2v.errors import InputError, Mu2vWarning, SettingError
from fastmu2v.preprocessing.prepare import prepare
from tests.tables import collect_labels, expect_error, list_events, write_file


def make_events(**columns):
    row_count = len(next(iter(columns.values())))
    return {"user_id": ["u"] * row_count, "item_id": list(range(row_count)), **columns}


def test_large_integer_ids_get_consecutive_rows():
    data = prepare(make_events(user_id=[3, 9_000_000_000_000]))
    assert data.users.ids.strings.to_pylist() == ["3", "9000000000000"]


def test_equal_strings_in_different_columns_stay_distinct(tmp_path):
    users = {"user_id": [7, "007"], "age": [7, None], "size": [7, None]}
    data = prepare(write_file(tmp_path, "user,item\n7,7\n007,7\n"), users=users)
    assert collect_labels(data.users) == {"007": set(), "7": {"age=7", "size=7"}}
    assert len(data.items) == 1


def test_integer_text_and_float_ids_join(tmp_path):
    users = pd.DataFrame({"user_id": [7.0, None], "a": ["x", "y"]})
    data = prepare(
        {"user": [7], "item": [" 8"]}, users=users, items=write_file(tmp_path, "id,b\n8.0,z\n")
    )
    assert (collect_labels(data.users), collect_labels(data.items)) == (
        {"7": {"a=x"}},
        {"8": {"b=z"}},
    )
    assert data.users.rules["dropped"] == {"no id": 1}


def test_version_numbers_are_not_parsed_as_floats():
    assert len(prepare(make_events(item_id=["1", "1.0", "1.1", "1.10"])).items) == 4


def test_low_join_rate_is_reported_with_examples():
    events = make_events(item_id=["a1", "a2", "a3"])
    with pytest.raises(InputError, match=r"'a1'.*'1'"):
        prepare(events, items={"item_id": [1, 2, 3], "tag": ["x"] * 3})
    with pytest.warns(Mu2vWarning, match=r"Only 1 of the 3 items.*'a2'.*'2'"):
        prepare(events, items={"item_id": ["a1", "2", "3"]})


def test_repeated_events_aggregate_to_one_pair():
    data = prepare(make_events(item_id=["a", "a", "b"]))
    assert len(data.liked) == 3
    assert data.interactions.pair_weights.tolist() == [2, 1]


def test_latest_rating_wins_but_any_click_or_event_type_counts():
    pair = {"user_id": [1, 1], "item_id": [2, 2], "time": [9, 5]}
    assert prepare({**pair, "rating": [1, 5]}).interactions.pair_weights.tolist() == [0]
    assert prepare({**pair, "clicked": [0, 1]}).interactions.pair_weights.tolist() == [1]
    types = prepare({**pair, "event": ["view", "like"]}, positive="like")
    assert types.interactions.pair_weights.tolist() == [1]


@pytest.mark.parametrize(
    ("column", "values", "positive", "liked"),
    [
        ("rating", [5, 1, 0], ">=4", [1, 0, 0]),
        ("rating", [4, 3.5, 0.5], None, [1, 0, 0]),
        ("rating", [7, 6, 10], None, [1, 0, 1]),
        ("rating", [0, 1], None, [0, 1]),
        ("liked", [False, True], None, [0, 1]),
        ("liked", ["No", "YES"], None, [0, 1]),
        ("rating", [3, 4, 5], [3, 5], [1, 0, 1]),
        ("rating", np.float32([4.1, 4]), ">= 4.1", [1, 0]),
        ("rating", [80, None], "ALL", [1, 1]),
        ("rating", ["good", "bad"], "good", [1, 0]),
        ("event_type", ["Like ", "VIEW", "follow"], "LIKE, Follow", [1, 0, 1]),
        ("event_type", [1, 2, 3], "2,3", [0, 1, 1]),
    ],
)
def test_positive_rule_selects_likes(column, values, positive, liked):
    assert prepare(make_events(**{column: values}), positive=positive).liked.tolist() == liked


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"rating": [80, 20]}, {}, "--positive"),
        ({"rating": [1, 2, 3]}, {}, "--positive"),
        ({"rating": [5, 1], "action": ["a", "b"]}, {}, "--positive"),
        ({"action": [1, 5]}, {}, "--positive"),
        ({"action": ["like", "view"]}, {"positive": "like,veiw"}, "'veiw'"),
        ({"rating": [1, 2]}, {"positive": ">=4"}, "No event"),
        ({"other": [1, 5]}, {"positive": ">=4"}, "--value-col"),
        ({"rating": [5, 1]}, {"positive": "good"}, "does not apply to numbers"),
        ({"rating": ["5", "4", "five"]}, {}, "Row 3 .* 'five'"),
        ({"rating": [5, np.nan]}, {}, "Row 2 .*--drop-incomplete"),
        ({"w": [1, np.nan]}, {"weight_col": "w"}, "Row 2 in column 'w'"),
        ({"w": [1, -1]}, {"weight_col": "w"}, "Row 2 .* not a valid weight"),
        ({"w": ["1,250", "2"]}, {"weight_col": "w"}, "--decimal"),
        ({"w": ["1.250", "950"]}, {"weight_col": "w"}, "--decimal"),
    ],
)
def test_prepare_rejects_ambiguous_or_invalid_values(columns, options, message):
    with expect_error((InputError, SettingError), message):
        prepare(make_events(**columns), **options)


@pytest.mark.parametrize(
    ("texts", "decimal", "weights"),
    [
        (["1,250", "2"], ",", [1.25, 2]),
        (["1,250", "2"], ".", [1250, 2]),
        (["1\u202f250,5", "3"], None, [1250.5, 3]),
        (["1,250.5", "$3"], None, [1250.5, 3]),
        (["1.250,5", "1.000"], None, [1250.5, 1000]),
    ],
)
def test_weights_are_parsed_in_regional_formats(texts, decimal, weights):
    assert (
        prepare(make_events(w=texts), weight_col="w", decimal=decimal).weights.tolist() == weights
    )


def test_pandas_periods_are_read_as_dates():
    table = pd.DataFrame(make_events(date=pd.period_range("1970-01-02", periods=1)))
    assert prepare(table).times.tolist() == [86_400_000]


def test_zero_weight_event_is_seen_but_not_liked():
    assert prepare(make_events(w=[2.5, 0]), weight_col="w").interactions.pair_weights.tolist() == [
        2.5,
        0,
    ]


def test_every_row_is_retained_or_counted_as_dropped():
    users = ["few", "ok", "ok", None, "ok", "ok", *["many"] * 4]
    events = make_events(user_id=users, time=[1, 2, 3, 4, 5, None, 7, 8, 9, 10])
    events["item_id"][4] = None
    data = prepare(events, drop_incomplete=True, min_user_events=2, max_user_events=3)
    assert list_events(data) == [("ok", "1", True, 2000), ("ok", "2", True, 3000)]
    assert (len(data.users), len(data.items), data.rules["rows"]) == (1, 2, 10)
    assert data.rules["dropped"] == {
        "no user id": 1,
        "no item id": 1,
        "no time": 1,
        "user has too few events": 1,
        "user has too many events": 4,
    }


def test_event_field_takes_earliest_non_blank_value():
    events = make_events(
        user_id=["a", "a", "a", "b", None],
        item_id=[1, 1, 1, 1, 1],
        time=[3, 1, 2, 0, 0],
        city=["late", " ", "first", None, "dropped"],
        size=[1, 2, 3, None, 5],
    )
    data = prepare(events, user_fields="city", item_fields=["Size"])
    assert collect_labels(data.users) == {"a": {"city=first"}, "b": set()}
    assert collect_labels(data.items) == {"1": {"size=2"}}


def test_arrays_have_the_types_that_kernels_expect():
    items = {"item_id": [0], "published": ["2024-01-02"], "vector": [[0.5, 1.0]], "tag": ["a"]}
    data = prepare(make_events(rating=[5, 1], time=[2, 1], w=[1, 2]), items=items, weight_col="w")
    expected = {
        np.int64: [
            data.times,
            data.events.offsets,
            data.items.labels.offsets,
            data.items.published,
        ],
        np.int32: [data.events.values, data.items.labels.values, data.items.ids.order],
        np.float32: [data.values, data.weights, data.items.embeddings],
        np.bool_: [data.liked],
    }
    for dtype, arrays in expected.items():
        assert all(array.dtype == dtype and array.flags.c_contiguous for array in arrays)
