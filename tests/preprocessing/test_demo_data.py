"""The generated demo data."""

import numpy as np

from fastmu2v.preprocessing.prepare import demo_data, prepare
from tests.tables import list_events


def find_rows_with_label(entities, label):
    (index,) = entities.vocabulary.find_indices([label])
    return entities.labels.row_indices[entities.labels.values == index]


def test_demo_data_is_deterministic_and_has_cold_users_and_items():
    data = prepare()
    assert data.rules["demo"]
    assert list_events(data) == list_events(demo_data(0)) != list_events(demo_data(1))
    assert (data.users.rules["new"], data.items.rules["new"]) == (20, 12)
    assert 0.3 < data.liked.mean() < 0.7
    assert (data.times >= data.items.published[data.events.values]).all()


def test_demo_user_labels_correlate_with_item_topics():
    data = demo_data()
    is_chef = np.isin(data.events.row_indices, find_rows_with_label(data.users, "occupation=chef"))
    is_cooking = np.isin(data.events.values, find_rows_with_label(data.items, "topic=cooking"))
    assert is_cooking[is_chef].mean() > 2 * is_cooking[~is_chef].mean()
