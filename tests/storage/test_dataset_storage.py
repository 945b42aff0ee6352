"""A data set is loaded as it was saved, and no stored index may point outside its array."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import fastmu2v
from fastmu2v.data.dataset import pack_dataset
from fastmu2v.data.encoders import CategoryEncoder
from fastmu2v.data.schema import EntitySchema, EventSchema
from fastmu2v.data.vocabulary import Vocabulary
from fastmu2v.errors import StorageError
from fastmu2v.storage.directory import write_directory
from fastmu2v.storage.schema import Payload


@pytest.fixture(scope="module")
def full_dataset(small_dataset):
    """A data set with every optional column."""
    events = np.arange(2000)
    items = replace(
        small_dataset.items,
        titles=pa.array([None, *(f"Título {row}" for row in range(39))], pa.large_string()),
        published=np.arange(40),
        embeddings=np.eye(40, 3, dtype=np.float32),
        schema=EntitySchema(encoders={"genre": CategoryEncoder()}),
    )
    return replace(
        small_dataset,
        items=items,
        liked=events % 3 > 0,
        times=events * 1000,
        values=(events % 5).astype(np.float32),
        weights=(1 + events % 2).astype(np.float32),
        latest_wins=True,
        schema=EventSchema(positive=">=4"),
    )


def test_load_dataset_restores_every_column(full_dataset, tmp_path):
    saved = full_dataset
    saved.save(tmp_path)
    loaded = fastmu2v.load_dataset(tmp_path)
    for column in ("liked", "times", "values", "weights"):
        np.testing.assert_array_equal(getattr(loaded, column), getattr(saved, column), strict=True)
    assert loaded.events[150].tolist() == saved.events[150].tolist()
    assert loaded.interactions.likes[150].tolist() == saved.interactions.likes[150].tolist()
    assert loaded.users.ids.find_indices(["150", "unknown"]).tolist() == [150, -1]
    assert loaded.items.vocabulary[loaded.items.labels[25][0]] == "genre=b"
    assert loaded.items.titles.equals(saved.items.titles)
    assert loaded.items.published.tolist() == list(range(40))
    np.testing.assert_array_equal(loaded.items.embeddings, saved.items.embeddings)
    assert (loaded.rules, loaded.items.rules) == (saved.rules, saved.items.rules)
    assert loaded.latest_wins is True


def test_load_dataset_keeps_absent_columns_absent(small_dataset, tmp_path):
    small_dataset.save(tmp_path)
    loaded = fastmu2v.load_dataset(tmp_path)
    assert loaded.times is loaded.values is loaded.weights is loaded.items.titles is None


def test_fingerprint_changes_only_with_the_content(full_dataset, tmp_path):
    full_dataset.save(tmp_path)
    loaded = fastmu2v.load_dataset(tmp_path)
    assert replace(loaded).fingerprint == loaded.fingerprint == full_dataset.fingerprint
    new_ids = Vocabulary.from_strings([f"item {row}" for row in range(40)])
    variants = [
        loaded,
        loaded.drop_times(),
        loaded.filter_events(np.arange(2000) > 0),
        replace(loaded, items=replace(loaded.items, ids=new_ids)),
        replace(loaded, liked=~loaded.liked),
        replace(loaded, latest_wins=False),
    ]
    assert len({variant.fingerprint for variant in variants}) == len(variants)


def test_load_dataset_rejects_every_invalid_index_and_length(full_dataset, tmp_path):
    """The checksums are valid, as in a directory that another program wrote."""
    metadata, arrays = pack_dataset(full_dataset)
    edits = [(key, array[:-1]) for key, array in arrays.items()]
    for key, array in arrays.items():
        if key.endswith((".order", ".offsets")) or getattr(array, "dtype", None) == np.int32:
            edits.append((key, array.astype(np.int16)))
            for index in (-1, 1_000_000):
                edits.append((key, np.where(np.arange(len(array)) == 1, index, array)))
    assert len(edits) > 50
    for key, array in edits:
        write_directory(tmp_path, "dataset", Payload(metadata, arrays | {key: array}))
        with pytest.raises(StorageError, match=r"is corrupt: data\.\S+ must "):
            fastmu2v.load_dataset(tmp_path)


def test_load_dataset_rejects_string_offsets_outside_the_buffer(small_dataset, tmp_path):
    payload = pack_dataset(small_dataset)
    buffers = [None, pa.py_buffer(np.array([0, 10**9, 2])), pa.py_buffer(b"ab")]
    payload.arrays["data.items.vocabulary"] = pa.Array.from_buffers(pa.large_string(), 2, buffers)
    write_directory(tmp_path, "dataset", payload)
    with pytest.raises(StorageError, match=r"(?i)corrupt.*offset"):
        fastmu2v.load_dataset(tmp_path)
