"""Results in files, pipes and terminals."""

import csv
import ctypes
import io
import json
import time
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmu2v.errors import Mu2vWarning, StorageError
from fastmu2v_cli.formats import write_csv
from fastmu2v_cli.output import print_table, write_result
from fastmu2v_cli.progress import show_progress

TABLE = pa.table(
    {
        "id": ["007", "-345", 'é, "x"\nz', None],
        "score": np.array([0.1, -2.5, 1e-9, np.nan], np.float32),
        "vector": pa.array([[0.1, 2]] * 4, pa.list_(pa.float32())),
    }
)


def round_trip_csv(*tables):
    file = io.BytesIO()
    write_csv(iter(tables), file)
    return list(csv.reader(io.StringIO(file.getvalue().decode(), newline="")))


def test_csv_has_one_header_and_exact_values():
    assert round_trip_csv(TABLE[:1], TABLE[:0], TABLE[1:]) == [
        ["id", "score", "vector"],
        ["007", "0.1", "[0.1, 2.0]"],
        ["-345", "-2.5", "[0.1, 2.0]"],
        ['é, "x"\nz', "1e-09", "[0.1, 2.0]"],
        ["", "", "[0.1, 2.0]"],
    ]
    assert round_trip_csv(TABLE[:0]) == [["id", "score", "vector"]]


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-1\n=2"])
def test_csv_escapes_spreadsheet_formulas(formula):
    with pytest.warns(Mu2vWarning, match="spreadsheet"):
        assert round_trip_csv(pa.table({"title": [formula]}))[1] == ["'" + formula]


@given(st.lists(st.text(st.sampled_from("a1-=' ,\"\r\né")), min_size=1))
def test_csv_changes_text_by_a_leading_quote_at_most(texts):
    with warnings.catch_warnings(action="ignore"):
        rows = round_trip_csv(pa.table({"text": texts, "row": range(len(texts))}))[1:]
    for text, (cell, _) in zip(texts, rows, strict=True):
        assert cell in (text, "'" + text)
        assert not cell.startswith("=")


def test_parquet_and_json_lines_keep_the_exact_text(tmp_path):
    table = pa.table({"id": ["=1+1", "007"], "score": np.array([0.1, np.nan], np.float32)})
    write_result([table[:1], table[1:]], tmp_path / "out.parquet")
    write_result([table[:1], table[1:]], tmp_path / "out.jsonl")
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == ["=1+1", "007"]
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == [
        {"id": "=1+1", "score": 0.1},
        {"id": "007", "score": None},
    ]


@pytest.mark.parametrize(
    ("error", "expected_error"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(), StorageError)],
)
def test_failed_write_keeps_the_existing_file(tmp_path, error, expected_error):
    def generate_batches():
        yield TABLE
        raise error

    output_path = tmp_path / "out.csv"
    output_path.write_text("old")
    with pytest.raises(expected_error):
        write_result(generate_batches(), output_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_print_table_ignores_markup_and_strips_escape_sequences(capsys):
    print_table(pa.table({"title": ["[/bold] :smile: \x1b[2J"]}))
    stdout = capsys.readouterr().out
    assert "[/bold] :smile:" in stdout and "\x1b" not in stdout


def test_show_progress_resends_an_interrupt_raised_in_a_c_callback():
    @ctypes.CFUNCTYPE(None)
    def raise_interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), show_progress():
        raise_interrupt()
        for _ in range(500):
            time.sleep(0.01)
