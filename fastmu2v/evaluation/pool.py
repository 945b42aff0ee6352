"""Running many trials in parallel, without repeating those whose results are cached."""

import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import contextmanager
from typing import Any

from fastmu2v.data.dataset import Dataset
from fastmu2v.errors import DivergedError
from fastmu2v.evaluation.trial_cache import TrialCache
from fastmu2v.evaluation.trials import Trial, TrialResult
from fastmu2v.messages import Parameter, format_message
from fastmu2v.settings import ProgressCallback, count_usable_cores, ignore_progress, validate_number
from fastmu2v.storage.directory import StrPath

type SubmitFunction = Callable[..., Future[Any]]

_DIVERGED_NOTE = format_message(
    t"Runs that diverged have no rows. A smaller {Parameter('lr')} may prevent that."
)


def count_workers(workers: int | None, thread_count: int) -> int:
    """Return `workers` or, if it is None, how many runs of `thread_count` threads fit the cores."""
    if workers is None:
        return max(count_usable_cores() // thread_count, 1)
    return validate_number("workers", workers, int, 1, 10_000)


@contextmanager
def open_pool(executor: Executor | None, worker_count: int) -> Iterator[SubmitFunction | None]:
    """Yield the `submit` of `executor`, or else of a new process pool, or None for one worker.

    Unfinished tasks are cancelled on exit.
    """
    if executor:
        futures: list[Future[Any]] = []

        def submit_task(*task: Any) -> Future[Any]:
            futures.append(executor.submit(*task))
            return futures[-1]

        try:
            yield submit_task
        finally:
            for future in futures:
                future.cancel()
    elif worker_count > 1:
        # Unlike the standard library's pool, loky's needs no `__main__` guard.
        from loky import ProcessPoolExecutor

        ignore_sigint = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        pool = ProcessPoolExecutor(worker_count, timeout=60, **ignore_sigint)
        try:
            yield pool.submit
        finally:
            pool.shutdown(kill_workers=True)
    else:
        yield None


def run_cached_trials(
    data: Dataset,
    trials: Sequence[Trial],
    *,
    executor: Executor | None = None,
    worker_count: int = 1,
    cache_directory: StrPath | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[TrialResult]:
    """Return each trial's result. Results in `cache_directory` are reused, and new ones added."""
    cache = None if cache_directory is None else TrialCache(cache_directory, data)
    results = {trial: result for trial in trials if cache and (result := cache.read_result(trial))}
    pending = [trial for trial in dict.fromkeys(trials) if trial not in results]
    total, suffix = len(results) + len(pending), f", {len(results):,} cached" if results else ""

    def report_progress() -> None:
        progress(f"{len(results):,} of {total:,} runs{suffix}", len(results) / max(total, 1))

    report_progress()
    with open_pool(executor, min(worker_count, len(pending))) as submit_task:
        for trial, result in _run_as_completed(data, pending, submit_task):
            if cache:
                cache.write_result(trial, result)
            results[trial] = result
            report_progress()
    return [results[trial] for trial in trials]


def _run_as_completed(
    data: Dataset, trials: Sequence[Trial], submit_task: SubmitFunction | None
) -> Iterator[tuple[Trial, TrialResult]]:
    if submit_task is None:
        return ((trial, _run_trial(trial, data)) for trial in trials)
    futures = {submit_task(_run_trial, trial, data): trial for trial in trials}
    return ((futures[future], future.result()) for future in as_completed(futures))


def _run_trial(trial: Trial, data: Dataset) -> TrialResult:
    """Divergence becomes a note, so that one run does not abort the others."""
    try:
        return trial.run(data)
    except DivergedError:
        return TrialResult(notes=[_DIVERGED_NOTE])
