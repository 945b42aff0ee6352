"""Random splits of a data set into training data and evaluation cases."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator, default_rng

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.history import InteractionMatrix, UserBatch
from fastmu2v.data.ragged import Ints, Mask, Ragged, encode_pairs

RANDOM_TASKS = ("warm", "cold-item", "cold-user", "cold-both")
CLICK_COUNTS = (0, 1, 3, 10)
MAX_CLICK_COUNT = max(CLICK_COUNTS)
TEST_FRACTION = 0.25


@dataclass(frozen=True)
class EvaluationCase:
    """The queries and the ground truth for one row of results. Each user has a like in `test`."""

    name: str
    users: UserBatch  # the only input that a ranker receives
    test: InteractionMatrix  # aligned with `users`: their held-out interactions with candidates
    candidates: Mask  # per item
    excluded_items: Ragged  # aligned with `users`: removed from the lists before they are scored

    def sample_users(self, max_users: int, seed: int) -> EvaluationCase:
        """Return the case for a random sample of at most `max_users` users."""
        if len(self.users) <= max_users:
            return self
        indices = default_rng(seed).choice(len(self.users), max_users, replace=False)
        return self.take_users(np.sort(indices))

    def take_users(self, indices: Ints) -> EvaluationCase:
        return replace(
            self,
            users=self.users.take(indices),
            test=self.test.take(indices),
            excluded_items=self.excluded_items.take(indices),
        )


@dataclass(frozen=True)
class Split:
    """Training data and its evaluation cases, which use the item rows of `train`."""

    train: Dataset
    cases: list[EvaluationCase]
    notes: tuple[str, ...] = ()  # for the reader of the results

    def filter_test_users(self, user_mask: Mask | None) -> Split:
        """Return the same training data, with only the users of `user_mask` in each case."""
        if user_mask is None:
            return self
        cases = [case.take_users(np.flatnonzero(user_mask[case.users.rows])) for case in self.cases]
        return replace(self, cases=cases)


def split_randomly(data: Dataset, task: str, seed: int) -> Split:
    """Hold out `TEST_FRACTION` of the (user, item) pairs, the items, the users, or both."""
    rng = default_rng(seed)
    data = shuffle_items(data.drop_times(), rng)
    users, items = data.events.row_indices, data.events.values
    has_cold_users = task in ("cold-user", "cold-both")
    has_cold_items = task in ("cold-item", "cold-both")
    is_cold_user = _sample_held_out(mask_active_users(data) & has_cold_users, rng)
    is_cold_item = _sample_held_out(mask_active_items(data) & has_cold_items, rng)
    if task == "warm":
        pairs, pair_indices = np.unique(encode_pairs(users, items), return_inverse=True)
        is_held_out = _sample_held_out(np.ones(len(pairs), bool), rng)[pair_indices]
    else:
        is_held_out = is_cold_user[users] | is_cold_item[items]
    train, test = data.filter_events(~is_held_out), data.filter_events(is_held_out)
    user_mask = is_cold_user if has_cold_users else mask_active_users(train)
    candidates = is_cold_item if has_cold_items else mask_active_items(train)
    return Split(train, [make_case(task, train, test, user_mask, candidates)])


def split_few_clicks(data: Dataset, seed: int, user_mask: Mask | None = None) -> Split:
    """Return the cold-user split, with each of `CLICK_COUNTS` likes as the users' history.

    Every case excludes the same `MAX_CLICK_COUNT` likes, whether the history has them or not. So
    all cases have the same users, targets and candidates, and only using the clicks raises a score.
    """
    split = split_randomly(data, "cold-user", seed).filter_test_users(user_mask)
    (case,) = split.cases
    case = case.take_users(np.flatnonzero(case.test.likes.lengths > MAX_CLICK_COUNT))
    test = case.test
    sort_keys = default_rng(seed).random(len(test.pair_weights)) + (test.pair_weights == 0)
    ranks = test.seen.rank_values(sort_keys)  # likes first, in random order
    case = replace(
        case,
        test=test.filter_pairs(ranks >= MAX_CLICK_COUNT),
        excluded_items=test.seen.filter_values(ranks < MAX_CLICK_COUNT),
    )
    cases = []
    for suffix, labels in (
        ("+labels", case.users.labels),
        ("", Ragged.make_empty(len(case.users))),
    ):
        for click_count in CLICK_COUNTS:
            users = UserBatch.from_interactions(test.filter_pairs(ranks < click_count), labels)
            cases.append(replace(case, name=f"clicks-{click_count}{suffix}", users=users))
    return Split(split.train, cases)


def make_case(
    name: str, train: Dataset, test: Dataset, user_mask: Mask, candidates: Mask
) -> EvaluationCase:
    """Test the users of `user_mask` who like, in `test`, a candidate that is unseen in `train`."""
    users, items = test.interactions.seen.row_indices, test.interactions.seen.values
    is_seen = train.interactions.seen.contains_pairs(users, items)
    targets = test.interactions.filter_pairs(user_mask[users] & candidates[items] & ~is_seen)
    rows = np.flatnonzero(targets.likes.lengths).astype(np.int32)
    return EvaluationCase(
        name,
        train.get_user_batch(rows),
        targets.take(rows),
        candidates,
        Ragged.make_empty(len(rows)),
    )


def shuffle_items(data: Dataset, rng: Generator, item_mask: Mask | None = None) -> Dataset:
    """Return `data` with its item rows permuted. `item_mask` must keep every item with events.

    Ids and file order often follow popularity. After the permutation, a ranker that breaks ties by
    row breaks them at random, and the row index leaks nothing about the test events.
    """
    items = data.items
    rows = rng.permutation(len(items) if item_mask is None else np.flatnonzero(item_mask))
    new_rows = np.empty(len(items), np.int32)
    new_rows[rows] = np.arange(len(rows))
    events = Ragged(data.events.offsets, new_rows[data.events.values])
    return replace(data, items=items.select_rows(rows), events=events)


def mask_active_users(data: Dataset) -> Mask:
    """Return which users have events."""
    return data.events.lengths > 0


def mask_active_items(data: Dataset) -> Mask:
    """Return which items have events."""
    return np.bincount(data.events.values, minlength=len(data.items)) > 0


def _sample_held_out(is_eligible: Mask, rng: Generator) -> Mask:
    """Return a mask of a random `TEST_FRACTION` of the eligible indices."""
    indices = np.flatnonzero(is_eligible)
    is_held_out = np.zeros(len(is_eligible), bool)
    is_held_out[rng.choice(indices, round(len(indices) * TEST_FRACTION), replace=False)] = True
    return is_held_out
