"""Incremental updates against retraining: the quality on Caixin, and the time on Globo."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from shutil import rmtree
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa

import fastmu2v
from bench import datasets
from fastmu2v.data.dataset import Dataset
from fastmu2v.data.ragged import Mask
from fastmu2v.evaluation.date_split import split_by_date
from fastmu2v.evaluation.metrics import evaluate_catalogue
from fastmu2v.evaluation.splits import mask_active_items, mask_active_users
from fastmu2v.preprocessing.rows import remove_entities, renumber_values
from fastmu2v.storage.workspace import WorkspacePaths
from fastmu2v.training.publish import publish_model, update_workspace
from fastmu2v.training.recipes import update_model


def replay_daily_updates(day_count: int) -> dict[str, float]:
    """Return the next-day NDCG@10 of a model that is updated daily, and of one retrained daily."""
    data, scores = datasets.load_preset("caixin"), []
    make_split = partial(split_by_date, data, *datasets.TEST_PERIODS["caixin"])
    updated_model = fastmu2v.train(make_split(horizon_offset=day_count).train, threads=1)
    for horizon_offset in reversed(range(day_count)):
        split = make_split(horizon_offset=horizon_offset)
        updated_model = update_model(updated_model, split.train)
        models = updated_model, fastmu2v.train(split.train, threads=1)
        scores.append([evaluate_catalogue(model, split.cases[0])["ndcg"] for model in models])
    updated, retrained = np.transpose(scores)
    return {
        "days": day_count,
        "updated": updated.mean(),
        "trained daily": retrained.mean(),
        "ratio": updated.mean() / retrained.mean(),
        "ratio in the last week": updated[-7:].sum() / retrained[-7:].sum(),
        "ratio on the worst day": (updated / retrained).min(),
    }


def measure_update_times(name: str, workspace: Path) -> dict[str, float]:
    """Return seconds, including disk writes. The model is trained on the first 94% of events."""
    data, paths = datasets.load_preset(name), WorkspacePaths(workspace)
    assert data.times is not None
    is_initial, is_early = (data.times <= cut for cut in np.quantile(data.times, [0.94, 0.95]))
    rmtree(workspace, ignore_errors=True)
    _select_events(data, is_initial).save(paths.data_directory)
    start_time = perf_counter()
    publish_model(fastmu2v.train(fastmu2v.load_dataset(paths.data_directory), threads=1), paths)
    seconds = {"train": perf_counter() - start_time}
    steps: dict[str, dict[str, Any]] = {
        "update of 1%": {"events": _make_event_table(data, is_early & ~is_initial)},
        "update of 5% more": {"events": _make_event_table(data, ~is_early)},
        "one new item": {"items": {"item_id": ["new"]}},
    }
    for step, changes in steps.items():
        start_time = perf_counter()
        update_workspace(paths, **changes)
        seconds[step] = perf_counter() - start_time
    return seconds


def _select_events(data: Dataset, event_mask: Mask) -> Dataset:
    """Keep the events of `event_mask`, and only the users and items that have one."""
    data = data.filter_events(event_mask)
    is_active_user, is_active_item = mask_active_users(data), mask_active_items(data)
    return replace(
        data,
        users=remove_entities(data.users, ~is_active_user),
        items=remove_entities(data.items, ~is_active_item),
        events=renumber_values(data.events.take(np.flatnonzero(is_active_user)), is_active_item),
    )


def _make_event_table(data: Dataset, event_mask: Mask) -> pa.Table:
    assert data.times is not None
    column_names = data.schema.columns
    columns = {
        column_names["user"]: data.users.ids.take(data.events.row_indices[event_mask]),
        column_names["item"]: data.items.ids.take(data.events.values[event_mask]),
        column_names["time"]: data.times[event_mask].astype("datetime64[ms]"),
    }
    return pa.table(columns)
