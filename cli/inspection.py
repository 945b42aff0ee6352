"""`fastmu2v map`, `fastmu2v audit` and `fastmu2v explain`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .options import (
    HistoryOption,
    JsonOption,
    LabelOption,
    MaxUsersOption,
    OutOption,
    ReportOption,
    parse_labels,
    require_exactly_one,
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

    from fastmu2v.inspection.audit import Audit

_MAX_TERMINAL_CONTRIBUTIONS = 15
_MAX_TERMINAL_GAPS = 8


def map_command(
    output_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE",
            help="An interactive .html page or a .png image. Repeatable.",
            show_default="map.html in the workspace",
        ),
    ] = None,
    sample: Annotated[int, typer.Option(help="Maximum number of users, and of items.")] = 3_000,
    seed: Annotated[int, typer.Option(help="Random seed of the sample and the layout.")] = 0,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Plot users, items and labels in two dimensions."""
    from fastmu2v.inspection.embedding_map import MAP_SUFFIXES, make_map
    from fastmu2v.inspection.page import validate_output_path

    model = Workspace(workspace_directory).load_model()
    output_paths = output_paths or [workspace_directory / "map.html"]
    for path in output_paths:
        validate_output_path(path, MAP_SUFFIXES)
    embedding_map = make_map(
        model, sample=sample, seed=seed, progress=lambda stage, _: print_notice(stage, "dim")
    )
    print_notes(embedding_map.notes)
    for path in output_paths:
        embedding_map.save(path)
        print_notice(f"Wrote {path}")


@add_settings_options
def audit_command(
    overrides: dict[str, Any],
    field: Annotated[
        str, typer.Option(metavar="NAME", help="The user field whose values define the groups.")
    ],
    max_users: MaxUsersOption = 10_000,
    as_json: JsonOption = False,
    report_path: ReportOption = None,
    output_path: OutOption = None,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Compare recommendations across user groups. Trains on a split with the model's settings."""
    import fastmu2v

    workspace = Workspace(workspace_directory)
    workspace.validate_table_output(output_path)
    validate_report_path(report_path)
    data, settings = workspace.load_dataset(), inherit_settings(workspace, overrides)
    with show_progress() as progress:
        result = fastmu2v.audit(data, field, max_users=max_users, progress=progress, **settings)
    notes = [format_for_cli(note) for note in result.notes]
    if as_json:
        tables = {"groups": to_records(result.groups), "gaps": to_records(result.gaps)}
        print_json({"field": result.field, **tables, "findings": result.findings, "notes": notes})
    if output_path or not (as_json or sys.stdout.isatty()):
        write_result(result.groups, output_path)
    elif not as_json:
        _print_audit(result)
    for finding in result.findings or ["No difference is both large and significant."]:
        print_notice(f"Finding: {finding}", "bold")
    print_notes(notes)
    write_report(result, report_path)


def explain_command(
    item: Annotated[str, typer.Option(metavar="ID", help="The item whose score is explained.")],
    user: Annotated[str | None, typer.Option(metavar="ID", help="A known user.")] = None,
    label: LabelOption = None,
    history: HistoryOption = None,
    output_path: OutOption = None,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Split one score into the contributions of events, labels and priors."""
    require_exactly_one("user", {"--user": user, "--label or --history": label or history})
    labels, workspace = parse_labels("--label", label), Workspace(workspace_directory)
    workspace.validate_table_output(output_path)
    model = workspace.load_model()

    import fastmu2v

    with show_progress():
        contributions = fastmu2v.explain(model, user, item, labels=labels, history=history)
    score = contributions["contribution"].sum()
    if not output_path and sys.stdout.isatty():
        contributions = _merge_small_contributions(contributions)
    titles, (row,) = model.data.items.titles, model.data.items.ids.find_indices([item.strip()])
    name = item if titles is None else titles[row].as_py() or item
    write_result(contributions, output_path, f"{name} scores {score:.3f}")


def _merge_small_contributions(contributions: pd.DataFrame) -> pd.DataFrame:
    """Replace the rows after the first `_MAX_TERMINAL_CONTRIBUTIONS` by their sum."""
    remainder = contributions["contribution"][_MAX_TERMINAL_CONTRIBUTIONS:]
    if len(remainder) <= 1:
        return contributions
    largest = contributions[:_MAX_TERMINAL_CONTRIBUTIONS].copy()
    largest.loc[_MAX_TERMINAL_CONTRIBUTIONS] = {
        "kind": "other",
        "name": f"{len(remainder)} more",
        "contribution": remainder.sum(),
    }
    return largest


def _print_audit(result: Audit) -> None:
    """Print three tables, within 80 columns."""
    from fastmu2v.inspection.report import select_largest_gaps

    titles = ("Lists as served", f"With --ignore {result.field}")
    for title, (_, rows) in zip(titles, result.groups.groupby("lists", sort=False), strict=True):
        table = rows[["users"]].copy()
        names = rows["group"].str.partition("=")[2]
        names = names.mask(rows["too_small"], names + " (small)")
        table.insert(0, result.field, names, allow_duplicates=True)
        for column, digits in (("ndcg", 3), ("popularity_bias", 3), ("even_coverage", 0)):
            intervals = zip(rows[column], rows[f"{column}_high"] - rows[column], strict=True)
            table[column.replace("_", " ")] = [
                f"{value:.{digits}f} ± {margin:.{digits}f}" if margin >= 0 else ""
                for value, margin in intervals
            ]
        print_table(table, title)
        print()
    if len(result.gaps):
        gaps = select_largest_gaps(result.gaps, _MAX_TERMINAL_GAPS)
        columns = {"liked_gap": "liked", "shown_gap": "shown", "shown_gap_ignored": "ignored"}
        table = gaps[["group", "subject", *columns, "verdict"]].rename(columns=columns)
        table["group"] = table["group"].str.partition("=")[2]
        print_table(table, "The largest gaps: a subject's fraction in a group minus in other users")
        print()
