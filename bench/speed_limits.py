"""The SGD kernels against the peak throughput of one core, and compiled for older CPUs."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench import datasets
from bench.processes import run_command
from bench.timing import Sample, time_call
from fastmu2v.kernels.corpus import SamplingConfig, TokenBuffer, draw_radius
from fastmu2v.kernels.jit import kernel
from fastmu2v.kernels.sampler import compute_keep_probabilities
from fastmu2v.kernels.simd import LANES, Table, allocate_table, load_vector, pad_width, store_vector
from fastmu2v.kernels.tile_update import SLOT_COUNT
from fastmu2v.kernels.tiled import Tiling, count_tiles, fill_slots, make_initial_cursor
from fastmu2v.settings import Settings
from fastmu2v.training.corpus import Corpus
from fastmu2v.training.sgd import Trainer, compute_targets_per_tile

WIDTH, ITERATION_COUNT = pad_width(100), 5_000_000
KERNEL_SETTINGS: dict[str, dict[str, Any]] = {
    "dbow": {"arch": "dbow"},
    "dm": {"arch": "dm"},
    "skipgram": {"arch": "skipgram"},
    "dbow, window 50": {"arch": "dbow", "window": 50, "ns_exp": -1},
}
CPU_TARGETS = {
    "AVX2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2"},
    "generic": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
}


class _TokenCost(NamedTuple):
    """Means over the tokens that subsampling keeps."""

    nanoseconds: float
    dot_product_count: float
    row_update_count: float


@kernel
def _run_multiply_adds(table: Table, iteration_count: int) -> None:
    first, second = load_vector(table, 0), load_vector(table, 1)
    for _ in range(iteration_count):
        first, second = first * 0.5 + 1, second * 0.5 + 1
    store_vector(table, 0, first + second)


@kernel
def _update_rows(table: Table, iteration_count: int) -> None:
    delta = load_vector(table, 0)
    for iteration in range(iteration_count):
        row = iteration * 37 & len(table) - 1
        store_vector(table, row, load_vector(table, row) + delta)


@kernel
def _count_tiles(tiling: Tiling, buffer: TokenBuffer, size: int, config: SamplingConfig) -> int:
    tile_count, cursor, state = 0, make_initial_cursor(buffer), np.uint64(0)
    while cursor[0] < size:  # the index of the next token
        state, radius = draw_radius(config, state)
        cursor, start, stop = fill_slots(tiling, buffer, size, radius, cursor)
        tile_count += max(count_tiles(stop - start, config), 0)
    return tile_count


def _time_iteration(run_loop: Callable[[Table, int], None], table: Table) -> float:
    """Return the nanoseconds per iteration, in the fastest of five runs."""
    call = partial(run_loop, table, ITERATION_COUNT)
    return min(time_call(call, ITERATION_COUNT).wall_seconds for _ in range(5)) * 1e9


def _time_epoch(corpus: Corpus, settings: Settings) -> float:
    trainer = Trainer(corpus, settings)

    def run_epochs() -> None:
        for _ in range(settings.epochs):
            trainer.run_epoch(lambda _fraction: None)

    return time_call(run_epochs, settings.epochs).wall_seconds


def _measure_token_cost(overrides: dict[str, Any]) -> _TokenCost:
    """Train on MovieLens 100K, and count the operations that the kernel needs."""
    settings = Settings.of(recipe="paper", inputs="ids", threads=1, **overrides)
    corpus = Corpus.from_dataset(datasets.load_preset("movielens-100k"), settings)
    keep_probabilities = compute_keep_probabilities(corpus.token_counts, settings.sample)
    rng = np.random.default_rng(0)
    is_kept = rng.random(corpus.size) < keep_probabilities[corpus.documents.values]
    tokens = corpus.documents.filter_values(is_kept)
    size = len(tokens.values)
    nanoseconds = min(_time_epoch(corpus, settings) for _ in range(3)) * 1e9 / size
    if settings.arch == "dm":
        left_counts = np.arange(size) - tokens.offsets[tokens.row_indices]
        right_counts = tokens.lengths[tokens.row_indices] - 1 - left_counts
        radii = rng.integers(1, settings.window + 1, size)
        input_count = 1 + np.mean(np.minimum(radii, left_counts) + np.minimum(radii, right_counts))
        return _TokenCost(nanoseconds, 1 + settings.negative, 1 + settings.negative + input_count)

    tag_rows = corpus.tags.values + len(keep_probabilities)
    buffer = TokenBuffer(tokens.values, tokens.offsets, tag_rows, corpus.tags.offsets)
    sampling = False, settings.window, settings.negative, np.zeros((1, 3), np.uint32)
    configs = [
        SamplingConfig(*sampling, compute_targets_per_tile(settings, epoch))
        for epoch in range(settings.epochs)
    ]
    tile_counts = [
        _count_tiles(Tiling.allocate_buffers(), buffer, size, config) for config in configs
    ]
    tile_rate = float(np.mean(tile_counts)) / size
    return _TokenCost(nanoseconds, tile_rate * SLOT_COUNT * LANES, tile_rate * (SLOT_COUNT + LANES))


def measure_hardware_limits(_repetition_count: int, cache_directory: Path) -> Iterator[Sample]:
    """A dot product and its two updates are 3 multiply-adds a lane. Rows come from the L2 cache."""
    multiply_add_nanoseconds = min(  # per row of `WIDTH`, at whichever width suits the registers
        _time_iteration(_run_multiply_adds, allocate_table(2, width)) / 2 * WIDTH / width
        for width in (48, WIDTH)
    )
    update_nanoseconds = _time_iteration(_update_rows, allocate_table(1024, WIDTH))
    yield Sample("peak", "G multiply-adds/s", 0, WIDTH / multiply_add_nanoseconds)
    yield Sample("peak", "GB/s", 0, 8 * WIDTH / update_nanoseconds)
    for name, overrides in KERNEL_SETTINGS.items():
        nanoseconds, dot_count, update_count = _measure_token_cost(overrides)
        results = {
            "ns per token": nanoseconds,
            "multiply-adds": 3 * WIDTH * dot_count,
            "bytes": 8 * WIDTH * update_count,
            "% of arithmetic peak": 300 * dot_count * multiply_add_nanoseconds / nanoseconds,
            "% of cache peak": 100 * update_count * update_nanoseconds / nanoseconds,
        }
        yield from (Sample(name, series, 0, value) for series, value in results.items())
    for target, variables in CPU_TARGETS.items():
        environment = variables | {"NUMBA_CACHE_DIR": str(cache_directory / target)}
        output = run_command(sys.executable, "-m", __name__, **environment)
        for name, text in zip(KERNEL_SETTINGS, output.split(), strict=True):
            yield Sample(name, f"ns, {target}", 0, float(text))


if __name__ == "__main__":
    print(*(_measure_token_cost(overrides).nanoseconds for overrides in KERNEL_SETTINGS.values()))
