"""`update`: add users, items and events to a model, or remove some, without training again."""

from typing import Any

from fastmu2v.errors import InputError
from fastmu2v.model.model import Model
from fastmu2v.preprocessing.merge import merge_dataset
from fastmu2v.training.recipes import update_model


def update(
    model: Model,
    events: Any = None,
    *,
    users: Any = None,
    items: Any = None,
    remove_users: Any = None,
    remove_items: Any = None,
    **options: Any,
) -> Model:
    """Add tables to a model and remove ids from it. Tables are read by the rules of `prepare`.

    Args:
        model: The model to start from. It does not change.
        events: New events, with the columns that were prepared. Known events are skipped.
        users: New users, or new values for known ones.
        items: New items, or new values for known ones.
        remove_users: User ids to erase, as a list or a table.
        remove_items: Item ids to remove, likewise.
        **options: The options of `prepare` that describe a file's layout: user_col, item_col,
            time_col, value_col, weight_col, drop_incomplete, sep, skip, encoding, decimal,
            time_format, header, users_header and items_header.

    Returns:
        A new model, whose `data` has the changes for the next `train`. If nothing changes, this
        is `model` itself.

    Raises:
        InputError: A table is invalid or unlike the prepared ones, or no like would remain.
        SettingError: An option is unknown or invalid.
    """
    if not isinstance(model, Model):
        raise InputError(
            f"model must be a Model; got {type(model).__name__}. Call fastmu2v.load() first."
        )
    removals = {"remove_users": remove_users, "remove_items": remove_items}
    data = merge_dataset(model.data, events, users=users, items=items, **removals, **options)
    return update_model(model, data)
