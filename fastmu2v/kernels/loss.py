"""The logistic loss and its gradient, for one input-output pair per SIMD lane."""

import math

from fastmu2v.kernels.jit import inline_kernel
from fastmu2v.kernels.simd import (
    Vector,
    mask_greater,
    scale_by_power_of_two,
    select_max,
    select_min,
)

_ROUNDING_CONSTANT = 1.5 * 2**23  # adding this to a float32 rounds it to an integer


@inline_kernel
def compute_logistic(scores: Vector) -> tuple[Vector, Vector]:
    """Return 1 / (1 + exp(-x)) and log(1 + exp(x)) for each lane, to within 2e-4."""
    exponent = select_max(select_min(scores, 0 - scores) * math.log2(math.e), -100)
    integer_part = (exponent + _ROUNDING_CONSTANT) - _ROUNDING_CONSTANT
    x = exponent - integer_part
    low, high = 1 + x * 0.6931242, 0.2402224 + x * (0.0559064 + x * 0.0096710)
    two_to_x = low + x * x * high
    decay = scale_by_power_of_two(two_to_x, integer_part)  # exp(-|score|), which cannot overflow
    sigmoid = select_max(decay, mask_greater(scores, 0)) / (1 + decay)
    log1p = decay * (0.997424 + decay * (-0.471299 + decay * (0.225685 - decay * 0.058757)))
    return sigmoid, log1p + select_max(0, scores)


@inline_kernel
def compute_gradients(
    scores: Vector, counts: Vector, learning_rate: float
) -> tuple[Vector, Vector]:
    """Return each pair's negative gradient times `learning_rate`, and its loss.

    Args:
        scores: Each pair's dot product.
        counts: n where a pair represents n targets, and -n where it represents n negatives.
        learning_rate: Step size.
    """
    positives, weights = select_max(counts, 0), select_max(counts, 0 - counts)
    sigmoid, softplus = compute_logistic(scores)
    return learning_rate * (positives - weights * sigmoid), weights * softplus - positives * scores
