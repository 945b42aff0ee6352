"""Parallel loops. Kernels release the GIL, so ordinary threads use every core."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

MAX_PENDING_TASKS = 128  # submitted to an executor before the first result is consumed


def run_in_threads[Task](
    tasks: Iterable[Task], run_task: Callable[[int, Task], object], thread_count: int
) -> None:
    """Call `run_task(thread_index, task)` for each task, on whichever thread is idle.

    Thread 0 is the caller's, so Ctrl-C or an error ends the loop after the running tasks.
    """
    pending = list(tasks)
    worker_count = min(thread_count, len(pending)) - 1
    queue = iter(pending)

    def drain_queue(thread_index: int) -> None:
        try:
            for task in queue:
                run_task(thread_index, task)
        finally:
            pending.clear()

    if worker_count < 1:
        return drain_queue(0)
    with ThreadPoolExecutor(worker_count) as pool:
        futures = [pool.submit(drain_queue, index + 1) for index in range(worker_count)]
        drain_queue(0)
        for future in futures:
            future.result()


def map_in_order[Result](
    executor: Executor | None, function: Callable[..., Result], *arguments: Iterable[Any]
) -> Iterator[Result]:
    """Like `map`, on `executor` if there is one, with a bounded number of pending results."""
    if executor is None:
        yield from map(function, *arguments, strict=False)
    else:
        # The base method, since overrides such as loky's lack `buffersize`. It holds `executor`
        # only weakly and would stop early without it, so this frame keeps the reference.
        yield from Executor.map(executor, function, *arguments, buffersize=MAX_PENDING_TASKS)


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread: its workers would compete with ours and vary the rounding."""
    return _get_thread_controller().limit(limits=1, user_api="blas")  # type: ignore[no-any-return]


@cache
def _get_thread_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def make_slices(size: int, step: int) -> list[slice]:
    """Return consecutive slices of at most `step` elements that cover `range(size)`."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]
