"""How well each item field predicts an item's audience."""

import numpy as np

from fastmu2v.data.entities import EntitySet
from fastmu2v.data.labels import get_label_fields
from fastmu2v.data.ragged import Floats, Ints, count_values

TYPICAL_COSINE = 0.06  # about that of two items that share a genre, or a word of their titles
RELEVANCE_SHRINKAGE = 10  # pseudo-pairs with the typical cosine


def compute_label_relevance(items: EntitySet, rows: Ints, vectors: Floats) -> Floats:
    """Return per label 1 if its field is typically informative or better, and 0 if uninformative.

    The measure is the mean cosine between the `vectors` of those `rows` that share a label.
    """
    vectors = vectors - vectors.mean(axis=0)
    norms, labels = np.linalg.norm(vectors, axis=1), items.labels.take(rows)
    item_counts = count_values(labels.values, len(items.vocabulary))
    shared = np.flatnonzero(item_counts > 1)
    label_items = labels.to_scipy(len(item_counts)).T.tocsr()[shared]
    squared_norms = label_items @ norms**2
    # Sums over each label's pairs of items, scaled so that every item counts once.
    products = (np.square(label_items @ vectors).sum(axis=1) - squared_norms) / item_counts[shared]
    max_products = (np.square(label_items @ norms) - squared_norms) / item_counts[shared]

    field_names, fields = np.unique(get_label_fields(items), return_inverse=True)
    observed = np.bincount(fields[shared], products, len(field_names))
    maximum = np.bincount(fields[shared], max_products, len(field_names))
    prior = RELEVANCE_SHRINKAGE * np.mean(norms**2) + 1e-30
    relevance = np.asarray((observed / TYPICAL_COSINE + prior) / (maximum + prior), np.float32)
    return relevance.clip(0, 1)[fields]
