import numpy as np
import pytest

from fastmu2v.kernels.corpus import SamplingConfig, TokenBuffer
from fastmu2v.kernels.sampler import build_alias_table
from fastmu2v.kernels.simd import LANES, allocate_aligned


def flatten_with_padding(lists):
    values = np.array([*(value for row in lists for value in row), *[0] * 2 * LANES], np.int32)
    return values, np.cumsum([0, *map(len, lists)])


@pytest.fixture
def make_token_buffer():
    return lambda documents, tags: TokenBuffer(
        *flatten_with_padding(documents), *flatten_with_padding(tags)
    )


@pytest.fixture
def make_config():
    """Build a `SamplingConfig` whose negatives are uniform over the first 30 rows."""
    uniform_table = build_alias_table(np.full(30, 1 / 30), np.arange(30, dtype=np.int32))
    return lambda mean_context=False, window=3, negative=3, **overrides: SamplingConfig(
        mean_context, window, negative, uniform_table, **overrides
    )


@pytest.fixture
def make_tables():
    """Build random input and output tables whose dot products have a magnitude near 1."""

    def make_random_tables(row_count, dim):
        inputs, outputs = allocate_aligned(row_count, dim), allocate_aligned(row_count, dim)
        rng = np.random.default_rng(dim)
        inputs[:, :dim], outputs[:, :dim] = rng.normal(scale=dim**-0.25, size=(2, row_count, dim))
        return inputs, outputs

    return make_random_tables
