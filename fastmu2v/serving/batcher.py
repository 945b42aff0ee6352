"""Concurrent `GET /recommend` requests are ranked together: 16 users cost little more than one."""

import asyncio
from typing import NamedTuple

import numpy as np

from fastmu2v.model.model import Model
from fastmu2v.model.results import SOURCE_NAMES
from fastmu2v.serving.schemas import ResponseBody


class _PendingRequest(NamedTuple):
    user_row: int
    future: asyncio.Future[ResponseBody]


class RequestBatcher:
    """Adds no delay: a batch is the requests that arrived in one iteration of the event loop."""

    def __init__(self) -> None:
        self._pending: dict[tuple[int, int], list[_PendingRequest]] = {}  # by id(model) and k

    def submit_request(self, model: Model, user_row: int, k: int) -> asyncio.Future[ResponseBody]:
        """Return a future for the top `k` items of a known user."""
        loop, key = asyncio.get_running_loop(), (id(model), k)
        if key not in self._pending:
            loop.call_soon(self._process_batch, model, k)
        future = loop.create_future()
        self._pending.setdefault(key, []).append(_PendingRequest(user_row, future))
        return future

    def _process_batch(self, model: Model, k: int) -> None:
        submitted = self._pending.pop((id(model), k))
        requests = [request for request in submitted if not request.future.cancelled()]
        try:
            bodies = _rank_users(model, [request.user_row for request in requests], k)
        except Exception as error:
            for request in requests:
                request.future.set_exception(error)
        else:
            for request, body in zip(requests, bodies, strict=True):
                request.future.set_result(body)


def _rank_users(model: Model, user_rows: list[int], k: int) -> list[ResponseBody]:
    """Return the lists of `Model.recommend`, without the cost of building an Arrow table."""
    data, users = model.data, model.data.get_user_batch(np.array(user_rows, np.int64))
    ranking, sources = model.search_top_k(users, k), model.scorer.get_sources(users)
    item_ids, titles = data.items.ids.strings, data.items.titles

    def describe_item(item: int, score: float) -> ResponseBody:
        entry = {"item_id": item_ids[item].as_py(), "score": score}
        return entry if titles is None else entry | {"title": titles[item].as_py()}

    results = zip(user_rows, sources, ranking.items.tolist(), ranking.scores.tolist(), strict=True)
    return [
        {
            "user_id": data.users.ids[user_row],
            "source": SOURCE_NAMES[source].as_py() if items[0] >= 0 else None,
            "items": [
                describe_item(item, score)
                for item, score in zip(items, scores, strict=True)
                if item >= 0
            ],
        }
        for user_row, source, items, scores in results
    ]
