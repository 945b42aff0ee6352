"""A fixed partition of the users: one half for tuning, and one held out to report on afterwards.

Holding out events is not enough, since some task or seed of `evaluate` tests every event. But every
metric is a mean over users, so half of the users estimate the same value on any split.
"""

import numpy as np
from pandas.util import hash_array

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.ragged import Mask


def mask_held_out_users(data: Dataset) -> Mask:
    """A user's half depends only on the id, so no seed or new data changes it."""
    ids = data.users.ids.strings.to_numpy(zero_copy_only=False)
    return np.asarray(hash_array(ids, categorize=False) % 2 == 1)


def drop_held_out_events(data: Dataset) -> Dataset:
    """Return `data` without any event of the held-out users."""
    return data.filter_events(~mask_held_out_users(data)[data.events.row_indices])
