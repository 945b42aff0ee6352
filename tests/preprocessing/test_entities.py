"""How the columns of user and item tables become labels, in prepared and in new rows."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastmu2v.data import limits
from fastmu2v.data.encoders import format_label
from fastmu2v.data.entities import NO_TIME
from fastmu2v.data.labels import encode_labels
from fastmu2v.errors import InputError, Mu2vWarning, SettingError
from fastmu2v.preprocessing.entities import encode_entities
from fastmu2v.preprocessing.prepare import prepare
from tests.tables import collect_labels, expect_error, write_file

FIREFOX_USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:120.0) Gecko/20100101 Firefox/120.0"


def prepare_items(columns, **options):
    row_count = len(next(iter(columns.values())))
    table = {"item_id": list(range(row_count)), **columns}
    return prepare({"user_id": ["u"], "item_id": [0]}, items=table, **options).items


def encode_values(items, **field_values):
    rows, unknown_labels = encode_labels(items, field_values)
    return {items.vocabulary[row] for row in rows}, unknown_labels


@pytest.mark.parametrize(
    ("name", "cells", "treatment"),
    [
        ("price", np.linspace(1, 99, 100), "number"),
        ("age", list(range(18, 60)), "number"),
        ("unknown", list(range(0, 2000, 7)), "number"),
        ("rooms", [1, 2, 3] * 30, "category"),
        ("region", list(range(100)) * 2, "category"),
        ("postcode", list(range(10_000, 10_100)) * 2, "category"),
        ("unknown", [f"{code:05}" for code in range(100)] * 2, "category"),
        ("author", ["Ann Lee Smith", "Bo Chen"] * 20, "category"),
        ("imdbId", list(range(100)), "ignore"),
        ("slug", [f"the-page-of-{number}" for number in range(100)], "ignore"),
        ("Unnamed: 0", list(range(100)), "ignore"),
        ("notes", [f"a long note about number {number}" for number in range(100)], "text"),
        ("link", ["https://example.org/a-b"], "url"),
        ("client", [FIREFOX_USER_AGENT], "agent"),
        ("release_date", ["1995-01-31"], "year"),
        ("publishedAt", ["1995-01-31"], "published"),
        ("vector", ["[0.5, 1e-3]"], "embedding"),
    ],
)
def test_default_treatment_is_inferred(name, cells, treatment):
    (rule,) = prepare_items({name: cells}).rules["fields"].values()
    assert rule["treatment"] == treatment


@pytest.mark.parametrize(
    ("name", "cell", "expected"),
    [
        ("tag", "A | b||a", {"tag=a", "tag=b"}),
        ("tag", ["A", "b", None], {"tag=a", "tag=b"}),
        ("tag", "['A', \"b's\"]", {"tag=a", "tag=b's"}),
        ("Genres", "A, b", {"genres=a", "genres=b"}),
        ("city", "Paris,  Texas", {"city=paris, texas"}),
        ("tag:token_seq", "a b", {"tag=a", "tag=b"}),
        ("shop", {"city": "Oslo"}, {"shop.city=oslo"}),
        ("title", "<b>Ab</b>&nbsp;cd", {"title=ab", "title=cd"}),
        ("title", "L'Été, été 2", {"title=été"}),
        ("title", "普京还能 iPhone", {"title=普京", "title=京还", "title=还能", "title=iphone"}),
        ("title", "हिन्दी फ़िल्म", {"title=हिन्दी", "title=फ़िल्म"}),
        ("url", "https://www.a.org/caf%C3%A9-news.html", {"url=org", "url=café", "url=news"}),
        ("user_agent", FIREFOX_USER_AGENT, {"os=linux", "browser=firefox"}),
    ],
)
def test_cell_gives_expected_labels_in_prepared_and_new_rows(name, cell, expected):
    items = prepare_items({name: [cell]})
    assert collect_labels(items) == {"0": expected}
    assert collect_labels(encode_entities(items, {"id": ["new"], name: [cell]}, "item")) == {
        "new": expected
    }


def test_labels_normalize_case_whitespace_and_blanks():
    items = prepare_items({"Gender": ["F", "f", "F ", "", None, np.nan, "NULL"]})
    assert items.vocabulary.strings.to_pylist() == [format_label("gender", " F")]
    assert items.labels.lengths.tolist() == [1, 1, 1, 0, 0, 0, 0]
    assert encode_values(items, GENDER=["f ", "x", None], size=3) == (
        {"gender=f"},
        ["GENDER=x", "size=3"],
    )


def test_quantities_get_five_open_ended_quantile_buckets():
    items = prepare_items({"price": np.arange(1000) + 0.5})
    assert np.bincount(items.labels.values).tolist() == [200] * 5
    assert encode_values(items, price=10**6) == ({"price=800.5 and up"}, [])
    assert encode_values(items, price="under 200.5") == ({"price=under 200.5"}, [])


def test_mostly_zero_quantity_gets_two_buckets():
    assert len(prepare_items({"views": [0] * 900 + list(range(1, 100))}).vocabulary) == 2


def test_explicit_treatments_are_applied_and_validated():
    columns = {"age": [20, 21, 30, 31], "tag": ["a/b"] * 4, "note": ["x"] * 4}
    items = prepare_items(
        columns, treat={"Age": [21, 31], "item.tag": "category:/", "note": "ignore"}
    )
    ages = ["age=under 21", "age=21 to 30", "age=21 to 30", "age=31 and up"]
    assert list(collect_labels(items).values()) == [{age, "tag=a", "tag=b"} for age in ages]
    for treat in ({"aeg": "number"}, {"user.age": "number"}, {"age": "numeric"}):
        with expect_error(SettingError, "--treat"):
            prepare_items(columns, treat=treat)


def test_treat_selects_the_id_column():
    items = prepare_items(
        {"code": ["x"], "tag": ["a"], "item_id": [9], "ref": [0]}, treat={"ref": "id"}
    )
    assert collect_labels(items)["0"] >= {"tag=a"}


def test_repeated_ids_and_one_hot_columns_give_labels():
    tags = prepare_items({"item_id": [0, 1, 0], "tag": ["a", "a", "b"]})
    assert collect_labels(tags) == {"0": {"tag=a", "tag=b"}, "1": {"tag=a"}}
    flags = prepare_items({"a": [1, 0], "b": [True, False], "c": ["0", "1.0"]})
    assert collect_labels(flags) == {"0": {"a=yes", "b=yes"}, "1": {"c=yes"}}


def test_word_filters_remove_labels():
    texts = ["The cat sat on 4th mat", "the cat, the mat, an ox, 4th ox"]
    filters = dict(stop_words="english", min_word_length=3, min_word_count=2, letters_only=True)
    items = prepare_items({"text": texts}, **filters)
    assert collect_labels(items) == {"0": {"text=cat", "text=mat"}, "1": {"text=cat", "text=mat"}}


def test_shuffled_table_keeps_ids_aligned_with_attributes(small_tables):
    table = small_tables["items"].assign(title=lambda rows: "Film " + rows.item_id.astype(str))
    items = prepare(small_tables["events"], items=table.sample(frac=1, random_state=0)).items
    assert items.titles.to_pylist() == [f"Film {items.ids[row]}" for row in range(40)]
    for item_id, labels in collect_labels(items).items():
        assert f"genre={'ab'[int(item_id) // 20]}" in labels


def test_table_of_only_ids_adds_cold_items(tmp_path):
    items = prepare(
        {"user": [1], "item": ["a"]}, items=write_file(tmp_path, "item_id\nb\na\n")
    ).items
    assert (items.ids.strings.to_pylist(), items.rules["new"]) == (["a", "b"], 1)


def test_totals_row_is_dropped(tmp_path):
    table = write_file(tmp_path, "item_id,tag,price\na,x,1\nTotal,,1\n")
    items = prepare({"user": [1], "item": ["a"]}, items=table).items
    assert (len(items), items.rules["dropped"]) == (1, {"row of totals": 1})


def test_publication_times_and_embeddings_are_parsed():
    items = prepare_items(
        {"published": ["02.01.1970", None, "13.01.1970"], "v": [[1.0, 2], None, [3, 4]]}
    )
    assert items.published.tolist() == [86_400_000, NO_TIME, 12 * 86_400_000]
    assert items.embeddings.tolist() == [[1, 2], [0, 0], [3, 4]]
    new_items = encode_entities(
        items, {"id": [5], "published": ["03.01.1970"], "v": ["5 6"]}, "item"
    )
    assert (new_items.published.tolist(), new_items.embeddings.tolist()) == (
        [2 * 86_400_000],
        [[5, 6]],
    )
    with pytest.raises(InputError, match="have 2"):
        encode_entities(items, {"id": [5], "v": [[1.0]]}, "item")


@pytest.mark.parametrize("second_vector", [[1.0], [1.0, np.inf]])
def test_invalid_embedding_error_names_its_row(second_vector):
    with pytest.raises(InputError, match="Row 2"):
        prepare_items({"v": [[1.0, 2.0], second_vector]})


def test_label_limit_error_gives_count_and_limit():
    with pytest.raises(InputError, match="20,001, and the limit is 20,000"):
        prepare_items({"tag": ["|".join(map(str, range(limits.MAX_LABELS_PER_ROW + 1)))]})


def test_new_rows_keep_their_order_and_the_vocabulary():
    items = prepare_items({"tag": ["a", "b"]})
    with pytest.warns(Mu2vWarning, match="'colour'"):
        new_items = encode_entities(
            items, {"id": ["z", "y"], "Tag": ["b|c", "c"], "colour": [1, 2]}, "item"
        )
    assert new_items.vocabulary is items.vocabulary
    assert list(collect_labels(new_items).items()) == [("z", {"tag=b"}), ("y", set())]


def test_new_rows_accept_an_id_list_without_header(tmp_path):
    new_items = encode_entities(
        prepare_items({"tag": ["a"]}), write_file(tmp_path, "z\ny\n"), "item"
    )
    assert new_items.ids.strings.to_pylist() == ["z", "y"]


RECORDS = st.fixed_dictionaries(
    {
        "price": st.none() | st.floats(-1e6, 1e6).map(lambda price: round(price, 3)),
        "age": st.none() | st.integers(0, 99),
        "tags": st.sampled_from([None, "a", "A|b", "é ", "007"]),
        "title": st.text("ab 语言é", max_size=8),
    }
)


@settings(max_examples=20)
@given(st.lists(RECORDS, min_size=1, max_size=30))
def test_frames_files_and_requests_give_equal_labels(tmp_path_factory, records):
    table, path = (
        pd.DataFrame(records).rename_axis("id"),
        tmp_path_factory.mktemp("items") / "a.csv",
    )
    table.to_csv(path)
    items, from_text = (
        prepare({"user": [0], "item": [0]}, items=source).items for source in (table, path)
    )
    expected = collect_labels(items)
    assert json.loads(json.dumps(items.rules)) == items.rules
    assert (
        collect_labels(from_text)
        == collect_labels(encode_entities(items, path, "item"))
        == expected
    )
    assert {
        str(index): encode_values(items, **record)[0] for index, record in enumerate(records)
    } == expected
