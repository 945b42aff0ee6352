"""The paper's two baselines: LightFM, and non-negative matrix factorisation."""

import warnings
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.history import UserBatch
from fastmu2v.data.ragged import Floats, Ints, Mask, Ragged
from fastmu2v.evaluation.baselines import Baseline
from fastmu2v.evaluation.splits import mask_active_items
from fastmu2v.extras import import_extra
from fastmu2v.settings import Inputs


class FeatureEncoder:
    """LightFM features of users or items: one per trained row, then one per label of those rows.

    Nothing else gets a column, since an untrained column would add noise to a cold user or item.
    """

    def __init__(
        self, entities: EntitySet, is_trained: Mask, *, use_labels: bool, scaled: bool
    ) -> None:
        self._entities, self._scaled = entities, scaled
        self.trained_rows = np.flatnonzero(is_trained)
        labels = entities.labels.filter_values(is_trained[entities.labels.row_indices] & use_labels)
        self._trained_labels = np.unique(labels.values)

    def encode_rows(self, rows: Ints, labels: Ragged | None = None) -> sparse.csr_matrix:
        """Return the features of `rows`. `labels` overrides their stored labels."""
        labels = self._entities.labels.take(rows) if labels is None else labels
        ids = Ragged(np.arange(len(rows) + 1), rows.astype(np.int32)).filter_values(rows >= 0)
        blocks = [
            ids.to_scipy(len(self._entities))[:, self.trained_rows],
            labels.to_scipy(len(self._entities.vocabulary))[:, self._trained_labels],
        ]
        matrix = sparse.hstack(blocks, format="csr")
        counts = np.diff(matrix.indptr)
        weights = matrix.data / np.repeat(counts, counts) if self._scaled else matrix.data
        # csr_matrix, unlike csr_array, narrows the indices to the int32 that LightFM requires.
        return sparse.csr_matrix((weights, matrix.indices, matrix.indptr), matrix.shape, np.float32)


class LightFM(Baseline):
    """Kula's hybrid factorisation, fitted on the users and items that have events.

    `loss="warp"` learns from likes, and `"logistic"` from likes against non-likes. `scaled` makes
    each row of features sum to 1. `alpha` is the L2 penalty. `options` are passed to LightFM.
    """

    def __init__(
        self,
        data: Dataset,
        *,
        loss: str = "warp",
        dim: int = 100,
        epochs: int = 20,
        inputs: Inputs = "both",
        scaled: bool = True,
        alpha: float = 1e-5,
        seed: int = 0,
        threads: int = 1,
        **options: Any,
    ) -> None:
        lightfm = import_extra("lightfm", "lightfm")
        super().__init__(data)
        self._thread_count = threads
        self._fit_variant = partial(
            LightFM, data, dim=dim, inputs=inputs, scaled=scaled, seed=seed, threads=threads
        )
        pairs, signs = data.interactions.likes, None
        if loss == "logistic":
            pairs = data.interactions.seen
            signs = np.where(data.interactions.pair_weights > 0, 1, -1).astype("f4")
        self.user_encoder = FeatureEncoder(
            data.users, pairs.lengths > 0, use_labels=inputs in ("user", "both"), scaled=scaled
        )
        self.item_encoder = FeatureEncoder(
            data.items,
            mask_active_items(data),
            use_labels=inputs in ("item", "both"),
            scaled=scaled,
        )
        matrix = pairs.to_scipy(len(data.items), signs)[self.user_encoder.trained_rows]
        matrix = matrix[:, self.item_encoder.trained_rows].tocoo()
        self.interactions = sparse.coo_matrix((matrix.data, matrix.coords), matrix.shape)
        self.model = lightfm.LightFM(
            dim, loss=loss, user_alpha=alpha, item_alpha=alpha, random_state=seed, **options
        )
        self.train_epochs(epochs)

    def train_epochs(self, epochs: int) -> None:
        """Continue training for `epochs` epochs."""
        encoders = self.user_encoder, self.item_encoder
        features = [encoder.encode_rows(encoder.trained_rows) for encoder in encoders]
        self.model.fit_partial(
            self.interactions, *features, epochs=epochs, num_threads=self._thread_count
        )
        item_features = self.item_encoder.encode_rows(np.arange(len(self.data.items)))
        self.item_biases, self.item_factors = self.model.get_item_representations(item_features)

    def compute_user_factors(self, users: UserBatch) -> Floats:
        features = self.user_encoder.encode_rows(users.rows, users.labels)
        return np.asarray(self.model.get_user_representations(features)[1])

    def score_all_items(self, users: UserBatch) -> Floats:
        return np.asarray(self.compute_user_factors(users) @ self.item_factors.T + self.item_biases)

    def score_rows(self, users: UserBatch, items: Ragged, *, shown: bool = False) -> Floats:
        if shown and self.model.loss != "logistic":
            return self._logistic_variant.score_rows(users, items)
        return super().score_rows(users, items)

    @cached_property
    def _logistic_variant(self) -> LightFM:
        """WARP ignores non-likes, so it would be an unfairly weak baseline for shown items."""
        return self._fit_variant(loss="logistic")


class NMF(Baseline):
    """scikit-learn's factorisation of the like matrix. It cannot score cold users or items."""

    def __init__(self, data: Dataset, *, dim: int = 100, seed: int = 0) -> None:
        from sklearn import decomposition, exceptions

        super().__init__(data)
        likes = data.interactions.likes.to_scipy(len(data.items))
        model = decomposition.NMF(min(dim, *likes.shape), random_state=seed)
        with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
            self.user_factors = model.fit_transform(likes)
        self.item_factors = model.components_.T

    def score_all_items(self, users: UserBatch) -> Floats:
        return np.asarray(self.user_factors[users.rows] @ self.item_factors.T)
