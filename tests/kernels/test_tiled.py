"""Tiled SGD, compared with SGD that processes one pair at a time."""

import numpy as np
import pytest

from fastmu2v.kernels.jit import kernel
from fastmu2v.kernels.reductions import sum_lanes
from fastmu2v.kernels.simd import LANES, allocate_aligned, as_table
from fastmu2v.kernels.tile_update import SLOT_COUNT, Tile, apply_tile
from fastmu2v.kernels.tiled import Tiling, train_tiled


@kernel
def call_apply_tile(tile, inputs, outputs, learning_rate):
    return sum_lanes(apply_tile(tile, inputs, outputs, learning_rate))


@kernel
def call_train_tiled(tiling, inputs, outputs, buffer, token_count, config, learning_rate, seed):
    return train_tiled(tiling, inputs, outputs, buffer, token_count, config, learning_rate, seed)


def apply_tile_reference(inputs, outputs, input_rows, output_rows, counts, learning_rate):
    loss = 0.0
    for input_row, slot_counts in zip(input_rows, counts, strict=True):
        input_update = 0
        for output_row, count in zip(output_rows, slot_counts, strict=True):
            score = inputs[input_row] @ outputs[output_row]
            gradient = learning_rate * abs(count) * ((count > 0) - 1 / (1 + np.exp(-score)))
            loss += abs(count) * np.log1p(np.exp(-np.sign(count) * score))
            input_update = input_update + gradient * outputs[output_row]
            outputs[output_row] += gradient * inputs[input_row]
        inputs[input_row] += input_update
    return loss


@pytest.mark.parametrize("dim", [7, 100])
@pytest.mark.parametrize("has_duplicates", [False, True])
def test_apply_tile_matches_sequential_sgd(make_tables, dim, has_duplicates):
    """A duplicate row's score omits its first update. A low learning rate makes that negligible."""
    rng, learning_rate = np.random.default_rng(dim), 1e-4 if has_duplicates else 0.1
    input_rows, output_rows = (
        rng.choice(5 if has_duplicates else 30, size, replace=has_duplicates)
        for size in (SLOT_COUNT, LANES)
    )
    counts = rng.choice([1, 0, -0.5, -3], (SLOT_COUNT, LANES))
    tables = make_tables(30, dim)
    expected = [table.astype(np.float64) for table in tables]
    expected_loss = apply_tile_reference(*expected, input_rows, output_rows, counts, learning_rate)

    tile = Tile.allocate_buffers()
    tile.inputs[:], tile.outputs[:LANES], tile.counts["row"] = input_rows, output_rows, counts
    loss = call_apply_tile(tile, *map(as_table, tables), learning_rate)
    assert loss == pytest.approx(expected_loss, rel=5e-3)
    tolerance = learning_rate * (0.1 if has_duplicates else 0.01)
    np.testing.assert_allclose(tables, expected, atol=tolerance)
    assert not tables[0][:, dim:].any()


def measure_net_counts(buffer, config, seed):
    """Return each input-output pair's positive minus negative count, the loss and the targets.

    The inputs start as unit vectors and the outputs as zeros. With a tiny learning rate all scores
    stay near zero, so each pair adds half its count to the output's entry for that input.
    """
    inputs, outputs, learning_rate = allocate_aligned(48, 48), allocate_aligned(30, 48), 2.0**-30
    np.fill_diagonal(inputs, 1)
    tables, token_count = (as_table(inputs), as_table(outputs)), buffer.token_offsets[-1]
    loss, target_count = call_train_tiled(
        Tiling.allocate_buffers(),
        *tables,
        buffer,
        token_count,
        config,
        learning_rate,
        np.uint64(seed),
    )
    return outputs.T * (2 / learning_rate), loss, target_count


def count_pairs_reference(documents, tags, window):
    """Return how often each input predicts each output, averaged over the radii."""
    pair_counts = np.zeros((48, 30))
    for tokens, document_tags in zip(documents, tags, strict=True):
        for index, token in enumerate(tokens):
            pair_counts[document_tags, token] += 1
            for target_index, target in enumerate(tokens):
                if 0 < (distance := abs(target_index - index)) <= window:
                    pair_counts[token, target] += 1 - (distance - 1) / window
    return pair_counts


def make_random_documents(seed, vocabulary_size):
    rng = np.random.default_rng(seed)
    documents = [
        rng.integers(vocabulary_size, size=length).tolist()
        for length in rng.permutation([0, 0, 1, 1, 2, 3, 8, 9, 45])
    ]
    tags = [
        rng.choice(np.arange(30, 48), tag_count, replace=False).tolist()
        for tag_count in rng.permutation([0, 0, 1, 1, 1, 2, 4, 7, 13])
    ]
    return documents, tags


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("window", [0, 1])
@pytest.mark.parametrize("targets_per_tile", [1, 9, 15])
def test_train_tiled_includes_each_prediction_once(
    make_token_buffer, make_config, seed, window, targets_per_tile
):
    documents, tags = make_random_documents(seed, vocabulary_size=2 if seed % 2 else 30)
    buffer = make_token_buffer(documents, tags)
    config = make_config(window=window, negative=0, targets_per_tile=targets_per_tile)
    actual, loss, target_count = measure_net_counts(buffer, config, seed)
    expected = count_pairs_reference(documents, tags, window)
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)
    assert target_count == expected.sum()
    assert loss == pytest.approx(target_count * np.log(2), rel=1e-3)


@pytest.mark.parametrize(("window", "negative"), [(3, 0), (20, 0), (1, 5), (5, 20)])
def test_train_tiled_mean_counts_match_word2vec(make_token_buffer, make_config, window, negative):
    documents, tags = make_random_documents(window, vocabulary_size=6)
    buffer = make_token_buffer(documents, tags)
    config = make_config(window=window, negative=negative, targets_per_tile=9)
    actual = np.mean([measure_net_counts(buffer, config, seed)[0] for seed in range(3000)], axis=0)
    positives = count_pairs_reference(documents, tags, window)
    negatives = (positives.sum(axis=1, keepdims=True) - positives) * negative / 30
    expected = positives - negatives
    assert np.all(abs(actual - expected) <= 0.04 * positives + 0.15 * negatives + 1e-3)
    assert actual.sum() == pytest.approx(expected.sum(), rel=0.01)


def test_train_tiled_changes_nothing_without_tokens(make_token_buffer, make_config, make_tables):
    """The buffer still holds the previous chunk."""
    tables, buffer = make_tables(31, 48), make_token_buffer([[1, 2, 3]], [[30]])
    arguments = buffer, np.int64(0), make_config(), 0.1, np.uint64(0)
    assert call_train_tiled(Tiling.allocate_buffers(), *map(as_table, tables), *arguments) == (0, 0)
    np.testing.assert_array_equal(tables, make_tables(31, 48))
