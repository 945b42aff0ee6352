"""Ridge regression from the metadata of users or items."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastmu2v.components.label_features import build_shared_features
from fastmu2v.components.least_squares import run_conjugate_gradients
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.matrices import normalize_rows
from fastmu2v.data.ragged import Floats, Ints

STEP_COUNT = 20  # of conjugate gradients
FOLD_COUNT = 4
EMBEDDING_VARIANCE = 8  # a given embedding is penalised like this many labels
NULL_MARGIN = 1.25  # times the covariance of shuffled rows, which an embedding must exceed


class Ridge:
    """Regressions on the metadata of some `rows` of `entities`.

    Given `vectors`, aligned with `rows`, an embedding counts only as far as it covaries with them.
    A label's penalty is divided by its `relevance`.
    """

    def __init__(
        self,
        entities: EntitySet,
        rows: Ints,
        vectors: Floats | None = None,
        relevance: Floats | float = 1,
    ) -> None:
        label_count, row_labels = len(entities.vocabulary), entities.labels.take(rows)
        self._shared_features = build_shared_features(entities)
        self._label_scales = np.broadcast_to(np.sqrt(relevance, dtype=np.float32), label_count)
        labels = row_labels.to_scipy(label_count, self._label_scales[row_labels.values])
        self._sparse = sparse.hstack([labels, labels @ self._shared_features], format="csr")
        self._sparse_transposed = self._sparse.T.tocsr()
        self._dense, self._dense_scale = _scale_embeddings(entities, rows, vectors)

    def fit(
        self, targets: NDArray[Any], penalty: float, weights: NDArray[Any] | None = None
    ) -> Floats:
        """Return one row per label, one per embedding column, and last the intercept."""
        return self._fold_features(
            *self._solve_system(targets, penalty, weights, has_intercept=True)
        )

    def fit_deviations(self, targets: Floats, penalty: float) -> Floats:
        """Like `fit` with no intercept, for the deviations of `targets` from their mean."""
        deviations = targets - targets.mean(axis=0)
        return self._fold_features(
            *self._solve_system(deviations, penalty, None, has_intercept=False)
        )

    def fit_with_shrinkage(self, target: NDArray[Any], penalty: float) -> Floats:
        """Like `fit`, with the effects shrunk by the factor that cross-validation supports."""
        folds, predictions = np.arange(len(target)) % FOLD_COUNT, np.zeros(len(target))
        for fold in range(FOLD_COUNT if len(target) > FOLD_COUNT else 0):
            is_train = folds != fold
            solution, _ = self._solve_system(target[:, None], penalty, is_train, has_intercept=True)
            effects = self._multiply_features(solution)
            predictions[~is_train] = (effects - effects[is_train].mean())[~is_train, 0]
        deviations = target - target.mean()
        factor = np.clip(predictions @ deviations / (predictions @ predictions + 1e-30), 0, 1)
        return self.fit((target.mean() + factor * deviations)[:, None], penalty)

    def _solve_system(
        self,
        targets: NDArray[Any],
        penalty: float,
        weights: NDArray[Any] | None,
        *,
        has_intercept: bool,
    ) -> tuple[Floats, Floats]:
        targets = targets.astype(np.float32, copy=False)
        row_weights = np.asarray(np.ones(len(targets)) if weights is None else weights, np.float32)
        # Centring fits the intercept without penalising it.
        fractions = row_weights / row_weights.sum() * has_intercept
        transposed, dense = self._sparse_transposed, self._dense

        def multiply_transposed(values: Floats) -> Floats:
            centered = row_weights[:, None] * (values - fractions @ values)
            return np.vstack([transposed @ centered, dense.T @ centered])

        variances = [
            transposed.power(2) @ row_weights - row_weights.sum() * (transposed @ fractions) ** 2,
            row_weights @ np.square(dense - fractions @ dense),
        ]
        solution = run_conjugate_gradients(
            lambda x: multiply_transposed(self._multiply_features(x)) + penalty * x,
            multiply_transposed(targets),
            np.concatenate(variances)[:, None] + penalty,
            lambda x: x.sum(axis=0),
            STEP_COUNT,
        )
        intercept = fractions @ (targets - self._multiply_features(solution))
        return solution, intercept[None][: int(has_intercept)]

    def _multiply_features(self, solution: Floats) -> Floats:
        sparse_count = self._sparse.shape[1]
        values: Floats = self._sparse @ solution[:sparse_count]
        return values + self._dense @ solution[sparse_count:] if self._dense_scale else values

    def _fold_features(self, solution: Floats, intercept: Floats) -> Floats:
        """Add the shared features' coefficients to their labels', and undo the scaling."""
        ends = [self._shared_features.shape[0], self._sparse.shape[1]]
        labels, shared, embedding = np.split(solution, ends)
        labels = (labels + self._shared_features @ shared) * self._label_scales[:, None]
        return np.vstack([labels, embedding * self._dense_scale, intercept])


def _scale_embeddings(
    entities: EntitySet, rows: Ints, vectors: Floats | None
) -> tuple[Floats, float]:
    """Return the embeddings of `rows` scaled to `EMBEDDING_VARIANCE`, and the scale."""
    if entities.embeddings is None:
        return np.empty((len(rows), 0), np.float32), 0
    embeddings = normalize_rows(entities.embeddings[rows])
    variance = float(embeddings.var(axis=0, dtype=np.float64).sum())
    scale = (EMBEDDING_VARIANCE / variance) ** 0.5 if variance > 1e-4 else 0
    if scale and vectors is not None:
        scale *= _compute_excess_covariance(embeddings, variance, vectors) ** 0.5
    return embeddings * scale, scale


def _compute_excess_covariance(embeddings: Floats, variance: float, vectors: Floats) -> float:
    """Return the fraction of the squared covariance that shuffled rows would not show."""
    observed = float(np.square((embeddings - embeddings.mean(axis=0)).T @ vectors).sum())
    expected = len(embeddings) * variance * float(vectors.var(axis=0).sum())
    return 1 - NULL_MARGIN * expected / observed if observed > NULL_MARGIN * expected else 0
