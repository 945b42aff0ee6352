import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fastmu2v
from fastmu2v.errors import InputError, SettingError
from fastmu2v.evaluation import trials
from fastmu2v.evaluation.custom_split import read_test_events, split_with_test_table
from fastmu2v.evaluation.splits import RANDOM_TASKS
from fastmu2v_cli.app import app

FAST_SETTINGS = {"dim": 16, "threads": 1}


def get_note_text(result):
    return " ".join(result.attrs["notes"])


def test_evaluate_defaults_to_five_tasks_and_both_protocols(rated_data):
    fractions = []
    result = fastmu2v.evaluate(
        rated_data, progress=lambda _, fraction: fractions.append(fraction), **FAST_SETTINGS
    )
    ndcg = result.pivot(index=["protocol", "task"], columns="model", values="ndcg")
    tasks = [*RANDOM_TASKS, "next-date"]
    assert set(ndcg.index) == {
        (protocol, task) for protocol in ("catalogue", "shown") for task in tasks
    }
    assert (ndcg["fastmu2v"] > ndcg["random"]).all()
    assert ndcg["decayed"].dropna().index.unique("task").tolist() == ["next-date"]
    assert (fractions[0], fractions[-1]) == (0, 1)
    assert fractions == sorted(fractions)


def test_evaluate_notes_what_is_left_out_or_sampled(small_dataset):
    result = fastmu2v.evaluate(
        small_dataset, baselines="lightfm,nmf", max_users=30, **FAST_SETTINGS
    )
    assert set(result["protocol"]) == {"catalogue"}
    assert set(result["users"]) == {30}
    assert result.query("model == 'nmf'")["task"].tolist() == ["warm"]
    assert result.query("model == 'lightfm'")["task"].tolist() == list(RANDOM_TASKS)
    for expected in ("needs non-likes", "next-date is left out", "seeded sample", "nmf runs only"):
        assert expected in get_note_text(result)


def test_evaluate_beats_random_significantly_over_many_splits(small_dataset):
    row = (
        fastmu2v.evaluate(small_dataset, "warm", splits=8, **FAST_SETTINGS)
        .set_index("model")
        .loc["random"]
    )
    assert (row["splits"], row["significance"]) == (8, "***")
    assert row["ndcg_low"] < row["ndcg"] < row["ndcg_high"]


def test_few_clicks_improve_cold_user_without_labels(rated_data):
    ndcg = fastmu2v.evaluate(rated_data, "few-clicks", **FAST_SETTINGS).set_index(
        ["model", "task"]
    )["ndcg"]
    assert ndcg["fastmu2v", "clicks-10"] > 1.3 * ndcg["fastmu2v", "clicks-0"]


def test_evaluate_gives_same_result_on_executor(small_dataset):
    options = {"task": "cold-user", "splits": 2, "per_split": True, **FAST_SETTINGS}
    expected = fastmu2v.evaluate(small_dataset, **options)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pd.testing.assert_frame_equal(
            fastmu2v.evaluate(small_dataset, executor=pool, **options), expected
        )
    assert set(expected["split"]) == {0, 1}


def test_evaluate_assigns_test_events_to_tasks_by_cold_ids(small_tables):
    data = fastmu2v.prepare(**small_tables)
    repeat = str(small_tables["events"]["item_id"][0])
    rows = [(str(user), "39") for user in range(8)]
    rows += [("ann", "1"), ("bob", "2"), ("3", "fresh"), ("0", repeat)]
    test = pd.DataFrame(rows, columns=["user_id", "item_id"])
    result = fastmu2v.evaluate(data, test=test, **FAST_SETTINGS)
    users = dict(zip(result["task"], result["users"], strict=True))
    assert users == {"warm": 8, "cold-item": 1, "cold-user": 2}
    assert "Users in the test: 8 known, 2 new." in get_note_text(result)
    assert "known, 1 new." in get_note_text(result)
    assert "in training too: 1." in get_note_text(result)
    split = split_with_test_table(data, read_test_events(test, data), 0)
    cold = split.cases[2]
    assert split.train.users.ids.take(cold.users.rows).to_pylist() == ["ann", "bob"]
    assert split.train.items.ids.take(cold.test.likes.values).to_pylist() == ["1", "2"]


@pytest.mark.parametrize(
    ("values", "positive"), [([3, 1, 5], ">=3"), (["LIKE", "VIEW", "FOLLOW"], "LIKE,FOLLOW")]
)
def test_read_test_events_applies_rules_of_reference(values, positive):
    events = pd.DataFrame({"visitor": list("aab"), "product": list("xyz"), "mark": values})
    data = fastmu2v.prepare(
        events, user_col="visitor", item_col="product", value_col="mark", positive=positive
    )
    assert read_test_events(events[:2], data).liked.tolist() == [True, False]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"task": "tepid"}, SettingError, "task must be one of .*; got 'tepid'"),
        ({"baselines": "lightfm,svd"}, SettingError, "baselines must be one of .*; got 'svd'"),
        ({"splits": 0}, SettingError, "splits must be"),
        ({"max_users": 0}, SettingError, "max_users must be"),
        ({"task": "warm", "cut": "2024-01-01"}, SettingError, "apply only to next-date"),
        ({"task": "warm", "test": "t.csv"}, SettingError, "test defines the split"),
        ({"task": "warm,next-date"}, InputError, "time_col"),
        ({"task": "few-clicks"}, InputError, "more than 10 likes"),
    ],
)
def test_evaluate_rejects_invalid_options_before_training(
    small_dataset, monkeypatch, options, error, message
):
    monkeypatch.setattr(trials, "train", None)
    with pytest.raises(error, match=message):
        fastmu2v.evaluate(small_dataset, **options)


def test_evaluate_skips_split_without_training_likes(rated_data):
    late = replace(rated_data, liked=rated_data.times >= np.quantile(rated_data.times, 0.9))
    result = fastmu2v.evaluate(late, **FAST_SETTINGS)
    assert set(result["task"]) == set(RANDOM_TASKS)
    assert "next-date is left out" in get_note_text(result)


def test_eval_command_uses_settings_of_workspace_model(small_dataset, tmp_path):
    def run_cli(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--threads", "1", "-w", str(tmp_path)])
        assert result.exit_code == 0, result.output
        return result

    small_dataset.save(tmp_path / "data")
    run_cli("train", "--dim", "16", "--ns-exp", "-1")
    printed = json.loads(run_cli("eval", "--task", "warm", "--json", "--recipe", "paper").stdout)
    expected = fastmu2v.Settings.of(recipe="paper", ns_exp=-1, **FAST_SETTINGS)
    assert fastmu2v.Settings(**printed["settings"]) == expected
    expected_result = fastmu2v.evaluate(
        small_dataset, "warm", recipe="paper", ns_exp=-1, **FAST_SETTINGS
    )
    assert [row["ndcg"] for row in printed["results"]] == pytest.approx(
        expected_result["ndcg"].tolist()
    )
    piped = run_cli("eval", "--task", "warm")
    assert piped.stdout.splitlines()[1].startswith("warm,catalogue,10,fastmu2v,1,")
    assert "needs non-likes" in piped.stderr


def test_notes_name_parameters_in_python_and_flags_in_the_cli(small_dataset):
    notes = fastmu2v.evaluate(small_dataset, max_users=30, epochs=1, **FAST_SETTINGS).attrs["notes"]
    text, cli_text = " ".join(notes), " ".join(note.cli_text for note in notes)
    assert "time_col" in text and "max_users" in text and "--" not in text
    assert "--time-col" in cli_text and "--max-users" in cli_text


def test_reranking_adds_catalogue_rows_for_the_varied_model(rated_data):
    result = fastmu2v.evaluate(rated_data, "warm", diversity=0.5, epochs=1, **FAST_SETTINGS)
    assert result.query("model == 'varied'")["protocol"].tolist() == ["catalogue"]
