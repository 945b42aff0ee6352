"""Changes to a workspace. The lock of its model serialises updates and newly trained models."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastmu2v.data.dataset import Dataset, load_dataset, pack_dataset, validate_dataset
from fastmu2v.errors import StorageError
from fastmu2v.model.model import Model, load
from fastmu2v.preprocessing.merge import get_origin_fingerprint, merge_dataset
from fastmu2v.storage.directory import (
    clear_directory,
    has_manifest,
    lock_directory,
    read_metadata,
    write_directory,
)
from fastmu2v.storage.workspace import WorkspacePaths
from fastmu2v.training.recipes import update_model


def update_workspace(paths: WorkspacePaths, **changes: Any) -> tuple[Model, Model]:
    """Apply `update` to the data set and the model, and return the model before and after.

    The data set is written first. If the process dies before the model is written, the next update
    or training run brings the model up to date.
    """
    with lock_model(paths) as previous:
        data = _load_dataset_if_present(paths)
        merged = None if data is None else merge_dataset(data, **changes)
        if merged is not None and _has_same_origin(merged, previous.data):
            model = update_model(previous, merged)
        else:  # there is no data set, or `prepare` has replaced it since the model was trained
            model = update_model(previous, merge_dataset(previous.data, **changes))
        if any(changes.get(name) is not None for name in ("remove_users", "remove_items")):
            clear_directory(paths.checkpoint_directory, "checkpoint")
        if merged is not None and merged is not data:
            _replace_dataset(paths, merged)
        if model is not previous:
            model.save(paths.model_directory)
    return previous, model


def publish_model(model: Model, paths: WorkspacePaths) -> None:
    """Save a trained model, with the additions and removals made while it was training."""
    if _has_index(paths):
        model = model.with_index()
    with lock_directory(paths.model_directory, "model"):
        data = _load_dataset_if_present(paths)
        if data is not None and _has_same_origin(data, model.data):
            model = update_model(model, data)
        model.save(paths.model_directory)


@contextmanager
def lock_model(paths: WorkspacePaths) -> Iterator[Model]:
    """Yield the workspace's model, which no other writer can replace until the block ends."""
    read_metadata(paths.model_directory, "model")  # raises before the lock creates the directory
    with lock_directory(paths.model_directory, "model"):
        yield load(paths.model_directory)


def _has_same_origin(first: Dataset, second: Dataset) -> bool:
    return get_origin_fingerprint(first) == get_origin_fingerprint(second)


def _load_dataset_if_present(paths: WorkspacePaths) -> Dataset | None:
    return load_dataset(paths.data_directory) if has_manifest(paths.data_directory) else None


def _replace_dataset(paths: WorkspacePaths, data: Dataset) -> None:
    payload = pack_dataset(data)
    # The stored metadata also lists the input files.
    metadata = read_metadata(paths.data_directory, "dataset") | payload.metadata
    payload = payload._replace(metadata=metadata)
    write_directory(paths.data_directory, "dataset", payload, validate_dataset)


def _has_index(paths: WorkspacePaths) -> bool:
    try:
        return load(paths.model_directory).index is not None
    except StorageError:  # there is no model, or a corrupt one is being replaced
        return False
