"""The default recipe at serving time: a weighted sum of its components' terms."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fastmu2v.components.als import Als
from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.embedding import Embedding
from fastmu2v.components.fitting import FitContext, UpdateContext
from fastmu2v.components.item_space import ItemSpace, predict_from_metadata
from fastmu2v.components.label_regression import LabelRegression
from fastmu2v.components.like_probability import LikeProbability
from fastmu2v.components.priors import Priors, compute_user_bias
from fastmu2v.components.registry import COMPONENTS
from fastmu2v.components.scoring import Contribution, ExplainContext, ScoreContext
from fastmu2v.components.terms import Term, TermSpec, UserCase
from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.history import UserBatch
from fastmu2v.data.matrices import take_rows_or_zeros
from fastmu2v.data.ragged import Floats, Ints, Mask, Ragged
from fastmu2v.errors import InputError, StorageError
from fastmu2v.kernels.topk import ItemArrays
from fastmu2v.messages import Parameter
from fastmu2v.model.scorer import Scorer, Source
from fastmu2v.model.search import ScoreQuery, make_dense_query, score_items
from fastmu2v.model.term_layout import TermLayout, Terms
from fastmu2v.settings import Settings
from fastmu2v.storage.schema import (
    ArraySpec,
    Payload,
    Schema,
    Sizes,
    ValueSpec,
    read_fields,
    validate_fields,
    write_fields,
)


@dataclass(frozen=True, kw_only=True)
class HybridScorer(Scorer):
    """Each `UserCase` has one weight per term for trained items, and one for cold items."""

    key: ClassVar[str] = "hybrid"
    schema: ClassVar[Schema] = {
        "weights": ArraySpec(np.float32, (len(UserCase), 2, "term_count")),
        "median_pair_weight": ValueSpec(float),
        "trained_until": ValueSpec(int),
        "changed_fraction": ValueSpec(float),
    }

    settings: Settings
    item_space: ItemSpace
    components: tuple[ScoreComponent, ...]
    weights: Floats  # (user cases, trained and cold items, terms)
    median_pair_weight: float
    trained_until: int = 0  # the time of the last event that SGD saw, if events have times
    changed_fraction: float = 0  # of the events, by updates since all components were last fitted

    @classmethod
    def fit(cls, context: FitContext, component_types: Sequence[type[ScoreComponent]]) -> Self:
        """Fit each component in turn. The terms get their initial weights."""
        for component_type in sorted(component_types, key=_get_fit_stage):
            context.components[component_type] = component_type.fit(context)
        components = tuple(context.components[component_type] for component_type in component_types)
        initial_weights = [
            spec.with_trend if context.trend else spec.without_trend
            for component in components
            for spec in component.terms
        ]
        return cls(
            settings=context.settings,
            item_space=context.item_space,
            components=components,
            weights=np.array(initial_weights, np.float32).T.copy(),
            median_pair_weight=context.median_pair_weight,
        )

    def update(self, context: UpdateContext) -> Self:
        """Update each component in turn. The weights stay."""
        for component in sorted(self.components, key=_get_fit_stage):
            context.components[type(component)] = component.update(context)
        components = tuple(context.components[type(component)] for component in self.components)
        return replace(self, item_space=context.item_space, components=components)

    def get_component[Component](self, component_type: type[Component]) -> Component:
        return next(entry for entry in self.components if isinstance(entry, component_type))

    @cached_property
    def term_specs(self) -> list[TermSpec]:
        """Aligned with the last axis of `weights`."""
        return [spec for component in self.components for spec in component.terms]

    @cached_property
    def term_names(self) -> list[str]:
        return [spec.name for spec in self.term_specs]

    @cached_property
    def layout(self) -> TermLayout:
        terms = self.compute_terms(UserBatch.from_labels(Ragged.make_empty(1)))
        return TermLayout(self.term_names, terms, self.item_space)

    @property
    def item_vectors(self) -> Floats:
        return self.item_space.vectors

    @property
    def item_arrays(self) -> ItemArrays:
        return self.layout.item_arrays

    def compute_terms(self, users: UserBatch, active: Container[str] | None = None) -> Terms:
        """Return the terms by name. A dense term that is zero, or not `active`, may be omitted."""
        active = self.term_names if active is None else active
        context = ScoreContext(users, self.item_space, self.median_pair_weight, active)
        terms: dict[str, Term] = {}
        for component in self.components:
            terms.update(component.score(context))
        return terms

    def classify_users(self, users: UserBatch) -> Ints:
        """Return each user's `UserCase`."""
        cases = np.where(
            users.interactions.seen.lengths, UserCase.HISTORY_ONLY, UserCase.NO_HISTORY
        )
        cases[self.mask_trained_users(users)] = UserCase.TRAINED
        return cases

    def mask_trained_users(self, users: UserBatch) -> Mask:
        vectors = take_rows_or_zeros(self.get_component(Embedding).user_vectors, users.rows)
        return np.asarray(vectors.any(axis=1))

    def build_queries(self, users: UserBatch) -> Iterator[ScoreQuery]:
        cases = self.classify_users(users)
        for case in sorted(set(cases.tolist())):
            indices = np.flatnonzero(cases == case)
            group = users if len(indices) == len(users) else users.take(indices)
            terms = self.compute_terms(group, self._active_terms[case])
            for item_case in range(len(self._item_masks)):
                weights, bias = self.weights[case, item_case], self._get_bias(case, item_case)
                yield self.layout.build_query(terms, weights, indices, bias)

    def score_shown(self, users: UserBatch, items: Ragged) -> Floats:
        model, priors = self.get_component(LikeProbability), self.get_component(Priors)
        if model.like_rate == 1:
            raise InputError(
                t"{Parameter('shown', True)} learns from non-likes, and every event of this "
                t"model's data is a like. Prepare it with {Parameter('value_col')} and "
                t"{Parameter('positive')}."
            )
        vectors = self._pad_block(model.compute_preferences(users, self.item_space, priors))
        bias = priors.item_like_bias
        query = make_dense_query(self.item_arrays, np.arange(len(users)), vectors, bias)
        user_rates = model.like_rate + compute_user_bias(users.interactions, model.like_rate)
        rates = user_rates[items.row_indices] + score_items(self.item_arrays, [query], items)
        # The model is linear. This curve follows it around 0.5, and stays between 0 and 1.
        return np.asarray(0.5 + 0.5 * np.tanh(2 * rates - 1), np.float32)

    def get_sources(self, users: UserBatch) -> Ints:
        sources = np.where(users.interactions.seen.lengths, Source.HISTORY, Source.POPULAR)
        if sources.any() and len(users.labels.values):
            queries = users.labels.sum_rows(self.get_component(LabelRegression).coefficients)
            sources[(sources == Source.POPULAR) & queries.any(axis=1)] = Source.LABELS
        return sources

    def compute_user_vectors(self, users: UserBatch) -> Floats:
        weights = np.array([spec.vector_weights for spec in self.term_specs], np.float32).T
        active = [spec.name for spec in self.term_specs if any(spec.vector_weights)]
        terms = self.compute_terms(users, active)
        return self._combine_by_case(terms, weights, self.classify_users(users))

    def infer_item_vectors(self, items: EntitySet) -> Floats:
        return predict_from_metadata(self.item_space.coefficients, items)

    def get_label_vectors(self, entity_type: str, rows: Ints) -> Floats:
        if entity_type == "item":
            return self.item_space.coefficients[rows]
        return self._pad_block(self.get_component(LabelRegression).coefficients[rows])

    def compute_case_biases(self) -> Floats:
        item_cases = range(len(self._item_masks))
        biases = [[self._get_bias(case, index) for index in item_cases] for case in UserCase]
        return np.asarray(np.max(biases, axis=1))

    def compute_serving_item_vectors(self) -> Floats:
        """Trained and cold items have different weights, so each group gets its own columns."""
        vectors = self.strip_padding(self.item_vectors)
        groups = [vectors * mask[:, None] for mask in self._item_masks]
        return np.hstack([*groups, self.compute_case_biases().T])

    def compute_serving_user_vectors(self, users: UserBatch) -> Floats:
        cases, terms = self.classify_users(users), self.compute_terms(users)
        groups = [
            self.strip_padding(self._combine_by_case(terms, self.weights[:, item_case], cases))
            for item_case in range(len(self._item_masks))
        ]
        return np.hstack([*groups, np.eye(len(UserCase), dtype=np.float32)[cases]])

    def explain(self, data: Dataset, user: UserBatch, item: int) -> Iterator[Contribution]:
        """Score each term alone, with the code that serves it, and split that among its causes."""
        names, layout, terms = self.term_names, self.layout, self.compute_terms(user)
        context = ExplainContext(user, self.item_space, self.median_pair_weight, names, data, item)
        causes: dict[str, list[Contribution]] = {}
        for component in self.components:
            causes.update(component.explain(context))
        weights = self.weights[self.classify_users(user)[0], int(self.item_space.is_cold[item])]
        all_items = np.ones(len(data.items), bool)
        for name, weight, one_hot in zip(names, weights, np.diag(weights), strict=True):
            bias = layout.combine_biases(one_hot, all_items)
            query = layout.build_query(terms, one_hot, np.arange(1), bias)
            if total := score_items(self.item_arrays, [query], Ragged.from_lists([[item]]))[0]:
                term_causes = causes.get(name, [Contribution("prior", name, 1)])
                yield from _scale_to_total(term_causes, weight, float(total))

    def save(self) -> Payload:
        payload = write_fields(self.key, self.schema, self)
        payload.metadata["hybrid.components"] = [component.key for component in self.components]
        payload.metadata["hybrid.terms"] = self.term_names
        for storable in (self.item_space, *self.components):
            payload.update(storable.save())
        return payload

    @classmethod
    def load(cls, payload: Payload, settings: Settings) -> Self:
        """Weights are matched to terms by name. A term with no stored weights gets zeros."""
        component_types = {component_type.key: component_type for component_type in COMPONENTS}
        keys, stored_names = (payload.metadata[f"hybrid.{key}"] for key in ("components", "terms"))
        if unknown := [key for key in keys if key not in component_types]:
            raise StorageError(
                f"The model has the score component {unknown[0]!r}, which this fastmu2v lacks. "
                "Upgrade fastmu2v."
            )
        components = tuple(component_types[key].load(payload) for key in keys)
        fields = read_fields(cls.key, cls.schema, payload)
        stored = dict(zip(stored_names, fields["weights"].T, strict=True))
        zeros = np.zeros((2, len(UserCase)), np.float32)
        weights = [
            stored.get(spec.name, zeros) for component in components for spec in component.terms
        ]
        fields["weights"] = np.array(weights).T.copy()
        item_space = ItemSpace.load(payload)
        return cls(settings=settings, item_space=item_space, components=components, **fields)

    def validate(self, sizes: Sizes) -> None:
        sizes = sizes | {"vector_width": sizes["width"] * len(self.item_space.blocks)}
        validate_fields(self.key, self.schema, self, sizes)
        for storable in (self.item_space, *self.components):
            storable.validate(sizes)

    def _combine_by_case(self, terms: Terms, case_weights: Floats, cases: Ints) -> Floats:
        vectors = np.zeros((len(cases), self.item_vectors.shape[1]), np.float32)
        for case in set(cases.tolist()):
            combined = self.layout.combine_dense_terms(terms, case_weights[case], len(cases))
            vectors[cases == case] = combined[cases == case]
        return vectors

    def _pad_block(self, als_queries: Floats) -> Floats:
        """Return vectors that are `als_queries` in the ALS block, and zero elsewhere."""
        zeros = np.zeros_like(als_queries)
        return np.hstack(
            [als_queries if block == Als.key else zeros for block in self.item_space.blocks]
        )

    def _get_bias(self, case: int, item_case: int) -> Floats:
        if (case, item_case) not in self._biases:
            weights, mask = self.weights[case, item_case], self._item_masks[item_case]
            self._biases[case, item_case] = self.layout.combine_biases(weights, mask)
        return self._biases[case, item_case]

    @cached_property
    def _biases(self) -> dict[tuple[int, int], Floats]:
        return {}

    @cached_property
    def _item_masks(self) -> list[Mask]:
        """The trained items and, if there are any, the cold ones."""
        is_cold = self.item_space.is_cold
        return [~is_cold, is_cold] if is_cold.any() else [~is_cold]

    @cached_property
    def _active_terms(self) -> list[set[str]]:
        """For each `UserCase`, the terms that have a weight."""
        return [
            {name for name, is_used in zip(self.term_names, row, strict=True) if is_used}
            for row in self.weights.any(axis=1)
        ]


def _get_fit_stage(component: ScoreComponent | type[ScoreComponent]) -> int:
    """The item vectors must be complete before any other component reads them."""
    return 0 if component.has_item_block else 1


def _scale_to_total(
    causes: Sequence[Contribution], weight: float, total: float
) -> Iterator[Contribution]:
    """Serving stops its solver early. The small difference from `total` is split by magnitude."""
    values = np.array([cause.value for cause in causes], np.float64) * weight
    magnitudes = np.abs(values) + 1e-30
    values += (total - values.sum()) * magnitudes / magnitudes.sum()
    return (cause._replace(value=value) for cause, value in zip(causes, values, strict=True))
