"""Training events that are held out to simulate the requests that a model will receive."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.history import InteractionMatrix, UserBatch
from fastmu2v.data.ragged import Ints, Mask, Ragged, count_values

PAIR_FRACTION, USER_FRACTION, ITEM_FRACTION = 0.2, 0.15, 0.15  # held out of a random split
MAX_USERS = 3000  # per validation set
MAX_HISTORY_LENGTH = 12  # of a simulated cold-start user
MAX_EVENTS = 5_000_000  # larger data is validated on a sample of its users


@dataclass(frozen=True)
class ValidationSet:
    users: UserBatch
    held_out_items: Ragged  # per user: the likes to predict
    excluded_items: Ragged  # per user: what they saw in training, even if `users` omits it


@dataclass(frozen=True)
class ValidationSplit:
    train: Dataset
    validation_sets: list[ValidationSet]  # one for each `UserCase`
    is_new_item: Mask  # per item: all of its events are held out
    user_rows: Ints  # per user of `train`: their row in the whole data set


def split_validation(data: Dataset, cut: int | None, rng: Generator) -> ValidationSplit:
    """Hold out the events after the time `cut` or, without one, random pairs, users and items."""
    user_rows: Ints = np.arange(len(data.users))
    if len(data.liked) > MAX_EVENTS:
        user_rows = data.events.sample_rows(MAX_EVENTS, rng)
        data = data.select_users(user_rows)
    user_count, item_count = len(data.users), len(data.items)
    users, items = data.events.row_indices, data.events.values
    if cut is None:
        user_fraction = min(USER_FRACTION, MAX_USERS / np.count_nonzero(data.events.lengths))
        can_be_cold = rng.random(user_count) < user_fraction
        # One random number per pair, so that its repeats stay on one side.
        pair_draws = rng.random(user_count)[users] * rng.random(item_count)[items] * 2**30 % 1
        is_cold_item = rng.random(item_count) < ITEM_FRACTION
        is_held_out = can_be_cold[users] | is_cold_item[items] | (pair_draws < PAIR_FRACTION)
    else:
        can_be_cold = np.ones(user_count, bool)  # no user's future events are in training
        is_held_out = np.asarray(data.times) > cut
    train, held_out = data.filter_events(~is_held_out), data.filter_events(is_held_out).interactions

    def sample_users(mask: Mask) -> tuple[UserBatch, InteractionMatrix]:
        rows = np.flatnonzero(mask & (held_out.likes.lengths > 0))
        rows = np.sort(rng.permutation(rows)[:MAX_USERS])
        return train.get_user_batch(rows), held_out.take(rows)

    trained_users, future = sample_users(train.interactions.likes.lengths > 0)
    has_history = can_be_cold & (held_out.seen.lengths > 1)
    validation_sets = [
        ValidationSet(trained_users, future.likes, trained_users.interactions.seen),
        _simulate_cold_users(*sample_users(has_history), MAX_HISTORY_LENGTH, rng),
        _simulate_cold_users(*sample_users(can_be_cold), 0, rng),
    ]
    has_events = count_values(items, item_count) > 0
    is_new_item = has_events & (count_values(train.events.values, item_count) == 0)
    return ValidationSplit(train, validation_sets, is_new_item, user_rows)


def _simulate_cold_users(
    users: UserBatch, future: InteractionMatrix, max_length: int, rng: Generator
) -> ValidationSet:
    """Each user keeps their labels, and a log-uniform number of `future` items as a history."""
    seen = future.seen
    lengths = np.minimum(seen.lengths - 1, (max_length + 1) ** rng.random(len(seen)) // 1)
    lengths *= max_length > 0
    is_in_history = seen.rank_values(rng.random(len(seen.values))) < lengths[seen.row_indices]
    cold_users = UserBatch.from_interactions(future.filter_pairs(is_in_history), users.labels)
    held_out_items = future.filter_pairs(~is_in_history).likes
    return ValidationSet(cold_users, held_out_items, users.interactions.seen)
