"""The weight of each term of the score, fitted on the NDCG of held-out likes."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastmu2v.components.trend import Trend
from fastmu2v.data.ragged import Floats, Mask
from fastmu2v.model.hybrid import HybridScorer
from fastmu2v.model.search import search_top_k
from fastmu2v.parallel import run_in_threads
from fastmu2v.training.candidates import CandidatePool
from fastmu2v.training.validation import ValidationSet, ValidationSplit

CANDIDATES_PER_ROUND = 60  # each user's top items that a round adds to the pool
ROUND_STEP_SIZES = ((2, 1, 0.5), (1, 0.5, 0.25))  # in standard deviations of the whole score
MIN_USER_COUNT = 30
# The standard errors that a gain must exceed, over users and over items. Random hits on a few
# popular items can improve every user's list.
SIGNIFICANCE_THRESHOLDS = (2.5, 1.5)


def fit_term_weights(scorer: HybridScorer, split: ValidationSplit) -> Floats:
    """Improve on the weights of `scorer`, which was fitted on `split.train` alone."""
    weights, is_trained = scorer.weights.copy(), ~scorer.item_space.is_cold

    def fit_user_case(_thread_index: int, case: int) -> None:
        validation_set, case_weights = split.validation_sets[case], weights[case]
        if scorer.get_component(Trend).parameters:
            _fit_weights(scorer, validation_set, [is_trained, split.is_new_item], case_weights)
            return
        trained_pool = _fit_weights(scorer, validation_set, [is_trained], case_weights[:1])
        cold_pool = _fit_weights(scorer, validation_set, [split.is_new_item], case_weights[1:])
        if trained_pool and cold_pool:  # both get the same spread; calibration sets the level
            trained = trained_pool.compute_within_user_std(
                case_weights[0] @ trained_pool.term_values
            )
            cold = cold_pool.compute_within_user_std(case_weights[1] @ cold_pool.term_values)
            case_weights[1] *= trained / cold if min(trained, cold) > 1e-6 else 1

    run_in_threads(range(len(weights)), fit_user_case, scorer.settings.threads)
    return weights


def _fit_weights(
    scorer: HybridScorer, validation_set: ValidationSet, item_groups: list[Mask], weights: Floats
) -> CandidatePool | None:
    """Improve in place the `weights` of each of `item_groups`, which compete in one list."""
    held_out, excluded = validation_set.held_out_items, validation_set.excluded_items
    is_repeat = excluded.contains_pairs(held_out.row_indices, held_out.values)
    held_out = held_out.filter_values(np.any(item_groups, axis=0)[held_out.values] & ~is_repeat)
    rows = np.flatnonzero(held_out.lengths)
    if len(rows) < MIN_USER_COUNT:
        return None
    held_out, users, layout = held_out.take(rows), validation_set.users.take(rows), scorer.layout
    terms, top_items = scorer.compute_terms(users), []
    for step_sizes in ROUND_STEP_SIZES:
        for group, group_weights in zip(item_groups, weights, strict=True):
            bias = layout.combine_biases(group_weights, group)
            query = layout.build_query(terms, group_weights, np.arange(len(rows)), bias)
            seen = users.interactions.seen
            ranking = search_top_k(scorer.item_arrays, [query], seen, CANDIDATES_PER_ROUND)
            top_items.append(ranking.items)
        rankings = np.hstack(top_items)
        # A simulated cold-start user has already seen their best items. Those are not errors.
        rankings[excluded.contains_pairs(rows[:, None], rankings)] = -1
        pool = CandidatePool.from_rankings(scorer, terms, held_out, rankings)
        pooled_groups = [group[pool.items.values] for group in item_groups]
        _run_coordinate_ascent(scorer, pool, pooled_groups, weights, step_sizes)
    return pool


def _run_coordinate_ascent(
    scorer: HybridScorer,
    pool: CandidatePool,
    item_groups: list[Mask],
    weights: Floats,
    step_sizes: Sequence[float],
) -> None:
    """Change `weights` along one direction at a time, where NDCG rises significantly."""

    def compute_scores(weights: Floats) -> Floats:
        scores = np.zeros(len(pool.items.values), np.float32)
        for group, term in zip(*np.nonzero(weights), strict=True):
            scores += weights[group, term] * pool.term_values[term] * item_groups[group]
        return scores

    if not len(pool.items.values):
        return
    scores = compute_scores(weights)
    gains = pool.compute_gains(scores)
    for step_size in step_sizes:
        score_step = step_size * pool.compute_within_user_std(scores)
        for direction, min_change in _iterate_directions(scorer, weights):
            spread = pool.compute_within_user_std(values := compute_scores(direction))
            if spread <= 1e-5 * np.abs(values).max():  # constant within each user's items
                continue
            decrease = max(-score_step / spread, min_change * (1 if step_size > 1 else 0.5))
            for change in (score_step / spread, decrease):
                new_scores = scores + np.float32(change) * values
                new_gains = pool.compute_gains(new_scores)
                errors = pool.compute_standard_errors(improvements := new_gains - gains)
                if improvements.sum() > np.max(np.multiply(SIGNIFICANCE_THRESHOLDS, errors)):
                    weights += change * direction
                    scores, gains = new_scores, new_gains
                    break


def _iterate_directions(scorer: HybridScorer, weights: Floats) -> Iterator[tuple[Floats, float]]:
    """Yield the directions in which to change `weights`, each with its most negative change.

    All item groups share the trend's weight, and the terms that multiply the trend move with it.
    """
    specs = scorer.term_specs
    if trend_weight := weights[0, scorer.term_names.index("trend")]:
        scales_with_trend = np.array([spec.scales_with_trend for spec in specs])
        yield weights * scales_with_trend / trend_weight, -trend_weight / 2
    for group, term in np.ndindex(weights.shape):
        if specs[term].is_fitted:
            direction = np.zeros_like(weights)
            direction[group, term] = 1
            yield direction, -np.inf if specs[term].is_signed else -float(weights[group, term])
