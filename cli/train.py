"""`fastmu2v train`."""

from time import perf_counter
from typing import Annotated, Any

import typer

from .cluster import ClusterOption, ShardsOption, connect_cluster
from .output import print_notice
from .progress import show_progress
from .settings import add_settings_options, apply_tuned_settings
from .workspace import DEFAULT_WORKSPACE, Workspace, WorkspaceOption


@add_settings_options
def train_command(
    overrides: dict[str, Any],
    tuned: Annotated[bool, typer.Option(help="Use the settings that `tune` saved, if any.")] = True,
    cluster_address: ClusterOption = None,
    shards: ShardsOption = None,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Train a model on the data set. An interrupted run resumes when it is started again."""
    import fastmu2v
    from fastmu2v.storage.directory import clear_directory, require_writable
    from fastmu2v.training.publish import publish_model

    workspace = Workspace(workspace_directory)
    data = workspace.load_dataset()
    require_writable(workspace.model_directory, "model")
    require_writable(workspace.checkpoint_directory, "checkpoint")
    settings = apply_tuned_settings(workspace, overrides) if tuned else overrides
    start_time = perf_counter()
    with (
        connect_cluster(cluster_address, shards=shards) as cluster,
        show_progress(print_losses=True) as progress,
    ):
        model = fastmu2v.train(
            data,
            progress=progress,
            checkpoint=workspace.checkpoint_directory,
            cluster=cluster,
            **settings,
        )
    publish_model(model, workspace)
    workspace.update_tuning_marker()
    clear_directory(workspace.checkpoint_directory, "checkpoint")
    seconds = perf_counter() - start_time
    print_notice(f"Trained in {seconds:.1f} s. The model is in {workspace.model_directory}.")
