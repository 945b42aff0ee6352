import numpy as np
import pyarrow as pa
import pytest

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.ragged import Ragged
from fastmu2v.data.vocabulary import Vocabulary

MILLISECONDS_PER_DAY = 86_400_000


@pytest.fixture(scope="session")
def rated_data():
    """120 users with 40 events each over 30 days from 1970-01-01, some repeated, some non-likes.

    Users like the items of the same parity. Lower rows are more popular, and items 80-89 have
    no events. Ids are row numbers; an item's label, title and embedding all follow from its id.
    """
    rng = np.random.default_rng(0)
    weights = 1 / np.arange(10, 90)
    events = Ragged.from_lists(rng.choice(80, (120, 40), p=weights / weights.sum()))

    def make_entities(size, **columns):
        return EntitySet(
            ids=Vocabulary.from_strings([str(row) for row in range(size)]),
            vocabulary=Vocabulary.from_strings(["parity=0", "parity=1"]),
            labels=Ragged.from_lists([row % 2] for row in range(size)),
            **columns,
        )

    titles = pa.array([f"Item {row}" for row in range(90)], pa.large_string())
    return Dataset(
        users=make_entities(120),
        items=make_entities(90, titles=titles, embeddings=np.arange(90, dtype=np.float32)[:, None]),
        events=events,
        liked=events.row_indices % 2 == events.values % 2,
        times=np.sort(rng.integers(30 * MILLISECONDS_PER_DAY, size=(120, 40))).ravel(),
    )
