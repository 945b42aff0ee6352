"""Reading lists of ids and of pairs."""

import pandas as pd
import pytest

from fastmu2v.errors import InputError
from fastmu2v.readers.lists import read_ids, read_pairs
from tests.tables import write_file


@pytest.mark.parametrize(
    "text",
    [
        "007\nID\n-345\n@a\n",
        "\n007\n\nID \r\n-345\n@a",
        "Item ID\n007\nID\n-345\n@a\n",
        "In stock\nitem_id\n007\nID\n-345\n@a\n",
        "title;id\na;007\nb;ID\nc;-345\nd;'@a\n",
    ],
)
def test_read_ids_accepts_file_layouts(text, tmp_path):
    assert read_ids(write_file(tmp_path, text), "item").to_pylist() == ["007", "ID", "-345", "@a"]


def test_read_ids_keeps_an_id_that_resembles_a_header(tmp_path):
    assert read_ids(write_file(tmp_path, "pen\nbook\nink\n"), "item").to_pylist() == [
        "pen",
        "book",
        "ink",
    ]


def test_read_ids_accepts_in_memory_sources():
    for source in ([2, 1, 2], pd.DataFrame({"anything": [2, 1, 2]}), {"user": [2.0, 1, 2]}):
        assert read_ids(source, "user").to_pylist() == ["2", "1", "2"]


@pytest.mark.parametrize(
    "text",
    ["user_id,item_id\nu1,007\n,\nu1,7\n", "Item\tx\tUser\n007\t\tu1\n7\t\tu1", "u1;007\nu1;7"],
)
def test_read_pairs_accepts_file_layouts(text, tmp_path):
    assert [ids.to_pylist() for ids in read_pairs(write_file(tmp_path, text))] == [
        ["u1", "u1"],
        ["007", "7"],
    ]


@pytest.mark.parametrize(
    ("text", "message"), [("x,y\na,b\n", "user_id,item_id"), ("user,item\na,b\nc,\n", "Row 2")]
)
def test_read_pairs_rejects_unknown_header_or_blank_id(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_pairs(write_file(tmp_path, text))
