import multiprocessing
from concurrent.futures import Executor, Future
from dataclasses import replace

import pandas as pd
import pytest

from fastmu2v import evaluate, sweep
from fastmu2v.errors import InputError, SettingError
from fastmu2v.evaluation.sweep import summarize_sweep

FAST_SETTINGS = dict(recipe="paper", dim=16, epochs=2, sample=0)
GRID = dict(task="warm", arch=["dbow", "dm"], ns_exp=[-1, 1], workers=1, **FAST_SETTINGS)


class CountingExecutor(Executor):
    """Runs each task synchronously."""

    def __init__(self):
        self.run_count = 0

    def submit(self, function, *arguments):
        self.run_count += 1
        future = Future()
        future.set_result(function(*arguments))
        return future


def test_sweep_rows_equal_evaluate_rows(rated_data):
    table = sweep(rated_data, splits=2, seed=5, **GRID | {"task": "cold-user,next-date"})
    options = dict(
        splits=2, seed=5, per_split=True, threads=1, arch="dm", ns_exp=-1, **FAST_SETTINGS
    )
    expected = evaluate(rated_data, "cold-user,next-date", **options)
    rows = table[(table["model"] != "fastmu2v") | (table["arch"] == "dm") & (table["ns_exp"] == -1)]
    keys = ["task", "protocol", "model", "split"]
    assert rows.set_index(keys)["ndcg"].to_dict() == expected.set_index(keys)["ndcg"].to_dict()
    assert len(rows) == len(expected)  # a baseline runs once, however large the grid
    assert (table["model"] == "fastmu2v").sum() == 2 * 2 * 2 * 4
    assert table.attrs["axes"] == ["arch", "ns_exp"]


def test_sweep_applies_defaults_of_each_recipe(small_dataset):
    table = sweep(small_dataset, "warm", recipe=["paper", "default"], dim=16, epochs=1, workers=1)
    for row in table[table["model"] == "fastmu2v"].itertuples():
        assert (row.negative == 5) == (row.recipe == "paper")


def test_sweep_uses_default_grid_without_a_list(small_dataset):
    table = sweep(small_dataset, "warm", arch="dm", workers=1, **FAST_SETTINGS).query(
        "model == 'fastmu2v'"
    )
    assert set(table["arch"]) == {"dm"} and list(table["ns_exp"]) == [-1, -0.5, 0, 0.5, 1]


def test_interrupted_sweep_repeats_only_unfinished_runs(small_dataset, tmp_path):
    def raise_interrupt(stage, fraction):
        if stage.startswith("3 of"):
            raise KeyboardInterrupt

    expected, executor = sweep(small_dataset, **GRID), CountingExecutor()
    with pytest.raises(KeyboardInterrupt):
        sweep(small_dataset, checkpoint=tmp_path, progress=raise_interrupt, **GRID)
    next(tmp_path.iterdir()).write_text('{"rows": [')  # a truncated file
    resumed = sweep(small_dataset, checkpoint=tmp_path, executor=executor, **GRID)
    pd.testing.assert_frame_equal(resumed, expected)
    assert executor.run_count == 7 - 2  # four settings and three baselines


def test_checkpoint_is_reused_only_for_same_data_and_settings(small_dataset, tmp_path):
    sweep(small_dataset, checkpoint=tmp_path, **GRID)
    liked = small_dataset.liked.copy()
    liked[0] = False
    for data, changes, expected_count in [
        (small_dataset, {}, 0),
        (small_dataset, {"ns_exp": [-1, 0, 1]}, 2),
        (small_dataset, {"epochs": 3}, 4),
        (small_dataset, {"seed": 1}, 7),
        (replace(small_dataset, liked=liked), {}, 7),
    ]:
        executor = CountingExecutor()
        sweep(data, checkpoint=tmp_path, executor=executor, **GRID | changes)
        assert executor.run_count == expected_count


def test_sweep_gives_same_table_on_processes(small_dataset):
    pd.testing.assert_frame_equal(
        sweep(small_dataset, **GRID | {"workers": 2}), sweep(small_dataset, **GRID)
    )


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_interrupted_sweep_cancels_pending_tasks(small_dataset):
    def raise_interrupt(stage, fraction):
        if fraction:
            raise KeyboardInterrupt

    class StalledExecutor(CountingExecutor):
        def submit(self, *task):
            futures.append(Future() if futures else super().submit(*task))
            return futures[-1]

    futures = []
    for options in ({"executor": StalledExecutor()}, {"workers": 2}):
        with pytest.raises(KeyboardInterrupt):
            sweep(small_dataset, splits=20, progress=raise_interrupt, **GRID | options)
    assert [future.cancelled() for future in futures] == [False] + [True] * 139
    assert not multiprocessing.active_children()


def test_sweep_notes_invalid_and_diverged_runs_and_continues(small_dataset):
    grid = dict(arch=["dbow", "skipgram"], window=[0, 2], lr=[0.025, 1e30])
    table = sweep(small_dataset, "warm", workers=1, **grid, **FAST_SETTINGS)
    model_rows = table[table["model"] == "fastmu2v"]
    assert len(model_rows) == 3 and set(model_rows["lr"]) == {0.025}
    matches = [("window 0" in note, "diverged" in note) for note in table.attrs["notes"]]
    assert matches == [(1, 0), (0, 1)]
    with pytest.raises(InputError, match="diverged"):
        sweep(small_dataset, "warm", workers=1, lr=[1e30], **FAST_SETTINGS)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"window": [5, -1]}, "window must be .*; got -1"),
        ({"arch": []}, "arch lists no value"),
        ({"windows": [5]}, "windows is not a setting"),
        ({"dim": range(1, 1_000), "window": range(1_000)}, "Narrow it"),
        ({"workers": 0}, "workers must be"),
    ],
)
def test_sweep_rejects_invalid_grid_before_any_run(small_dataset, grid, message):
    executor = CountingExecutor()
    with pytest.raises(SettingError, match=message):
        sweep(small_dataset, "warm", executor=executor, **grid)
    assert executor.run_count == 0


def test_summarize_sweep_sorts_means_over_splits(small_dataset, tmp_path):
    sweep(small_dataset, splits=2, **GRID).to_parquet(tmp_path / "sweep.parquet")
    table = pd.read_parquet(tmp_path / "sweep.parquet")
    summary = summarize_sweep(table)
    assert len(summary) == 6 and summary["ndcg"].is_monotonic_decreasing
    row = summary.query("arch == 'dm' and ns_exp == 1").iloc[0]
    scores = table.query("arch == 'dm' and ns_exp == 1")["ndcg"]
    assert row["ndcg"] == pytest.approx(scores.mean())
    assert row["ndcg_high"] - row["ndcg"] == pytest.approx(12.7062 * scores.sem(), rel=1e-4)
