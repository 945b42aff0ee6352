"""The public data sets that the benchmarks use, and their splits."""

import os
from functools import cache
from pathlib import Path

from fastmu2v.data.dataset import Dataset
from fastmu2v.evaluation.date_split import split_by_date
from fastmu2v.evaluation.splits import Split, split_few_clicks, split_randomly
from fastmu2v.preprocessing.prepare import prepare

DIRECTORY_NAMES = {
    "movielens-100k": "ml-100k",
    "deskdrop": "deskdrop",
    "globo": "globo",
    "caixin": "caixin",
}

# Split 0's cut and horizon. Each later split is one horizon earlier. Days start at local midnight.
TEST_PERIODS = {
    "caixin": ("2014-03-31T00:00+08:00", "1d"),
    "deskdrop": ("2017-02-20T00:00-03:00", "1w"),
    "globo": ("2017-10-11T00:00-03:00", "1d"),
}
REPORTED_SEEDS = (0, 1, 2, 3, 4)
DEVELOPMENT_SEEDS = (100, 101, 102)  # for tuning; their periods precede all the reported ones


def get_directory(name: str) -> Path:
    if not (root := os.environ.get("FASTMU2V_DATA")):
        raise SystemExit(f"Set FASTMU2V_DATA to the directory that has {DIRECTORY_NAMES[name]}/.")
    return Path(root, DIRECTORY_NAMES[name])


@cache
def load_preset(name: str, positive: str | None = None) -> Dataset:
    """Prepare a preset's data set, from its directory under FASTMU2V_DATA."""
    return prepare(get_directory(name), preset=name, positive=positive)


def load_benchmark_data(name: str) -> Dataset:
    """Like `load_preset`, except that every event of Deskdrop is a like."""
    return load_preset(name, "all" if name == "deskdrop" else None)


def make_split(name: str, task: str, seed: int) -> Split:
    """Return one of the quality benchmark's splits."""
    data = load_benchmark_data(name)
    match task:
        case "next-date":
            offset = (REPORTED_SEEDS + DEVELOPMENT_SEEDS).index(seed)
            return split_by_date(data, *TEST_PERIODS[name], horizon_offset=offset, seed=seed)
        case "few-clicks":
            return split_few_clicks(data, seed)
    return split_randomly(data, task, seed)
