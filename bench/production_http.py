"""`serve` under load on loopback, against a plain FastAPI handler around implicit."""

import asyncio
import os
import re
import subprocess
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import Any
from urllib.parse import quote

import numpy as np

import fastmu2v
from bench.processes import HOST, Server, run_fastmu2v_server, run_server
from fastmu2v.storage.workspace import WorkspacePaths

CONNECTION_COUNT = 16


def create_implicit_app() -> Any:
    """Serve ALS with 100 factors. One iteration is enough, since values do not affect the time."""
    from fastapi import FastAPI
    from implicit.cpu.als import AlternatingLeastSquares

    from bench.peers import to_int32_csr

    data = fastmu2v.load_dataset(Path(os.environ["FASTMU2V_WORKSPACE"], "data"))
    likes = to_int32_csr(data.interactions.likes.to_scipy(len(data.items)))
    model = AlternatingLeastSquares(factors=100, iterations=1, num_threads=1)
    model.fit(likes, show_progress=False)
    user_rows = {user_id: row for row, user_id in enumerate(data.users.ids.strings.to_pylist())}
    item_ids, app = data.items.ids.strings.to_pylist(), FastAPI()

    @app.get("/recommend")
    async def recommend_items(user: str, k: int = 10) -> dict[str, Any]:  # async avoids a thread
        items, scores = model.recommend(user_rows[user], likes[user_rows[user]], N=k)
        pairs = zip(items.tolist(), scores.tolist(), strict=True)
        return {"items": [{"item_id": item_ids[item], "score": score} for item, score in pairs]}

    return app


def run_load_test(
    server: Server, workspace: Path, seconds: float, connection_count: int = CONNECTION_COUNT
) -> dict[str, float]:
    """Each connection requests another random user's top 10 as soon as it has a response."""
    user_ids, rng = fastmu2v.load_dataset(workspace / "data").users.ids, np.random.default_rng()
    latencies: list[float] = []
    statuses: list[bytes] = []

    async def run_client() -> None:
        reader, writer = await asyncio.open_connection(HOST, server.port)
        while (request_time := perf_counter()) < start_time + seconds:
            user = quote(user_ids[int(rng.integers(len(user_ids)))])
            writer.write(f"GET /recommend?user={user} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
            headers = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", headers)[0]))
            latencies.append(perf_counter() - request_time)
            statuses.append(headers[9:12])
        writer.close()

    async def run_clients() -> None:
        await asyncio.gather(*(run_client() for _ in range(connection_count)))

    start_time = perf_counter()
    asyncio.run(run_clients())
    median, p99 = 1000 * np.quantile(latencies, [0.5, 0.99])
    failure_count = len(statuses) - statuses.count(b"200")
    rate = len(latencies) / (perf_counter() - start_time)
    return {"per second": rate, "median ms": median, "p99 ms": p99, "failed": failure_count}


def measure_throughput(
    workspace: Path, seconds: float, round_count: int = 5
) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield medians over rounds in which the servers alternate, so that noise affects both."""
    command = [sys.executable, "-m", "uvicorn", f"{__name__}:create_implicit_app", "--factory"]
    with (
        run_fastmu2v_server(workspace) as server,
        run_server([*command, "--no-access-log"], FASTMU2V_WORKSPACE=str(workspace)) as peer_server,
    ):
        servers = {"fastmu2v": server, "implicit": peer_server}
        for target in servers.values():
            run_load_test(target, workspace, 2)
        for connection_count in (1, CONNECTION_COUNT):
            load = workspace, seconds / round_count, connection_count
            rounds = [
                [run_load_test(target, *load) for target in servers.values()]
                for _ in range(round_count)
            ]
            for name, results in zip(servers, zip(*rounds, strict=True), strict=True):
                medians = {key: np.median([row[key] for row in results]) for key in results[0]}
                failure_count = sum(row["failed"] for row in results)
                yield f"{name}, {connection_count} at once", medians | {"failed": failure_count}


def run_soak_test(workspace: Path, seconds: float, round_count: int = 12) -> dict[str, float]:
    """Apply load while another process adds an item, and so replaces the model, in each round."""
    initial_item_count = len(fastmu2v.load(workspace / "model").data.items)
    results, megabytes = [], []
    command = [sys.executable, "-m", __name__, str(workspace)]
    with (
        run_fastmu2v_server(workspace) as server,
        subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as updater,
    ):
        assert updater.stdin
        for _ in range(round_count):
            updater.stdin.write(b"\n")
            results.append(run_load_test(server, workspace, seconds / round_count))
            memory = server.process.memory_info()
            megabytes.append((memory.rss - memory.shared) / 1e6)  # excludes mapped files
        reload_count = len(fastmu2v.load(workspace / "model").data.items) - initial_item_count
    return {
        "requests": sum(row["per second"] for row in results) * seconds / round_count,
        "failed": sum(row["failed"] for row in results),
        "reloads": reload_count,
        "worst p99 ms": max(row["p99 ms"] for row in results),
        "MB, first half": max(megabytes[: round_count // 2]),
        "MB, second half": max(megabytes[round_count // 2 :]),
    }


def measure_shared_memory(
    workspace: Path, small_workspace: Path, seconds: float
) -> dict[str, float]:
    """Return the memory of four workers after load, with a large model and with a small one."""
    model_bytes = sum(path.stat().st_size for path in (workspace / "model").rglob("*.arrow"))
    results = {"model MB": model_bytes / 1e6}
    for name, directory in (("MB with it", workspace), ("MB with a small model", small_workspace)):
        with run_fastmu2v_server(directory, workers=4) as server:
            for _ in range(4):  # reconnects, since only one worker may have been ready at first
                run_load_test(server, directory, seconds / 4, 4 * CONNECTION_COUNT)
            results[name] = server.measure_megabytes()
    return results


def _run_updater(workspace: Path) -> None:
    """The child process of `run_soak_test`: add one item for each line of standard input."""
    from fastmu2v.training.publish import update_workspace

    for _ in sys.stdin:
        update_workspace(WorkspacePaths(workspace), items={"item_id": [uuid.uuid4().hex]})


if __name__ == "__main__":
    _run_updater(Path(sys.argv[1]))
