"""Means, confidence intervals and significance tests over the scores of several splits."""

import numpy as np
import pandas as pd
from scipy import stats

from fastmu2v.evaluation.metrics import METRICS

_SIGNIFICANCE_LEVELS = {"***": 0.001, "**": 0.01, "*": 0.05, "ns": 1.0}


def format_significance(p_value: float) -> str | None:
    """Return the Meta-User2Vec paper's symbol for `p_value`, or None for NaN."""
    return next((text for text, level in _SIGNIFICANCE_LEVELS.items() if p_value <= level), None)


def compute_margin(scores: pd.Series[float]) -> float:
    """Return half the width of the mean's 95% t-interval, or NaN for a single score."""
    return float(stats.t.ppf(0.975, len(scores) - 1) * scores.sem())


def compute_corrected_p_value(
    first: pd.Series[float], second: pd.Series[float], comparison_count: int
) -> float:
    """Return the two-sided Mann-Whitney p-value, Bonferroni-corrected for `comparison_count`."""
    return float(min(stats.mannwhitneyu(first, second).pvalue * comparison_count, 1))


def summarize_scores(scores: pd.DataFrame, reference_model: str) -> pd.DataFrame:
    """Aggregate the rows of all splits into one row per protocol, task and model.

    NDCG gets a 95% t-interval, and a two-sided Mann-Whitney test against `reference_model`.
    The Bonferroni factor is the number of other models in that protocol and task.
    """
    rows = []
    for (protocol, task), group in scores.groupby(["protocol", "task"], sort=False):
        reference_ndcg = group.loc[group["model"] == reference_model, "ndcg"]
        comparison_count = group["model"].nunique() - 1
        for model, runs in group.groupby("model", sort=False):
            ndcg, p_value = runs["ndcg"], np.nan
            if len(runs) > 1 and model != reference_model:
                p_value = compute_corrected_p_value(reference_ndcg, ndcg, comparison_count)
            margin = compute_margin(ndcg)
            rows.append(
                {
                    "task": task,
                    "protocol": protocol,
                    "k": runs["k"].iloc[0],
                    "model": model,
                    "splits": len(runs),
                    "users": round(runs["users"].mean()),
                    **{metric: runs[metric].mean() for metric in METRICS},
                    "ndcg_low": ndcg.mean() - margin,
                    "ndcg_high": ndcg.mean() + margin,
                    "p_value": p_value,
                    "significance": format_significance(p_value),
                }
            )
    return pd.DataFrame(rows).sort_values("protocol", kind="stable", ignore_index=True)
