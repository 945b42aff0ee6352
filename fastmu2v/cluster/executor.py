"""A Ray cluster as a `concurrent.futures.Executor`."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from fastmu2v.cluster.nodes import MAX_RETRIES, count_cores_by_node, make_affinity_options
from fastmu2v.cluster.sharded import ShardedRun
from fastmu2v.data.dataset import Dataset
from fastmu2v.errors import ClusterError
from fastmu2v.model.model import Model
from fastmu2v.settings import Settings
from fastmu2v.training.corpus import Corpus


@ray.remote(max_retries=MAX_RETRIES)
def _call_function(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


class Cluster(Executor):
    """A Ray cluster, as `connect` yields it. It is valid until that `with` block ends.

    Pass it to `train` as `cluster`, or to any function that takes an `executor`. Ray schedules
    each task, and retries it up to five times if its worker fails.

    Args:
        threads: Cores to reserve for each task, limited to those of the largest node.
        shards: The number of partitions of the users in training. None uses every core.

    Raises:
        ClusterError: No live node has a core.
    """

    def __init__(self, threads: int, shards: int | None) -> None:
        self._cores_per_task = min(threads, max(count_cores_by_node().values()))
        self._shard_count = shards
        self._object_refs: dict[int, tuple[object, Any]] = {}

    @property
    def worker_count(self) -> int:
        """The number of tasks that can run concurrently on the live nodes."""
        return sum(count // self._cores_per_task for count in count_cores_by_node().values())

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Schedule `function(*args, **kwargs)` on a worker.

        Args:
            function: Any callable that cloudpickle can serialize.
            *args: Its positional arguments. A `Dataset` or a `Model` among them is transferred
                to each node only once.
            **kwargs: Its keyword arguments.

        Returns:
            A future. Cancelling it cancels the task. Its `result` raises the exception of
            `function`, or a `ClusterError` if Ray could not complete the task.
        """
        remote_function = _call_function.options(num_cpus=self._cores_per_task)
        task = remote_function.remote(function, *map(self._store_argument, args), **kwargs)
        future: Future[Any] = Future()
        future.add_done_callback(lambda _: future.cancelled() and ray.cancel(task))
        task.future().add_done_callback(lambda ray_future: _forward_result(ray_future, future))
        return future

    @contextmanager
    def start_run(self, corpus: Corpus, settings: Settings) -> Iterator[ShardedRun]:
        """Create a sharded SGD run. `train` calls this.

        Args:
            corpus: The documents of all users.
            settings: Each shard gets its `threads`, limited to the cores of the smallest node
                and to an equal part of all cores.

        Returns:
            A context manager that yields the run, and stops its workers on exit.

        Raises:
            ClusterError: No live node has a core.
        """
        core_counts = count_cores_by_node().values()
        thread_count = min(settings.threads, *core_counts)
        shard_count = self._shard_count or sum(count // thread_count for count in core_counts)
        thread_count = min(thread_count, max(sum(core_counts) // shard_count, 1))
        run = ShardedRun(corpus, replace(settings, threads=thread_count), shard_count)
        try:
            yield run
        finally:
            run.stop_shards()

    def run_on_each_node(self, function: Callable[[], Any]) -> list[tuple[str, Any]]:
        """Call a function once on each live node that has a core.

        Args:
            function: A callable without arguments.

        Returns:
            The IP address of each node, with the result of `function` there.

        Raises:
            ClusterError: No live node has a core.
        """
        task = ray.remote(lambda: (ray.util.get_node_ip_address(), function()))
        affinities = [make_affinity_options(node, soft=True) for node in count_cores_by_node()]
        return ray.get([task.options(**affinity).remote() for affinity in affinities])

    def _store_argument(self, value: Any) -> Any:
        """Put a data set or a model in Ray's object store, where a node's workers share it."""
        if not isinstance(value, Dataset | Model):
            return value
        if id(value) not in self._object_refs:
            # The reference to `value` prevents the reuse of its id.
            self._object_refs[id(value)] = value, ray.put(_strip_caches(value))
        return self._object_refs[id(value)][1]


def _strip_caches(value: Dataset | Model) -> Dataset | Model:
    """A model caches views of its tables on first use, and those would be pickled as copies."""
    if isinstance(value, Dataset):
        return value
    scorer: Any = value.scorer  # every scorer is a dataclass
    return replace(value, scorer=replace(scorer), index=value.index and replace(value.index))


def _forward_result(ray_future: Future[Any], future: Future[Any]) -> None:
    """Set a task's result on `future`, or its exception without Ray's wrapper."""
    error = ray_future.exception()
    if isinstance(error, RayTaskError):
        error.cause.add_note(str(error))  # the worker's traceback
        error = error.cause
    if isinstance(error, RayError):
        error = ClusterError(
            f"Ray could not complete a task. Check the nodes' memory and logs. {error}"
        )
    with suppress(InvalidStateError):  # `future` was cancelled
        if error:
            future.set_exception(error)
        else:
            future.set_result(ray_future.result())
