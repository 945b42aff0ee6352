"""`fastmu2v sweep`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fastmu2v.data.options import split_names
from fastmu2v.errors import SettingError
from fastmu2v.messages import Parameter

from .cluster import ClusterOption, connect_cluster
from .options import (
    BaselinesOption,
    CutOption,
    HorizonOption,
    MaxUsersOption,
    OutOption,
    ReportOption,
    SplitsOption,
    TaskOption,
    WorkersOption,
    make_option,
)
from .output import print_notes, print_table, validate_report_path, write_report, write_result
from .progress import show_progress
from .workspace import DEFAULT_WORKSPACE, Workspace, WorkspaceOption

if TYPE_CHECKING:
    import pandas as pd

_MAX_ROWS_PER_TASK = 10


def _make_axis_option(example: str) -> Any:
    return make_option("LIST", f"Values to try, such as {example}.")


def sweep_command(
    task: TaskOption = None,
    arch: Annotated[list[str] | None, _make_axis_option("dbow,dm,skipgram")] = None,
    recipe: Annotated[list[str] | None, _make_axis_option("default,paper")] = None,
    inputs: Annotated[list[str] | None, _make_axis_option("ids,user,item,both")] = None,
    ns_exp: Annotated[list[str] | None, _make_axis_option("-1,0,1")] = None,
    window: Annotated[list[str] | None, _make_axis_option("5,20,50")] = None,
    dim: Annotated[list[str] | None, _make_axis_option("32,100")] = None,
    negative: Annotated[list[str] | None, _make_axis_option("5,10")] = None,
    epochs: Annotated[list[str] | None, _make_axis_option("10,20")] = None,
    sample: Annotated[list[str] | None, _make_axis_option("0,0.001")] = None,
    min_count: Annotated[list[str] | None, _make_axis_option("1,5")] = None,
    lr: Annotated[list[str] | None, _make_axis_option("0.025,0.05")] = None,
    shared_negatives: Annotated[bool, typer.Option(help="As in train.")] = True,
    splits: SplitsOption = 1,
    baselines: BaselinesOption = "",
    cut: CutOption = None,
    horizon: HorizonOption = None,
    max_users: MaxUsersOption = 10_000,
    seed: Annotated[int, typer.Option(help="Random seed of the first split.")] = 0,
    threads: Annotated[int, typer.Option(help="Number of threads per run.")] = 1,
    workers: WorkersOption = None,
    cluster_address: ClusterOption = None,
    report_path: ReportOption = None,
    output_path: OutOption = None,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Evaluate every combination of the listed settings. An interrupted sweep resumes.

    With no list of values, it tries dbow and dm at five values of --ns-exp from -1 to 1.
    """
    import fastmu2v
    from fastmu2v.evaluation.sweep import summarize_sweep

    workspace = Workspace(workspace_directory)
    workspace.validate_table_output(output_path)
    validate_report_path(report_path)
    categorical_axes = dict(arch=arch, recipe=recipe, inputs=inputs)
    numeric_axes = dict(ns_exp=ns_exp, window=window, dim=dim, negative=negative, epochs=epochs)
    numeric_axes |= dict(sample=sample, min_count=min_count, lr=lr)
    grid = {
        name: _parse_axis(name, ",".join(arguments), is_numeric=name in numeric_axes)
        for name, arguments in (categorical_axes | numeric_axes).items()
        if arguments
    }
    data = workspace.load_dataset()
    with connect_cluster(cluster_address, threads) as executor, show_progress() as progress:
        runs = fastmu2v.sweep(
            data,
            task,
            splits=splits,
            baselines=baselines,
            cut=cut,
            horizon=horizon,
            max_users=max_users,
            seed=seed,
            threads=threads,
            workers=workers,
            checkpoint=workspace.root / "sweep-runs",
            executor=executor,
            progress=progress,
            shared_negatives=shared_negatives,
            **grid,
        )
    summary = summarize_sweep(runs)
    if sys.stdout.isatty():
        _print_best_settings(summary)
    else:
        write_result(summary)
    write_result(runs, output_path or workspace.root / "sweep.parquet")
    print_notes(runs.attrs["notes"])
    write_report(runs, report_path)


def _print_best_settings(summary: pd.DataFrame) -> None:
    """Print the best rows of each task under the catalogue protocol."""
    for task, rows in summary[summary["protocol"] == "catalogue"].groupby("task"):
        best_rows = rows.head(_MAX_ROWS_PER_TASK)
        table = best_rows.loc[:, "model":"ndcg"].drop(columns="splits")
        table["±"] = best_rows["ndcg_high"] - best_rows["ndcg"]
        title = f"{task}, protocol catalogue: the best {len(best_rows)} of {len(rows)} by NDCG@10"
        print_table(table.dropna(axis=1, how="all"), title)
        print()


def _parse_axis(name: str, text: str, *, is_numeric: bool) -> Any:
    """Return the one value in comma-separated `text`, or a list if there are several."""
    try:
        values = [float(token) if is_numeric else token for token in split_names(text)]
    except ValueError:
        raise SettingError(
            t"{Parameter(name)} {text!r} is not a list of numbers. Separate them with commas."
        ) from None
    return values[0] if len(values) == 1 else values
