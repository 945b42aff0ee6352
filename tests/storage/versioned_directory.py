"""A stored directory whose metadata and arrays all contain one version number."""

import numpy as np

from fastmu2v.storage.directory import read_directory, write_directory
from fastmu2v.storage.schema import Payload


def write_version(directory, version):
    arrays = {key: np.full(2_000, version, np.int64) for key in "abc"}
    write_directory(directory, "model", Payload({"version": version}, arrays))


def read_version(directory):
    """Return the version, and assert that every array has it."""
    metadata, arrays = read_directory(directory, "model")
    assert sorted(arrays) == ["a", "b", "c"]
    assert all((array == metadata["version"]).all() for array in arrays.values())
    return metadata["version"]


def count_generations(directory):
    return len(list(directory.glob("generation-*")))
