"""`sweep` and `tune`, and the effect of tuned settings on `train` and `eval`."""

import json
from pathlib import Path

import pandas as pd
import pytest
from cli_helpers import read_output_table, run_command

import fastmu2v

FAST_OPTIONS = "--recipe paper --dim 16 --sample 0 --workers 1"


@pytest.fixture(autouse=True)
def workspace(small_dataset, working_directory):
    small_dataset.save(working_directory / "mu2v" / "data")


def test_sweep_writes_a_table_and_a_report():
    pytest.importorskip("plotly")
    grid = "--task warm --arch dbow,dm --ns-exp -1,0.5 --ns-exp 1 --inputs ids,both"
    summary = read_output_table(f"sweep {grid} {FAST_OPTIONS} --epochs 3 --report sweep.html")
    runs = pd.read_parquet("mu2v/sweep.parquet")
    assert len(runs) == len(summary) == 12 + 2
    assert set(runs["ns_exp"].dropna()) == {-1, 0.5, 1} and set(runs["dim"].dropna()) == {16}
    page = Path("sweep.html").read_text(encoding="utf-8")
    assert "--ns-exp under protocol catalogue" in page and "a mean over --inputs" in page
    assert "not a list of numbers" in run_command("sweep --window 5..50", exit_code=1).stderr


def test_tuned_settings_apply_to_train_and_restrict_eval_to_held_out_users():
    pytest.importorskip("optuna")

    def count_evaluated_users():
        output = json.loads(run_command("eval --task warm --recipe paper --json").stdout)
        return output["results"][0]["users"]

    def run_training(options=""):
        return run_command(f"train {options}").stderr, fastmu2v.load("mu2v/model").settings

    total_count = count_evaluated_users()
    fixed_options = "--arch dbow --window 1 --negative 5 --ns-exp 0.5 --lr 0.001"
    run_command(f"tune {fixed_options} {FAST_OPTIONS}")
    stderr, settings = run_training("--window 2")
    assert "--epochs 40" in stderr and "--window" not in stderr
    assert (settings.recipe, settings.epochs, settings.window) == ("paper", 40, 2)
    held_out_count = count_evaluated_users()
    assert 0 < held_out_count < 0.7 * total_count
    assert run_training("--no-tuned --recipe paper --dim 16")[1].lr == 0.025
    run_training()
    Path("mu2v/tuned.json").unlink()
    assert count_evaluated_users() == held_out_count  # the model still has the tuned settings
    run_training("--recipe paper --dim 16")
    assert count_evaluated_users() == total_count
