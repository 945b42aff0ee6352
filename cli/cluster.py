"""The `--cluster` and `--shards` options."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from fastmu2v.errors import SettingError

if TYPE_CHECKING:
    from fastmu2v.cluster.executor import Cluster

ClusterOption = Annotated[
    str | None,
    typer.Option(
        "--cluster",
        metavar="local|HOST:PORT",
        help="Run on Ray: on this machine, or on the cluster with this head node.",
    ),
]
ShardsOption = Annotated[
    int | None,
    typer.Option(
        help="Number of partitions of the users, with --cluster.",
        show_default="enough for every core",
    ),
]


def connect_cluster(
    address: str | None, threads: int = 1, shards: int | None = None
) -> AbstractContextManager[Cluster | None]:
    """Return a context that yields the cluster at `address`. Without one, Ray is not imported."""
    if address is None:
        if shards is not None:
            raise SettingError("--shards partitions work on a cluster. Add --cluster local.")
        return nullcontext()
    from fastmu2v import connect

    return connect(address, threads=threads, shards=shards)
