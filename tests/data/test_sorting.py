"""Sorting events by row and time."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastmu2v.data.sorting import sort_events


@given(st.lists(st.tuples(st.integers(0, 9000), st.sampled_from([-(2**48), -1, 0, 5, 2**48]))))
def test_sort_events_is_stable(events):
    events = [*events, *((row, 0) for row, _ in events)]
    row_indices, times = np.array(events, np.int64).reshape(-1, 2).T
    offsets, order = sort_events(row_indices.astype(np.int32), 9001, times)
    assert order.tolist() == sorted(range(len(events)), key=events.__getitem__)
    np.testing.assert_array_equal(np.diff(offsets), np.bincount(row_indices, minlength=9001))
