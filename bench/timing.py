"""Timing of alternating calls, so that a slow period of the machine affects all of them."""

import gc
from collections.abc import Callable, Iterator, Mapping
from time import perf_counter, process_time
from typing import NamedTuple


class Timing(NamedTuple):
    wall_seconds: float
    cpu_seconds: float  # of this process


class Sample(NamedTuple):
    """A row of speed.csv."""

    workload: str
    series: str  # an implementation, or a measured quantity
    repetition: int
    value: float  # seconds, unless `series` names another unit
    cpu_seconds: float = 0  # on the same scale as `value`


def time_call(function: Callable[[], object], divisor: float = 1) -> Timing:
    """Return the times of one call, divided by `divisor`."""
    gc.collect()
    wall_start, cpu_start = perf_counter(), process_time()
    function()
    return Timing((perf_counter() - wall_start) / divisor, (process_time() - cpu_start) / divisor)


def run_benchmark(
    workload: str,
    implementations: Mapping[str, Callable[[], object]],
    repetition_count: int,
    divisor: float = 1,
) -> Iterator[Sample]:
    for repetition in range(repetition_count):
        for name, function in implementations.items():
            yield Sample(workload, name, repetition, *time_call(function, divisor))
