import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmu2v.data.ragged import Ragged
from fastmu2v.kernels.ndcg import compute_discounted_gains

DISCOUNTS = 1 / np.log2(np.arange(5) + 2)
CANDIDATES = st.lists(st.tuples(st.integers(-4, 4), st.booleans()), max_size=12)


def compute_gains_reference(candidates):
    """`candidates` holds pairs of a score and whether it is a hit."""
    ranked = np.sort([score for score, _ in candidates])[::-1]
    hit_scores = [score for score, is_hit in candidates if is_hit]
    ranks = [int(np.median(np.flatnonzero(ranked == score))) for score in hit_scores]
    return [DISCOUNTS[rank] if rank < len(DISCOUNTS) else 0 for rank in ranks]


@given(st.lists(CANDIDATES, min_size=1, max_size=5))
def test_discounted_gains_match_sorting_with_median_rank_for_ties(lists):
    scores = Ragged.from_lists([score for score, _ in row] for row in lists)
    indices = Ragged(scores.offsets, np.arange(len(scores.values), dtype=np.int32))
    hits = indices.filter_values(np.array([is_hit for row in lists for _, is_hit in row], bool))
    gains, values = np.full(len(hits.values), np.nan), scores.values.astype(np.float32)
    compute_discounted_gains(scores.offsets, values, hits.offsets, hits.values, DISCOUNTS, gains)
    assert gains == pytest.approx([gain for row in lists for gain in compute_gains_reference(row)])


def test_discounted_gain_of_nan_score_is_zero():
    scores, hits, gains = np.float32([np.nan, 1]), np.int32([0]), np.ones(1)
    compute_discounted_gains(np.array([0, 2]), scores, np.array([0, 1]), hits, DISCOUNTS, gains)
    assert gains[0] == 0
