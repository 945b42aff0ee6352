"""From an audit's metrics to verdicts. A difference must be both significant and large."""

import numpy as np
import pandas as pd

AS_SERVED = "as served"
# For corrected p-values. The four families of tests have a 1% false-positive rate in total.
SIGNIFICANCE_LEVEL = 0.01 / 4
MIN_GAP = 0.02  # as a fraction of a list, or on the popularity scale
MIN_RELATIVE_NDCG_GAP = 0.05

_VERDICT_DESCRIPTIONS = {
    "amplified": "The lists amplify the gap.",
    "present": "The two figures are not clearly apart.",
}


def add_group_verdicts(groups: pd.DataFrame) -> pd.DataFrame:
    """Add `quality` and `popularity`: "lower" or "higher" than for other users, or blank."""
    groups = _apply_bonferroni_correction(groups)
    for column, metric, min_gap in (
        ("quality", "ndcg", MIN_RELATIVE_NDCG_GAP * groups["ndcg"]),
        ("popularity", "popularity_bias", MIN_GAP),
    ):
        gap = groups[f"{metric}_gap"]
        is_different = (groups[f"{metric}_p"] < SIGNIFICANCE_LEVEL) & (gap.abs() >= min_gap)
        groups[column] = np.select([~is_different, gap < 0], ["", "lower"], "higher")
    return groups


def add_gap_verdicts(gaps: pd.DataFrame) -> pd.DataFrame:
    """Add `verdict`: how the gap in recommendations compares with the gap in likes, or blank."""
    gaps = _apply_bonferroni_correction(gaps)
    has_shown_gap, has_added_gap = (
        (gaps[f"{column}_p"] < SIGNIFICANCE_LEVEL) & (gaps[column].abs() >= MIN_GAP)
        for column in ("shown_gap", "added_gap")
    )
    is_wider = gaps["shown_gap"] * gaps["added_gap"] > 0
    is_narrower = gaps["shown_gap"].abs() < gaps["liked_gap"].abs()
    conditions = {
        "amplified": has_shown_gap & has_added_gap & is_wider,
        "damped": has_added_gap & is_narrower,
        "present": has_shown_gap,
    }
    gaps["verdict"] = np.select(list(conditions.values()), list(conditions), "")
    return gaps


def describe_findings(groups: pd.DataFrame, gaps: pd.DataFrame) -> list[str]:
    """Return a sentence for each verdict in `groups`, and for each group's largest gaps."""
    findings = []
    for row in groups.to_dict("records"):
        if row["quality"]:
            findings.append(
                f"{row['group']} gets {'worse' if row['ndcg_gap'] < 0 else 'better'} lists: NDCG "
                f"{row['ndcg']:.3f}, against {row['ndcg'] - row['ndcg_gap']:.3f} for other users."
            )
        if row["popularity"]:
            bias, gap = row["popularity_bias"], row["popularity_bias_gap"]
            findings.append(
                f"{row['group']} has a {row['popularity']} popularity bias: {bias:+.3f}, "
                f"against {bias - gap:+.3f} for other users."
            )
    for verdict, column in (("amplified", "added_gap"), ("present", "shown_gap")):
        rows = gaps[gaps["verdict"] == verdict].sort_values(column, key=abs, ascending=False)
        for row in rows.drop_duplicates("group").to_dict("records"):
            findings.append(
                f"{row['group']} is shown {'more' if row['shown_gap'] > 0 else 'less'} "
                f"{row['subject']} than other users: {100 * row['shown_gap']:+.1f} points, against "
                f"{100 * row['liked_gap']:+.1f} in likes. {_VERDICT_DESCRIPTIONS[verdict]}"
            )
    return findings


def _apply_bonferroni_correction(table: pd.DataFrame) -> pd.DataFrame:
    """Multiply each p-value by the number of tests in its column."""
    p_values = table.filter(regex="_p$").astype(float)
    return table.assign(**(p_values * p_values.count()).clip(upper=1))
