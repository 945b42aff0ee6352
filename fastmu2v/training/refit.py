"""The default recipe after an update. The vectors from SGD are always kept.

A small update is incremental. Once updates add up, every component is fitted again; for a
catalogue with a trend, so are the term weights.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from fastmu2v.components.embedding import Embedding
from fastmu2v.components.fitting import FitContext, TrainedVectors, UpdateContext
from fastmu2v.components.forecast import TrendParameters, find_validation_cut, fit_trend_parameters
from fastmu2v.components.trend import Trend
from fastmu2v.data.dataset import Dataset
from fastmu2v.data.mapping import RowMappings
from fastmu2v.data.ragged import count_values
from fastmu2v.model.hybrid import HybridScorer
from fastmu2v.settings import count_usable_cores
from fastmu2v.training.calibration import calibrate_cold_item_bias
from fastmu2v.training.validation import split_validation
from fastmu2v.training.weights import fit_term_weights

MAX_CHANGED_FRACTION = 0.02  # of the events, before every component is fitted again
MIN_ITEM_CHANGE = 0.1  # the fraction of an item's events that must change to refit its vector
MIN_UNSEEN_FRACTION = 0.01  # of the events must be newer than SGD to validate the weights on them


def update_default(
    previous: HybridScorer, previous_data: Dataset, data: Dataset, mappings: RowMappings
) -> HybridScorer:
    previous_counts = count_values(previous_data.events.values, len(previous_data.items))
    previous_counts = mappings.items.remap_rows(previous_counts)
    counts = count_values(data.events.values, len(data.items))
    changes = np.abs(counts - previous_counts)
    removed_count = len(previous_data.liked) - previous_counts.sum()  # events of removed items
    changed_fraction = float(changes.sum() + removed_count) / len(data.liked)
    changed_fraction += previous.changed_fraction
    settings = previous.settings
    context = UpdateContext(
        data=data,
        settings=replace(settings, threads=min(settings.threads, count_usable_cores())),
        previous_median_pair_weight=previous.median_pair_weight,
        trend=previous.get_component(Trend).parameters,
        mappings=mappings,
        previous_item_space=previous.item_space,
        changed_items=np.flatnonzero((changes > MIN_ITEM_CHANGE * counts) & (counts > 0)),
    )
    if changed_fraction > MAX_CHANGED_FRACTION:
        return calibrate_cold_item_bias(_refit_components(previous, context), data)
    scorer = replace(previous.update(context), changed_fraction=changed_fraction)
    return calibrate_cold_item_bias(scorer, data, previous)


def _refit_components(previous: HybridScorer, context: UpdateContext) -> HybridScorer:
    data, trend, weights = context.data, context.trend, previous.weights
    embedding = previous.get_component(Embedding).update(context)
    vectors = TrainedVectors(
        users=embedding.user_vectors,
        inputs=embedding.input_vectors,
        outputs=context.item_space.get_block(Embedding.key),
        is_from_model=True,
    )
    component_types = [type(component) for component in previous.components]
    make_context = partial(FitContext, settings=context.settings)
    if trend and (new_trend := _refit_trend(data, previous.trained_until)):
        trend, cut = new_trend, max(find_validation_cut(data), previous.trained_until)
        split = split_validation(data, cut, np.random.default_rng(context.settings.seed))
        user_vectors = vectors.users[split.user_rows[split.user_rows < len(vectors.users)]]
        split_context = make_context(
            data=split.train,
            trend=trend,
            trained_vectors=vectors._replace(users=user_vectors),
            is_new_item=split.is_new_item,
        )
        new_weights = fit_term_weights(HybridScorer.fit(split_context, component_types), split)
        del split_context  # it holds a copy of the item vectors
        weights = (weights + new_weights) / 2  # one period alone is noisy
    full_context = make_context(data=data, trend=trend, trained_vectors=vectors)
    return replace(
        HybridScorer.fit(full_context, component_types),
        settings=previous.settings,
        weights=weights,
        trained_until=previous.trained_until,
    )


def _refit_trend(data: Dataset, trained_until: int) -> TrendParameters | None:
    """Return None unless there is a period to validate on that SGD has not seen."""
    if data.times is not None and np.mean(data.times > trained_until) > MIN_UNSEEN_FRACTION:
        return fit_trend_parameters(data)
    return None
