"""The paper's recipe: plain SGD over ids and labels, served by cosine."""

from dataclasses import replace

import numpy as np

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.mapping import RowMappings
from fastmu2v.data.matrices import normalize_rows
from fastmu2v.data.ragged import Floats
from fastmu2v.errors import InputError
from fastmu2v.kernels.topk import compute_block_norms
from fastmu2v.model.cosine import CosineScorer
from fastmu2v.settings import Settings, uses_labels
from fastmu2v.training.corpus import Corpus
from fastmu2v.training.epochs import RunOptions, run_sgd


def train_paper(
    data: Dataset, settings: Settings, options: RunOptions
) -> tuple[CosineScorer, list[float]]:
    corpus = Corpus.from_dataset(data, settings)
    embeddings = run_sgd(corpus, settings, options)
    item_count, token_count = len(data.items), len(corpus.token_counts)
    if settings.arch == "skipgram":
        users, user_labels = _average_documents(data, settings, corpus, embeddings.inputs)
    else:
        users, user_labels = np.split(embeddings.inputs[token_count:], [len(data.users)])
    # Without a window no token is ever an input, so only its output vector is trained.
    tokens = embeddings.inputs[:token_count] if settings.window else embeddings.outputs
    items = normalize_rows(tokens[:item_count])
    scorer = CosineScorer(
        settings=settings,
        unit_item_vectors=items,
        block_norms=compute_block_norms(items),
        user_vectors=users,
        user_label_vectors=user_labels,
        input_vectors=tokens,
        output_vectors=embeddings.outputs,
        token_counts=corpus.token_counts,
        item_tokens=corpus.tokens,
    )
    cold_rows = np.flatnonzero(corpus.token_counts[:item_count] == 0)
    items[cold_rows] = scorer.embed_labels(data.items.labels.take(cold_rows))
    scorer.block_norms[cold_rows] = compute_block_norms(items[cold_rows])
    return scorer, embeddings.losses


def update_paper(
    previous: CosineScorer, previous_data: Dataset, data: Dataset, mappings: RowMappings
) -> CosineScorer:
    """Keep trained vectors. Infer an untrained item's from its labels and the users who like it."""
    token_mapping = mappings.items.concatenate(mappings.item_labels)
    scorer = replace(
        previous,
        unit_item_vectors=mappings.items.remap_rows(previous.unit_item_vectors),
        user_vectors=mappings.remap_user_vectors(previous.user_vectors),
        user_label_vectors=mappings.user_labels.remap_rows(previous.user_label_vectors),
        input_vectors=token_mapping.remap_rows(previous.input_vectors),
        output_vectors=token_mapping.remap_rows(previous.output_vectors),
        token_counts=token_mapping.remap_rows(previous.token_counts),
        item_tokens=Corpus.from_dataset(data, previous.settings).tokens,
    )
    is_untrained = scorer.token_counts[: len(data.items)] == 0
    if is_untrained.all():
        raise InputError("This would leave none of the items that were trained. Train again.")
    rows, likes = np.flatnonzero(is_untrained), data.interactions.likes
    untrained_likes = likes.filter_values(is_untrained[likes.values])
    item_users = untrained_likes.transpose(len(data.items))[0].take(rows)
    user_rows, user_indices = np.unique(item_users.values, return_inverse=True)
    user_vectors = scorer.compute_user_vectors(data.get_user_batch(user_rows))
    from_users = replace(item_users, values=user_indices.astype(np.int32)).sum_rows(user_vectors)
    from_labels = scorer.embed_labels(data.items.labels.take(rows))
    scorer.unit_item_vectors[rows] = normalize_rows(from_labels + normalize_rows(from_users))
    return replace(scorer, block_norms=compute_block_norms(scorer.unit_item_vectors))


def _average_documents(
    data: Dataset, settings: Settings, corpus: Corpus, token_vectors: Floats
) -> tuple[Floats, Floats]:
    """Skip-gram has no tags: a user is the mean of their tokens, and a label that of its users."""
    users = corpus.documents.sum_rows(corpus.tokens.sum_rows(token_vectors))
    users /= np.maximum(corpus.documents.sum_rows(corpus.tokens.lengths), 1)[:, None]
    label_count = len(data.users.vocabulary)
    if not uses_labels(settings, "user"):
        return users, np.zeros((label_count, users.shape[1]), np.float32)
    label_users, _ = data.users.labels.transpose(label_count)
    has_likes = corpus.documents.lengths[label_users.values] > 0
    return users, label_users.filter_values(has_likes).average_rows(users)
