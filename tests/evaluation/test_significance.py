import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fastmu2v.evaluation.metrics import METRICS
from fastmu2v.evaluation.significance import format_significance, summarize_scores


def make_scores(**models):
    fixed = {"task": "warm", "protocol": "catalogue", "k": 10, "users": 5}
    return pd.DataFrame(
        {**fixed, "model": model, **dict.fromkeys(METRICS, value)}
        for model, values in models.items()
        for value in values
    )


def test_summary_intervals_and_p_values_match_scipy():
    reference, far, near, same = np.random.default_rng(0).normal([3, -9, 1.5, 3], size=(10, 4)).T
    table = summarize_scores(
        make_scores(reference=reference, far=far, near=near, same=same), "reference"
    ).set_index("model")
    for name, values in {"far": far, "near": near, "same": same}.items():
        row = table.loc[name]
        interval = stats.ttest_1samp(values, 0).confidence_interval(0.95)
        assert [row.ndcg_low, row.ndcg_high, row.ndcg] == pytest.approx([*interval, values.mean()])
        p_value = stats.mannwhitneyu(reference, values, alternative="two-sided").pvalue
        assert row.p_value == pytest.approx(min(3 * p_value, 1))
    assert table["significance"][["far", "same"]].tolist() == ["***", "ns"]
    assert pd.isna(table["significance"]["reference"])


def test_summary_of_one_split_has_no_interval_or_p_value():
    table = summarize_scores(make_scores(reference=[0.9], other=[0.1]), "reference")
    assert table[["ndcg_low", "ndcg_high", "p_value", "significance"]].isna().all(axis=None)


def test_format_significance_follows_paper_notation():
    p_values = [1, 0.051, 0.05, 0.011, 0.01, 0.0011, 0.001, 1e-9]
    expected = ["ns", "ns", "*", "*", "**", "**", "***", "***"]
    assert list(map(format_significance, p_values)) == expected
