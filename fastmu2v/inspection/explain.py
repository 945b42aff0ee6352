"""`explain`: one score, split among the events, labels and priors that produce it."""

from typing import Any

import numpy as np
import pandas as pd

from fastmu2v.errors import InputError
from fastmu2v.model.model import Model
from fastmu2v.model.requests import Labels, find_row, resolve_users


def explain(
    model: Model,
    user: Any = None,
    item: Any = None,
    *,
    labels: Labels | None = None,
    history: Any = None,
) -> pd.DataFrame:
    """Split `model.score(user, item)` into contributions that add up to it.

    Args:
        model: A trained model.
        user: One user id.
        item: One item id.
        labels: Without `user`: a new user's labels, by field.
        history: Without `user`: the items that a new user liked, oldest first.

    Returns:
        A DataFrame with the columns kind, name and contribution, and title if items have titles,
        sorted by magnitude. `kind` is "like", "non-like", "user label", "item label", "prior", or
        "taste" for what belongs to no single event or label.

    Raises:
        InputError: There is not exactly one user and one item, or an id is unknown.
    """
    data = model.data
    selection = resolve_users(data, user, labels, history)
    if len(selection.ids) != 1 or item is None:
        raise InputError("explain takes one user and one item. Call it once for each pair.")
    item_row = find_row(data.items, item, "item")
    contributions = model.scorer.explain(data, selection.get_user_batch(), item_row)
    table = pd.DataFrame(list(contributions), columns=["kind", "name", "contribution"])
    table = table.groupby(["kind", "name"], as_index=False).sum().query("abs(contribution) > 1e-12")
    table = table.sort_values("contribution", key=abs, ascending=False, ignore_index=True)
    if data.items.titles is not None:
        rows = data.items.ids.find_indices(table["name"].tolist())
        is_item = table["kind"].isin(["like", "non-like"])
        table["title"] = data.items.titles.take(np.ma.array(rows, mask=~is_item)).to_pylist()
    return table
