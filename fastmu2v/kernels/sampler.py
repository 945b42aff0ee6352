"""Random numbers, and constant-time sampling from a discrete distribution."""

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.jit import inline_kernel, kernel

type RandomState = np.uint64

type AliasTable = NDArray[np.uint32]
"""Shape (buckets, 3): 2**32 times the probability of a bucket's value, that value, its alias."""


@inline_kernel
def next_random(state: RandomState) -> tuple[RandomState, np.uint64]:
    """Return the next state of splitmix64, and 64 random bits."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))


@inline_kernel
def scale_random(bits: np.uint64, limit: int) -> int:
    """Return an integer from 0 to `limit` - 1, computed from the upper half of `bits`."""
    return np.int64(((bits >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))  # type: ignore[return-value]


@inline_kernel
def draw_alias(table: AliasTable, bits: np.uint64) -> int:
    """Return a value of `table`. The upper half of `bits` selects the bucket."""
    bucket = np.uint64(scale_random(bits, len(table)))
    # An index instead of a branch, which would be mispredicted at random.
    return np.int64(table[bucket, np.uint64(1 + (np.uint32(bits) >= table[bucket, 0]))])  # type: ignore[return-value]


def compute_probabilities(counts: NDArray[np.float64], exponent: float) -> NDArray[np.float64]:
    """Return probabilities proportional to count ** exponent. A count of 0 always gives 0."""
    is_present = counts > 0
    logs = np.log(counts[is_present])
    weights = np.zeros(len(counts))
    with np.errstate(over="ignore"):
        reference = logs.max() if exponent > 0 else logs.min()
        weights[is_present] = np.exp(exponent * (logs - reference))
    return weights / float(weights.sum())


def build_alias_table(probabilities: NDArray[np.float64], values: NDArray[np.int32]) -> AliasTable:
    """Return a table from which `draw_alias` samples `values`. `probabilities` must sum to 1."""
    support = np.flatnonzero(probabilities)
    masses = probabilities[support] * len(support)
    aliases = np.arange(len(support))
    _assign_aliases(masses, np.flatnonzero(masses < 1), np.flatnonzero(masses >= 1), aliases)
    thresholds = np.minimum(masses * 2**32, 2**32 - 1)
    columns = [thresholds, values[support], values[support[aliases]]]
    return np.column_stack(columns).astype(np.uint32)


@kernel
def _assign_aliases(
    masses: NDArray[np.float64],
    underfull: NDArray[np.int64],
    overfull: NDArray[np.int64],
    aliases: NDArray[np.int64],
) -> None:
    """Fill each underfull bucket from an overfull one (Walker's alias method).

    Args:
        masses: Shape (buckets,), with mean 1. Reduced in place by the mass that a bucket donates.
        underfull: The buckets with mass below 1.
        overfull: The other buckets.
        aliases: Shape (buckets,). Set in place to each filled bucket's donor.
    """
    donor = 0
    for bucket in underfull:
        while donor < len(overfull):
            aliases[bucket] = overfull[donor]
            masses[overfull[donor]] -= 1 - masses[bucket]
            if masses[overfull[donor]] >= 1:
                break
            bucket = overfull[donor]  # the donor is now underfull, and is filled next
            donor += 1


def compute_keep_probabilities(counts: NDArray[np.float64], sample: float) -> NDArray[np.float64]:
    """Return the probability that subsampling keeps each token.

    `sample` is a fraction of all tokens if below 1, and otherwise a count.
    """
    if sample == 0:
        return np.ones(len(counts))
    threshold = sample * counts.sum() if sample < 1 else np.floor(sample * (3 + 5**0.5) / 2)
    ratio = threshold / np.maximum(counts, 1)
    return np.minimum(np.sqrt(ratio) + ratio, 1)
