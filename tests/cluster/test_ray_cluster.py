"""A real Ray cluster of two one-core nodes on loopback."""

import os
import socket
import subprocess
import sys
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from itertools import chain, repeat
from unittest.mock import Mock

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest

import fastmu2v
from fastmu2v.cluster import connection
from fastmu2v.cluster.loopback import NODE_RESOURCES, restrict_to_loopback
from fastmu2v.errors import ClusterError, DivergedError, SettingError
from fastmu2v.model.requests import ALL

PAPER_SETTINGS = {"recipe": "paper", "threads": 1, "epochs": 4, "sample": 0}


@pytest.fixture(scope="module")
def nodes():
    from ray.cluster_utils import Cluster

    fast_health_checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200}
    with restrict_to_loopback():
        nodes = Cluster(enable_token_auth=False)
        try:
            nodes.add_node(
                resources=NODE_RESOURCES, include_dashboard=False, _system_config=fast_health_checks
            )
            nodes.add_node(resources=NODE_RESOURCES)
            yield nodes
        finally:
            nodes.shutdown()


@pytest.fixture(scope="module")
def cluster(nodes):
    with fastmu2v.connect(nodes.address) as cluster:
        yield cluster


@contextmanager
def inject_node_failure(nodes, stage_prefix):
    """Yield a progress callback that kills the worker node at a stage. Replace the node on exit."""

    def kill_node_at_stage(stage, _fraction):
        if stage.startswith(stage_prefix) and nodes.worker_nodes:
            (node,) = nodes.worker_nodes
            for worker in psutil.Process(node.all_processes["raylet"][0].process.pid).children():
                with suppress(psutil.NoSuchProcess):
                    worker.kill()  # otherwise it would briefly outlive its node
            nodes.remove_node(node, allow_graceful=False)

    yield kill_node_at_stage
    assert not nodes.worker_nodes
    nodes.add_node(resources=NODE_RESOURCES)


class CrashingExecutor(Executor):
    """The third task kills its worker on the first attempt, and creates `marker_path`."""

    def __init__(self, cluster, marker_path):
        self.cluster, self.marker_path, self.task_count = cluster, marker_path, 0

    def submit(self, function, *args):
        self.task_count += 1
        marker_path, should_crash = self.marker_path, self.task_count == 3

        def run_task(*args):
            if should_crash and not marker_path.exists():
                marker_path.touch()
                os._exit(1)
            return function(*args)

        return self.cluster.submit(run_task, *args)


def test_sweep_equals_local_result_after_node_failure(small_dataset, nodes, cluster):
    grid = {"task": "warm", "recipe": "paper", "epochs": [1, 2, 3, 4], "window": [2, 5]}
    expected = fastmu2v.sweep(small_dataset, workers=1, **grid)
    with inject_node_failure(nodes, "1 of") as progress:
        actual = fastmu2v.sweep(small_dataset, executor=cluster, progress=progress, **grid)
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_recommend_batches_equals_local_result_after_worker_crash(
    small_dataset, cluster, tmp_path, monkeypatch
):
    monkeypatch.setattr("fastmu2v.model.model._ROWS_PER_BATCH", 200)
    monkeypatch.setattr("fastmu2v.parallel.MAX_PENDING_TASKS", 4)
    fastmu2v.train(small_dataset, threads=1, epochs=2).save(tmp_path / "model")
    model, options = fastmu2v.load(tmp_path / "model"), {"exclude": ["3"], "explore": 0.2}
    expected = pa.concat_tables(model.recommend_batches(ALL, **options))
    executor = CrashingExecutor(cluster, tmp_path / "crashed")
    actual = pa.concat_tables(model.recommend_batches(ALL, executor=executor, **options))
    assert executor.marker_path.exists() and len(expected) == 2000 and actual.equals(expected)


def test_affinity_options_schedule_actors_on_requested_nodes(ray, cluster):
    from fastmu2v.cluster.nodes import count_cores_by_node, make_affinity_options

    @ray.remote
    class ProbeActor:
        def get_node_id(self):
            return ray.get_runtime_context().get_node_id()

    expected = [*count_cores_by_node()] * 3
    actors = [ProbeActor.options(**make_affinity_options(node)).remote() for node in expected]
    assert len(set(expected)) == 2
    assert ray.get([actor.get_node_id.remote() for actor in actors]) == expected


def test_train_is_bit_identical_after_node_failure(small_dataset, nodes, cluster, monkeypatch):
    expected = fastmu2v.train(small_dataset, cluster=cluster, **PAPER_SETTINGS)
    top_items = expected.search_top_k(small_dataset.get_user_batch(np.arange(200)), 3).items
    assert np.mean(top_items // 20 == np.arange(200)[:, None] // 100) > 0.95

    clock = chain([0, 0], repeat(1000))  # so the weights are gathered only after epoch 2
    monkeypatch.setattr("fastmu2v.training.epochs.monotonic", clock.__next__)
    monkeypatch.setattr("fastmu2v.cluster.sharded.MAX_BLOCK_BYTES", 20_000)
    with inject_node_failure(nodes, "Epoch 3") as kill_node:
        progress = Mock(side_effect=kill_node)
        recovered = fastmu2v.train(
            small_dataset, cluster=cluster, progress=progress, **PAPER_SETTINGS
        )
    reports = [call.args for call in progress.call_args_list]
    assert [reports.count(("Training", epoch / 4)) for epoch in (1, 2, 3, 4)] == [1, 1, 2, 1]
    assert recovered.losses == expected.losses
    for name in ("user_vectors", "user_label_vectors", "input_vectors", "output_vectors"):
        np.testing.assert_array_equal(
            getattr(recovered.scorer, name), getattr(expected.scorer, name)
        )


def test_remote_errors_keep_their_class_and_message(small_dataset, cluster):
    with pytest.raises(SettingError, match=r"^dim must be an integer .*; got 0") as raised:
        cluster.submit(fastmu2v.Settings, dim=0).result()
    assert raised.value.message.cli_text.startswith("--dim must be")
    with pytest.raises(DivergedError):
        fastmu2v.train(small_dataset, cluster=cluster, **PAPER_SETTINGS | {"lr": 1e6})


def test_node_with_another_version_is_rejected(cluster, monkeypatch):
    monkeypatch.setattr(connection, "version", lambda _: str(os.getpid()))
    with pytest.raises(ClusterError, match=r"127\.0\.0\.1 has fastmu2v version \d+, and this"):
        connection._require_same_version(cluster)


def test_ray_listens_only_on_loopback_and_starts_no_dashboard(cluster):
    assert cluster.worker_count == 2
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    snapshots = [process.as_dict(["cmdline", "net_connections"]) for process in processes]
    sockets = [entry for snapshot in snapshots for entry in snapshot["net_connections"] or []]
    hosts = {entry.laddr.ip for entry in sockets if entry.status == psutil.CONN_LISTEN}
    assert hosts and hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert not any("dashboard.py" in " ".join(snapshot["cmdline"] or []) for snapshot in snapshots)


def run_command(workspace, *arguments):
    command = [sys.executable, "-X", "importtime", "-c", "from fastmu2v_cli.app import app; app()"]
    return subprocess.run([*command, *arguments, "-w", workspace], capture_output=True, text=True)


def test_cli_imports_ray_only_with_cluster_flag(small_dataset, tmp_path):
    fastmu2v.train(small_dataset, **PAPER_SETTINGS).save(tmp_path / "model")
    without_ray = run_command(tmp_path, "recommend", "--all-users")
    with_ray = run_command(tmp_path, "recommend", "--all-users", "--cluster", "local")
    assert with_ray.stdout == without_ray.stdout and without_ray.stdout.count("\n") == 2001
    assert " ray._raylet\n" not in without_ray.stderr and " ray._raylet\n" in with_ray.stderr


def test_connect_rejects_invalid_or_unreachable_address():
    with (
        pytest.raises(ClusterError, match=r"^address='somewhere' is not a valid address") as raised,
        fastmu2v.connect("somewhere"),
    ):
        pass
    assert raised.value.message.cli_text.startswith("--cluster somewhere is not")
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{non_listening_socket.getsockname()[1]}"
        with pytest.raises(ClusterError, match="Cannot connect to"), fastmu2v.connect(address):
            pass
