"""Every figure of docs/scale.md: `python -m bench.scale [machine] [speed] [quality]`.

`machine` and `speed` need about 20 GB of temporary disk. `quality` needs FASTMU2V_DATA.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import fastmu2v
from bench import datasets, synthetic
from bench.ablation import isolate_terms
from bench.arguments import make_parser
from bench.processes import CLI_COMMAND
from bench.timing import time_call
from fastmu2v.evaluation.metrics import evaluate_catalogue
from fastmu2v.evaluation.splits import Split
from fastmu2v.training.corpus import Corpus

EVENTS_PER_USER, EVENTS_PER_ITEM, EVENTS_PER_LIST, FILE_COUNT = 20, 200, 1_000, 20
QUALITY_SEEDS = {"movielens-100k": datasets.REPORTED_SEEDS, "globo": datasets.REPORTED_SEEDS[:1]}

type Rows = Iterator[dict[str, Any]]


def measure_single_machine(event_count: int, cache_directory: Path) -> Rows:
    """Run the CLI commands on a tenth of `event_count`, and on all of it."""
    for size in (event_count // 10, event_count):
        directory = generate_tables(size, cache_directory)
        yield {"events": size, "step": "prepare", **run_prepare(directory)}
        usage = measure_command(directory, "train", "--epochs", "1")
        files = list(directory.glob("mu2v/model/*/*.arrow"))
        scorer_files = [file for file in files if not file.name.startswith("data.")]
        usage["model GB"] = sum_gigabytes(files)
        usage["without its data GB"] = sum_gigabytes(scorer_files)
        yield {"events": size, "step": "train", **usage}
        arguments = "--users", "requested.parquet", "-o", "lists.parquet"
        usage = measure_command(directory, "recommend", *arguments)
        row_count = pq.read_metadata(directory / "lists.parquet").num_rows
        assert row_count == size // EVENTS_PER_LIST * 10
        yield {"events": size, "step": "recommend", **usage}


def measure_cluster_speed(event_count: int, cache_directory: Path) -> Rows:
    """Time one epoch of the default recipe's SGD, which is the distributed part of `train`."""
    directory = generate_tables(event_count, cache_directory)
    if not (directory / "mu2v").exists():
        run_prepare(directory)
    settings = fastmu2v.Settings(inputs="ids", threads=1, epochs=1)
    corpus = Corpus.from_dataset(fastmu2v.load_dataset(directory / "mu2v/data"), settings)
    for shard_count in (1, 2):
        with (
            fastmu2v.connect("local", shards=shard_count) as cluster,
            cluster.start_run(corpus, settings) as run,
        ):
            yield {
                "shards": shard_count,
                "epoch s": time_call(partial(run.run_epoch, lambda _: None)).wall_seconds,
                "gather s": time_call(run.gather_weights).wall_seconds,
                "loss": run.vectors.losses[-1],
                "merges": run.schedule.round_count,
                "MB sent a shard": run.sent_byte_count / shard_count / 1e6,
            }


def measure_cluster_quality(_event_count: int, _cache_directory: Path) -> Rows:
    """Yield warm NDCG@10, as the mean over the splits."""
    for name, seeds in QUALITY_SEEDS.items():
        splits = [datasets.make_split(name, "warm", seed) for seed in seeds]
        yield {"data": name, "shards": "one process", **score_splits(splits)}
        for shard_count in (2, 8):
            with fastmu2v.connect("local", shards=shard_count) as cluster:
                yield {"data": name, "shards": shard_count, **score_splits(splits, cluster=cluster)}


def score_splits(splits: list[Split], **options: Any) -> dict[str, float]:
    """Also score the SGD vectors with only popularity, since other terms mask their errors."""
    scores = []
    for seed, split in enumerate(splits):
        model = fastmu2v.train(split.train, threads=1, seed=seed, **options)
        rankers = model, isolate_terms(model, ["user_embedding", "popularity"])
        case = split.cases[0].sample_users(10_000, seed)
        scores.append([evaluate_catalogue(ranker, case)["ndcg"] for ranker in rankers])
    return dict(zip(("model", "SGD alone"), np.mean(scores, axis=0), strict=True))


def generate_tables(event_count: int, cache_directory: Path) -> Path:
    """Write timestamped events, one label per user and item, and the users to recommend for."""
    directory, file_size = cache_directory / str(event_count), event_count // FILE_COUNT
    if directory.exists():
        return directory
    (directory / "events").mkdir(parents=True)
    user_count, item_count = event_count // EVENTS_PER_USER, event_count // EVENTS_PER_ITEM
    for index in range(FILE_COUNT):
        events = synthetic.generate_events(file_size, user_count, item_count, seed=index)
        times = pa.array(1_700_000_000_000 + 25 * (index * file_size + np.arange(file_size)))
        path = directory / f"events/{index:02}.parquet"
        pq.write_table(events.append_column("timestamp", times), path)
    topics = pa.array([f"t{topic}" for topic in range(synthetic.TOPIC_COUNT)])
    for entity_type, count in (("user", user_count), ("item", item_count)):
        ids = np.arange(count)
        table = pa.table({f"{entity_type}_id": ids, "topic": topics.take(ids % len(topics))})
        pq.write_table(table, directory / f"{entity_type}s.parquet")
    requested_users = np.arange(0, user_count, EVENTS_PER_LIST // EVENTS_PER_USER)
    pq.write_table(pa.table({"user_id": requested_users}), directory / "requested.parquet")
    return directory


def run_prepare(directory: Path) -> dict[str, float]:
    tables = "--users", "users.parquet", "--items", "items.parquet"
    return measure_command(directory, "prepare", "events", *tables)


def measure_command(directory: Path, *arguments: str) -> dict[str, float]:
    """Return its time, and its peak private memory: resident and not mapped from a file."""
    start_time, peak_bytes, cpu_seconds = perf_counter(), 0, 0.0
    process = psutil.Popen([*CLI_COMMAND, *arguments], cwd=directory, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            memory, cpu_seconds = process.memory_info(), sum(process.cpu_times()[:2])
            peak_bytes = max(peak_bytes, memory.rss - memory.shared)
        sleep(0.02)
    if process.returncode:
        raise SystemExit(f"fastmu2v {arguments[0]} failed.")
    return {"s": perf_counter() - start_time, "CPU s": cpu_seconds, "private GB": peak_bytes / 1e9}


def sum_gigabytes(files: list[Path]) -> float:
    return sum(file.stat().st_size for file in files) / 1e9


def main() -> None:
    parts: dict[str, Callable[[int, Path], Rows]] = {
        "machine": measure_single_machine,
        "speed": measure_cluster_speed,
        "quality": measure_cluster_quality,
    }
    parser = make_parser(__doc__, parts)
    parser.add_argument("--events", type=int, default=100_000_000)
    parser.add_argument("--cache-directory", type=Path, help="keep the generated data for reuse")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = options.cache_directory or Path(temporary_directory)
        for name in options.parts:
            rows = []
            for row in parts[name](options.events, cache_directory):
                print(row, file=sys.stderr, flush=True)
                rows.append(row)
            print(pd.DataFrame(rows).round(4).to_string(index=False, na_rep=""), flush=True)


if __name__ == "__main__":
    main()
