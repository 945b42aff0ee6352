"""`connect`: start Ray on this machine, or join a cluster."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from ipaddress import ip_address
from typing import TYPE_CHECKING

from fastmu2v.cluster.loopback import NODE_RESOURCES, restrict_to_loopback
from fastmu2v.errors import ClusterError
from fastmu2v.extras import import_extra
from fastmu2v.messages import Parameter
from fastmu2v.settings import count_usable_cores, validate_number

if TYPE_CHECKING:
    from fastmu2v.cluster.executor import Cluster

CONNECT_TIMEOUT_SECONDS = 10
_LOGGING_OPTIONS = {"log_to_driver": False, "logging_level": "error"}


@contextmanager
def connect(address: str, *, threads: int = 1, shards: int | None = None) -> Iterator["Cluster"]:  # noqa: UP037  # unquoted, it makes `inspect.signature` raise NameError
    """Start Ray on this machine, or join a Ray cluster, for the duration of a `with` block.

    A local cluster contacts no address but loopback, starts no dashboard and sends no usage
    reports. It is shut down when the block ends; a cluster that was joined keeps running.

    Args:
        address: "local", or the HOST:PORT of a Ray head. This machine must be one of its nodes.
        threads: Cores to reserve for each task. Set it to the `threads` setting of the runs.
        shards: The number of partitions into which `train` divides the users. None selects
            enough to use every core.

    Returns:
        A context manager that yields a `Cluster`. Pass that to `train` as `cluster`, or to any
        function that takes an `executor`.

    Raises:
        ClusterError: `address` is invalid or unreachable, this process already uses Ray, the
            cluster has no cores, a node has another version of fastmu2v, or the installed Ray
            cannot be restricted to loopback.
        SettingError: `threads` or `shards` is out of range.
        ImportError: Ray is not installed. It has no build for Python 3.15; use 3.14.
    """
    threads = validate_number("threads", threads, int, 1, 1024)
    shards = None if shards is None else validate_number("shards", shards, int, 1, 1024)
    ray = import_extra("ray", "cluster")
    from fastmu2v.cluster.executor import Cluster

    is_loopback = address == "local" or _probe_loopback(address)
    if ray.is_initialized():
        raise ClusterError("This process already uses Ray. Call ray.shutdown() first.")
    with ExitStack() as stack:
        if is_loopback:
            stack.enter_context(restrict_to_loopback())
        stack.callback(ray.shutdown)
        try:
            if address == "local":
                ray.init(
                    "local",
                    num_cpus=count_usable_cores(),
                    resources=NODE_RESOURCES,
                    include_dashboard=False,
                    **_LOGGING_OPTIONS,
                )
            else:
                ray.init(address, **_LOGGING_OPTIONS)
        except (ConnectionError, RuntimeError) as error:
            raise ClusterError(
                t"Ray cannot use {_format_address(address)}: {error}. Run this on a node of the "
                t"cluster, with the cluster's versions of Ray and Python."
            ) from error
        cluster = Cluster(threads, shards)
        _require_same_version(cluster)
        yield cluster


def _format_address(address: str) -> Parameter:
    return Parameter("address", address, flag="--cluster")


def _probe_loopback(address: str) -> bool:
    """Connect to `address`, and return whether it is on loopback.

    This fails fast, where Ray would retry an unreachable address for minutes.
    """
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
        raise ClusterError(
            t"{_format_address(address)} is not a valid address. Use local, or HOST:PORT."
        )
    try:
        endpoint = host.strip("[]"), int(port)
        with socket.create_connection(endpoint, timeout=CONNECT_TIMEOUT_SECONDS) as probe:
            return ip_address(probe.getpeername()[0]).is_loopback
    except OSError as error:
        raise ClusterError(
            t"Cannot connect to {address}: {error.strerror or error}. Start a head node there "
            t"with `ray start --head`, or use {_format_address('local')}."
        ) from error


def _require_same_version(cluster: Cluster) -> None:
    def get_version() -> str:  # nested, so that it is pickled by value and needs no fastmu2v
        try:
            return version("fastmu2v")
        except ImportError:
            return "none"

    for host, node_version in cluster.run_on_each_node(get_version):
        if node_version != get_version():
            raise ClusterError(
                f"The node {host} has fastmu2v version {node_version}, and this process has "
                f"{get_version()}. Install the same version in Ray's environment on every node."
            )
