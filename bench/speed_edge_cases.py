"""Every feature, through each interface, on extreme data shapes that nothing was optimised for."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import fastmu2v
from bench.processes import CLI_SCRIPT, HOST, run_command, run_fastmu2v_server
from bench.synthetic import generate_events
from bench.timing import Sample, time_call

type Tables = dict[str, Any]


def _generate_cases() -> Iterator[tuple[str, Tables]]:
    """Every case has user 0 and item 0."""
    rng, events = np.random.default_rng(0), generate_events(400_000, 20_000, 100_000)
    users, items = events["user_id"].to_numpy(), events["item_id"]
    yield "one user has half of 400,000 events", _make_tables(users * (users % 2), items)
    events = generate_events(1_000_000, 1_000_000, 10_000)
    yield "a million one-click users", _make_tables(np.arange(len(events)), events["item_id"])
    events = generate_events(100_000, 5_000, 5_000)
    tags = [[f"t{tag}" for tag in rng.choice(20_000, 500, replace=False)] for _ in range(5_000)]
    item_table = {"items": pa.table({"item_id": np.arange(5_000), "tags": tags})}
    yield "500 labels an item", _make_tables(events["user_id"], events["item_id"]) | item_table
    yield "ten items in all", _make_tables(*rng.integers([20_000, 10], size=(100_000, 2)).T)


def _make_tables(users: Any, items: Any) -> Tables:
    user_ids, item_ids = np.unique(users), np.unique(items)
    return {
        "events": pa.table({"user_id": users, "item_id": items}),
        "users": {"user_id": user_ids, "group": np.array(["a", "b", "c"])[user_ids % 3]},
        "items": {"item_id": item_ids, "tags": np.array(["t0", "t1"])[item_ids % 2]},
    }


def _generate_calls(tables: Tables, workspace: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    """The caller must run each call before it advances the iterator."""
    results: dict[str, Any] = {}
    yield "prepare", lambda: results.update(data=fastmu2v.prepare(**tables))
    yield "train", lambda: results.update(model=fastmu2v.train(results["data"]))
    data, model = results["data"], results["model"]
    data.save(workspace / "data")
    model.save(workspace / "model")
    yield "eval", partial(fastmu2v.evaluate, data, "cold-user")
    yield "recommend", partial(model.recommend, "0")
    yield "recommend to all", partial(model.recommend, fastmu2v.ALL)
    yield "similar", partial(model.similar, item="0")
    yield "explain", partial(fastmu2v.explain, model, "0", "0")
    if data.events.lengths.max() > 1:  # otherwise there is nothing to hold out
        yield "audit", partial(fastmu2v.audit, model, "group")
    yield "update", partial(fastmu2v.update, model, {"user_id": ["new"], "item_id": ["0"]})
    yield "export", partial(fastmu2v.export, model, workspace / "items.parquet")
    run_cli = partial(run_command, CLI_SCRIPT)
    yield "CLI recommend", partial(run_cli, "recommend", "--user", 0, "-w", workspace)
    yield "CLI explain", partial(run_cli, "explain", "--user", 0, "--item", 0, "-w", workspace)
    with (
        run_fastmu2v_server(workspace) as server,
        closing(HTTPConnection(HOST, server.port)) as connection,
    ):
        send_request = partial(_send_request, connection)
        yield "HTTP recommend", partial(send_request, "/recommend?user=0")
        yield "HTTP similar", partial(send_request, "/similar?item=0")
        yield "HTTP add item", partial(send_request, "/items", {"items": [{"item_id": "new"}]})


def _send_request(connection: HTTPConnection, path: str, body: Any = None) -> None:
    headers = {"Content-Type": "application/json"}
    connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
    response = connection.getresponse()
    content = response.read()
    assert response.status < 300, content


def measure_edge_cases(_repetition_count: int, cache_directory: Path) -> Iterator[Sample]:
    """Yield the seconds of one call. An unreported first pass loads the kernels."""
    warm_up = "", _make_tables(*np.random.default_rng(0).integers([50, 30], size=(2_000, 2)).T)
    for index, (case_name, tables) in enumerate([warm_up, *_generate_cases()]):
        for feature, call in _generate_calls(tables, cache_directory / f"edge-case-{index}"):
            timing = time_call(call)
            if case_name:
                yield Sample(feature, case_name, 0, *timing)
