"""The commands from `prepare` to `recommend`, end to end."""

import os
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest
from cli_helpers import (
    PREPARE_COMMAND,
    parse_imported_modules,
    read_files,
    read_output_table,
    run_command,
    start_process,
)

import fastmu2v

VERIFICATION_CACHE = "verified.json"  # a read may rewrite it


@pytest.fixture
def model(input_files):
    """The model of a workspace that is prepared and trained in the working directory."""
    run_command(PREPARE_COMMAND)
    run_command("train --threads 1")
    return fastmu2v.load("mu2v/model")


def test_prepare_train_and_eval_work_in_an_empty_directory():
    assert "demo" in run_command("prepare").stderr
    run_command("train --arch dbow --ns-exp -1")
    assert fastmu2v.load("mu2v/model").settings.ns_exp == -1
    ndcg = read_output_table("eval").set_index(["protocol", "task", "model"])["ndcg"].sort_index()
    assert ndcg["catalogue", "warm", "fastmu2v"] > ndcg["catalogue", "warm", "popularity"]


def test_demo_prints_each_case_and_suggests_a_valid_command():
    result = run_command("demo -w 'my space'")
    for expected in ("A known user", "history", "A new user", "labels", "New items", "cold-both"):
        assert expected in result.stdout
    suggestion = result.stderr.partition("Try:")[2].splitlines()[0].replace("fastmu2v", "", 1)
    assert len(read_output_table(suggestion)) == 10


def test_workspace_option_overrides_environment_variable(model):
    Path("mu2v").rename("moved")
    assert "no model in mu2v" in run_command("recommend --user 0", exit_code=1).stderr
    run_command("recommend --user 0", FASTMU2V_WORKSPACE="moved")
    run_command("recommend --user 0 -w moved", FASTMU2V_WORKSPACE="elsewhere")


def test_train_applies_options_and_prints_each_loss(model):
    stderr = run_command("train --epochs 3 --dim 8 --recipe paper --no-shared-negatives").stderr
    retrained = fastmu2v.load("mu2v/model")
    assert (retrained.settings.dim, retrained.settings.shared_negatives) == (8, False)
    losses = [float(line.split()[-1]) for line in stderr.splitlines() if "loss" in line]
    assert losses == pytest.approx(retrained.losses, abs=1e-3)
    assert len(losses) == 3


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--user 150 --user 0 -k 3", {"users": ["150", "0"], "k": 3}),
        ("--user 0 -k 40 --keep-seen", {"users": "0", "k": 40, "keep_seen": True}),
        ("--user 0 --where genre=B", {"users": "0", "where": {"genre": "b"}}),
        ("--user 150 --only ids.txt", {"users": "150", "only": ["1", "2"]}),
        ("--user 0 -k 40 --exclude ids.txt", {"users": "0", "k": 40, "exclude": ["1", "2"]}),
        ("--users ids.txt", {"users": ["1", "2"]}),
        ("--label segment=b", {"labels": {"segment": "b"}}),
        ("--history 1 --history 2", {"history": ["1", "2"]}),
    ],
)
def test_recommend_matches_python_api(model, options, arguments):
    Path("ids.txt").write_text("1\n2\n")
    actual, expected = read_output_table(f"recommend {options}"), model.recommend(**arguments)
    assert actual["item_id"].tolist() == expected["item_id"].tolist() != []
    assert actual["source"].tolist() == expected["source"].tolist()
    assert actual["score"].tolist() == pytest.approx(expected["score"].tolist(), abs=1e-5)


def test_recommend_keeps_batch_order_and_counts_unknown_ids(model):
    Path("batch.csv").write_text("user_id,segment\n150,\nunknown,\ncold,a\n")
    recommendations = read_output_table("recommend --users batch.csv -k 1")
    assert recommendations["user_id"].tolist() == ["150", "unknown", "cold"]
    assert recommendations["source"].tolist() == ["history", "popular", "labels"]
    [note] = run_command("recommend --user 0 --user unknown").stderr.splitlines()
    assert note.startswith("Note: ") and "1" in note


@pytest.mark.parametrize("output_name", ["lists.csv", "lists.parquet", "lists.jsonl"])
def test_score_reads_the_output_of_recommend(small_tables, output_name):
    user_ids = {0: "-345", 1: "@ann", 2: "=1+1", 3: "007"}
    small_tables["events"].replace({"user_id": user_ids}).to_csv("events.csv", index=False)
    run_command("prepare events.csv")
    run_command("train --threads 1")
    assert run_command(f"recommend --all-users -k 2 --out {output_name}").stdout == ""
    run_command("recommend --all-users -k 2 --out exact.parquet")
    run_command(f"score {output_name} --out scores.parquet")
    expected, scores = pd.read_parquet("exact.parquet"), pd.read_parquet("scores.parquet")
    assert len(expected) == 400 and set(user_ids.values()) <= set(expected["user_id"])
    assert scores["user_id"].tolist() == expected["user_id"].tolist()
    assert scores["score"].tolist() == pytest.approx(expected["score"].tolist(), abs=1e-4)


def test_infer_matches_python_api(model):
    Path("new.csv").write_text("item_id,genre\nn,b\n")
    run_command("infer --items new.csv --out vectors.jsonl")
    [vector] = pd.read_json("vectors.jsonl", lines=True)["vector"]
    assert vector == pytest.approx(list(model.infer(items="new.csv")["vector"][0]), abs=1e-6)
    assert len(read_output_table("infer --label segment=a --history 3")) == 1


def test_similar_lists_neighbours_from_the_same_cluster(model):
    assert (read_output_table("similar --item 0 -k 4").iloc[:, 1].astype(int) < 20).all()
    assert (read_output_table("similar --user 150 -k 4").iloc[:, 1].astype(int) >= 100).all()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("prepare missing.csv", "missing.csv"),
        ("prepare items.csv", "--user-col"),
        ("prepare header.csv", "header.csv"),
        ("prepare disliked.csv --positive '>=4'", "like"),
        ("prepare", "demo"),
        ("demo", "demo"),
        ("train --dim 0", "--dim"),
        ("train --lr 1e30 --recipe paper --sample 0", "--lr"),
        ("train -w elsewhere", "fastmu2v prepare"),
        ("recommend", "--user"),
        ("recommend --user nobody", "nobody"),
        ("recommend --user 0 --all-users", "--all-users"),
        ("recommend --user 0 -k 0", "-k"),
        ("recommend --label segment", "field=value"),
        ("recommend --users missing.csv --out lists.csv", "missing.csv"),
        ("recommend --user 0 --out lists.pdf", ".parquet"),
        ("recommend --user 0 --out no/lists.csv", "does not exist"),
        ("recommend --user 0 --out events.csv", "overwrite an input"),
        ("recommend --user 0 --out mu2v/../users.csv", "overwrite an input"),
        ("score disliked.csv --out disliked.csv", "overwrite an input"),
        ("score missing.csv", "missing.csv"),
        ("similar --item nothing", "nothing"),
        ("infer", "--items"),
    ],
)
def test_invalid_command_prints_one_error_and_changes_no_file(model, command, expected):
    Path("header.csv").write_text("user_id,item_id\n")
    Path("disliked.csv").write_text("user_id,item_id,rating\n0,1,1\n1,2,2\n")
    initial_files = read_files(ignored_name=VERIFICATION_CACHE)
    result = run_command(command, exit_code=1)
    message = result.stderr.splitlines()[-1]
    assert message.startswith("Error: ") and expected in message
    assert result.stdout == "" and read_files(ignored_name=VERIFICATION_CACHE) == initial_files


def test_recommend_notes_a_model_that_predates_the_dataset(model):
    run_command(PREPARE_COMMAND)
    assert "predates" not in run_command("recommend --user 0").stderr
    run_command("prepare events.csv")
    assert "predates" in run_command("recommend --user 0").stderr
    shutil.rmtree("mu2v/data")
    assert run_command("recommend --user 0").stderr == ""


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("recommend --users", "user_id,segment\n李雷,a\n3,b\n"),
        ("recommend --user 0 --only", "item_id,note\n31,好\n32,坏\n"),
        ("recommend --user 0 --exclude", "item_id,note\n1,好\n2,坏\n"),
        ("infer --items", "item_id,genre\n新书,a\n"),
        ("score", "user_id,item_id,note\n0,1,好\n"),
        ("eval --threads 1 --epochs 1 --test", "user_id,item_id,note\n0,39,好\n150,1,坏\n"),
    ],
)
def test_commands_apply_file_options_to_input_tables(model, command, text):
    Path("standard.csv").write_text(text, encoding="utf-8")
    custom_text = "user_id#item_id#导出\n" + text.replace(",", "#")
    Path("custom.csv").write_text(custom_text, encoding="gb18030")
    result = run_command(f"{command} custom.csv --sep '#' --skip 1 --encoding gb18030")
    assert result.stdout == run_command(f"{command} standard.csv").stdout


def test_update_applies_file_options_to_removed_ids(model):
    Path("removed.csv").write_text("user_id#理由\n3#请求\n", encoding="gb18030")
    result = run_command("update --remove-users removed.csv --sep '#' --encoding gb18030")
    assert "users 199 (-1)" in result.stderr


def test_help_imports_no_heavy_library():
    stdout, import_log = start_process("--help", "-X", "importtime").communicate()
    modules = parse_imported_modules(import_log)
    assert "recommend" in stdout and "typer" in modules
    assert not modules & {"duckdb", "fastapi", "numba", "numpy", "pandas", "pyarrow", "rich"}


def test_recommend_for_one_user_imports_no_table_library_and_does_not_compile(model):
    run_command("recommend --user 0")
    stdout, import_log = start_process("recommend --user 0", "-X", "importtime").communicate()
    modules = parse_imported_modules(import_log)
    assert len(stdout.splitlines()) == 11 and "numba" in modules
    assert not modules & {"pandas", "duckdb", "pyarrow.compute", "scipy.linalg", "scipy.sparse"}


def test_compilation_notice_is_printed_only_on_a_cache_miss(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "kernels")
    counts = [start_process("prepare").communicate()[1].count("Compiling") for _ in range(2)]
    assert counts == [1, 0]


def test_interrupted_training_resumes_to_the_same_model(model, monkeypatch):
    def interrupt_training(stage, fraction):
        if stage.startswith("Epoch 3/"):
            raise KeyboardInterrupt

    monkeypatch.setattr("fastmu2v.training.epochs.CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fastmu2v.train(
            model.data, progress=interrupt_training, checkpoint="mu2v/checkpoint", threads=1
        )
    stderr = run_command("train --threads 1").stderr
    assert "Resuming after epoch 3" in stderr and "Epoch 3/" not in stderr
    assert fastmu2v.load("mu2v/model").losses == model.losses
    assert not list(Path("mu2v/checkpoint").glob("generation-*"))


def test_closed_pipe_prints_no_error(model):
    with start_process("recommend --all-users -k 40 --keep-seen") as process:
        assert process.stdout.readline().startswith("user_id")
        process.stdout.close()
        assert [line for line in process.stderr if "Compiling" not in line] == []


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
def test_sigint_stops_training_and_keeps_the_model(model):
    initial_files = read_files("mu2v/model", VERIFICATION_CACHE)
    with start_process("train --epochs 1000000") as process:
        assert any("loss" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert read_files("mu2v/model", VERIFICATION_CACHE) == initial_files
