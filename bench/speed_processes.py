"""Whole commands: start-up, compilation, and how time and memory grow with the data."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fastmu2v
from bench.ablation import get_hybrid_scorer
from bench.processes import CLI_SCRIPT, run_command
from bench.speed_serving import load_globo_model
from bench.synthetic import generate_events
from bench.timing import Sample, run_benchmark
from fastmu2v.data.matrices import CsrSpec, to_ragged
from fastmu2v.kernels.sparse import CsrMatrix
from fastmu2v.storage.schema import ArraySpec

# A child's peak memory starts at its parent's, so a small intermediate process starts the command.
_PEAK_MEMORY_SCRIPT = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
)


def measure_start_up(repetition_count: int, cache_directory: Path) -> Iterator[Sample]:
    load_globo_model("default", cache_directory)
    globo, huge = cache_directory / "globo-default", cache_directory / "huge"
    if not (huge / "model").exists():
        build_large_model(5_000_000, 500_000).save(huge / "model")
    commands: dict[str, list[object]] = {
        "--help": ["--help"],
        "recommend --user, Globo": ["recommend", "--user", 7, "-w", globo],
        "recommend --user, 5M users, 500K items": ["recommend", "--user", 7, "-w", huge],
    }
    for workload, arguments in commands.items():
        run_command(CLI_SCRIPT, *arguments)
        implementations = {
            "fastmu2v": partial(run_command, CLI_SCRIPT, *arguments),
            "import pandas": partial(run_command, sys.executable, "-c", "import pandas"),
        }
        yield from run_benchmark(workload, implementations, repetition_count + 2)


def build_large_model(user_count: int, item_count: int) -> fastmu2v.Model:
    """Repeat the rows of a small trained model. Only the size matters here, not the content."""
    model = fastmu2v.train(fastmu2v.prepare(generate_events(200_000, 10_000, 5_000)), epochs=3)
    events = np.arange(2 * user_count)
    data = fastmu2v.prepare(pa.table({"user_id": events // 2, "item_id": events % item_count}))
    scorer = get_hybrid_scorer(model)
    sizes = {"item_count": item_count, "trained_user_count": user_count}
    scorer = replace(
        scorer,
        item_space=_resize_arrays(scorer.item_space, sizes),
        components=tuple(_resize_arrays(component, sizes) for component in scorer.components),
    )
    return replace(model, data=data, scorer=scorer)


def _resize_arrays(storable: Any, sizes: dict[str, int]) -> Any:
    """Repeat each array along every axis whose size has one of the names in `sizes`."""
    fields = {}
    for name, spec in storable.schema.items():
        value = getattr(storable, name)
        match spec:
            case ArraySpec(shape=shape):
                for axis, size_name in enumerate(shape):
                    if size := sizes.get(str(size_name)):
                        value = value.take(np.arange(size) % value.shape[axis], axis)
            case CsrSpec(row_count=str(size_name)) if size_name in sizes:
                matrix = to_ragged(value)
                offsets, indices = matrix.locate_rows(np.arange(sizes[size_name]) % len(matrix))
                value = CsrMatrix(offsets, value.columns[indices], value.weights[indices])
        fields[name] = value
    return replace(storable, **fields)


def measure_first_run(repetition_count: int, cache_directory: Path) -> Iterator[Sample]:
    """`demo` runs every kernel of the default recipe, from `prepare` to `eval`."""
    for repetition in range(min(repetition_count, 2)):
        workspace = cache_directory / f"first-{os.getpid()}-{repetition}"
        environment = {"NUMBA_CACHE_DIR": str(workspace / "cache")}
        run_demo = partial(run_command, CLI_SCRIPT, "demo", "-w", workspace, **environment)
        for sample in run_benchmark("demo", {"first run": run_demo, "second run": run_demo}, 1):
            yield sample._replace(repetition=repetition)


def measure_growth(_repetition_count: int, cache_directory: Path) -> Iterator[Sample]:
    for event_count in (1_000_000, 10_000_000):
        events_path = cache_directory / f"{event_count}.parquet"
        workspace, suffix = cache_directory / f"growth-{event_count}", f"{event_count:,} events"
        pq.write_table(generate_events(event_count, 100_000, 10_000), events_path)
        yield from _measure_command(f"prepare, {suffix}", "prepare", events_path, "-w", workspace)
        yield from _measure_command(f"train, {suffix}", "train", "-w", workspace)

    load_globo_model("default", cache_directory)
    workload, workspace = "recommend --all-users, Globo, as CSV", cache_directory / "globo-default"
    yield from _measure_command(workload, "recommend", "--all-users", "-w", workspace)
    model_bytes = sum(path.stat().st_size for path in workspace.rglob("*.arrow"))
    yield Sample(workload, "model MB", 0, model_bytes / 2**20)


def _measure_command(workload: str, *arguments: object) -> list[Sample]:
    """Return the seconds and the peak resident megabytes of one `fastmu2v` command."""
    start_time = perf_counter()
    output = run_command(sys.executable, "-c", _PEAK_MEMORY_SCRIPT, CLI_SCRIPT, *arguments)
    seconds = perf_counter() - start_time
    return [Sample(workload, "seconds", 0, seconds), Sample(workload, "peak MB", 0, float(output))]
