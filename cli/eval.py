"""`fastmu2v eval`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .cluster import ClusterOption, connect_cluster
from .options import (
    BaselinesOption,
    CutOption,
    DiversityOption,
    EncodingOption,
    ExploreOption,
    HorizonOption,
    JsonOption,
    MaxUsersOption,
    OutOption,
    ReportOption,
    SepOption,
    SkipOption,
    SplitsOption,
    TaskOption,
    apply_file_options,
)
from .output import (
    format_for_cli,
    print_json,
    print_notes,
    print_notice,
    print_table,
    to_records,
    validate_report_path,
    write_report,
    write_result,
)
from .progress import show_progress
from .settings import add_settings_options, inherit_settings
from .workspace import DEFAULT_WORKSPACE, Workspace, WorkspaceOption

if TYPE_CHECKING:
    import pandas as pd

_PROTOCOL_CANDIDATES = {
    "catalogue": "every candidate that the user has not seen",
    "shown": "the user's test items, liked or not",
}


@add_settings_options
def eval_command(
    overrides: dict[str, Any],
    task: TaskOption = None,
    splits: SplitsOption = 1,
    baselines: BaselinesOption = "",
    test: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Train on the whole data set, and test on these events."),
    ] = None,
    sep: SepOption = None,
    skip: SkipOption = None,
    encoding: EncodingOption = None,
    cut: CutOption = None,
    horizon: HorizonOption = None,
    max_users: MaxUsersOption = 10_000,
    diversity: DiversityOption = 0,
    explore: ExploreOption = 0,
    as_json: JsonOption = False,
    report_path: ReportOption = None,
    cluster_address: ClusterOption = None,
    output_path: OutOption = None,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Measure ranking quality against baselines. Trains on each split with the model's settings."""
    import fastmu2v

    workspace = Workspace(workspace_directory)
    workspace.validate_table_output(output_path, test)
    validate_report_path(report_path)
    data, settings = workspace.load_dataset(), inherit_settings(workspace, overrides)
    if cluster_address:  # a cluster executes the runs in parallel
        settings = {"threads": 1} | settings
    with (
        connect_cluster(cluster_address, settings.get("threads", 1)) as executor,
        show_progress() as progress,
    ):
        result = fastmu2v.evaluate(
            data,
            task,
            splits=splits,
            baselines=baselines,
            test=apply_file_options(sep, skip, encoding, test)[0],
            cut=cut,
            horizon=horizon,
            max_users=max_users,
            diversity=diversity,
            explore=explore,
            tuned=workspace.is_tuned(),
            executor=executor,
            progress=progress,
            **settings,
        )
    notes = [format_for_cli(note) for note in result.attrs["notes"]]
    if as_json:
        all_settings = asdict(fastmu2v.Settings.of(**settings))
        print_json({"settings": all_settings, "notes": notes, "results": to_records(result)})
    if output_path or not (as_json or sys.stdout.isatty()):
        write_result(result, output_path)
    elif not as_json:
        _print_metrics(result)
    print_notes(notes)
    write_report(result, report_path)


def _print_metrics(result: pd.DataFrame) -> None:
    """Print one table per protocol, within 80 columns."""
    columns = ["task", "model", "users", "ndcg", "precision", "recall", "mrr", "coverage"]
    has_intervals = result["splits"].max() > 1
    for protocol, rows in result.groupby("protocol"):
        table = rows[columns].assign(task=rows["task"].mask(rows["task"].duplicated(), ""))
        if has_intervals:
            table = table.drop(columns=["recall", "mrr", "coverage"])
            table.insert(4, "±", rows["ndcg_high"] - rows["ndcg"])
            table.insert(5, "test", rows["significance"].fillna(""))
        candidates = _PROTOCOL_CANDIDATES[str(protocol)]
        print_table(table, f"Protocol {protocol}: the top {rows['k'].iloc[0]} of {candidates}")
        print()
    if has_intervals:
        print_notice("± is NDCG's 95% interval. Against fastmu2v, corrected: ns, or p up to")
        print_notice("0.05 (*), 0.01 (**), 0.001 (***). --json or --out gives every metric.")
