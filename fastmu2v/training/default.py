"""The default recipe: SGD on item ids, score components, and weights from a validation run."""

from dataclasses import replace

import numpy as np

from fastmu2v.components.fitting import FitContext, TrainedVectors
from fastmu2v.components.forecast import TrendParameters, find_validation_cut, fit_trend_parameters
from fastmu2v.components.registry import COMPONENTS
from fastmu2v.data.dataset import Dataset
from fastmu2v.data.ragged import Floats, Mask
from fastmu2v.model.hybrid import HybridScorer
from fastmu2v.settings import Settings
from fastmu2v.training.calibration import calibrate_cold_item_bias
from fastmu2v.training.corpus import Corpus
from fastmu2v.training.epochs import RunOptions, run_sgd
from fastmu2v.training.sgd import SgdEmbeddings
from fastmu2v.training.validation import split_validation
from fastmu2v.training.weights import fit_term_weights

WEIGHT_DECAY = 0.2  # after the first epoch; it falls to 0 with the learning rate


def train_default(
    data: Dataset, settings: Settings, options: RunOptions
) -> tuple[HybridScorer, list[float]]:
    embeddings = _train_embeddings(data, settings, options)
    trend = fit_trend_parameters(data)
    weights = _fit_weights_by_validation(data, settings, options, embeddings, trend)
    options.progress("Fitting components", 0)
    scorer = _fit_scorer(data, settings, embeddings, trend)
    scorer = replace(
        scorer,
        weights=scorer.weights if weights is None else weights,
        trained_until=0 if data.times is None else int(data.times.max()),
    )
    return calibrate_cold_item_bias(scorer, data), embeddings.losses


def _fit_weights_by_validation(
    data: Dataset,
    settings: Settings,
    options: RunOptions,
    full_embeddings: SgdEmbeddings,
    trend: TrendParameters | None,
) -> Floats | None:
    """Train again, briefly, without some events. Return None if no like remains for that."""
    cut = find_validation_cut(data) if trend else None
    split = split_validation(data, cut, np.random.default_rng(settings.seed))
    if not len(split.train.interactions.likes.values):
        return None
    embeddings = _train_embeddings(
        split.train,
        replace(settings, epochs=(settings.epochs + 1) // 2),
        RunOptions(lambda _stage, fraction: options.progress("Validation run", fraction)),
    )
    options.progress("Fitting term weights", 0)
    # A shorter run leaves shorter vectors, whose weights would be too large for the full run's.
    _match_mean_norm(embeddings.inputs, full_embeddings.inputs)
    _match_mean_norm(embeddings.outputs, full_embeddings.outputs)
    scorer = _fit_scorer(split.train, settings, embeddings, trend, split.is_new_item)
    return fit_term_weights(scorer, split)


def _train_embeddings(data: Dataset, settings: Settings, options: RunOptions) -> SgdEmbeddings:
    """Labels as tokens would blur the items' vectors, so regressions fit them afterwards."""
    corpus = Corpus.from_dataset(data, replace(settings, inputs="ids"))
    return run_sgd(corpus, settings, options, WEIGHT_DECAY)


def _fit_scorer(
    data: Dataset,
    settings: Settings,
    embeddings: SgdEmbeddings,
    trend: TrendParameters | None,
    is_new_item: Mask | None = None,
) -> HybridScorer:
    item_count = len(data.items)
    vectors = TrainedVectors(
        users=embeddings.get_user_vectors(data.interactions.likes),
        inputs=embeddings.inputs[:item_count],
        outputs=embeddings.outputs[:item_count],
    )
    context = FitContext(
        data=data,
        settings=settings,
        trend=trend,
        trained_vectors=vectors,
        is_new_item=is_new_item,
    )
    return HybridScorer.fit(context, COMPONENTS)


def _match_mean_norm(table: Floats, reference: Floats) -> None:
    """Scale `table` in place to the root-mean-square row norm of `reference`."""
    target = np.vdot(reference, reference) / len(reference) * len(table)
    table *= np.sqrt(target / (np.vdot(table, table) + 1e-30))
