"""`fastmu2v prepare`."""

from contextlib import nullcontext, suppress
from typing import Annotated

import typer

from fastmu2v.errors import InputError, SettingError, StorageError

from .options import (
    DecimalOption,
    DropIncompleteOption,
    EncodingOption,
    EventSkipOption,
    HeaderOption,
    ItemsHeaderOption,
    SepOption,
    UsersHeaderOption,
    make_option,
)
from .output import print_notice
from .progress import show_progress
from .workspace import DEFAULT_WORKSPACE, Workspace, WorkspaceOption


def prepare_command(
    events: Annotated[
        str | None,
        typer.Argument(help="A file, directory or glob of events; with --preset, its directory."),
    ] = None,
    users: Annotated[str | None, make_option("FILE", "A table of user metadata.")] = None,
    items: Annotated[str | None, make_option("FILE", "A table of item metadata.")] = None,
    preset: Annotated[
        str | None, make_option("NAME", "movielens-100k, deskdrop, globo or caixin.")
    ] = None,
    user_col: Annotated[str | None, make_option("COLUMN", "The events' user id.")] = None,
    item_col: Annotated[str | None, make_option("COLUMN", "The events' item id.")] = None,
    time_col: Annotated[
        str | None, make_option("COLUMN", "The events' time; none for file order.")
    ] = None,
    value_col: Annotated[
        str | None, make_option("COLUMN", "The rating or event type, or none.")
    ] = None,
    weight_col: Annotated[str | None, make_option("COLUMN", "The weight of each like.")] = None,
    positive: Annotated[
        str | None, make_option("RULE", "Which events are likes: '>=4', LIKE,FOLLOW or all.")
    ] = None,
    drop_incomplete: DropIncompleteOption = False,
    min_user_events: Annotated[
        int | None, make_option("N", "Drop the events of users with fewer than N.")
    ] = None,
    max_user_events: Annotated[
        int | None, make_option("N", "Drop the events of users with more than N.")
    ] = None,
    user_fields: Annotated[
        str | None, make_option("A,B", "Columns of the events that label users.")
    ] = None,
    item_fields: Annotated[
        str | None, make_option("A,B", "Columns of the events that label items.")
    ] = None,
    treat: Annotated[
        list[str] | None,
        make_option(
            "COLUMN=HOW",
            "Treat a column as category, number, text, title, name, url, agent, flag, year, "
            "published, embedding, id or ignore, or give bucket edges: age=20,30,40. Repeatable.",
        ),
    ] = None,
    stop_words: Annotated[
        str | None, make_option("FILE", "Words to drop from text, or english.")
    ] = None,
    min_word_length: Annotated[
        int | None, make_option("N", "Drop words with fewer characters. Default: 2.")
    ] = None,
    min_word_count: Annotated[
        int | None, make_option("N", "Drop words with a lower count. Default: 1.")
    ] = None,
    letters_only: Annotated[
        bool, typer.Option("--letters-only", help="Drop words that contain digits.")
    ] = False,
    sep: SepOption = None,
    skip: EventSkipOption = None,
    encoding: EncodingOption = None,
    decimal: DecimalOption = None,
    time_format: Annotated[
        str | None, make_option("FORMAT", "s, ms, excel, day-first, month-first or a % pattern.")
    ] = None,
    header: HeaderOption = None,
    users_header: UsersHeaderOption = None,
    items_header: ItemsHeaderOption = None,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Discard what `update` or `serve` changed in the data set."),
    ] = False,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Build a data set from tables of events, users and items. With none, generate demo data."""
    options = {
        name: value
        for name, value in locals().items()
        if name not in ("workspace_directory", "replace")
        and value is not None
        and value is not False
    }
    from fastmu2v.preprocessing.prepare import prepare
    from fastmu2v.storage.directory import lock_directory

    from .summary import print_summary

    workspace = Workspace(workspace_directory)
    if not replace:
        _require_no_updates(workspace)
    if not options:
        _require_no_user_data(workspace)
        print_notice("No events are specified, so this is generated demo data.")
    if treat:
        options["treat"] = _parse_treatments(treat)
    with show_progress() as progress:
        data = prepare(progress=progress, **options)
        has_model = workspace.has_model()
        with lock_directory(workspace.model_directory, "model") if has_model else nullcontext():
            if not replace:
                _require_no_updates(workspace)  # an update may have run concurrently
            workspace.save_dataset(data, inputs=[events, users, items])
    print_summary(data)
    print_notice(f"Saved to {workspace.data_directory}. Next: fastmu2v train")


def _require_no_updates(workspace: Workspace) -> None:
    with suppress(StorageError):  # the data set is missing or corrupt
        if workspace.load_dataset().update_state.origin_fingerprint:
            raise InputError(
                f"The data set in {workspace.root} has been updated since it was prepared. "
                "Preparing again would lose what was added, and could restore what was removed. "
                "Use `fastmu2v update`, or add --replace."
            )


def _require_no_user_data(workspace: Workspace) -> None:
    if workspace.has_dataset() and not workspace.load_dataset().is_demo:
        raise InputError(
            f"{workspace.root} contains your data set, and the demo data will not replace it. "
            "Give a table of events, or choose another workspace with -w."
        )


def _parse_treatments(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise SettingError(f"--treat {pair!r} has no '='. Write it as in --treat zip=category.")
    return dict(pair.split("=", 1) for pair in pairs)
