from concurrent.futures import Future
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from fastmu2v import Settings, Tuning, tune
from fastmu2v.data.ragged import Ragged
from fastmu2v.data.vocabulary import Vocabulary
from fastmu2v.errors import InputError, SettingError, StorageError
from fastmu2v.evaluation import search
from fastmu2v.evaluation.trials import TASKS, Trial, TrialResult
from fastmu2v.evaluation.user_partition import mask_held_out_users

pytest.importorskip("optuna")

FAST_SETTINGS = dict(recipe="paper", dim=16, epochs=2, workers=1)
FIXED_EXCEPT_LR = dict(arch="dbow", window=5, negative=5, ns_exp=0.5, sample=0, **FAST_SETTINGS)


def mock_trial_score(monkeypatch, compute_ndcg):
    """Replace training by a formula over the trial."""

    def run_trial(trial, data, progress):
        progress("", 0)
        return TrialResult([{"protocol": "catalogue", "ndcg": compute_ndcg(trial)}])

    monkeypatch.setattr(Trial, "run", run_trial)


def scramble_events(data, users):
    """Return `data` with other items, likes and times in the events of `users`."""
    rng, is_scrambled = np.random.default_rng(1), users[data.events.row_indices]
    items = np.where(is_scrambled, rng.permutation(data.events.values), data.events.values)
    return replace(
        data,
        events=Ragged(data.events.offsets, items),
        liked=data.liked ^ is_scrambled,
        times=data.times + is_scrambled * 10**9,
    )


@pytest.mark.parametrize("task", TASKS)
def test_tune_ignores_events_of_held_out_users(rated_data, task):
    def run_tune(data):
        return replace(tune(data, task, candidates=2, **FAST_SETTINGS), fingerprint="")

    is_held_out = mask_held_out_users(rated_data)
    assert run_tune(scramble_events(rated_data, is_held_out)) == run_tune(rated_data)
    other = scramble_events(rated_data, ~is_held_out & (np.arange(120) < 10))
    assert run_tune(other).candidates != run_tune(rated_data).candidates


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("seed", [0, 1, 1_000])
def test_tuned_trial_tests_only_held_out_users_and_trains_on_all(rated_data, task, seed):
    # A like's weight identifies its user's partition, even in a case whose user rows are -1.
    data = replace(
        rated_data,
        weights=np.where(mask_held_out_users(rated_data), 1, 1e6).astype("f4")[
            rated_data.events.row_indices
        ],
    )
    trial = Trial(task=task, settings=Settings(), seed=seed, horizon_offset=seed % 3)
    untuned, tuned = trial.make_split(data), replace(trial, tuned=True).make_split(data)
    assert np.array_equal(untuned.train.events.values, tuned.train.events.values)
    for full_case, tuned_case in zip(untuned.cases, tuned.cases, strict=True):
        assert 0 < tuned_case.test.pair_weights.max() < 1e6 <= full_case.test.pair_weights.max()


def test_user_partition_depends_only_on_id(rated_data):
    is_held_out = mask_held_out_users(rated_data)
    assert 45 < is_held_out.sum() < 75
    bits = "".join(str(int(value)) for value in is_held_out[:16])
    assert bits == "0001011001001110"  # in every release
    reordered = replace(
        rated_data.users, ids=Vocabulary.from_strings(["new", *map(str, range(119, 0, -1))])
    )
    assert np.array_equal(
        mask_held_out_users(replace(rated_data, users=reordered))[1:], is_held_out[:0:-1]
    )


def test_tune_improves_bad_initial_settings_and_evaluates_on_held_out_users(
    small_dataset, tmp_path
):
    tune(small_dataset, **FIXED_EXCEPT_LR | {"epochs": None, "window": 1, "lr": 0.001}).save(
        tmp_path / "tuned.json"
    )
    tuning = Tuning.load(tmp_path / "tuned.json")
    assert sorted(row["epochs"] for row in tuning.candidates) == [5, 10, 20, 40]
    assert tuning.settings.epochs == 40 and tuning.after > 2 * tuning.before
    assert tuning.train(small_dataset, dim=32).settings == replace(
        tuning.settings, dim=32, threads=Settings().threads
    )
    assert tuning.merge_options(recipe="default") == {"recipe": "default"}
    result = tuning.evaluate(small_dataset, "warm")
    assert "never sees" in result.attrs["notes"][0]
    assert result["users"].max() <= mask_held_out_users(small_dataset).sum()


def test_tune_keeps_initial_settings_when_revalidation_fails(small_dataset, monkeypatch):
    mock_trial_score(
        monkeypatch,
        lambda trial: trial.settings.lr if trial.seed == 1_000 else 1 - trial.settings.lr,
    )
    tuning = tune(small_dataset, **FIXED_EXCEPT_LR)
    assert max(row["ndcg"] for row in tuning.candidates) == 0.1
    assert tuning.settings.lr == 0.025 and tuning.after == tuning.before == 0.975


def test_budget_covers_search_and_revalidation(small_dataset, monkeypatch):
    now, run_numbers = SimpleNamespace(time=0), count(1)

    def advance_clock(trial):
        now.time = 10 * next(run_numbers)
        return 1 if trial.settings.window != 5 else 0

    mock_trial_score(monkeypatch, advance_clock)
    monkeypatch.setattr("fastmu2v.evaluation.search.time", SimpleNamespace(time=lambda: now.time))
    monkeypatch.setattr("fastmu2v.evaluation.tune.time", search.time)
    tuning = tune(small_dataset, budget=300, workers=1)
    assert 250 <= now.time <= 300 and now.time == 10 * (len(tuning.candidates) + 6)
    assert tuning.after == 1


def test_tune_aborts_run_that_exceeds_budget(small_dataset):
    with pytest.raises(SettingError, match="budget ran out"):
        tune(small_dataset, budget=1, **FAST_SETTINGS | {"epochs": 1_000_000})
    stalled_executor = SimpleNamespace(submit=lambda *task: Future())
    with pytest.raises(SettingError, match="budget ran out"):
        tune(small_dataset, budget=1, executor=stalled_executor)


def test_tune_and_load_report_invalid_input(small_dataset, tmp_path):
    with pytest.raises(InputError, match="needs non-likes"):
        tune(small_dataset, protocol="shown", **FAST_SETTINGS)
    with pytest.raises(SettingError, match="nothing to search"):
        tune(small_dataset, lr=0.1, **FIXED_EXCEPT_LR)
    (tmp_path / "tuned.json").write_text("{}")
    with pytest.raises(StorageError, match="tune again"):
        Tuning.load(tmp_path / "tuned.json")
