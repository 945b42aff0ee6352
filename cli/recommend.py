"""`fastmu2v recommend` and `fastmu2v score`."""

from pathlib import Path
from typing import Annotated

import typer

from .cluster import ClusterOption, connect_cluster
from .options import (
    CountOption,
    DiversityOption,
    EncodingOption,
    ExploreOption,
    HistoryOption,
    LabelOption,
    OutOption,
    SepOption,
    SkipOption,
    apply_file_options,
    make_option,
    parse_labels,
    require_exactly_one,
)
from .output import write_result
from .progress import show_progress
from .workspace import DEFAULT_WORKSPACE, Workspace, WorkspaceOption


def recommend_command(
    user: Annotated[list[str] | None, make_option("ID", "A known user. Repeatable.")] = None,
    label: LabelOption = None,
    history: HistoryOption = None,
    users: Annotated[
        Path | None, make_option("FILE", "A table of user ids, with labels for the new users.")
    ] = None,
    all_users: Annotated[bool, typer.Option("--all-users", help="Every user.")] = False,
    k: CountOption = 10,
    only: Annotated[Path | None, make_option("FILE", "Recommend only these item ids.")] = None,
    exclude: Annotated[Path | None, make_option("FILE", "Never recommend these item ids.")] = None,
    where: Annotated[
        list[str] | None,
        make_option("FIELD=VALUE", "Recommend only items with this label. Repeatable."),
    ] = None,
    keep_seen: Annotated[
        bool, typer.Option("--keep-seen", help="Allow items that the user has already seen.")
    ] = False,
    ignore: Annotated[
        list[str] | None,
        make_option("FIELD", "A user field that must not influence the lists. Repeatable."),
    ] = None,
    diversity: DiversityOption = 0,
    explore: ExploreOption = 0,
    seed: Annotated[int, typer.Option(help="Random seed for --explore.")] = 0,
    sep: SepOption = None,
    skip: SkipOption = None,
    encoding: EncodingOption = None,
    cluster_address: ClusterOption = None,
    output_path: OutOption = None,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """List the best items for known or new users."""
    require_exactly_one(
        "user",
        {
            "--user": user,
            "--label or --history": label or history,
            "--users": users,
            "--all-users": all_users,
        },
    )
    labels, label_filters = parse_labels("--label", label), parse_labels("--where", where)
    workspace = Workspace(workspace_directory)
    workspace.validate_table_output(output_path, users, only, exclude)
    model = workspace.load_model()

    from fastmu2v.model.requests import ALL

    users_file, only_file, exclude_file = apply_file_options(
        sep, skip, encoding, users, only, exclude
    )
    user_ids = user[0] if user and len(user) == 1 else user  # a single unknown id is an error
    with connect_cluster(cluster_address) as executor, show_progress():
        batches = model.recommend_batches(
            ALL if all_users else users_file or user_ids,
            labels=labels,
            history=history,
            k=k,
            only=only_file,
            exclude=exclude_file,
            where=label_filters,
            keep_seen=keep_seen,
            ignore=ignore or (),
            diversity=diversity,
            explore=explore,
            seed=seed,
            executor=executor,
        )
        write_result(batches, output_path)


def score_command(
    pairs: Annotated[Path, typer.Argument(help="A table of user ids and item ids.")],
    shown: Annotated[
        bool, typer.Option("--shown", help="Score the probability of a like once the item is seen.")
    ] = False,
    sep: SepOption = None,
    skip: SkipOption = None,
    encoding: EncodingOption = None,
    output_path: OutOption = None,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Score each (user, item) row of a table."""
    import pyarrow as pa

    from fastmu2v.readers.lists import read_pairs

    workspace = Workspace(workspace_directory)
    workspace.validate_table_output(output_path, pairs)
    model = workspace.load_model()
    user_ids, item_ids = read_pairs(*apply_file_options(sep, skip, encoding, pairs))
    with show_progress():
        scores = model.score(user_ids, item_ids, shown=shown)
    write_result(pa.table({"user_id": user_ids, "item_id": item_ids, "score": scores}), output_path)
