"""Workspaces stored by every released format load whole and give their recorded results."""

import copy
import json
import shutil
from pathlib import Path

import pytest
from record import (
    MODEL_FIXTURES,
    SETTINGS,
    collect_results,
    collect_update_results,
    read_fingerprint,
)

import fastmu2v

RELEASED_FORMATS = ["format-1"]


@pytest.fixture(params=RELEASED_FORMATS)
def unpack_fixture(request, tmp_path):
    def unpack(name):
        directory = Path(__file__).with_name(request.param)
        shutil.unpack_archive(directory / f"{name}.zip", tmp_path / name)
        return tmp_path / name, json.loads((directory / f"{name}.json").read_text())

    return unpack


def approximate(expected, tolerance=1e-4):
    """`expected` with a tolerance on every float, since rounding differs between processors."""
    match expected:
        case float():
            return pytest.approx(expected, abs=tolerance)
        case list():
            return [approximate(value, tolerance) for value in expected]
        case dict():
            return {key: approximate(value, tolerance) for key, value in expected.items()}
    return expected


@pytest.mark.parametrize("name", MODEL_FIXTURES)
def test_stored_model_gives_recorded_results_before_and_after_saving(unpack_fixture, name):
    workspace, expected = unpack_fixture(name)
    del expected["updates"]
    fingerprint = expected.pop("fingerprint")
    model = fastmu2v.load(workspace / "model")
    assert (model.index is not None) == (name == "index")
    assert collect_results(model) == approximate(expected)

    model.save(workspace / "model")
    assert collect_results(fastmu2v.load(workspace / "model")) == approximate(expected)
    assert read_fingerprint(workspace / "model") == fingerprint


@pytest.mark.parametrize("name", MODEL_FIXTURES)
def test_stored_model_gives_recorded_results_after_updates(unpack_fixture, name):
    workspace, expected = unpack_fixture(name)
    results = collect_update_results(name, fastmu2v.load(workspace / "model"), workspace / "model")
    assert results == approximate(expected["updates"], tolerance=1e-3)


@pytest.mark.parametrize("name", MODEL_FIXTURES)
def test_stored_dataset_keeps_its_rules_and_fingerprint_and_trains(unpack_fixture, name):
    workspace, expected = unpack_fixture(name)
    data = fastmu2v.load_dataset(workspace / "data")
    assert [data.rules, data.users.rules, data.items.rules] == expected["rules"]
    # A copy has no cached fingerprint, so saving computes it from the content.
    copy.replace(data).save(workspace / "data")
    assert read_fingerprint(workspace / "data") == expected["fingerprint"]
    assert len(fastmu2v.train(data, epochs=1, **SETTINGS).recommend("reader-0001")) == 10


def test_stored_checkpoint_resumes(unpack_fixture):
    workspace, expected = unpack_fixture("checkpoint")
    stages = []
    model = fastmu2v.train(
        fastmu2v.load_dataset(workspace / "data"),
        recipe="paper",
        checkpoint=workspace / "checkpoint",
        progress=lambda stage, _fraction: stages.append(stage),
        **SETTINGS,
    )
    assert stages[0].startswith("Resuming after epoch 3")
    assert model.losses == pytest.approx(expected["losses"], rel=1e-3)


def test_stored_tuning_loads_and_saves_unchanged(unpack_fixture):
    workspace, expected = unpack_fixture("checkpoint")
    tuning = fastmu2v.Tuning.load(workspace / "tuned.json")
    assert (tuning.fingerprint, tuning.settings.dim) == (expected["fingerprint"], 16)
    tuning.save(workspace / "saved.json")
    stored, saved = ((workspace / name).read_text() for name in ("tuned.json", "saved.json"))
    assert json.loads(saved) == json.loads(stored)
