"""`update`, `export` and `index` in a workspace."""

from pathlib import Path

import pandas as pd
import pytest
from cli_helpers import PREPARE_COMMAND, read_files, read_output_table, run_command

import fastmu2v
from fastmu2v.errors import StorageError
from fastmu2v.model.model import Model
from fastmu2v.storage.directory import write_directory
from fastmu2v.storage.schema import Payload
from fastmu2v.storage.workspace import WorkspacePaths
from fastmu2v.training.publish import publish_model

TRAIN_COMMAND = "train --threads 1 --epochs 3"
UPDATE_COMMAND = "update new_events.csv --users new_users.csv --items new_items.csv"


@pytest.fixture(autouse=True)
def workspace(input_files):
    """A trained workspace, and the tables of `UPDATE_COMMAND`."""
    Path("new_events.csv").write_text("user_id,item_id\nannabel,21\nannabel,scandal\n0,scandal\n")
    Path("new_users.csv").write_text("user_id,segment\nannabel,secretive\n")
    Path("new_items.csv").write_text("item_id,genre\nscandal,libel\n")
    run_command(PREPARE_COMMAND)
    run_command(TRAIN_COMMAND)


def test_update_is_idempotent():
    summary = "users 201 (+1), items 41 (+1), labels 6 (+2), events 2,003 (+3)"
    assert summary in run_command(UPDATE_COMMAND).stderr
    updated_files = read_files("mu2v")
    assert "already up to date" in run_command(UPDATE_COMMAND).stderr
    assert read_files("mu2v") == updated_files
    assert run_command("recommend --user annabel").stderr == ""


def test_update_matches_python_api():
    tables = {name: f"new_{name}.csv" for name in ("events", "users", "items")}
    expected = fastmu2v.update(fastmu2v.load("mu2v/model"), **tables).recommend(["0", "annabel"])
    run_command(UPDATE_COMMAND)
    run_command("recommend --user 0 --user annabel --out lists.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("lists.parquet"), expected)


def test_additions_survive_train_and_prepare_without_replace():
    run_command(UPDATE_COMMAND)
    assert "--replace" in run_command(PREPARE_COMMAND, exit_code=1).stderr
    run_command(TRAIN_COMMAND)
    assert "history" in run_command("recommend --user annabel").stdout
    run_command(f"{PREPARE_COMMAND} --replace")
    assert len(fastmu2v.load_dataset("mu2v/data").users) == 200


def test_removal_deletes_ids_and_labels_from_every_file():
    def find_stored_strings():
        contents = read_files("mu2v").values()
        return {string for string in strings if any(string in content for content in contents)}

    strings = {b"annabel", b"secretive", b"scandal", b"libel"}
    run_command(UPDATE_COMMAND)
    write_directory("mu2v/checkpoint", "checkpoint", Payload({"user_id": "annabel"}, {}))
    assert find_stored_strings() == strings
    Path("ids.txt").write_text("annabel\n")
    run_command("update --remove-users ids.txt --remove-items new_items.csv")
    assert not find_stored_strings()


def test_publish_model_applies_an_update_made_during_training():
    model = fastmu2v.train(fastmu2v.load_dataset("mu2v/data"), epochs=3)
    Path("ids.txt").write_text("7\n")
    run_command(f"{UPDATE_COMMAND} --remove-users ids.txt")
    publish_model(model, WorkspacePaths(Path("mu2v")))
    rows = fastmu2v.load("mu2v/model").data.users.ids.find_indices(["annabel", "7"])
    assert (rows >= 0).tolist() == [True, False]


def test_invalid_update_changes_no_file():
    initial_files = read_files("mu2v")
    Path("new_events.csv").write_text("first,second\n1,2\n")
    assert "user_id" in run_command(UPDATE_COMMAND, exit_code=1).stderr
    assert "No change is specified" in run_command("update", exit_code=1).stderr
    assert "no model" in run_command(f"{UPDATE_COMMAND} -w elsewhere", exit_code=1).stderr
    assert read_files("mu2v") == initial_files and not Path("elsewhere").exists()


def test_repeating_a_failed_update_completes_it(monkeypatch):
    def raise_storage_error(*_):
        raise StorageError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(Model, "save", raise_storage_error)
        run_command(UPDATE_COMMAND, exit_code=1)
    assert len(fastmu2v.load("mu2v/model").data.liked) == 2000
    run_command(UPDATE_COMMAND)
    assert len(fastmu2v.load("mu2v/model").data.liked) == 2003


def test_update_applies_separately_to_a_model_and_a_newer_dataset():
    Path("other.csv").write_text("user_id,item_id\na,b\n")
    run_command("prepare other.csv")
    run_command("update new_events.csv")
    assert len(fastmu2v.load("mu2v/model").data.liked) == 2003
    assert len(fastmu2v.load_dataset("mu2v/data").liked) == 4


def test_export_writes_a_file_but_never_overwrites_an_input():
    run_command("export users.parquet --kind users --serving")
    assert len(pd.read_parquet("users.parquet")) == 200
    Path("events.csv").rename("events.txt")
    run_command("prepare events.txt")
    assert "overwrite an input" in run_command("export events.txt", exit_code=1).stderr


def test_index_survives_training_until_it_is_removed():
    pytest.importorskip("faiss")
    exact_items = read_output_table("recommend --user 0")["item_id"].tolist()
    run_command("index")
    run_command(TRAIN_COMMAND)
    assert fastmu2v.load("mu2v/model").index
    assert read_output_table("recommend --user 0")["item_id"].tolist() == exact_items
    run_command("index --remove")
    assert fastmu2v.load("mu2v/model").index is None
