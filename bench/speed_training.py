"""Training against gensim and LightFM, on one thread and on two."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import fastmu2v
from bench import datasets, synthetic
from bench.gensim_peer import GensimRanker, GensimTrainer
from bench.timing import Sample, Timing, run_benchmark, time_call
from fastmu2v.data.ragged import Ints
from fastmu2v.evaluation.factorization import LightFM
from fastmu2v.evaluation.metrics import Ranker, evaluate_catalogue, evaluate_shown
from fastmu2v.evaluation.splits import RANDOM_TASKS, split_randomly
from fastmu2v.settings import Settings

_WIDE_WINDOW = {"arch": "dbow", "inputs": "ids", "window": 50, "ns_exp": -1}
_PEER_TOKEN_COUNT = 200_000  # gensim's rate is constant, so it runs epochs for about this many
_PROTOCOLS = {"shown": evaluate_shown, "catalogue": evaluate_catalogue}


@cache
def load_data(name: str) -> fastmu2v.Dataset:
    """Return a benchmark data set. "globo/4" has every fourth user of Globo."""
    if name != "globo/4":
        return datasets.load_benchmark_data(name)
    globo = datasets.load_preset("globo")
    users, items = globo.events.row_indices, globo.events.values
    is_kept = users % 4 == 0
    subset = fastmu2v.prepare({"user_id": users[is_kept], "item_id": items[is_kept]})
    labels = globo.users.labels.take(np.array(subset.users.ids.strings.to_pylist(), np.int64))
    return replace(subset, users=replace(globo.users, ids=subset.users.ids, labels=labels))


def compare_with_gensim(
    name: str,
    overrides: dict[str, Any],
    thread_counts: tuple[int, ...],
    repetition_count: int,
    cache_directory: Path,
) -> Iterator[Sample]:
    """Yield seconds per epoch: of the whole `train` call, and of gensim without `build_vocab`."""
    data, settings = load_data(name), Settings.of(recipe="paper", **overrides)
    peer = GensimTrainer(data, settings)
    peer_epochs = int(np.clip(_PEER_TOKEN_COUNT // peer.corpus.size, 1, settings.epochs))
    input_modes = peer.make_input_modes(cache_directory)
    for shared_negatives in (True, False):  # each has a kernel to compile
        warm_up = replace(settings, epochs=1, shared_negatives=shared_negatives)
        fastmu2v.train(fastmu2v.demo_data(), **asdict(warm_up))

    def time_gensim(mode: str, worker_count: int) -> Timing:
        arguments = peer.copy_initial_model(), input_modes[mode], peer_epochs, worker_count
        return time_call(partial(peer.train_model, *arguments), peer_epochs)

    def time_fastmu2v(**changes: Any) -> Timing:
        values = asdict(settings) | changes
        # A copy of the data set has no cached properties.
        return time_call(partial(fastmu2v.train, replace(data), **values), values["epochs"])

    # More workers can be slower than fewer, so gensim's earlier configurations stay eligible.
    peer_timings: dict[tuple[str, int], Timing] = {}
    is_slow = peer.corpus.size > _PEER_TOKEN_COUNT or settings.window > 5
    for count in thread_counts:
        workload = f"{name} | {_format_settings(overrides)} | {count}"
        peer_timings |= {(mode, count): time_gensim(mode, count) for mode in input_modes}
        mode, worker_count = min(peer_timings, key=lambda key: peer_timings[key].wall_seconds)
        for repetition in range(repetition_count):
            yield Sample(workload, "fastmu2v", repetition, *time_fastmu2v(threads=count))
            timing = (
                time_gensim(mode, worker_count) if repetition else peer_timings[mode, worker_count]
            )
            yield Sample(workload, f"gensim ({mode}, {worker_count})", repetition, *timing)
        epochs = 2 if is_slow else settings.epochs
        timing = time_fastmu2v(threads=count, shared_negatives=False, epochs=epochs)
        yield Sample(workload, "unshared", 0, *timing)


def measure_architectures(repetition_count: int, cache_directory: Path) -> Iterator[Sample]:
    compare_speed = partial(compare_with_gensim, cache_directory=cache_directory)
    for name in ("movielens-100k", "deskdrop", "globo/4"):
        for arch in ("dbow", "dm", "skipgram"):
            # Globo has only user labels, which skip-gram does not use.
            for inputs in ("ids",) if (name, arch) == ("globo/4", "skipgram") else ("ids", "both"):
                overrides = {"arch": arch, "inputs": inputs}
                yield from compare_speed(name, overrides, (1, 2), repetition_count)
        yield from compare_speed(
            name, _WIDE_WINDOW, (1,), 1 if name == "globo/4" else repetition_count
        )


def measure_whole_globo(repetition_count: int, cache_directory: Path) -> Iterator[Sample]:
    for arch in ("dbow", "dm"):
        overrides = {"arch": arch, "inputs": "ids"}
        yield from compare_with_gensim("globo", overrides, (1,), repetition_count, cache_directory)


def measure_model_sizes(repetition_count: int, cache_directory: Path) -> Iterator[Sample]:
    for arch in ("dbow", "dm"):
        for size in (*({"dim": dim} for dim in (32, 77, 128, 300)), {"negative": 20}):
            overrides = {"arch": arch, "inputs": "ids", **size}
            yield from compare_with_gensim(
                "movielens-100k", overrides, (1,), repetition_count, cache_directory
            )


def measure_thread_scaling(repetition_count: int, _cache_directory: Path) -> Iterator[Sample]:
    """Time the whole `train` call on two threads and on one."""
    events = synthetic.generate_events(1_000_000, 20_000, 10_000)
    users = events["user_id"].to_numpy()

    def prepare_with_users(user_ids: Ints) -> fastmu2v.Dataset:
        return synthetic.prepare_with_labels(events.set_column(0, "user_id", pa.array(user_ids)))

    cases = {
        "MovieLens 100K, with labels": (load_data("movielens-100k"), "both"),
        "Globo, a quarter, with labels": (load_data("globo/4"), "both"),
        "a label that every user has": (prepare_with_users(users), "user"),
        "3-click histories": (prepare_with_users(np.arange(len(users)) // 3), "ids"),
        "one user has half the events": (prepare_with_users(users * (users % 2)), "ids"),
    }
    for title, (data, inputs) in cases.items():
        train_model = partial(fastmu2v.train, data, recipe="paper", inputs=inputs, epochs=5)
        implementations = {
            "fastmu2v": partial(train_model, threads=2),
            "one thread": partial(train_model, threads=1),
        }
        yield from run_benchmark(f"Two threads: {title}", implementations, repetition_count)


def measure_default_recipe(repetition_count: int, _cache_directory: Path) -> Iterator[Sample]:
    """Compare with 20 epochs of LightFM's WARP with labels. On Globo, one epoch is scaled up."""

    def train_model(data: fastmu2v.Dataset) -> None:
        fastmu2v.train(replace(data), threads=2)  # a copy has no cached properties

    fastmu2v.train(fastmu2v.demo_data())
    for name, epochs, count in (("movielens-100k", 20, repetition_count), ("globo", 1, 1)):
        workload, data = f"Default recipe: {name}", load_data(name)
        train_peer = partial(LightFM(data, epochs=0, threads=2).train_epochs, epochs)
        yield from run_benchmark(workload, {"fastmu2v": partial(train_model, data)}, count)
        yield from run_benchmark(workload, {"LightFM": train_peer}, count, epochs / 20)


def measure_quality_parity(repetition_count: int, _cache_directory: Path) -> Iterator[Sample]:
    """Yield NDCG on MovieLens 100K, which must match gensim's. Each repetition has a new seed."""
    cases: list[tuple[dict[str, Any], str]] = [
        *(({"arch": arch}, task) for arch in ("dbow", "dm") for task in RANDOM_TASKS),
        ({"arch": "skipgram"}, "warm"),
        (_WIDE_WINDOW, "warm"),
    ]
    for overrides, task in cases:
        for seed in range(repetition_count):
            split = split_randomly(load_data("movielens-100k"), task, seed)
            settings = Settings.of(recipe="paper", seed=seed, threads=1, **overrides)
            rankers: dict[str, Ranker] = {
                "gensim": GensimRanker(split.train, settings),
                "fastmu2v": fastmu2v.train(split.train, **asdict(settings)),
                "two threads": fastmu2v.train(split.train, **asdict(replace(settings, threads=2))),
            }
            for protocol, evaluate_case in _PROTOCOLS.items():
                workload = f"{_format_settings(overrides)} | {task} | {protocol}"
                for name, ranker in rankers.items():
                    yield Sample(
                        workload, name, seed, evaluate_case(ranker, split.cases[0])["ndcg"]
                    )


def _format_settings(overrides: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in overrides.items())
