"""Every test runs in an empty working directory, with the default workspace."""

import pytest

pytest.register_assert_rewrite("cli_helpers")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.delenv("FASTMU2V_WORKSPACE", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def input_files(working_directory, small_tables):
    """The paths of events.csv, users.csv and items.csv."""
    paths = {name: working_directory / f"{name}.csv" for name in small_tables}
    for name, table in small_tables.items():
        table.to_csv(paths[name], index=False)
    return paths
