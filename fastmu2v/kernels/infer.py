"""A vector for a new document, by SGD with every trained weight frozen."""

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.corpus import SamplingConfig, draw_negative, draw_radius
from fastmu2v.kernels.jit import kernel
from fastmu2v.kernels.reductions import multiply_to_lanes, sum_lanes
from fastmu2v.kernels.sampler import RandomState, next_random
from fastmu2v.kernels.simd import Table, load_vector, make_zero_vector, store_vector


@kernel
def infer_documents(
    offsets: NDArray[np.int64],
    tokens: NDArray[np.int32],
    keep_probabilities: NDArray[np.float64],
    inputs: Table,
    outputs: Table,
    config: SamplingConfig,
    learning_rates: NDArray[np.float64],
    seed: RandomState,
    kept_tokens: NDArray[np.int32],
    vectors: Table,
) -> None:
    """Write a vector for each document. Each starts from zero and `seed`, so they are independent.

    Args:
        offsets: Shape (documents + 1,), into `tokens`.
        tokens: Row indices of `inputs` and `outputs`.
        keep_probabilities: Per row, the probability that subsampling keeps it.
        inputs: Trained input vectors. Not modified.
        outputs: Trained output vectors. Not modified.
        config: The window and the negatives.
        learning_rates: One per pass over a document.
        seed: The initial random state.
        kept_tokens: Work buffer, at least as long as the longest document.
        vectors: Output, one row per document, as wide as `inputs`.
    """
    for document in range(len(vectors)):
        state, vector = seed, make_zero_vector(inputs)
        for learning_rate in learning_rates:
            token_count = 0
            for token in tokens[offsets[document] : offsets[document + 1]]:
                state, bits = next_random(state)
                kept_tokens[token_count] = token
                token_count += np.uint32(bits) < keep_probabilities[token] * 2**32
            for position in range(token_count):
                mean = vector
                if config.mean_context:
                    state, radius = draw_radius(config, state)
                    left, right = max(position - radius, 0), min(position + radius + 1, token_count)
                    for index in range(left, right):
                        if index != position:
                            mean += load_vector(inputs, kept_tokens[index])
                    mean *= 1 / (right - left)
                for sample in range(1 + config.negative):
                    output = kept_tokens[position]
                    if sample:
                        state, output = draw_negative(config, state)
                        if output == kept_tokens[position]:
                            continue
                    row = load_vector(outputs, output)
                    probability = 1 / (1 + np.exp(-sum_lanes(multiply_to_lanes(mean, row))))
                    vector += learning_rate * ((sample == 0) - probability) * row
        store_vector(vectors, document, vector)
