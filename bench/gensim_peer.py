"""The paper's recipe on gensim, with the same tokens, tags and settings as fastmu2v."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
from gensim.models import Word2Vec
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from gensim.models.word2vec_inner import FAST_VERSION

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.history import UserBatch
from fastmu2v.data.matrices import normalize_rows
from fastmu2v.data.ragged import Floats
from fastmu2v.evaluation.baselines import Baseline
from fastmu2v.settings import Settings
from fastmu2v.training.corpus import Corpus

MAX_DOCUMENT_LENGTH = 10_000  # gensim ignores later tokens, so longer documents are split

assert FAST_VERSION in (0, 1), "gensim runs without BLAS here, so the comparison would be unfair"


class GensimTrainer:
    """A corpus in gensim's format, and its vocabulary."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.settings = settings
        self.corpus = corpus = Corpus.from_dataset(data, settings)
        # One string object per token. Equal widths balance the workers of `corpus_file`.
        self.words = np.array([f"{row:07}" for row in range(len(corpus.token_counts))], object)
        tokens = corpus.documents.expand_values(corpus.tokens)
        self.documents = [
            TaggedDocument(
                self.words[tokens[user][start : start + MAX_DOCUMENT_LENGTH]].tolist(),
                corpus.tags[user].tolist(),
            )
            for user in range(len(tokens))
            for start in range(0, len(tokens[user]), MAX_DOCUMENT_LENGTH)
        ]
        if settings.arch == "skipgram":
            self.documents = [document.words for document in self.documents]
        self._initial_model = self._create_model()
        self._initial_model.build_vocab(self.documents)

    def make_input_modes(self, directory: Path) -> dict[str, dict[str, Any]]:
        """Return the corpus arguments of `train`. A file avoids the GIL, but has only one tag."""
        modes: dict[str, dict[str, Any]] = {"iterable": {"corpus_iterable": self.documents}}
        if self.corpus.tags.lengths.max() <= 1:
            word_lists = (getattr(document, "words", document) for document in self.documents)
            path = directory / "corpus.txt"
            path.write_text("".join(" ".join(words) + "\n" for words in word_lists))
            modes["file"] = {"corpus_file": str(path)}
        return modes

    def copy_initial_model(self) -> Word2Vec:
        return copy.deepcopy(self._initial_model)

    def train_model(
        self, model: Word2Vec, corpus_arguments: dict[str, Any], epochs: int, worker_count: int
    ) -> Word2Vec:
        model.workers = worker_count
        sizes = {"total_examples": model.corpus_count, "total_words": model.corpus_total_words}
        model.train(**corpus_arguments, **sizes, epochs=epochs)
        return model

    def train_new_model(self, epochs: int) -> Word2Vec:
        """Train on one thread, from the documents in memory."""
        corpus_arguments = {"corpus_iterable": self.documents}
        return self.train_model(self.copy_initial_model(), corpus_arguments, epochs, 1)

    def _create_model(self) -> Word2Vec:
        settings = self.settings
        options = {
            "vector_size": settings.dim,
            "window": settings.window,
            "negative": settings.negative,
            "ns_exponent": settings.ns_exp,
            "sample": settings.sample,
            "alpha": settings.lr,
            "epochs": settings.epochs,
            "seed": settings.seed,
            "min_count": 1,  # rare labels are already removed, and ids must stay
        }
        if settings.arch == "skipgram":
            return Word2Vec(sg=1, **options)
        return Doc2Vec(dm=int(settings.arch == "dm"), dbow_words=settings.arch == "dbow", **options)


class GensimRanker(Baseline):
    """Cosines. A cold user is the mean of their labels; a cold item is inferred from its labels."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        super().__init__(data)
        trainer = GensimTrainer(data, settings)
        model, corpus = trainer.train_new_model(settings.epochs), trainer.corpus
        is_trained = corpus.token_counts > 0
        token_vectors = np.zeros((len(is_trained), settings.dim), np.float32)
        token_vectors[is_trained] = model.wv[trainer.words[is_trained].tolist()]
        if settings.arch == "skipgram":
            tokens = corpus.documents.expand_values(corpus.tokens)
            self.user_vectors = tokens.average_rows(token_vectors)
            self.label_vectors = np.zeros((len(data.users.vocabulary), settings.dim), np.float32)
        else:
            tag_vectors = np.zeros((len(corpus.tag_counts), settings.dim), np.float32)
            tag_vectors[corpus.tag_counts > 0] = model.dv.vectors[np.flatnonzero(corpus.tag_counts)]
            self.user_vectors, self.label_vectors = np.split(tag_vectors, [len(data.users)])
            for item in np.flatnonzero(~is_trained[: len(data.items)]).tolist():
                label_words = trainer.words[corpus.tokens[item][1:]].tolist()
                token_vectors[item] = model.infer_vector(label_words)
        self.item_vectors = normalize_rows(token_vectors[: len(data.items)])

    def score_all_items(self, users: UserBatch) -> Floats:
        vectors = self.user_vectors[users.rows]
        label_means = users.labels.average_rows(self.label_vectors)
        queries = np.where(vectors.any(axis=1, keepdims=True), vectors, label_means)
        return queries @ self.item_vectors.T
