"""The paper's recipe at serving time: the cosine between two input vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastmu2v.components.scoring import TRAINED_VECTOR, Contribution
from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.history import UserBatch
from fastmu2v.data.matrices import normalize_rows, take_rows_or_zeros, to_csr
from fastmu2v.data.ragged import Floats, Ints, Mask, Ragged
from fastmu2v.data.specs import RaggedSpec
from fastmu2v.kernels.corpus import SamplingConfig
from fastmu2v.kernels.infer import infer_documents
from fastmu2v.kernels.sampler import (
    build_alias_table,
    compute_keep_probabilities,
    compute_probabilities,
)
from fastmu2v.kernels.simd import allocate_aligned, as_table
from fastmu2v.kernels.topk import ItemArrays, SparseMap
from fastmu2v.model.scorer import Scorer, Source
from fastmu2v.model.search import ScoreQuery, make_dense_query
from fastmu2v.settings import Arch, Settings
from fastmu2v.storage.schema import (
    ArraySpec,
    Payload,
    Schema,
    Sizes,
    read_fields,
    validate_fields,
    write_fields,
)


@dataclass(frozen=True, kw_only=True)
class CosineScorer(Scorer):
    """Tokens are numbered items first, then item labels. Untrained rows are zeros."""

    key: ClassVar[str] = "cosine"
    schema: ClassVar[Schema] = {
        "unit_item_vectors": ArraySpec(np.float32, ("item_count", "width")),
        "block_norms": ArraySpec(np.float32, ("item_count", 2)),
        "user_vectors": ArraySpec(np.float32, ("trained_user_count", "width")),
        "user_label_vectors": ArraySpec(np.float32, ("user_label_count", "width")),
        "input_vectors": ArraySpec(np.float32, ("token_count", "width")),
        "output_vectors": ArraySpec(np.float32, ("token_count", "width")),
        "token_counts": ArraySpec(np.float64, ("token_count",)),
        "item_tokens": RaggedSpec("item_count", "token_count"),
    }

    settings: Settings
    unit_item_vectors: Floats  # cold items included
    block_norms: Floats
    user_vectors: Floats  # zeros for a user who had no like; appended users have no row
    user_label_vectors: Floats
    input_vectors: Floats  # per token
    output_vectors: Floats  # per token
    token_counts: NDArray[np.float64]
    item_tokens: Ragged  # per item: its id and its labels

    @property
    def item_vectors(self) -> Floats:
        return self.unit_item_vectors

    @cached_property
    def item_arrays(self) -> ItemArrays:
        empty_map = SparseMap(to_csr(Ragged.make_empty(0)))
        return ItemArrays(as_table(self.item_vectors), self.block_norms, (empty_map,))

    def build_queries(self, users: UserBatch) -> Iterator[ScoreQuery]:
        vectors = self.compute_user_vectors(users)
        has_vector = vectors.any(axis=1)
        for mask, bias in zip((has_vector, ~has_vector), self._case_biases, strict=True):
            if len(indices := np.flatnonzero(mask)):
                yield make_dense_query(self.item_arrays, indices, vectors[indices], bias)

    def get_sources(self, users: UserBatch) -> Ints:
        sources = np.where(users.interactions.likes.lengths, Source.HISTORY, Source.LABELS)
        return np.where(self.compute_user_vectors(users).any(axis=1), sources, Source.POPULAR)

    def mask_trained_users(self, users: UserBatch) -> Mask:
        return np.asarray(take_rows_or_zeros(self.user_vectors, users.rows).any(axis=1))

    def compute_user_vectors(self, users: UserBatch) -> Floats:
        vectors = take_rows_or_zeros(self.user_vectors, users.rows)
        if len(indices := np.flatnonzero(~vectors.any(axis=1))):
            cold_users = users.take(indices)
            documents = cold_users.interactions.likes.expand_values(self.item_tokens)
            # In PV-DM the window explains the likes, so an inferred vector would be noise.
            from_likes = self._embed_documents(documents, inferring_archs=("dbow",))
            from_labels = cold_users.labels.sum_rows(self.user_label_vectors)
            vectors[indices] = normalize_rows(from_labels) + normalize_rows(from_likes)
        return normalize_rows(vectors)

    def infer_item_vectors(self, items: EntitySet) -> Floats:
        return self.embed_labels(items.labels)

    def embed_labels(self, labels: Ragged) -> Floats:
        """Return a unit vector for each list of item labels."""
        documents = Ragged(labels.offsets, labels.values + np.int32(len(self.item_vectors)))
        return normalize_rows(self._embed_documents(documents, inferring_archs=("dbow", "dm")))

    def get_label_vectors(self, entity_type: str, rows: Ints) -> Floats:
        if entity_type == "user":
            return self.user_label_vectors[rows]
        return self.input_vectors[len(self.item_vectors) + rows]

    def compute_case_biases(self) -> Floats:
        return np.stack(self._case_biases)

    def compute_serving_item_vectors(self) -> Floats:
        return np.hstack([self.strip_padding(self.item_vectors), self.compute_case_biases().T])

    def compute_serving_user_vectors(self, users: UserBatch) -> Floats:
        vectors = self.strip_padding(self.compute_user_vectors(users))
        has_vector = vectors.any(axis=1)
        return np.column_stack([vectors, has_vector, ~has_vector])

    def explain(self, data: Dataset, user: UserBatch, item: int) -> Iterator[Contribution]:
        """SGD records no causes, so fit the vector as a positive mix of labels and likes."""
        from scipy.optimize import nnls

        score = float(self.score(user, Ragged.from_lists([[item]]))[0])
        vector = self.compute_user_vectors(user)[0]
        if not vector.any():
            yield Contribution("prior", "popularity", score)
            return
        labels, likes = user.labels.values, user.interactions.likes.values
        names = [("user label", data.users.vocabulary[row]) for row in labels]
        names += [("like", data.items.ids[row]) for row in likes]
        basis = np.vstack([self.user_label_vectors[labels], self.item_vectors[likes]], dtype=float)
        values = nnls(basis.T, vector)[0] * (basis @ self.item_vectors[item])
        yield from (Contribution(*name, value) for name, value in zip(names, values, strict=True))
        if abs(remainder := score - values.sum()) > 1e-6:
            yield TRAINED_VECTOR._replace(value=remainder)

    def save(self) -> Payload:
        return write_fields(self.key, self.schema, self)

    @classmethod
    def load(cls, payload: Payload, settings: Settings) -> Self:
        return cls(settings=settings, **read_fields(cls.key, cls.schema, payload))

    def validate(self, sizes: Sizes) -> None:
        token_count = sizes["item_count"] + sizes["item_label_count"]
        validate_fields(self.key, self.schema, self, sizes | {"token_count": token_count})

    def _embed_documents(self, documents: Ragged, inferring_archs: tuple[Arch, ...]) -> Floats:
        """Infer by SGD under `inferring_archs`. Otherwise a document is the mean of its tokens."""
        documents = documents.filter_values(self.token_counts[documents.values] > 0)
        settings = self.settings
        if settings.arch not in inferring_archs or not len(documents.values):
            return documents.average_rows(self.input_vectors)
        vectors = allocate_aligned(len(documents), settings.dim)
        infer_documents(
            documents.offsets,
            documents.values,
            self._keep_probabilities,
            as_table(self.input_vectors),
            as_table(self.output_vectors),
            self._sampling_config,
            np.linspace(settings.lr, settings.final_lr, settings.epochs),
            np.uint64(settings.seed),
            np.empty(documents.lengths.max() + 1, np.int32),
            as_table(vectors),
        )
        # Subsampling can drop every token of a short document in every epoch.
        empty_rows = np.flatnonzero(~vectors.any(axis=1))
        vectors[empty_rows] = documents.take(empty_rows).average_rows(self.input_vectors)
        return vectors

    @cached_property
    def _sampling_config(self) -> SamplingConfig:
        settings, rows = self.settings, np.arange(len(self.token_counts), dtype=np.int32)
        table = build_alias_table(compute_probabilities(self.token_counts, settings.ns_exp), rows)
        return SamplingConfig(settings.arch == "dm", settings.window, settings.negative, table)

    @cached_property
    def _keep_probabilities(self) -> NDArray[np.float64]:
        return compute_keep_probabilities(self.token_counts, self.settings.sample)

    @cached_property
    def _case_biases(self) -> tuple[Floats, Floats]:
        """Zeros for users who have a vector, and popularity for those who have none."""
        counts = self.token_counts[: len(self.item_vectors)]
        return np.zeros(len(counts), np.float32), (counts / counts.max()).astype(np.float32)
