"""Confidence intervals and tests, against SciPy and a reference implementation."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from fastmu2v.inspection.estimates import (
    COVERAGE_SAMPLE_SIZE,
    estimate_even_coverage,
    estimate_gap,
    estimate_mean,
)


def compute_coverage_reference(lists):
    """Every list must be padded with -1."""
    samples = combinations(lists, COVERAGE_SAMPLE_SIZE)
    return np.mean([len(np.unique(sample)) - 1 for sample in samples])


def test_intervals_and_p_values_match_scipy():
    values, is_member = np.random.default_rng(0).gamma(2, size=(90, 3)), np.arange(90) < 35
    welch_test = stats.ttest_ind(values[:35], values[35:], equal_var=False)
    for actual, expected in (
        (estimate_gap(values, is_member), welch_test),
        (estimate_mean(values), stats.ttest_1samp(values, 0)),
    ):
        np.testing.assert_allclose(actual[1:], [*expected.confidence_interval(), expected.pvalue])


def test_even_coverage_and_its_jackknife_interval_match_reference():
    rng = np.random.default_rng(0)
    lists = np.array([[*rng.choice(40, 3, replace=False), -1] for _ in range(22)])
    leave_one_out = [compute_coverage_reference(np.delete(lists, row, axis=0)) for row in range(22)]
    expected_margin = stats.t.ppf(0.975, 21) * np.std(leave_one_out) * 21**0.5
    estimate = estimate_even_coverage(lists)
    assert estimate.value == pytest.approx(compute_coverage_reference(lists))
    assert estimate.high - estimate.value == pytest.approx(expected_margin)
