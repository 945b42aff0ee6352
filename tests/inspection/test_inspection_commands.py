"""`audit`, `explain` and `--report` on the command line, with the reports in a real browser."""

import io
import json
import shlex

import pandas as pd
import pytest
from typer.testing import CliRunner

from fastmu2v_cli.app import app


@pytest.fixture(scope="module")
def workspace(biased_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("workspace")
    biased_model.data.save(directory / "data")
    biased_model.save(directory / "model")
    return directory


@pytest.fixture
def run_command(workspace, monkeypatch):
    monkeypatch.chdir(workspace)

    def invoke_app(command, exit_code=0):
        result = CliRunner().invoke(app, [*shlex.split(command), "-w", "."], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke_app


def test_audit_report_shows_findings_and_charts(
    run_command, workspace, open_page, injection_strings
):
    team, topic = f"team={injection_strings.script}", f"topic={injection_strings.script}"
    result = run_command("audit --field team --threads 1 --report audit.html")
    assert pd.read_csv(io.StringIO(result.stdout))["users"].tolist() == [200, 195, 5] * 2
    page = open_page(workspace / "audit.html")
    assert f"{team} is shown more {topic}" in page.inner_text("ul")
    assert page.locator(".js-plotly-plot").count() == 4
    tick_labels = page.locator(".ytick").all_text_contents()
    assert {team, "team==1+1", "team=tiny (too small to test)"} <= set(tick_labels)


def test_eval_report_shows_each_model_with_error_bars(run_command, workspace, open_page):
    run_command("eval --task warm --splits 2 --diversity 0.5 --threads 1 --report eval.html")
    page = open_page(workspace / "eval.html")
    models = page.locator(".legendtext").all_text_contents()
    assert models == ["fastmu2v", "varied", "popularity", "random"]
    assert page.locator(".errorbar path").count() == 4


def test_audit_notes_that_every_group_is_too_small(run_command, workspace):
    result = run_command("audit --field team --max-users 9 --json --report small.html")
    audit, page = json.loads(result.stdout), (workspace / "small.html").read_text(encoding="utf-8")
    assert audit["gaps"] == audit["findings"] == []
    assert all(group["too_small"] for group in audit["groups"])
    assert "Too small to test" in page
    assert all("--max-users sets its size" in text for text in (result.stdout, result.stderr, page))


def test_explain_command_matches_score(run_command, biased_model):
    table = pd.read_csv(io.StringIO(run_command("explain --user 3 --item 8").stdout))
    assert table["contribution"].sum() == pytest.approx(biased_model.score("3", "8")[0], abs=1e-4)


def test_recommend_command_with_ignore_and_reranking_matches_python_api(run_command, biased_model):
    command = "recommend --user 3 --ignore team --diversity 0.3 --explore 0.5 --seed 4"
    actual = pd.read_csv(io.StringIO(run_command(command).stdout), dtype=str)
    expected = biased_model.recommend("3", ignore="team", diversity=0.3, explore=0.5, seed=4)
    assert actual["item_id"].tolist() == expected["item_id"].tolist()


@pytest.mark.parametrize(
    "command",
    ["map -o map.svg", "eval --report events.csv", "audit --field team --report no/a.html"],
)
def test_invalid_output_path_is_rejected_before_any_work(run_command, command):
    result = run_command(command, exit_code=1)
    assert result.stderr.startswith("Error: ") and not result.stdout
