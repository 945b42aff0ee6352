"""A directory of format 1 is migrated in memory. `tests/formats` checks its results."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import fastmu2v
from fastmu2v.storage.directory import MANIFEST_NAME, read_directory, read_metadata

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "formats" / "format-1"
MODEL_NAMES = sorted({path.stem for path in FIXTURE_DIRECTORY.glob("*.zip")} - {"checkpoint"})


@pytest.fixture(params=MODEL_NAMES)
def workspace(request, tmp_path):
    shutil.unpack_archive(FIXTURE_DIRECTORY / f"{request.param}.zip", tmp_path)
    assert json.loads((tmp_path / "model" / MANIFEST_NAME).read_text())["format"] == 1
    return tmp_path


def read_files(directory):
    """Return the content and mtime of every file but the verification cache."""
    paths = (path for path in directory.rglob("*") if path.name != "verified.json")
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths if path.is_file()}


def is_memory_mapped(array):
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return isinstance(array, pa.Buffer) and not array.is_mutable


def test_load_does_not_modify_the_manifest_or_the_arrays(workspace):
    expected = read_files(workspace)
    fastmu2v.load(workspace / "model")
    fastmu2v.load_dataset(workspace / "data")
    assert read_files(workspace) == expected


def test_load_does_not_copy_the_item_vectors(workspace):
    scorer = fastmu2v.load(workspace / "model").scorer
    assert is_memory_mapped(scorer.item_vectors)
    assert not is_memory_mapped(scorer.item_vectors.copy())
    assert scorer.item_arrays.vectors.ctypes.data == scorer.item_vectors.ctypes.data


def test_read_metadata_returns_the_current_format(workspace):
    metadata = read_metadata(workspace / "model", "model")
    assert "numbers" not in metadata
    assert (
        metadata["scorer"]
        == {"default": "hybrid", "paper": "cosine"}[metadata["settings"]["recipe"]]
    )
    fastmu2v.load(workspace / "model").save(workspace / "saved")
    for directory in (workspace / "model", workspace / "saved"):
        expected = read_directory(directory, "model").metadata
        expected.pop("index.probe_count", None)  # an array in format 1, so it is not read
        assert metadata == expected
