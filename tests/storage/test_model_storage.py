"""A stored model is validated before a kernel reads it, and its weights are stored by name."""

import os

import numpy as np
import pyarrow as pa
import pytest

import fastmu2v
from fastmu2v.errors import StorageError
from fastmu2v.storage.directory import read_directory, write_directory
from fastmu2v.storage.schema import Payload

# Any row count is valid for these: appended users have no vector, and the last is a set of items.
VARIABLE_LENGTH_KEYS = {"embedding.user_vectors", "cosine.user_vectors", "index.unindexed_items"}


@pytest.fixture(scope="module", params=["default", "paper"])
def indexed_payload(request, small_dataset, tmp_path_factory):
    """A model with an index, in which no array is empty."""
    pytest.importorskip("faiss")
    model = fastmu2v.train(small_dataset, recipe=request.param, epochs=2, threads=1).with_index()
    directory = tmp_path_factory.mktemp("model")
    model.save(directory)
    payload = read_directory(directory, "model")
    payload.arrays["index.unindexed_items"] = np.int32([3, 4])
    assert all(len(array) for array in payload.arrays.values())
    return payload


@pytest.fixture(scope="module")
def hybrid_model(small_dataset):
    return fastmu2v.train(small_dataset, epochs=2, threads=1)


@pytest.fixture
def hybrid_payload(hybrid_model, tmp_path):
    hybrid_model.save(tmp_path / "original")
    return read_directory(tmp_path / "original", "model")


@pytest.fixture
def load_payload(tmp_path, monkeypatch):
    """Load a payload from a directory with valid checksums, as another program may write one."""
    monkeypatch.setattr(os, "fsync", lambda _descriptor: None)  # these tests write 10,000 files

    def load_payload(payload):
        write_directory(tmp_path / "edited", "model", payload)
        return fastmu2v.load(tmp_path / "edited")

    return load_payload


def find_accepted_edits(load_payload, payload, edits):
    """Replace one array at a time, and return the keys of those that `load` does not reject."""
    load_payload(payload)
    accepted_keys = []
    for key, array in edits:
        try:
            load_payload(Payload(payload.metadata, payload.arrays | {key: array}))
        except StorageError as error:
            assert "is corrupt: " in str(error)
        else:
            accepted_keys.append(key)
    return accepted_keys


def test_load_rejects_every_truncated_array(load_payload, indexed_payload):
    arrays, exempt_keys = indexed_payload.arrays, {*VARIABLE_LENGTH_KEYS, "index.faiss_index"}
    edits = [(key, array[:-1]) for key, array in arrays.items() if key not in exempt_keys]
    edits += [(key, array[..., :-1]) for key, array in arrays.items() if np.ndim(array) > 1]
    assert len(edits) > 30
    assert find_accepted_edits(load_payload, indexed_payload, edits) == []


def test_load_rejects_every_array_of_another_type(load_payload, indexed_payload):
    edits = [
        (key, array.cast(pa.string()) if isinstance(array, pa.Array) else array.astype(np.int16))
        for key, array in indexed_payload.arrays.items()
    ]
    assert find_accepted_edits(load_payload, indexed_payload, edits) == []


@pytest.mark.parametrize("index", [-1, 1_000_000])
def test_load_rejects_every_index_out_of_range(load_payload, indexed_payload, index):
    edits = [
        (key, np.where(np.arange(len(array)) == 1, index, array))
        for key, array in indexed_payload.arrays.items()
        if getattr(array, "dtype", None) in (np.int32, np.int64)
    ]
    assert len(edits) > 12
    assert find_accepted_edits(load_payload, indexed_payload, edits) == []


def test_load_matches_weights_by_term_name(load_payload, hybrid_model, hybrid_payload):
    metadata, arrays = hybrid_payload
    metadata["hybrid.terms"].reverse()
    arrays["hybrid.weights"] = arrays["hybrid.weights"][..., ::-1]
    loaded = load_payload(hybrid_payload)
    np.testing.assert_array_equal(loaded.scorer.weights, hybrid_model.scorer.weights, strict=True)
    assert loaded.recommend(fastmu2v.ALL).equals(hybrid_model.recommend(fastmu2v.ALL))


def test_load_gives_zero_weights_to_a_term_not_stored(load_payload, hybrid_model, hybrid_payload):
    metadata, arrays = hybrid_payload
    term_index = metadata["hybrid.terms"].index("als_likes")
    metadata["hybrid.terms"][term_index] = "removed_term"
    expected = arrays["hybrid.weights"].copy()
    assert expected[..., term_index].any()
    expected[..., term_index] = 0
    scorer = load_payload(hybrid_payload).scorer
    assert scorer.term_names == hybrid_model.scorer.term_names
    np.testing.assert_array_equal(scorer.weights, expected, strict=True)
