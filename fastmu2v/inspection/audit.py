"""`audit`: recommendations by user group, as served and with the grouping field ignored."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.labels import find_field_labels, get_label_fields
from fastmu2v.data.ragged import count_values
from fastmu2v.errors import InputError
from fastmu2v.evaluation.metrics import CATALOGUE_K
from fastmu2v.evaluation.splits import split_randomly
from fastmu2v.evaluation.trials import MAX_USERS
from fastmu2v.inspection.audit_sample import MIN_TESTED_USERS, AuditSample
from fastmu2v.inspection.findings import (
    AS_SERVED,
    add_gap_verdicts,
    add_group_verdicts,
    describe_findings,
)
from fastmu2v.messages import Parameter, format_message
from fastmu2v.model.model import Model
from fastmu2v.settings import ProgressCallback, Settings, ignore_progress, validate_number
from fastmu2v.training.recipes import train

MAX_GROUPS = 50


@dataclass(frozen=True)
class Audit:
    """The result of `audit`. `report` writes it as an HTML page.

    In both tables, the column `lists` is "as served", or "ignored" for the recommendations with
    `ignore=field`. The suffixes `_low` and `_high` mark a 95% confidence interval, and `_p` a
    Bonferroni-corrected p-value against all other users.

    Attributes:
        field: The user field whose values define the groups.
        groups: One row per group: its size (`users`, `tested`, `too_small`), `ndcg`,
            `popularity_bias`, `coverage`, `even_coverage`, and the verdicts `quality` and
            `popularity`, which are "lower", "higher" or blank.
        gaps: One row per group and `subject`, which is an item label, or an item if there are no
            labels. `liked` and `shown` are the subject's fraction of the group's likes and of its
            recommendations. `liked_gap` and `shown_gap` subtract the fraction for other users, and
            `added_gap` is their difference. `verdict` is "amplified", "damped", "present" or blank.
        findings: Sentences on the differences, as served, that are both significant and large.
        notes: How the users were sampled, and which groups have no verdicts.
    """

    field: str
    groups: pd.DataFrame
    gaps: pd.DataFrame
    findings: list[str]
    notes: list[str]


def audit(
    data: Dataset | Model,
    field: str,
    *,
    max_users: int = MAX_USERS,
    progress: ProgressCallback = ignore_progress,
    **settings: Any,
) -> Audit:
    """Compare the recommendations of the 50 largest groups of a user field.

    Ranking quality needs held-out likes, so a new model is trained on the warm split.

    Args:
        data: A data set, or a model, whose data set and settings (except `threads`) are used.
        field: The user field whose values define the groups, such as "gender".
        max_users: Maximum number of test users. If there are more, they are sampled.
        progress: Called with the name of each stage and its completed fraction.
        **settings: Training settings, as in `train`. They override those of a model.

    Returns:
        The metrics of each group, its gaps to other users, and the findings.

    Raises:
        InputError: Users have no such field, or no user with it has likes to hold out.
        SettingError: A setting is unknown, or a value is out of range.
    """
    if isinstance(data, Model):
        settings = asdict(data.settings) | {"threads": None} | settings
        data = data.data
    training_settings, field_labels = Settings.of(**settings), find_field_labels(data.users, field)
    max_users = validate_number("max_users", max_users, int, 1, math.inf)
    split = split_randomly(data, "warm", training_settings.seed)
    case = split.cases[0].sample_users(max_users, training_settings.seed)
    user_counts = count_values(data.users.labels.values, len(data.users.vocabulary))
    tested_counts = count_values(case.users.labels.values, len(user_counts))
    field_labels = field_labels[np.argsort(-user_counts[field_labels], stable=True)]
    field = str(get_label_fields(data.users)[field_labels[0]])  # in its normalised form
    group_labels = field_labels[tested_counts[field_labels] > 0][:MAX_GROUPS]
    if not len(group_labels):
        raise InputError(
            f"No user with the field {field!r} has likes to hold out. Audit a larger data set."
        )

    model = train(split.train, progress=progress, **asdict(training_settings))
    sample = AuditSample.from_case(split.train, case, group_labels, user_counts[group_labels])
    group_tables, gap_tables = [], []
    for index, (variant, ignore) in enumerate({AS_SERVED: (), "ignored": (field,)}.items()):
        progress("Comparing the groups", index / 2)
        ranking = model.search_top_k(
            case.users, CATALOGUE_K, candidates=case.candidates, ignore=ignore
        )
        metrics = pd.DataFrame(sample.compute_group_metrics(variant, ranking.items))
        group_tables.append(add_group_verdicts(metrics))
        gap_tables.append(add_gap_verdicts(sample.compute_subject_gaps(variant, ranking.items)))

    notes = [f"Lists of {CATALOGUE_K} come from a model trained without a quarter of the events."]
    if len(case.users) < len(split.cases[0].users):
        notes.append(
            format_message(
                t"{max_users:,} users are tested, a seeded sample. "
                t"{Parameter('max_users')} sets its size."
            )
        )
    if small_count := int(group_tables[0]["too_small"].sum()):
        notes.append(
            f"Too small to test: {small_count} of {len(group_labels)} groups. "
            f"A group needs {MIN_TESTED_USERS} tested users, and as many outside it."
        )
    if omitted_count := len(field_labels) - len(group_labels):
        notes.append(f"Groups omitted, as the smallest or with no tested users: {omitted_count:,}.")
    return Audit(
        field=field,
        groups=pd.concat(group_tables, ignore_index=True),
        gaps=pd.concat(gap_tables, ignore_index=True),
        findings=describe_findings(group_tables[0], gap_tables[0]),
        notes=notes,
    )
