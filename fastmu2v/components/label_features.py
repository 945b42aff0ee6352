"""Features that several labels share, so that a regression generalises from one to the others."""

from collections import defaultdict

import numpy as np
from scipy import sparse

from fastmu2v.data.entities import EntitySet
from fastmu2v.data.labels import iterate_ordinal_labels
from fastmu2v.data.ragged import Ints, Ragged, count_values

# A feature's prior variance is its squared value. A label's own indicator has variance 1.
ORDINAL_VARIANCE = 8  # of all thresholds of one field together
NGRAM_VARIANCE = 0.2
MAX_THRESHOLDS = 24
MAX_WORDS = 20_000  # the most frequent
NGRAM_LENGTH = 4


def build_shared_features(entities: EntitySet) -> sparse.csr_array:
    """Return a matrix of labels by shared features."""
    label_count = len(entities.vocabulary)
    ordinal = [_encode_ordinal(rows, label_count) for rows in iterate_ordinal_labels(entities)]
    return sparse.hstack([*ordinal, _encode_ngrams(entities)], format="csr", dtype=np.float32)


def _encode_ordinal(rows: Ints, label_count: int) -> sparse.csr_array:
    """A year or a bucket has every threshold below it, so 1962 is close to 1963."""
    threshold_count = min(len(rows) - 1, MAX_THRESHOLDS)
    thresholds = (np.arange(threshold_count) + 0.5) / threshold_count
    indices, columns = np.nonzero(np.linspace(0, 1, len(rows))[:, None] > thresholds)
    values = np.full(len(columns), np.sqrt(ORDINAL_VARIANCE / threshold_count))
    return sparse.csr_array((values, (rows[indices], columns)), (label_count, threshold_count))


def _encode_ngrams(entities: EntitySet) -> sparse.csr_array:
    """A word has its character n-grams, so `robot` is close to `robots` and `robotics`."""
    text_fields = entities.schema.text_fields
    ngram_labels = defaultdict(list)
    if text_fields:
        counts = count_values(entities.labels.values, len(entities.vocabulary))
        for row in np.argsort(-counts, stable=True)[: min(MAX_WORDS, np.count_nonzero(counts))]:
            field, _, word = entities.vocabulary[row].partition("=")
            for start in range(len(word) + 3 - NGRAM_LENGTH if field in text_fields else 0):
                ngram_labels[f"<{word}>"[start : start + NGRAM_LENGTH]].append(row)
    ngrams = Ragged.from_lists(rows for rows in ngram_labels.values() if len(rows) > 1)
    return sparse.csr_array(ngrams.to_scipy(len(entities.vocabulary)).T * NGRAM_VARIANCE**0.5)
