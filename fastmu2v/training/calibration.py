"""The weight of `cold_item_bias` that gives the limited items their exposure quota.

Among thousands of cold items some match any user spuriously, and no fixed penalty suits all term
weights. So exposure is measured on a sample of lists. The order among cold items does not change.
"""

from dataclasses import replace

import numpy as np

from fastmu2v.components.cold_items import ColdItems, compute_exposure_quota
from fastmu2v.components.trend import Trend
from fastmu2v.data.dataset import Dataset
from fastmu2v.data.history import UserBatch
from fastmu2v.data.ragged import Floats, Mask
from fastmu2v.model.hybrid import HybridScorer
from fastmu2v.model.search import search_top_k
from fastmu2v.model.term_layout import Terms

SAMPLE_SIZE, LIST_LENGTH = 500, 10  # of the lists that exposure is measured on
HISTORY_LENGTHS = (1, 3, 10, 100)  # of the simulated cold-start users


def calibrate_cold_item_bias(
    scorer: HybridScorer, data: Dataset, previous: HybridScorer | None = None
) -> HybridScorer:
    """The weights of a `previous` model are kept until the limited items double or halve."""
    trend = scorer.get_component(Trend).parameters
    is_limited, quota = compute_exposure_quota(data, scorer.item_space.is_cold, trend)
    count = int(is_limited.sum())
    previous_count = int(previous.get_component(ColdItems).is_limited.sum()) if previous else 0
    if not count or count.bit_length() == previous_count.bit_length():
        return scorer
    weights, term = scorer.weights.copy(), scorer.term_names.index("cold_item_bias")
    for case_weights, users in zip(weights, _sample_users(data, scorer.settings.seed), strict=True):
        case_weights[1, term] = 0
        terms = scorer.compute_terms(users)
        other_scores = _get_top_scores(scorer, users, terms, case_weights, ~is_limited)
        limited_scores = _get_top_scores(scorer, users, terms, case_weights, is_limited)
        shift = _compute_shift(other_scores, limited_scores, quota)
        case_weights[1, term] = min(shift, 0) if trend else shift
    return replace(scorer, weights=weights)


def _sample_users(data: Dataset, seed: int) -> list[UserBatch]:
    """Return the same users in each `UserCase`: trained, with their first items, and with none."""
    rng, active_rows = np.random.default_rng(seed), np.flatnonzero(data.interactions.likes.lengths)
    users = data.get_user_batch(np.sort(rng.permutation(active_rows)[:SAMPLE_SIZE]))
    seen = users.interactions.seen
    positions = np.arange(len(seen.values)) - seen.offsets[seen.row_indices]
    is_in_prefix = positions < rng.choice(HISTORY_LENGTHS, len(users))[seen.row_indices]
    prefixes = users.interactions.filter_pairs(is_in_prefix)
    history_only = UserBatch.from_interactions(prefixes, users.labels)
    return [users, history_only, UserBatch.from_labels(users.labels)]


def _get_top_scores(
    scorer: HybridScorer, users: UserBatch, terms: Terms, case_weights: Floats, candidates: Mask
) -> Floats:
    layout, is_cold, indices = scorer.layout, scorer.item_space.is_cold, np.arange(len(users))
    queries = [
        layout.build_query(
            terms, weights, indices, layout.combine_biases(weights, candidates & mask)
        )
        for weights, mask in zip(case_weights, (~is_cold, is_cold), strict=True)
    ]
    return search_top_k(scorer.item_arrays, queries, users.interactions.seen, LIST_LENGTH).scores


def _compute_shift(other_scores: Floats, limited_scores: Floats, quota: float) -> float:
    """Return what to add to `limited_scores` so that they take `quota` of the list positions."""
    # A list's best limited item must beat its last other item, its second the last but one, etc.
    other_scores = other_scores[:, ::-1]
    is_finite = np.isfinite(other_scores) & np.isfinite(limited_scores)
    gaps = np.sort(other_scores[is_finite] - limited_scores[is_finite])
    if not len(gaps):
        return 0
    position_count = min(round(quota * other_scores.size), len(gaps) - 1)
    # Slightly below the first gap that must stay open, since many may equal it.
    margin = 1e-4 * np.abs([other_scores[is_finite], limited_scores[is_finite]]).max()
    return float(gaps[position_count] - margin)
