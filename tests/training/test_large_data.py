"""The limits that bound memory on large data, lowered so that small data reaches them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastmu2v
from fastmu2v.components import fitting, forecast
from fastmu2v.components.embedding import Embedding
from fastmu2v.data import ragged
from fastmu2v.data.ragged import Ragged
from fastmu2v.settings import Settings
from fastmu2v.training import validation
from fastmu2v.training.corpus import Corpus
from fastmu2v.training.sgd import Trainer


@pytest.fixture(scope="module")
def news_dataset(small_dataset):
    """Each item is clicked only in the hours after it appears."""
    times = small_dataset.events.values % 20 * 3_600_000 + np.random.default_rng(0).integers(
        9e6, size=2000
    )
    return replace(small_dataset, times=times.astype(np.int64))


@given(st.lists(st.lists(st.integers(0, 9), max_size=6), max_size=8), st.integers(1, 9))
def test_filter_values_does_not_depend_on_block_size(lists, block_size):
    unfiltered = Ragged.from_lists(lists)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ragged, "BLOCK_SIZE", block_size)
        odd = unfiltered.filter_values(unfiltered.values % 2 == 1)
    expected = [[value for value in values if value % 2] for values in lists]
    assert [odd[row].tolist() for row in range(len(odd))] == expected


def test_bias_terms_do_not_depend_on_block_size(news_dataset, monkeypatch):
    data = replace(news_dataset, liked=np.arange(2000) % 3 > 0)
    trend, is_cold = forecast.fit_trend_parameters(data), np.zeros(40, bool)
    expected_biases = fastmu2v.train(data, epochs=1, threads=1).scorer.layout.bias_values
    expected_forecast = forecast.forecast_log_fractions(data, trend, is_cold)
    monkeypatch.setattr(ragged, "BLOCK_SIZE", 700)
    biases = fastmu2v.train(data, epochs=1, threads=1).scorer.layout.bias_values
    np.testing.assert_allclose(biases, expected_biases, atol=1e-5)
    monkeypatch.setattr(forecast, "BLOCK_SIZE", 700)
    log_fractions = forecast.forecast_log_fractions(data, trend, is_cold)
    np.testing.assert_allclose(log_fractions, expected_forecast, atol=1e-5)
    assert forecast.fit_trend_parameters(data).horizon == pytest.approx(trend.horizon, rel=0.2)


def test_validation_split_contains_only_the_sampled_users(small_dataset, monkeypatch):
    monkeypatch.setattr(validation, "MAX_EVENTS", 500)
    split = validation.split_validation(small_dataset, None, np.random.default_rng(0))
    assert split.train.users.ids.strings.to_pylist() == [str(row) for row in split.user_rows]
    assert len(split.user_rows) == 50 and len(split.train.liked) > 200
    for row, source_row in enumerate(split.user_rows):
        assert set(split.train.events[row]) <= set(small_dataset.events[source_row])
        assert split.train.users.labels[row] == small_dataset.users.labels[source_row]


def test_fit_on_a_sample_serves_every_user(small_dataset, monkeypatch):
    full_model = fastmu2v.train(small_dataset, threads=1)
    monkeypatch.setattr(validation, "MAX_EVENTS", 500)
    monkeypatch.setattr(fitting, "MAX_PAIRS", 800)
    model = fastmu2v.train(small_dataset, threads=1)
    top_items = model.search_top_k(small_dataset.get_user_batch(np.arange(200)), 3).items
    assert np.mean(top_items // 20 == np.arange(200)[:, None] // 100) > 0.98
    assert not np.array_equal(model.scorer.item_vectors, full_model.scorer.item_vectors)
    np.testing.assert_array_equal(
        model.scorer.get_component(Embedding).user_vectors,
        full_model.scorer.get_component(Embedding).user_vectors,
    )


def test_training_reads_events_past_2_to_the_31(tmp_path):
    """User 0 fills a sparse file with item 0. Items 1 and 2 occur only after it, for user 1."""
    long_length = 2**31 + 5
    events = np.memmap(tmp_path / "events", np.int32, "w+", shape=long_length + 4)
    events[long_length:] = [1, 2, 1, 2]
    documents = Ragged(np.array([0, long_length, long_length + 4]), np.asarray(events))
    tokens, tags = Ragged.from_lists([[0], [1], [2]]), Ragged.from_lists([[0], [1]])
    corpus = Corpus(
        documents, tokens, tags, np.array([long_length, 2.0, 2.0]), np.array([long_length, 4.0])
    )
    trainer = Trainer(corpus, Settings(dim=8, threads=1))
    initial_inputs, trainer._chunks = trainer.vectors.inputs.copy(), trainer._chunks[-1:]
    trainer.run_epoch(lambda _: None)
    assert (trainer.vectors.inputs != initial_inputs).any(axis=1)[[1, 2, 4]].all()
