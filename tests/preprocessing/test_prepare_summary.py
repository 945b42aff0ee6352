"""What the `prepare` command reports and saves."""

from typer.testing import CliRunner

from fastmu2v.data.dataset import load_dataset
from fastmu2v_cli.app import app
from tests.tables import write_file


def run_prepare(*arguments):
    return CliRunner().invoke(app, ["prepare", *map(str, arguments)])


def test_prepare_command_reports_detected_layout_and_counts(tmp_path):
    events = write_file(tmp_path, "Export\nUser;Item;Rating;Note\nu;a;5;\nu;a;1;\nu;b;4;\n;b;4;\n")
    items = write_file(tmp_path, "id,zip\na,[bold]1\nb,2\n", "items.csv")
    result = run_prepare(events, "--items", items, "--treat", "zip=category", "-w", tmp_path / "w")
    assert result.stdout == ""
    for expected in (
        "3 events, 2 pairs",
        "separator ';', data from line 3",
        "4 rows = 3 kept + 1 dropped (no user id: 1)",
        "user = User, item = Item, value = Rating",
        "not used: Note",
        "2 likes, 1 non-like by the rule >=4 (assumed",
        "zip=[bold]1",
    ):
        assert expected in result.stderr


def test_prepare_command_keeps_data_set_on_demo_or_invalid_input(tmp_path):
    workspace_arguments = ["-w", tmp_path / "w"]
    assert "demo data" in run_prepare(*workspace_arguments).stderr
    assert (
        run_prepare(*workspace_arguments).exit_code
        == run_prepare(write_file(tmp_path, "user,item\nu,a\n"), *workspace_arguments).exit_code
        == 0
    )
    assert (
        run_prepare(*workspace_arguments).exit_code
        == run_prepare(write_file(tmp_path, "user,item\n"), *workspace_arguments).exit_code
        == 1
    )
    assert load_dataset(tmp_path / "w" / "data").users.ids.strings.to_pylist() == ["u"]
