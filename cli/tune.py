"""`fastmu2v tune`."""

from typing import Annotated, Any

import typer

from .cluster import ClusterOption, connect_cluster
from .options import TASK_HELP, CutOption, HorizonOption, OutOption, WorkersOption, make_option
from .output import print_notice, write_result
from .progress import show_progress
from .settings import add_settings_options, format_as_flags
from .workspace import DEFAULT_WORKSPACE, Workspace, WorkspaceOption


@add_settings_options
def tune_command(
    overrides: dict[str, Any],
    task: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=TASK_HELP, show_default="warm")
    ] = None,
    budget: Annotated[float, make_option("SECONDS", "Time limit of the whole search.")] = 300,
    candidates: Annotated[
        int | None, typer.Option(help="Maximum number of candidate settings to try.")
    ] = None,
    protocol: Annotated[
        str, typer.Option(help="The protocol whose NDCG is maximised: catalogue or shown.")
    ] = "catalogue",
    cut: CutOption = None,
    horizon: HorizonOption = None,
    workers: WorkersOption = None,
    cluster_address: ClusterOption = None,
    output_path: OutOption = None,
    workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Search for better settings, and save them for `train`. Training options stay as specified.

    The search uses half of the users. From then on, `eval` tests the other half.
    Here --threads is per run, and 1 by default.
    """
    import pandas as pd

    import fastmu2v

    workspace = Workspace(workspace_directory)
    workspace.validate_table_output(output_path)
    data = workspace.load_dataset()
    with (
        connect_cluster(cluster_address, overrides.get("threads", 1)) as executor,
        show_progress() as progress,
    ):
        tuning = fastmu2v.tune(
            data,
            task,
            budget=budget,
            candidates=candidates,
            protocol=protocol,
            cut=cut,
            horizon=horizon,
            workers=executor.worker_count if executor and workers is None else workers,
            executor=executor,
            progress=progress,
            **overrides,
        )
    tuning.save(workspace.tuning_path)
    trials = pd.DataFrame(tuning.candidates).sort_values("ndcg", ascending=False, kind="stable")
    title = f"NDCG on the search's split: {', '.join(tuning.tasks)}, {protocol}"
    write_result(trials, output_path, title)
    if tuning.after > tuning.before:
        print_notice(
            "On further splits, the best candidate raised NDCG "
            f"from {tuning.before:.4f} to {tuning.after:.4f}."
        )
    else:
        print_notice(
            "The initial settings stay: within --budget, no candidate was better on further splits."
        )
    flags = format_as_flags(tuning.merge_options())
    print_notice(f"Wrote {workspace.tuning_path}. `train` now uses: {flags}")
