"""Each request as a call to the library. Handlers run in threads."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from fastapi import HTTPException

from fastmu2v.data.entities import EntitySet
from fastmu2v.data.ids import normalize_id
from fastmu2v.data.ragged import count_values
from fastmu2v.errors import InputError, Mu2vWarning, SettingError
from fastmu2v.model.model import Model
from fastmu2v.model.requests import build_candidate_mask
from fastmu2v.serving import schemas
from fastmu2v.serving.schemas import ResponseBody, build_error_detail
from fastmu2v.storage.workspace import WorkspacePaths

_MAX_LISTED_LABELS = 10_000
_MAX_LISTED_VALUES_PER_FIELD = 50
_request_notes: ContextVar[list[str]] = ContextVar("request_notes")


@contextmanager
def redirect_warnings_to_notes() -> Iterator[None]:
    """Append each `Mu2vWarning` to the notes of the current request.

    Enter this once per server: `catch_warnings` for each request would not be thread-safe.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("always", Mu2vWarning)
        show_warning = warnings.showwarning

        def handle_warning(
            message: Any, category: type[Warning], *args: Any, **kwargs: Any
        ) -> None:
            if issubclass(category, Mu2vWarning):
                _request_notes.get([]).append(str(message))
            else:
                show_warning(message, category, *args, **kwargs)

        warnings.showwarning = handle_warning
        yield


def call_with_notes(handler: Callable[..., ResponseBody], *arguments: Any) -> ResponseBody:
    """Return the result of `handler`, with its distinct warnings as `notes`."""
    notes: list[str] = []
    _request_notes.set(notes)
    return handler(*arguments) | {"notes": list(dict.fromkeys(notes))}


def find_user_row(model: Model, user: str | int, request_part: str) -> int:
    """Return the row of `user`, or raise a 404 located in `request_part`: "query" or "body"."""
    user_id = normalize_id(user)
    row = int(model.data.users.ids.find_indices([user_id])[0])
    if row < 0:
        message = f"The model has no user {user_id!r}. For a new user, post labels or history."
        raise HTTPException(404, build_error_detail(message, request_part, "user"))
    return row


def recommend_items(model: Model, request: schemas.RecommendRequest) -> ResponseBody:
    user_id = "new" if request.user is None else normalize_id(request.user)
    return _build_lists(model, [user_id], _resolve_user_arguments(model, request), request)[0]


def recommend_batch(model: Model, request: schemas.BatchRequest) -> ResponseBody:
    if len(request.users) * request.k > schemas.MAX_RESULT_ROWS:
        message = (
            f"The number of users times k exceeds {schemas.MAX_RESULT_ROWS:,}. "
            "Send fewer users, or lower k."
        )
        raise HTTPException(422, build_error_detail(message, "body", "k"))
    user_ids = [normalize_id(user) for user in request.users]
    user_arguments = {"users": list(dict.fromkeys(user_ids))}
    return {"lists": _build_lists(model, user_ids, user_arguments, request)}


def find_similar(model: Model, query: schemas.SimilarQuery) -> ResponseBody:
    fields = [name for name in ("user", "item", "label") if getattr(query, name) is not None]
    status_code = 404 if len(fields) == 1 else 422
    with _map_errors_to_http("query", fields[-1] if fields else "item", status_code=status_code):
        return {"rows": model.similar(**dict(query)).to_dict("records")}


def explain_score(model: Model, request: schemas.ExplainRequest) -> ResponseBody:
    from fastmu2v.inspection.explain import explain

    user_arguments = _resolve_user_arguments(model, request)
    with _map_errors_to_http("body", "item", status_code=404):
        table = explain(model, user_arguments.pop("users", None), request.item, **user_arguments)
    return {"rows": table.astype(object).where(table.notna(), None).to_dict("records")}


def add_items(paths: WorkspacePaths, request: schemas.AddItemsRequest) -> ResponseBody:
    from fastmu2v.training.publish import update_workspace

    with _map_errors_to_http("body", "items"):
        previous_model, model = update_workspace(paths, items=[dict(row) for row in request.items])
    return {"added": len(model.data.items) - len(previous_model.data.items)}


def list_labels(model: Model) -> ResponseBody:
    return {
        "users": _list_frequent_values(model.data.users),
        "items": _list_frequent_values(model.data.items),
    }


@contextmanager
def _map_errors_to_http(*location: str, status_code: int = 422) -> Iterator[None]:
    """Convert an invalid input into an HTTP error whose `loc` is `location`."""
    try:
        yield
    except (InputError, SettingError) as error:
        raise HTTPException(status_code, build_error_detail(str(error), *location)) from None


def _list_frequent_values(entities: EntitySet) -> dict[str, list[str]]:
    """Return the most frequent values, sorted, of each field that is not free text."""
    counts = count_values(entities.labels.values, len(entities.vocabulary))
    frequent_rows = np.argsort(-counts, stable=True)[:_MAX_LISTED_LABELS]
    values_by_field: dict[str, list[str]] = {}
    for label in entities.vocabulary.take(frequent_rows).to_pylist():
        field, _, value = label.partition("=")
        if field not in entities.schema.text_fields:
            values_by_field.setdefault(field, []).append(value)
    return {
        field: sorted(values[:_MAX_LISTED_VALUES_PER_FIELD])
        for field, values in values_by_field.items()
    }


def _resolve_user_arguments(model: Model, request: schemas.UserFields) -> dict[str, Any]:
    """Return the arguments of `Model.recommend` that select the user of `request`."""
    if request.user is None:
        return {"labels": request.labels or {}, "history": request.history}
    if request.labels is not None or request.history is not None:
        message = "labels and history describe a new user. Send either those or user."
        raise HTTPException(422, build_error_detail(message, "body", "user"))
    find_user_row(model, request.user, "body")
    return {"users": request.user}


def _build_lists(
    model: Model,
    user_ids: list[str],
    user_arguments: dict[str, Any],
    request: schemas.RecommendOptions,
) -> list[ResponseBody]:
    """Return one list for each of `user_ids`, which may have repeats."""
    options = {name: getattr(request, name) for name in schemas.RecommendOptions.model_fields}
    # After schema validation, only `where` and `ignore` can be invalid. Check `where` first.
    if request.ignore:
        with _map_errors_to_http("body", "where"):
            build_candidate_mask(model.data.items, None, None, request.where)
    with _map_errors_to_http("body", "ignore" if request.ignore else "where"):
        tables = list(model.recommend_batches(**user_arguments, **options))
    lists_by_user: dict[str, ResponseBody] = {
        user_id: {"user_id": user_id, "source": None, "items": []} for user_id in user_ids
    }
    for table in tables:
        for row in table.drop_columns("rank").to_pylist():
            user_list = lists_by_user[row.pop("user_id")]
            user_list["source"] = row.pop("source")
            user_list["items"].append(row)
    return [lists_by_user[user_id] for user_id in user_ids]
