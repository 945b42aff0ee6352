import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from fastmu2v.kernels.jit import kernel
from fastmu2v.kernels.sampler import (
    build_alias_table,
    compute_keep_probabilities,
    compute_probabilities,
    draw_alias,
    next_random,
    scale_random,
)

COUNTS = np.array([1, 0, 2, 3, 5, 8, 0, 40, 100, 100, 700], float)
COUNT_LISTS = st.lists(st.integers(0, 3) | st.integers(0, 10**9), min_size=1).filter(any)


@kernel
def fill_samples(table, limit, state, samples):
    for index in range(samples.shape[1]):
        state, bits = next_random(state)
        samples[0, index] = bits
        samples[1, index] = scale_random(bits, limit)
        samples[2, index] = draw_alias(table, bits)


def draw_samples(table, limit, seed, sample_count):
    """Return three rows: random bits, their integers below `limit`, their draws from `table`."""
    samples = np.empty((3, sample_count), np.uint64)
    fill_samples(table, limit, np.uint64(seed), samples)
    return samples


def make_table(counts, exponent):
    values = np.arange(len(counts), dtype=np.int32)
    return build_alias_table(compute_probabilities(counts, exponent), values)


@pytest.mark.parametrize("exponent", [-1, 0, 0.75, 1])
def test_draw_alias_is_proportional_to_count_to_the_exponent(exponent):
    draws = draw_samples(make_table(COUNTS, exponent), 1, 7, 500_000)[2]
    observed, is_present = np.bincount(draws.astype(int)), COUNTS > 0
    expected = COUNTS[is_present] ** exponent
    assert not observed[~is_present].any()
    assert chisquare(observed[is_present], len(draws) * expected / expected.sum()).pvalue > 0.001


@given(COUNT_LISTS, st.floats(-3, 3))
def test_alias_table_encodes_each_probability_exactly(counts, exponent):
    counts = np.array(counts, float)
    expected = np.array([count**exponent if count else 0 for count in counts])
    thresholds, values, aliases = make_table(counts, exponent).astype(int).T
    masses = np.bincount(values, thresholds, len(counts))
    masses += np.bincount(aliases, 2**32 - thresholds, len(counts))
    np.testing.assert_allclose(masses / masses.sum(), expected / expected.sum(), atol=1e-8)
    assert not masses[counts == 0].any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("exponent", "expected"), [(1e308, 10), (-1e308, 0)])
def test_extreme_exponent_draws_only_the_most_or_least_frequent_value(exponent, expected):
    assert set(draw_samples(make_table(COUNTS, exponent), 1, 0, 100)[2]) == {expected}


def test_next_random_matches_splitmix64():
    bits = draw_samples(make_table(COUNTS, 1), 1, 0, 3)[0]
    assert bits.tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


@pytest.mark.parametrize("limit", [2, 7, 100])
def test_scale_random_is_uniform(limit):
    observed = np.bincount(draw_samples(make_table(COUNTS, 1), limit, 1, 50_000)[1].astype(int))
    assert len(observed) == limit
    assert chisquare(observed).pvalue > 0.001


def test_keep_probabilities_match_word2vec_formula():
    counts = np.array([0, 1, 99, 900], float)
    expected = [1, 1, (99**0.5 / 10**0.5 + 1) * 10 / 99, (90**0.5 + 1) / 90]
    assert compute_keep_probabilities(counts, 0.01) == pytest.approx(expected)
    # A `sample` of 4 is a count, and gives the same threshold: floor(4 * 2.618) = 10.
    assert compute_keep_probabilities(counts, 4) == pytest.approx(expected)
    assert (compute_keep_probabilities(counts, 0) == 1).all()
