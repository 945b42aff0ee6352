"""Kernels check no bounds, so `search_top_k` and `score_rows` must."""

from dataclasses import replace

import numpy as np
import pytest

import fastmu2v
from fastmu2v.data.history import InteractionMatrix, UserBatch
from fastmu2v.data.ragged import Ragged
from fastmu2v.errors import InputError, SettingError

ONE_LIST = Ragged.from_lists([[1]])
COLD_USER = UserBatch.from_interactions(InteractionMatrix(ONE_LIST, np.float32([1])), ONE_LIST)
INVALID_LISTS = {
    "past the end": Ragged.from_lists([[40]]),
    "negative": Ragged.from_lists([[-1]]),
    "wraps in 32 bits": Ragged(ONE_LIST.offsets, np.array([2**32])),
    "offset past the end": Ragged(np.array([0, 10**6]), ONE_LIST.values),
    "negative offset": Ragged(np.array([-(10**6), 1]), ONE_LIST.values),
    "too few lists": Ragged.make_empty(0),
    "too many lists": Ragged.from_lists([[1], []]),
}


@pytest.fixture(scope="module", params=["default", "paper"])
def model(request, small_dataset):
    return fastmu2v.train(small_dataset, recipe=request.param, threads=1)


@pytest.mark.parametrize("lists", INVALID_LISTS.values(), ids=INVALID_LISTS)
def test_invalid_lists_are_rejected_in_every_argument(model, lists):
    interactions = InteractionMatrix(lists, np.ones(len(lists.values), np.float32))
    history = replace(COLD_USER.history, items=lists)
    for changes in ({"interactions": interactions}, {"history": history}, {"labels": lists}):
        users = replace(COLD_USER, **changes)
        with pytest.raises(InputError, match="do not fit"):
            model.search_top_k(users, 5)
        with pytest.raises(InputError, match="do not fit"):
            model.score_rows(users, ONE_LIST)
    with pytest.raises(InputError, match="do not fit"):
        model.score_rows(COLD_USER, lists)


def test_search_top_k_rejects_wrong_sizes(model):
    with pytest.raises(InputError, match="pair_weights"):
        model.search_top_k(
            replace(COLD_USER, interactions=InteractionMatrix(ONE_LIST, np.float32([]))), 5
        )
    with pytest.raises(InputError, match="candidates"):
        model.search_top_k(COLD_USER, 5, candidates=np.ones(41, bool))
    with pytest.raises(SettingError):
        model.search_top_k(COLD_USER, 0)


@pytest.mark.parametrize("row", [200, 2**40, -7])
def test_user_row_outside_the_model_is_a_cold_user(model, row):
    ranking = model.search_top_k(replace(COLD_USER, rows=np.array([row])), 5)
    np.testing.assert_array_equal(ranking, model.search_top_k(COLD_USER, 5))


def test_search_top_k_pads_a_list_longer_than_the_catalogue(model):
    (items,) = model.search_top_k(COLD_USER, 45).items
    assert sorted(items[:39]) == [0, *range(2, 40)]
    assert (items[39:] == -1).all()
