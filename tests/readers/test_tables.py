"""Every format and layout of a table gives the same data set, or an error with the cause."""

import csv
import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from fastmu2v.data import limits
from fastmu2v.errors import InputError, SettingError
from fastmu2v.preprocessing.prepare import prepare
from fastmu2v.readers import sql
from tests.tables import collect_labels, expect_error, list_events, write_file

HEADER = "user_id,item_id,rating,timestamp\n"
BODY = "José,007,4.5,1700000002\nNA,7,2,1700000001\nJosé,1e5,5,1700000000\n"
CSV_TEXT = HEADER + BODY
EXPECTED_EVENTS = [
    ("José", "1e5", True, 1700000000000),
    ("José", "007", True, 1700000002000),
    ("NA", "7", False, 1700000001000),
]


def make_frame():
    dtypes = {"user_id": str, "item_id": str}
    return pd.read_csv(io.StringIO(CSV_TEXT), dtype=dtypes, keep_default_na=False)


TEXT_VARIANTS = {
    "standard": CSV_TEXT,
    **{f"separator {sep!r}": CSV_TEXT.replace(",", sep) for sep in (";", "\t", "|", "::", ", ")},
    "decimal comma": CSV_TEXT.replace(",", ";").replace(".", ","),
    "title": "Ratings; exported in March\n\n" + CSV_TEXT,
    "padded title": "Ratings,,,\n,,,\n" + CSV_TEXT,
    "quoted title": '"Ratings,\nin two lines"\n' + CSV_TEXT,
    "excel hint": "sep=;\n" + CSV_TEXT.replace(",", ";"),
    "empty rows": CSV_TEXT.replace("\n", "\n\n") + ",,,\n",
    "rows of spaces": CSV_TEXT.replace("\n", "\n  \n"),
    "concatenated files": HEADER + BODY.replace("\n", "\n" + HEADER, 1),
    "trailing separator": CSV_TEXT.replace("\n", ",\n"),
    "crlf": CSV_TEXT.replace("\n", "\r\n"),
    "mixed line ends": CSV_TEXT.replace("\n", "\r\n", 2),
    "no last line end": CSV_TEXT.strip(),
    "irregular header": " User ID ,ITEMID,Rating ,TimeStamp\n" + BODY,
    "typed header": "user_id:token,item_id:token,rating:float,timestamp:float\n" + BODY,
    "quoted line break": HEADER.replace("\n", ",note\n") + BODY.replace("\n", ',"a\n""b"",c"\n'),
    **{name: CSV_TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
}


@pytest.mark.parametrize("text", TEXT_VARIANTS.values(), ids=TEXT_VARIANTS)
def test_prepare_reads_text_file_variants(text, tmp_path):
    assert list_events(prepare(write_file(tmp_path, text))) == EXPECTED_EVENTS


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("export/events.csv", CSV_TEXT)


WRITERS = {
    "a[1].csv": lambda path: path.write_text(CSV_TEXT, "utf-8"),
    "a[1].parquet": lambda path: make_frame().to_parquet(path),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV_TEXT.encode())),
    "a.zip": write_zip,
    "a.jsonl": lambda path: make_frame().to_json(path, orient="records", lines=True),
    "a.jsonl.gz": lambda path: make_frame().to_json(path, orient="records", lines=True),
    "a.feather": lambda path: make_frame().to_feather(path),
    "a.xlsx": lambda path: make_frame().to_excel(path, index=False, startrow=2, startcol=1),
}


@pytest.mark.parametrize("name", WRITERS)
def test_prepare_reads_file_formats(name, tmp_path):
    (tmp_path / "a1.csv").write_text("matches the name if it is interpreted as a glob")
    WRITERS[name](tmp_path / name)
    assert list_events(prepare(tmp_path / name)) == EXPECTED_EVENTS


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.astype({"user_id": "category", "item_id": object}),
        lambda table: table.set_index("user_id"),
        lambda table: table.to_dict("list"),
        lambda table: table.to_dict("records"),
        pa.Table.from_pandas,
        pl.from_pandas,
        lambda table: pl.from_pandas(table).cast({"user_id": pl.Categorical}),
    ],
)
def test_prepare_reads_in_memory_tables(convert):
    assert list_events(prepare(convert(make_frame()))) == EXPECTED_EVENTS


def test_prepare_reads_sparse_matrices():
    ratings = scipy.sparse.csr_array([[5, 0, 1], [0, 4, 0]])
    data = prepare(ratings, items=scipy.sparse.csr_matrix([[1, 1], [0, 0], [0, 1]]))
    assert [row[:3] for row in list_events(data)] == [
        ("0", "0", True),
        ("0", "2", False),
        ("1", "1", True),
    ]
    assert collect_labels(data.items) == {
        "0": {"feature=0", "feature=1"},
        "1": set(),
        "2": {"feature=1"},
    }


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_parts_are_read_in_natural_order_with_any_column_order(suffix, tmp_path):
    (tmp_path / "_SUCCESS").touch()
    for number in (10, 2, 1):
        part = pd.DataFrame({"user": ["u"], "item": [number]}).iloc[:, :: 1 if number % 2 else -1]
        getattr(part, f"to_{suffix}")(tmp_path / f"part-{number}.{suffix}", index=False)
    for source in (tmp_path, tmp_path / "part-*"):
        assert [row[1] for row in list_events(prepare(source))] == ["1", "2", "10"]


def test_spilling_to_disk_does_not_change_events(monkeypatch, tmp_path):
    monkeypatch.setattr(sql, "SPILL_BYTES", 1)
    monkeypatch.setattr(sql, "BATCH_ROWS", 1)
    assert list_events(prepare(write_file(tmp_path, CSV_TEXT))) == EXPECTED_EVENTS


def test_long_json_ids_keep_every_digit(tmp_path):
    events = [{"user": -9223372036854775807, "item": 1.5}, {"user": 2**64 + 1, "item": "a"}]
    data = prepare(write_file(tmp_path, "\n".join(map(json.dumps, events)), "a.jsonl"))
    assert [row[:2] for row in list_events(data)] == [
        ("-9223372036854775807", "1.5"),
        (str(2**64 + 1), "a"),
    ]


@pytest.mark.parametrize(
    ("text", "options", "flag"),
    [
        (BODY, {"header": "user,item,rating,time"}, "--header"),
        (BODY.replace(",", "::"), {"header": "user,item,rating,time"}, "--header"),
        ("Ratings\n" + BODY, {"header": "user,item,rating,time", "skip": 1}, "--header"),
        (CSV_TEXT.replace(",", "^"), {"sep": "^"}, "--sep"),
        (CSV_TEXT.replace("user_id", "account_key"), {"user_col": "Account_Key"}, "--user-col"),
    ],
)
def test_layout_error_names_the_option_that_resolves_it(text, options, flag, tmp_path):
    with expect_error(InputError, flag):
        prepare(write_file(tmp_path, text))
    assert list_events(prepare(write_file(tmp_path, text), **options)) == EXPECTED_EVENTS


def test_late_invalid_byte_error_names_encoding_option(tmp_path):
    path = write_file(tmp_path, "user,item\n" + "a,b\n" * 300_000 + "é,b\n", encoding="cp1252")
    with expect_error(InputError, "--encoding"):
        prepare(path)
    assert prepare(path, encoding="cp1252").users.ids.strings.to_pylist() == ["a", "é"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", HEADER, "no rows"),
        ("a.csv", CSV_TEXT + "a,b,5,1700000000,extra\n", "Line 5 of a.csv"),
        ("a.csv", HEADER + "a,b\n" + BODY, "Line 2 of a.csv"),
        ("a.csv", HEADER + 'a,"b,5,1700000000\n' + BODY, "Line 2 of a.csv"),
        ("a.csv", "user,item,user\n1,2,3\n", "two columns called 'user'"),
        ("a.csv", "customer_id,person_id,item\n1,2,3\n", "could each be the user id"),
        ("a.csv", "user,item\n1.23457E+18,2\n", "rounded"),
        ("a.csv", "user,item\n" + "x" * (limits.MAX_ID_BYTES + 1) + ",2\n", "limit is 2,048"),
        ("a.csv", "user,item\n" + "x" * (limits.MAX_CELL_BYTES + 1) + ",2\n", "limit is 2,000,000"),
        ("a.csv.gz", gzip.compress(CSV_TEXT.encode())[:-20], "Cannot read"),
        *(
            (f"a.{suffix}", CSV_TEXT, "Cannot read")
            for suffix in ("parquet", "xlsx", "zip", "jsonl")
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_prepare_rejects_malformed_files(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        prepare(write_file(tmp_path, content, name))


def test_prepare_rejects_invalid_arguments(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        prepare(tmp_path / "missing.csv")
    with pytest.raises(InputError, match="no events"):
        prepare(users=make_frame())
    with pytest.raises(SettingError, match="no option 'usercol'"):
        prepare(make_frame(), usercol="a")


def test_zip_with_several_files_error_lists_them(tmp_path):
    write_zip(path := tmp_path / "a.zip")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("users.csv", "")
    with pytest.raises(InputError, match=r"'export/events\.csv', 'users\.csv'"):
        prepare(path)


@pytest.mark.parametrize("other_id", [7, "text"])
def test_prepare_rejects_ids_rounded_by_a_spreadsheet(other_id, tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["user", "item"], [1234567890123456789, 1], [other_id, 1]):
        workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="rounded"):
        prepare(tmp_path / "a.xlsx")


def test_long_spreadsheet_text_ids_are_preserved(tmp_path):
    pd.DataFrame({"user": [str(2**62 + 1)], "item": [7]}).to_excel(tmp_path / "a.xlsx")
    assert prepare(tmp_path / "a.xlsx").users.ids[0] == str(2**62 + 1)


ID_STRINGS = st.text("ab07 ,;|\t\"'\n#é语", min_size=1, max_size=5).filter(
    lambda text: text == text.strip()
)


@settings(max_examples=40)
@given(
    events=st.lists(
        st.tuples(ID_STRINGS, ID_STRINGS, st.integers(0, 1), st.integers(0, 5)), max_size=12
    ),
    sep=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_csv_and_parquet_match_a_reference_sort(events, sep, quoting, encoding, tmp_path_factory):
    events = [*events, ("u", "i", 1, 3)]
    directory, names = tmp_path_factory.mktemp("events"), ["user", "item", "rating", "time"]
    with (directory / "a.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=sep, quoting=quoting).writerows([names, *events])
    pq.write_table(pa.table(list(zip(*events, strict=True)), names), directory / "a.parquet")
    ordered = sorted(events, key=lambda event: (event[0], event[3]))
    expected = [(user, item, bool(like), time * 1000) for user, item, like, time in ordered]
    text, parquet = prepare(directory / "a.csv"), prepare(directory / "a.parquet")
    assert list_events(text) == list_events(parquet) == expected
    np.testing.assert_array_equal(text.events.values, parquet.events.values)
