"""The nodes of the cluster."""

from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fastmu2v.errors import ClusterError

MAX_RETRIES = 5  # after consecutive worker failures, for a task or a training run


def count_cores_by_node() -> dict[str, int]:
    """Return the core count of each live node that has any, by Ray's node id."""
    live_nodes = [node for node in ray.nodes() if node["Alive"]]
    core_counts = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in live_nodes}
    if not any(core_counts.values()):
        raise ClusterError("The cluster has no cores. Add a node with `ray start --address`.")
    return {node_id: count for node_id, count in core_counts.items() if count}


def make_affinity_options(node_id: str, *, soft: bool = False) -> dict[str, Any]:
    """Return Ray's options for running on `node_id`.

    They reserve no core, since after a node failure the remaining nodes may have none free.

    Args:
        node_id: A key of `count_cores_by_node`.
        soft: If the node has failed, run on another one instead of failing. Use it only for
            tasks: with it, Ray would schedule an actor that reserves nothing on a random node.
    """
    strategy = NodeAffinitySchedulingStrategy(node_id, soft=soft)
    return {"num_cpus": 0, "scheduling_strategy": strategy}
