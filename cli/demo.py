"""`fastmu2v demo`."""

import shlex

from fastmu2v.errors import InputError

from .output import print_notice, print_table
from .prepare import prepare_command
from .progress import show_progress
from .workspace import DEFAULT_WORKSPACE, Workspace, WorkspaceOption

_USER_ID = "reader-0001"
_COLUMNS = ["rank", "item_id", "title", "score", "source"]


def demo_command(workspace_directory: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Prepare generated data, train, recommend and evaluate."""
    import numpy as np

    import fastmu2v

    workspace = Workspace(workspace_directory)
    model_directory = workspace.model_directory
    if workspace.has_model() and not fastmu2v.load(model_directory).data.is_demo:
        raise InputError(
            f"{workspace.root} contains a model of your data, and the demo will not replace it. "
            "Choose another workspace with -w."
        )
    prepare_command(workspace_directory=workspace.root)  # replaces only a demo data set
    data = workspace.load_dataset()
    cold_items = np.setdiff1d(np.arange(len(data.items)), data.events.values)

    with show_progress() as progress:
        print_notice("\nTraining and evaluating.")
        model = fastmu2v.train(data, progress=progress)
        model.save(model_directory)
        examples = {
            f"A known user: {_USER_ID}": model.recommend(_USER_ID, k=5),
            "A new user, with only the label occupation=chef": model.recommend(
                labels={"occupation": "chef"}, k=5
            ),
            f"New items, which have no events yet, for {_USER_ID}": model.recommend(
                _USER_ID, only=[data.items.ids[row] for row in cold_items], k=3
            ),
        }
        results = fastmu2v.evaluate(data, progress=progress)

    for title, recommendations in examples.items():
        print()
        print_table(recommendations[_COLUMNS], title)
    catalogue_results = results[results["protocol"] == "catalogue"]
    ndcg = catalogue_results.pivot_table("ndcg", index="task", columns="model", sort=False)
    print()
    print_table(
        ndcg.reset_index(), "NDCG@10 on held-out events, catalogue protocol (higher is better)"
    )
    flag = "" if workspace.root == DEFAULT_WORKSPACE else f" -w {shlex.quote(str(workspace.root))}"
    print_notice(
        f"\nTry:        fastmu2v recommend --label occupation=pilot --history article-007{flag}"
        f"\nYour data:  fastmu2v prepare events.csv --users users.csv --items items.csv{flag}"
    )
