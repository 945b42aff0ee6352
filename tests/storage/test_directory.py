"""A stored directory is read complete or rejected, whatever happens to its writer or files."""

import json
import os
import shutil
import time

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from versioned_directory import count_generations, read_version, write_version

from fastmu2v.errors import StorageError
from fastmu2v.storage.directory import (
    MANIFEST_NAME,
    clear_directory,
    has_manifest,
    read_directory,
    write_directory,
)
from fastmu2v.storage.migrations import FORMAT_VERSION
from fastmu2v.storage.schema import Payload


@pytest.fixture
def directory(tmp_path):
    write_version(tmp_path / "model", 1)
    return tmp_path / "model"


@given(
    numbers=hnp.arrays(
        st.sampled_from(["?", "u1", "i4", "i8", "u8", "f2", "f4", "f8"]),
        hnp.array_shapes(min_dims=0, max_dims=3, min_side=0),
    ),
    texts=st.lists(st.none() | st.text()),
    metadata=st.dictionaries(st.text(), st.text() | st.integers() | st.floats(allow_nan=False)),
)
def test_read_returns_the_written_payload(tmp_path_factory, numbers, texts, metadata):
    directory = tmp_path_factory.getbasetemp() / "round-trip"
    strings = pa.array(["sliced off", *texts], pa.large_string())[1:]
    payload = Payload(metadata, {"numbers": numbers.T, "strings": strings})
    write_directory(directory, "checkpoint", payload)
    loaded_metadata, arrays = read_directory(directory, "checkpoint")
    assert loaded_metadata == metadata
    assert arrays["strings"].to_pylist() == texts
    np.testing.assert_array_equal(arrays["numbers"], numbers.T, strict=True)
    if numbers.size:
        assert not arrays["numbers"].flags.writeable
        assert arrays["numbers"].ctypes.data % 64 == 0


def test_write_accepts_more_than_2_to_the_31_elements(tmp_path):
    array = np.zeros(2**31 + 3, np.uint8)  # untouched pages take no memory
    array[-1] = 7
    write_directory(tmp_path / "long", "dataset", Payload({}, {"long": array}))
    loaded = read_directory(tmp_path / "long", "dataset").arrays["long"]
    shutil.rmtree(tmp_path / "long")
    assert (len(loaded), loaded[-2], loaded[-1]) == (2**31 + 3, 0, 7)


def test_reader_keeps_the_generation_that_it_opened(directory):
    old_arrays = read_directory(directory, "model").arrays
    write_version(directory, 2)
    assert (old_arrays["a"] == 1).all()
    assert read_version(directory) == 2
    assert count_generations(directory) == 1


def flip_bit(path):
    with path.open("r+b") as file:
        file.seek(8_000)
        file.write(b"\x80")


def flip_bit_and_restore_mtime(path):
    time.sleep(0.02)  # longer than the resolution of ctime
    stat = path.stat()
    flip_bit(path)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


@pytest.mark.parametrize(
    ("corrupt_file", "cause"),
    [
        (lambda path: path.unlink(), "b.arrow is missing"),
        (lambda path: os.truncate(path, 0), "b.arrow has 0 bytes, not 16,"),
        (lambda path: os.truncate(path, 999), "b.arrow has 999 bytes, not 16,"),
        (flip_bit, "b.arrow has changed"),
        (flip_bit_and_restore_mtime, "b.arrow has changed"),
    ],
)
def test_read_rejects_a_corrupt_array_with_the_cause(directory, corrupt_file, cause):
    read_version(directory)
    (path,) = directory.glob("generation-*/b.arrow")
    corrupt_file(path)
    with pytest.raises(StorageError, match=cause):
        read_directory(directory, "model")


@pytest.mark.parametrize(
    "edit_text",
    [lambda text: text[:50], lambda text: text.replace('"version": 1', '"version": 2')],
)
def test_corrupt_manifest_is_rejected_and_can_be_replaced(directory, edit_text):
    manifest_path = directory / MANIFEST_NAME
    manifest_path.write_text(edit_text(manifest_path.read_text()))
    with pytest.raises(StorageError, match="edited or truncated"):
        read_directory(directory, "model")
    write_version(directory, 3)
    assert read_version(directory) == 3


def test_newer_format_is_neither_read_nor_replaced(directory):
    manifest_path = directory / MANIFEST_NAME
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"format": 99}))
    message = f"format 99.*up to format {FORMAT_VERSION}"
    with pytest.raises(StorageError, match=message):
        read_version(directory)
    with pytest.raises(StorageError, match=message):
        write_version(directory, 2)


def test_model_is_neither_read_as_nor_replaced_by_a_dataset(directory):
    with pytest.raises(StorageError, match="contains a model, not a data set"):
        read_directory(directory, "dataset")
    with pytest.raises(StorageError, match="contains a model, not a data set"):
        write_directory(directory, "dataset", Payload({}, {}))
    assert read_version(directory) == 1


@pytest.mark.parametrize("name", ["thesis.tex", MANIFEST_NAME])
def test_write_does_not_modify_an_unrelated_directory(tmp_path, name):
    content = '{"unrelated": true}'
    (tmp_path / name).write_text(content)
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(StorageError, match=r"(?i)choose"):
            write_version(target, 1)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, content)]


def test_clear_keeps_unrelated_files(directory):
    (directory / "notes.txt").write_text("unrelated")
    clear_directory(directory, "model")
    assert not has_manifest(directory) and not count_generations(directory)
    assert (directory / "notes.txt").read_text() == "unrelated"


def test_validator_runs_once_for_each_copy(directory, tmp_path):
    versions = []

    def record_version(payload):
        versions.append(payload.metadata["version"])

    for _ in range(2):
        read_directory(directory, "model", record_version)
    assert versions == [1]
    payload = Payload({"version": 2}, {"a": np.zeros(3)})
    write_directory(directory, "model", payload, record_version)
    read_directory(directory, "model", record_version)
    assert versions == [1, 2]
    shutil.copytree(directory, tmp_path / "copy")
    for _ in range(2):
        read_directory(tmp_path / "copy", "model", record_version)
    assert versions == [1, 2, 2]


def test_failed_validation_is_not_cached(directory):
    def reject_payload(_payload):
        raise ValueError("a row is out of range")

    for _ in range(2):
        with pytest.raises(StorageError, match="corrupt: a row is out of range"):
            read_directory(directory, "model", reject_payload)
