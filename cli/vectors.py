"""`fastmu2v infer` and `fastmu2v similar`."""

from pathlib import Path
from typing import Annotated

import typer

from .options import (
    CountOption,
    EncodingOption,
    HistoryOption,
    LabelOption,
    OutOption,
    SepOption,
    SkipOption,
    VectorKind,
    apply_file_options,
    make_option,
    parse_labels,
    require_exactly_one,
)
from .output import write_result
from .progress import show_progress
from .workspace import DEFAULT_WORKSPACE, Workspace, WorkspaceOption


def infer_command(
    users: Annotated[
        Path | None, make_option("FILE", "A table of new users and their labels.")
    ] = None,
    items: Annotated[
        Path | None, make_option("FILE", "A table of new items and their labels.")
    ] = None,
    label: LabelOption = None,
    history: HistoryOption = None,
    sep: SepOption = None,
    skip: SkipOption = None,
    encoding: EncodingOption = None,
    output_path: OutOption = None,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Compute vectors for new users or items. The model does not change."""
    require_exactly_one(
        "user or item",
        {"--users": users, "--items": items, "--label or --history": label or history},
    )
    labels, workspace = parse_labels("--label", label), Workspace(workspace_directory)
    workspace.validate_table_output(output_path, users, items)
    model = workspace.load_model()
    users_file, items_file = apply_file_options(sep, skip, encoding, users, items)
    with show_progress():
        vectors = model.infer(users=users_file, items=items_file, labels=labels, history=history)
    write_result(vectors, output_path)


def similar_command(
    user: Annotated[str | None, make_option("ID", "Query with a user.")] = None,
    item: Annotated[str | None, make_option("ID", "Query with an item.")] = None,
    label: Annotated[str | None, make_option("FIELD=VALUE", "Query with a label.")] = None,
    kind: Annotated[
        VectorKind | None,
        typer.Option(help="What to list.  [default: users for --user, otherwise items]"),
    ] = None,
    k: CountOption = 10,
    output_path: OutOption = None,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """List the nearest neighbours of a user, an item or a label."""
    require_exactly_one("query", {"--user": user, "--item": item, "--label": label})
    workspace = Workspace(workspace_directory)
    workspace.validate_table_output(output_path)
    model = workspace.load_model()
    with show_progress():
        neighbours = model.similar(user=user, item=item, label=label, kind=kind, k=k)
    write_result(neighbours, output_path)
