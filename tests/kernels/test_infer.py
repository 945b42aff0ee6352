import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastmu2v.data.ragged import Ragged
from fastmu2v.kernels.corpus import SamplingConfig
from fastmu2v.kernels.infer import infer_documents
from fastmu2v.kernels.sampler import build_alias_table
from fastmu2v.kernels.simd import allocate_aligned, as_table

TOKEN_COUNT = 6
KEEP_PROBABILITIES = np.array([1, 1, 1, 0.7, 0.3, 0])
LEARNING_RATES = np.array([0.1, 0.05, 0.01])
DOCUMENTS = st.lists(st.lists(st.integers(0, TOKEN_COUNT - 1), max_size=9), min_size=1, max_size=3)


def generate_uniform_pairs(state):
    """Yield the upper and the lower half of each splitmix64 output, divided by 2**32."""
    while True:
        bits = state = (state + 0x9E3779B97F4A7C15) % 2**64
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            bits = (bits ^ bits >> shift) * factor % 2**64
        yield np.array(divmod(bits, 2**32)) / 2**32


def infer_document_reference(document, inputs, outputs, mean_context, window, negative, seed):
    vector, uniforms = np.zeros(inputs.shape[1]), generate_uniform_pairs(seed)
    for learning_rate in LEARNING_RATES:
        tokens = [token for token in document if next(uniforms)[1] < KEEP_PROBABILITIES[token]]
        for index, target in enumerate(tokens):
            radius = min(1 + int(next(uniforms)[0] * window), window) if mean_context else 0
            context = tokens[max(index - radius, 0) : index] + tokens[index + 1 :][:radius]
            mean = np.mean([vector, *inputs[context]], axis=0)
            negatives = [int(next(uniforms)[0] * TOKEN_COUNT) for _ in range(negative)]
            for token in [target, *(token for token in negatives if token != target)]:
                error = (token == target) - 1 / (1 + np.exp(-mean @ outputs[token]))
                vector += learning_rate * error * outputs[token]
    return vector


@pytest.mark.parametrize("dim", [16, 100])
@pytest.mark.parametrize("mean_context", [False, True])
@settings(max_examples=30)
@given(DOCUMENTS, st.integers(0, 4), st.integers(1, 3), st.integers(0, 2**63 - 1))
def test_infer_documents_matches_independent_sgd_per_document(
    dim, mean_context, documents, window, negative, seed
):
    weights = allocate_aligned(2 * TOKEN_COUNT, dim)
    weights[:, :dim] = np.random.default_rng(seed).normal(0, 0.3, (2 * TOKEN_COUNT, dim))
    original_weights, tables = weights.copy(), np.split(weights, 2)
    tokens, vectors = Ragged.from_lists(documents), allocate_aligned(len(documents), dim)
    rows = np.arange(TOKEN_COUNT, dtype=np.int32)
    uniform_table = build_alias_table(np.full(TOKEN_COUNT, 1 / TOKEN_COUNT), rows)
    infer_documents(
        tokens.offsets,
        tokens.values,
        KEEP_PROBABILITIES,
        *map(as_table, tables),
        SamplingConfig(mean_context, window, negative, uniform_table),
        LEARNING_RATES,
        np.uint64(seed),
        np.empty(10, np.int32),
        as_table(vectors),
    )
    expected = [
        infer_document_reference(document, *tables, mean_context, window, negative, seed)
        for document in documents
    ]
    np.testing.assert_allclose(vectors, expected, atol=1e-4)
    assert (weights == original_weights).all()
