"""Fixtures for the whole suite."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.ragged import Ragged
from fastmu2v.data.vocabulary import Vocabulary

# The same examples on every run, and no deadline, since a first call may compile.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory that holds ml-100k, deskdrop, globo and caixin."""
    if not os.environ.get("FASTMU2V_DATA"):
        pytest.skip("set FASTMU2V_DATA to the directory of real data sets")
    return Path(os.environ["FASTMU2V_DATA"]).resolve()


@pytest.fixture(scope="session")
def small_dataset():
    """200 users and 40 items, whose ids are their row numbers.

    Users 0-99 have `segment=a` and each clicks 10 of items 0-19, which have `genre=a`.
    The other users and items are `b` in the same way.
    """
    rng = np.random.default_rng(0)
    clicks = [rng.choice(20, 10, replace=False) + user // 100 * 20 for user in range(200)]

    def make_entities(size, field):
        return EntitySet(
            ids=Vocabulary.from_strings([str(row) for row in range(size)]),
            vocabulary=Vocabulary.from_strings([f"{field}=a", f"{field}=b"]),
            labels=Ragged.from_lists([2 * row // size] for row in range(size)),
        )

    return Dataset(
        users=make_entities(200, "segment"),
        items=make_entities(40, "genre"),
        events=Ragged.from_lists(clicks),
        liked=np.ones(2000, bool),
    )


@pytest.fixture
def small_tables(small_dataset):
    """`small_dataset` as DataFrames, for `prepare(**small_tables)`."""
    return {
        "events": pd.DataFrame(
            {"user_id": small_dataset.events.row_indices, "item_id": small_dataset.events.values}
        ),
        "users": pd.DataFrame({"user_id": range(200), "segment": ["a"] * 100 + ["b"] * 100}),
        "items": pd.DataFrame({"item_id": range(40), "genre": ["a"] * 20 + ["b"] * 20}),
    }


@pytest.fixture(scope="session")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("install Chromium and put it on PATH to test the pages")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture(scope="session", autouse=True)
def _restore_sigint_handler():
    """A shell starts background jobs, such as those of `.ci/run`, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
