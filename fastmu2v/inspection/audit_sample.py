"""The test users of an audit, and the metrics of their recommendations by group."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.labels import get_label_fields
from fastmu2v.data.ragged import Ints, Mask, Ragged, compute_offsets
from fastmu2v.evaluation.metrics import RankedItems, compute_user_metrics
from fastmu2v.evaluation.splits import EvaluationCase
from fastmu2v.inspection.estimates import (
    Float64s,
    estimate_even_coverage,
    estimate_gap,
    estimate_mean,
)
from fastmu2v.model.vectors import count_support

MIN_TESTED_USERS = 30  # in a group, and outside it, for the group to get verdicts
MAX_SUBJECTS = 40

_GAP_COLUMNS = [
    *("lists", "group", "subject", "liked", "shown", "liked_gap"),
    *("shown_gap", "shown_gap_p", "added_gap", "added_gap_p"),
]


@dataclass(frozen=True)
class AuditSample:
    """The test users, their groups and their likes. A subject is an item label or an item."""

    case: EvaluationCase
    group_masks: dict[str, Mask]  # by group; aligned with `case.users`
    group_sizes: Ints  # in the whole data set
    subjects: list[str]
    item_features: Float64s  # per item: its popularity, then an indicator for each subject
    liked_features: Float64s  # per user: the mean features of all likes, held out or not

    @classmethod
    def from_case(
        cls, data: Dataset, case: EvaluationCase, group_labels: Ints, group_sizes: Ints
    ) -> Self:
        """`data` is the training split, and `group_labels` are rows of its user vocabulary."""
        masks = case.users.labels.contains_pairs(np.arange(len(case.users)), group_labels[:, None])
        group_names = [data.users.vocabulary[row] for row in group_labels]
        like_counts = count_support(data, "items")
        has_labels = len(data.items.labels.values) > 0
        select_subjects = _select_label_subjects if has_labels else _select_item_subjects
        subjects, has_subject = select_subjects(data.items, like_counts)
        item_features = np.column_stack([_compute_popularity(like_counts), has_subject])
        train_likes, test_likes = case.users.interactions.likes, case.test.likes
        feature_sums = train_likes.sum_rows(item_features) + test_likes.sum_rows(item_features)
        liked_features = feature_sums / (train_likes.lengths + test_likes.lengths)[:, None]
        group_masks = dict(zip(group_names, masks, strict=True))
        return cls(case, group_masks, group_sizes, subjects, item_features, liked_features)

    def compute_group_metrics(self, variant: str, lists: RankedItems) -> Iterator[dict[str, Any]]:
        """Yield the rows of `Audit.groups` for the `lists` of one variant, without verdicts."""
        user_metrics = {
            "ndcg": compute_user_metrics(lists, self.case.test.likes)["ndcg"],
            "popularity_bias": (self._average_features(lists) - self.liked_features)[:, 0],
        }
        for (group, is_member), size in zip(
            self.group_masks.items(), self.group_sizes, strict=True
        ):
            group_lists, is_testable = lists[is_member], _is_large_enough(is_member)
            row = {"lists": variant, "group": group, "users": size, "tested": len(group_lists)}
            row["too_small"] = not is_testable
            for metric, values in user_metrics.items():
                row |= estimate_mean(values[is_member]).to_columns(metric)
                gap = estimate_gap(values, is_member) if is_testable else None
                row[f"{metric}_gap"] = gap.value if gap else np.nan
                row[f"{metric}_p"] = gap.p_value if gap else np.nan
            distinct_item_count = len(np.unique(group_lists[group_lists >= 0]))
            row["coverage"] = distinct_item_count / self.case.candidates.sum()
            yield row | estimate_even_coverage(group_lists).to_columns("even_coverage")

    def compute_subject_gaps(self, variant: str, lists: RankedItems) -> pd.DataFrame:
        """Return the rows of `Audit.gaps` for the `lists` of one variant, without verdicts."""
        liked, shown = self.liked_features[:, 1:], self._average_features(lists)[:, 1:]
        tables = []
        for group, is_member in self.group_masks.items():
            if not _is_large_enough(is_member):
                continue
            shown_gap = estimate_gap(shown, is_member)
            added_gap = estimate_gap(shown - liked, is_member)
            columns = {
                "lists": variant,
                "group": group,
                "subject": self.subjects,
                "liked": liked[is_member].mean(axis=0),
                "shown": shown[is_member].mean(axis=0),
                **estimate_gap(liked, is_member).to_columns("liked_gap"),
                **shown_gap.to_columns("shown_gap"),
                "shown_gap_p": shown_gap.p_value,
                **added_gap.to_columns("added_gap"),
                "added_gap_p": added_gap.p_value,
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables) if tables else pd.DataFrame(columns=_GAP_COLUMNS, dtype=float)

    def _average_features(self, lists: RankedItems) -> Float64s:
        """Return the mean item features of each list. Padding is ignored."""
        is_item = lists >= 0
        items = Ragged(compute_offsets(is_item.sum(axis=1)), lists[is_item])
        return items.average_rows(self.item_features).astype(float)


def _is_large_enough(is_member: Mask) -> bool:
    return bool(MIN_TESTED_USERS <= is_member.sum() <= len(is_member) - MIN_TESTED_USERS)


def _compute_popularity(like_counts: Ints) -> Float64s:
    """Return, per item, the fraction of all likes that go to less liked items. Ties count half."""
    likes_by_count = np.bincount(like_counts, like_counts)
    midpoints = likes_by_count.cumsum() - likes_by_count / 2
    return np.asarray(midpoints[like_counts] / like_counts.sum())


def _select_label_subjects(items: EntitySet, like_counts: Ints) -> tuple[list[str], Mask]:
    """Return the most liked labels, categories before words, and an items-by-subjects mask."""
    labels = items.labels
    label_likes = np.bincount(labels.values, like_counts[labels.row_indices], len(items.vocabulary))
    is_word = np.isin(get_label_fields(items), items.schema.text_fields)
    rows = np.lexsort((-label_likes, is_word, label_likes == 0))[:MAX_SUBJECTS]
    has_subject = labels.to_scipy(len(label_likes))[:, rows].toarray() > 0
    return items.vocabulary.take(rows).to_pylist(), has_subject


def _select_item_subjects(items: EntitySet, like_counts: Ints) -> tuple[list[str], Mask]:
    """Return the most liked items, and an items-by-subjects mask."""
    rows = np.argsort(-like_counts, stable=True)[:MAX_SUBJECTS]
    item_ids = items.ids.take(rows).to_pylist()
    titles = item_ids if items.titles is None else items.titles.take(rows).to_pylist()
    subjects = [
        f"item {item_id}" + (f": {title}" if title and title != item_id else "")
        for item_id, title in zip(item_ids, titles, strict=True)
    ]
    return subjects, np.arange(len(items))[:, None] == rows
