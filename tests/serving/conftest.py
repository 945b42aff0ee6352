"""Workspaces to serve."""

import shutil

import pytest

import fastmu2v

pytest.importorskip("fastapi_offline")


@pytest.fixture(scope="session")
def trained_workspace(tmp_path_factory):
    """A workspace with the demo data and its model, which no test may change."""
    directory, data = tmp_path_factory.mktemp("trained"), fastmu2v.demo_data()
    data.save(directory / "data")
    fastmu2v.train(data, epochs=3, threads=1).save(directory / "model")
    return directory


@pytest.fixture
def workspace(trained_workspace, tmp_path):
    """A copy of `trained_workspace` that the test may change."""
    return shutil.copytree(trained_workspace, tmp_path / "mu2v")
