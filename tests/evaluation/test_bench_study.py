"""The study in bench/: how it selects settings, and how it reaches a verdict."""

import numpy as np
import pandas as pd
import pytest

from bench import study_runs
from bench.study_runs import MU2V, Experiment, select_rows
from bench.study_verdicts import Claim, Hypothesis
from fastmu2v.evaluation.trials import TrialResult

LOW = pd.Series(np.arange(10) / 100)
HIGH, NEAR = LOW + 1, LOW + 0.005


@pytest.mark.parametrize(
    ("hypotheses", "verdict"),
    [
        ([(HIGH, ">", LOW)], "holds"),
        ([(LOW, ">", HIGH)], "fails"),
        ([(NEAR, ">", LOW)], "unclear"),
        ([(NEAR, "=", LOW)], "holds"),
        ([(LOW, "=", HIGH)], "fails"),
        ([(LOW, "<=", HIGH), (NEAR, "<=", LOW)], "holds"),
        ([(HIGH, "<=", LOW)], "fails"),
        ([(HIGH, ">", LOW), (NEAR, ">", LOW)], "unclear"),
        ([(NEAR, ">", LOW), (LOW, ">", HIGH)], "fails"),
        ([(HIGH, ">", LOW, 300)], "unclear"),  # 0.00018 for each of 300 comparisons
        ([], "untestable"),
    ],
)
def test_claim_gets_worst_verdict_of_its_hypotheses(hypotheses, verdict):
    claim = Claim("5", "", [Hypothesis("", *arguments) for arguments in hypotheses])
    assert claim.compute_verdict()[0] == verdict


@pytest.mark.parametrize("test_period", [None, ("1970-01-25", "1d")])
def test_experiment_does_not_select_settings_on_reported_splits(
    rated_data, tmp_path, monkeypatch, test_period
):
    def run_fake_trials(data, trials, **_):
        """Low exponents win on the development splits, and high ones on the others."""
        for trial in trials:
            is_reported = trial.horizon_offset < 2 if test_period else trial.seed < 2
            ndcg = trial.settings.ns_exp * (1 if is_reported else -1)
            yield TrialResult([{"protocol": "shown", "split": trial.seed, "ndcg": ndcg}])

    monkeypatch.setattr(study_runs, "run_cached_trials", run_fake_trials)
    scores = Experiment("test", rated_data, tmp_path, test_period, split_count=2).compute_scores()
    selected = select_rows(scores, model=MU2V, is_selected=True)
    assert len(selected) == 2 * (1 if test_period else 9) and set(selected["split"]) == {0, 1}
    assert set(selected["ns_exp"]) == set(selected["ndcg"]) == {-1}
