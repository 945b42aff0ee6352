"""A score component needs only its class and a registry entry to work in every feature."""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import fastmu2v
from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.registry import COMPONENTS
from fastmu2v.components.terms import BiasTerm, DenseTerm, InitialWeights, SparseTerm, TermSpec
from fastmu2v.data.matrices import CsrSpec, to_csr
from fastmu2v.data.ragged import Floats, Ragged
from fastmu2v.errors import StorageError
from fastmu2v.kernels.simd import pad_width
from fastmu2v.kernels.sparse import CsrMatrix
from fastmu2v.kernels.topk import SparseMap
from fastmu2v.storage.schema import ArraySpec

WEIGHTS = InitialWeights(trained=(0.5, 0.5, 0))


def count_transitions(data):
    """Return how often each item (column) directly follows each item (row)."""
    counts = np.zeros((len(data.items),) * 2, np.float32)
    for user in range(len(data.users)):
        for previous_item, item in pairwise(data.events[user]):
            counts[previous_item, item] += 1
    return counts


def compute_label_fractions(data):
    """Return per item and user label: the fraction of the item's users that have the label."""
    seen = data.interactions.seen.to_scipy(len(data.items))
    counts = (seen.T @ data.users.labels.to_scipy(len(data.users.vocabulary))).toarray()
    return counts / np.maximum(seen.sum(axis=0), 1)[:, None]


@dataclass(frozen=True, kw_only=True)
class FirstEventCount(ScoreComponent):
    """A bias term: how many histories start with the item."""

    key = "first_event_count"
    schema: ClassVar = {"counts": ArraySpec(np.float32, ("item_count",))}
    terms = (TermSpec(key, WEIGHTS),)

    counts: Floats

    @classmethod
    def fit(cls, context):
        return cls(counts=cls.compute_reference(context.data)[0].astype(np.float32))

    def score(self, context):
        return {self.key: BiasTerm(self.counts)}

    @staticmethod
    def compute_reference(data):
        first_items = data.events.values[data.events.offsets[:-1][data.events.lengths > 0]]
        counts = np.bincount(first_items, minlength=len(data.items))
        return np.tile(counts / 20, (len(data.users), 1))


@dataclass(frozen=True, kw_only=True)
class NextItem(ScoreComponent):
    """A sparse term that depends on order: how often the item follows the user's last one."""

    key = "next_item"
    schema: ClassVar = {"matrix": CsrSpec("item_count", "item_count")}
    terms = (TermSpec(key, WEIGHTS),)

    matrix: CsrMatrix

    @classmethod
    def fit(cls, context):
        counts = count_transitions(context.data)
        return cls(
            matrix=to_csr(Ragged.from_lists(map(np.flatnonzero, counts)), counts[counts > 0])
        )

    def score(self, context):
        items = context.users.history.items
        last_items = Ragged.from_lists(items[user][-1:] for user in range(len(items)))
        return {self.key: SparseTerm(to_csr(last_items), SparseMap(self.matrix), 0.1)}

    @staticmethod
    def compute_reference(data):
        return 0.1 * count_transitions(data)[data.events.values[data.events.offsets[1:] - 1]]


@dataclass(frozen=True, kw_only=True)
class LabelProfile(ScoreComponent):
    """A dense term with an item block: the mean label fractions of the likes, times the item's."""

    key = "label_profile"
    has_item_block = True
    schema: ClassVar = {}
    terms = (TermSpec(key, WEIGHTS),)

    @classmethod
    def fit(cls, context):
        context.add_item_block(cls.key, cls._build_block(context))
        return cls()

    def score(self, context):
        block = context.item_space.get_block(self.key)
        return {self.key: DenseTerm(self.key, context.users.interactions.likes.average_rows(block))}

    @staticmethod
    def _build_block(context):
        fractions = compute_label_fractions(context.data)
        padding = pad_width(context.settings.dim) - fractions.shape[1]
        return np.pad(fractions, [(0, 0), (0, padding)]).astype(np.float32)

    @staticmethod
    def compute_reference(data):
        fractions, users = compute_label_fractions(data), range(len(data.users))
        return np.array([fractions[data.events[user]].mean(axis=0) for user in users]) @ fractions.T


@contextmanager
def register_component(component_type):
    """Modify the list in place, since other modules import it by name."""
    COMPONENTS.append(component_type)
    try:
        yield
    finally:
        COMPONENTS.remove(component_type)


@pytest.fixture(scope="module")
def dataset(small_dataset):
    """Prepared from tables, so that it can be updated."""
    events = {"user_id": small_dataset.events.row_indices, "item_id": small_dataset.events.values}
    users = {"user_id": range(200), "segment": ["a"] * 100 + ["b"] * 100}
    return fastmu2v.prepare(events, users=users)


@pytest.fixture(scope="class", params=[FirstEventCount, NextItem, LabelProfile])
def component_type(request):
    with register_component(request.param):
        yield request.param


@pytest.fixture(scope="class")
def model(component_type, dataset):
    return fastmu2v.train(dataset, epochs=4, threads=1)


def get_ids(entities):
    return entities.ids.strings.to_pylist()


def score_all_pairs(model):
    users, items = get_ids(model.data.users), get_ids(model.data.items)
    scores = model.score(np.repeat(users, len(items)), np.tile(items, len(users)))
    return scores.reshape(len(users), len(items))


def compute_expected_term(model, component_type):
    """Return the weighted term for all pairs of trained users and trained items."""
    weight = model.scorer.weights[0, 0, model.scorer.term_names.index(component_type.key)]
    assert weight > 0
    return weight * component_type.compute_reference(model.data)


def assert_scores_include_term(model, component_type):
    weights = model.scorer.weights.copy()
    weights[..., model.scorer.term_names.index(component_type.key)] = 0
    model_without_term = replace(model, scorer=replace(model.scorer, weights=weights))
    differences = score_all_pairs(model) - score_all_pairs(model_without_term)
    np.testing.assert_allclose(differences, compute_expected_term(model, component_type), atol=1e-5)


def assert_recommends_top_scores(model):
    scores, seen = score_all_pairs(model), model.data.interactions.seen
    scores[seen.row_indices, seen.values] = -np.inf
    expected = -np.sort(-scores)[:, :5].ravel()
    np.testing.assert_allclose(model.recommend(fastmu2v.ALL, k=5)["score"], expected, atol=1e-5)


class TestRegisteredComponent:
    def test_score_includes_the_term(self, model, component_type):
        assert_scores_include_term(model, component_type)

    def test_recommend_returns_the_top_scores(self, model):
        assert_recommends_top_scores(model)

    @pytest.mark.parametrize("user", [{"history": [3, 5, 3]}, {"labels": {"segment": "a"}}])
    def test_recommend_serves_cold_users(self, model, user):
        assert model.recommend(**user, k=3)["item_id"].astype(int).lt(20).tolist() == [True] * 3

    def test_explain_reports_the_term(self, model, component_type):
        expected = compute_expected_term(model, component_type)[0]
        user, item = model.data.users.ids[0], model.data.items.ids[expected.argmax()]
        contributions = fastmu2v.explain(model, user, item).set_index("name")["contribution"]
        assert contributions[component_type.key] == pytest.approx(expected.max(), abs=1e-5)
        assert contributions.sum() == pytest.approx(model.score(user, item)[0], abs=1e-5)

    def test_ignore_equalizes_mean_scores_of_groups(self, model):
        def measure_gap(**options):
            table = model.recommend(fastmu2v.ALL, k=40, keep_seen=True, **options)
            segments = table["user_id"].astype(int) // 100
            means = table.groupby([segments, "item_id"])["score"].mean()
            return (means[0] - means[1]).abs().max()

        assert measure_gap(ignore="segment") < 1e-3 < 0.1 < measure_gap()

    def test_index_gives_the_exact_recommendations(self, model):
        pytest.importorskip("faiss")
        assert_recommends_top_scores(model.with_index())

    def test_loaded_model_gives_the_same_recommendations(self, model, component_type, tmp_path):
        model.save(tmp_path)
        loaded = fastmu2v.load(tmp_path)
        assert_scores_include_term(loaded, component_type)
        pd.testing.assert_frame_equal(loaded.recommend(fastmu2v.ALL), model.recommend(fastmu2v.ALL))

    @pytest.mark.parametrize("is_small", [True, False], ids=["small", "large"])
    def test_update_refits_the_term(self, model, component_type, is_small, tmp_path):
        model.save(tmp_path)
        updated = fastmu2v.update(
            fastmu2v.load(tmp_path),
            {"user_id": [1, 2, 150, 1], "item_id": ["new", "new", "new", "30"]},
            remove_users=["0"],
            remove_items=None if is_small else ["0", "1", "20"],
        )
        assert (updated.scorer.changed_fraction > 0) == is_small
        updated.save(tmp_path)
        for result in (updated, fastmu2v.load(tmp_path)):
            assert_scores_include_term(result, component_type)
            assert_recommends_top_scores(result)


def test_item_block_without_has_item_block_is_rejected(dataset, monkeypatch):
    monkeypatch.setattr(LabelProfile, "has_item_block", False)
    with (
        register_component(LabelProfile),
        pytest.raises(RuntimeError, match="'label_profile' must set has_item_block"),
    ):
        fastmu2v.train(dataset, epochs=1, threads=1)


def test_older_model_does_not_gain_a_new_component(dataset, tmp_path):
    model = fastmu2v.train(dataset, epochs=1, threads=1)
    model.save(tmp_path)
    expected = fastmu2v.update(model, remove_items=["0", "1"]).recommend(fastmu2v.ALL)
    with register_component(FirstEventCount):
        updated = fastmu2v.update(fastmu2v.load(tmp_path), remove_items=["0", "1"])
        assert updated.scorer.term_names == model.scorer.term_names
        assert updated.recommend(fastmu2v.ALL).equals(expected)


def test_load_rejects_a_model_with_an_unknown_component(dataset, tmp_path):
    with register_component(FirstEventCount):
        fastmu2v.train(dataset, epochs=1, threads=1).save(tmp_path)
    with pytest.raises(StorageError, match="first_event_count"):
        fastmu2v.load(tmp_path)
