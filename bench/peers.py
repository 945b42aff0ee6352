"""Strong baselines that are too expensive or too specialised for `fastmu2v eval`."""

import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import normalize

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.history import InteractionMatrix, UserBatch
from fastmu2v.data.ragged import Floats
from fastmu2v.evaluation.baselines import Baseline, DecayedPopularity, Random
from fastmu2v.evaluation.splits import mask_active_items, mask_active_users


def build_like_matrix(
    interactions: InteractionMatrix, item_count: int, repeat_exponent: float = 0
) -> sparse.csr_array:
    """Return users by items. A like's value is its event count ** `repeat_exponent`."""
    weights = interactions.pair_weights
    return interactions.likes.to_scipy(item_count, weights[weights > 0] ** repeat_exponent)


def build_label_matrix(data: Dataset, idf_exponent: float | None) -> sparse.csr_array:
    """Return items by labels: ones, or unit rows that are weighted by IDF ** `idf_exponent`."""
    labels = data.items.labels.to_scipy(len(data.items.vocabulary))
    if idf_exponent is None:
        return labels
    idf = 1 + np.log((1 + len(data.items)) / (1 + labels.sum(axis=0)))
    return sparse.csr_array(normalize(labels * idf.astype(np.float32) ** idf_exponent))


def to_int32_csr(matrix: sparse.csr_array) -> sparse.csr_matrix:
    """implicit requires int32 indices, to which `csr_matrix` narrows and `csr_array` does not."""
    return sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), matrix.shape)


def predict_ridge(
    train_features: sparse.csr_array, targets: Floats, features: sparse.csr_array, penalty: float
) -> Floats:
    """Predict for `features`, with an intercept. The dual form suits thousands of labels."""
    gram = (train_features @ train_features.T).toarray()
    cross_gram = (features @ train_features.T).toarray()
    gram_means, target_means = gram.mean(axis=0), targets.mean(axis=0)
    for products in (gram, cross_gram):  # equivalent to centring the features
        products -= gram_means + products.mean(axis=1, keepdims=True) - gram_means.mean()
    gram[np.diag_indices_from(gram)] += penalty
    weights = linalg.cho_solve(linalg.cho_factor(gram), cross_gram.T).T
    return np.asarray(weights @ (targets - target_means) + target_means)


class EaseRidge(Baseline):
    """EASE (Steck, 2019), with ridge regression from labels for cold users and cold items.

    With `penalty=None`, the regression for cold items is fitted on likes, not on EASE's scores.
    """

    def __init__(
        self,
        data: Dataset,
        *,
        penalty: float | None = None,
        repeat_exponent: float = 0,
        user_penalty: float = 100,
        item_penalty: float | None = None,
        idf_exponent: float | None = None,
    ) -> None:
        super().__init__(data)
        self.repeat_exponent = repeat_exponent
        self.user_penalty, self.item_penalty = user_penalty, item_penalty
        self.is_warm_item, is_warm_user = mask_active_items(data), mask_active_users(data)
        self.likes = self._build_warm_likes(data.interactions)[is_warm_user]
        self.weights = None if penalty is None else _fit_ease(self.likes, penalty)
        self.user_labels = data.users.labels.to_scipy(len(data.users.vocabulary))[is_warm_user]
        self.item_labels = build_label_matrix(data, idf_exponent)

    def score_all_items(self, users: UserBatch) -> Floats:
        likes, is_warm_item = self._build_warm_likes(users.interactions), self.is_warm_item
        warm_scores = likes.toarray() if self.weights is None else likes @ self.weights
        if (is_cold_user := users.interactions.likes.lengths == 0).any():
            labels = users.labels.to_scipy(self.user_labels.shape[1])[is_cold_user]
            warm_scores[is_cold_user] = predict_ridge(
                self.user_labels, self.likes.toarray(), labels, self.user_penalty
            )
        scores = np.zeros((len(users), len(is_warm_item)), np.float32)
        scores[:, is_warm_item] = warm_scores
        if self.item_penalty is not None:
            warm, cold = self.item_labels[is_warm_item], self.item_labels[~is_warm_item]
            scores[:, ~is_warm_item] = predict_ridge(warm, warm_scores.T, cold, self.item_penalty).T
        return scores

    def _build_warm_likes(self, interactions: InteractionMatrix) -> sparse.csr_array:
        likes = build_like_matrix(interactions, len(self.is_warm_item), self.repeat_exponent)
        return likes[:, self.is_warm_item]


def _fit_ease(likes: sparse.csr_array, penalty: float) -> Floats:
    gram = (likes.T @ likes).toarray() + penalty * np.eye(likes.shape[1], dtype=np.float32)
    inverse = linalg.inv(gram, assume_a="pos")
    weights = np.ascontiguousarray(-inverse / inverse.diagonal())
    np.fill_diagonal(weights, 0)
    return weights


class ALS(Baseline):
    """Weighted alternating least squares from the implicit library, for warm users and items."""

    def __init__(self, data: Dataset, *, repeat_exponent: float = 0, **options: float) -> None:
        from implicit.cpu.als import AlternatingLeastSquares

        super().__init__(data)
        self.model = AlternatingLeastSquares(random_state=0, num_threads=1, **options)
        likes = build_like_matrix(data.interactions, len(data.items), repeat_exponent)
        self.model.fit(to_int32_csr(likes), show_progress=False)

    def score_all_items(self, users: UserBatch) -> Floats:
        return np.asarray(self.model.user_factors[users.rows] @ self.model.item_factors.T)


class TfIdf(Random):
    """The cosine between an item's labels and the summed labels of the user's likes."""

    def __init__(
        self, data: Dataset, *, idf_exponent: float = 1, repeat_exponent: float = 0
    ) -> None:
        super().__init__(data)
        self.labels, self.repeat_exponent = build_label_matrix(data, idf_exponent), repeat_exponent

    def score_all_items(self, users: UserBatch) -> Floats:
        likes = build_like_matrix(users.interactions, len(self.data.items), self.repeat_exponent)
        profiles = normalize((likes @ self.labels).toarray())
        return np.asarray(profiles @ self.labels.T + 1e-6 * super().score_all_items(users))


class ColdItemsFirst(Random):
    """The cold items in random order, then the others by decayed popularity."""

    def __init__(self, data: Dataset, *, half_life: float = 24) -> None:
        super().__init__(data)
        counts = DecayedPopularity(data, half_life).counts
        self.is_cold = ~mask_active_items(data)
        self.popularity = (counts / counts.max()).astype(np.float32)

    def score_all_items(self, users: UserBatch) -> Floats:
        return np.where(self.is_cold, 2 + super().score_all_items(users), self.popularity)
