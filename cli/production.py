"""`fastmu2v update`, `serve`, `export` and `index`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from fastmu2v.errors import InputError

from .options import (
    DecimalOption,
    DropIncompleteOption,
    EncodingOption,
    EventSkipOption,
    HeaderOption,
    ItemsHeaderOption,
    SepOption,
    UsersHeaderOption,
    VectorKind,
    make_option,
)
from .output import print_notice
from .progress import show_progress
from .workspace import DEFAULT_WORKSPACE, Workspace, WorkspaceOption


def update_command(
    events: Annotated[
        str | None, typer.Argument(help="A file, directory or glob of new events.")
    ] = None,
    users: Annotated[str | None, make_option("FILE", "A table of new or changed users.")] = None,
    items: Annotated[str | None, make_option("FILE", "A table of new or changed items.")] = None,
    remove_users: Annotated[str | None, make_option("FILE", "Ids of users to remove.")] = None,
    remove_items: Annotated[str | None, make_option("FILE", "Ids of items to remove.")] = None,
    drop_incomplete: DropIncompleteOption = False,
    sep: SepOption = None,
    skip: EventSkipOption = None,
    encoding: EncodingOption = None,
    decimal: DecimalOption = None,
    time_format: Annotated[
        str | None, make_option("FORMAT", "The time format, if it differs from the prepared one.")
    ] = None,
    header: HeaderOption = None,
    users_header: UsersHeaderOption = None,
    items_header: ItemsHeaderOption = None,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Add or remove users, items and events, in the data set and the model, without training."""
    changes = {
        name: value for name, value in locals().items() if value and name != "workspace_directory"
    }
    if not (events or users or items or remove_users or remove_items):
        raise InputError(
            "No change is specified. "
            "Give events, --users, --items, --remove-users or --remove-items."
        )
    from fastmu2v.preprocessing.merge import count_entities
    from fastmu2v.training.publish import update_workspace

    with show_progress():
        previous_model, model = update_workspace(Workspace(workspace_directory), **changes)
    if model is previous_model:
        return print_notice("The model is already up to date.")
    previous_counts = count_entities(previous_model.data)
    descriptions = (
        f"{name} {count:,} ({count - previous_counts[name]:+,})"
        for name, count in count_entities(model.data).items()
    )
    print_notice(f"Updated the model: {', '.join(descriptions)}.")


def serve_command(
    host: Annotated[
        str,
        typer.Option(help="The address to listen on. All but loopback require FASTMU2V_TOKEN."),
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="The port to listen on.")] = 8000,
    workers: Annotated[
        int, typer.Option(help="Number of processes. The model is in shared memory.")
    ] = 1,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Serve recommendations over HTTP, with a demo page at / and documentation at /docs."""
    from fastmu2v.serving.run import run_server

    run_server(workspace_directory, host=host, port=port, workers=workers)


def export_command(
    output_path: Annotated[
        Path, typer.Argument(help="Ends in .parquet, .npz, or for word2vec .txt, .vec or .bin.")
    ],
    kind: Annotated[VectorKind, typer.Option(help="Which vectors to write.")] = "items",
    serving: Annotated[
        bool, typer.Option("--serving", help="Include the bias, for an inner-product index.")
    ] = False,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Write vectors for other programs."""
    from fastmu2v.model.export import export

    workspace = Workspace(workspace_directory)
    workspace.validate_output(output_path)
    with show_progress():
        export(workspace.load_model(), output_path, kind=kind, serving=serving)
    print_notice(f"Wrote {output_path}")


def index_command(
    remove: Annotated[
        bool, typer.Option("--remove", help="Remove the index, and use the exact search.")
    ] = False,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Add an approximate index to the model, for a catalogue of about a million items."""
    from fastmu2v.training.publish import lock_model

    workspace = Workspace(workspace_directory)
    with show_progress(), lock_model(workspace) as model:
        new_model = replace(model, index=None) if remove else model.with_index()
        new_model.save(workspace.model_directory)
    print_notice(f"`recommend` and `serve` now use the {'exact search' if remove else 'index'}.")
