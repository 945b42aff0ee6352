"""One thread's part of an epoch: for each chunk, expand its tokens, train, and merge hot rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.corpus import CorpusArrays, SamplingConfig, TokenBuffer, fill_token_buffer
from fastmu2v.kernels.jit import inline_kernel, kernel, make_dispatcher
from fastmu2v.kernels.merge import merge_row_update
from fastmu2v.kernels.simd import Table, load_vector, store_vector
from fastmu2v.kernels.stepwise import StepBuffers, train_stepwise
from fastmu2v.kernels.tiled import Tiling, train_tiled

_train_chunk = make_dispatcher({Tiling: train_tiled, StepBuffers: train_stepwise})


class WeightTables(NamedTuple):
    """Both tables start with two blocks of hot rows per thread.

    Thread `t` trains block `t`. Block `thread_count + t` holds the values at its last merge.
    """

    inputs: Table
    outputs: Table
    shared_rows: NDArray[np.int32]  # per hot row: the row that all threads merge it into
    thread_count: int


class ChunkSchedule(NamedTuple):
    """The chunks of one kernel call. Every field has one entry per chunk."""

    chunks: NDArray[np.int64]  # (chunks, 3): the first user, and the start and stop of the events
    learning_rates: NDArray[np.float64]
    seeds: NDArray[np.uint64]
    merge_counts: NDArray[np.int64]  # the number of hot rows to merge after the chunk


@kernel
def train_chunks(
    weights: WeightTables,
    corpus: CorpusArrays,
    config: SamplingConfig,
    schedule: ChunkSchedule,
    token_buffer: TokenBuffer,
    work_buffers: Tiling | StepBuffers,
) -> tuple[float, float]:
    """Train `weights` in place on each chunk of `schedule`, without locks.

    `token_buffer` and `work_buffers` must be private to this thread and large enough for any
    chunk. The type of `work_buffers` selects tiled or stepwise training.

    Returns:
        The summed loss and the number of targets.
    """
    chunks, learning_rates, seeds, merge_counts = schedule
    inputs, outputs = weights.inputs, weights.outputs
    loss = target_count = 0.0
    for chunk in range(len(chunks)):
        user, start, stop = chunks[chunk, 0], chunks[chunk, 1], chunks[chunk, 2]
        token_count, state = fill_token_buffer(
            token_buffer, corpus, user, start, stop, config, seeds[chunk]
        )
        learning_rate = learning_rates[chunk]
        totals = _train_chunk(
            work_buffers, inputs, outputs, token_buffer, token_count, config, learning_rate, state
        )
        loss += totals[0]
        target_count += totals[1]
        merge_hot_rows(weights, config.thread_index, merge_counts[chunk])
    return loss, target_count


@inline_kernel
def merge_hot_rows(weights: WeightTables, thread_index: int, row_count: int) -> None:
    """Merge a thread's first `row_count` hot rows into the shared rows, and copy the result back.

    There is no lock. If two threads merge one row at once, one's latest update to it is lost.
    """
    hot_row_count = len(weights.shared_rows)
    local_start = thread_index * hot_row_count
    base_start = (weights.thread_count + thread_index) * hot_row_count
    for table_index in range(2):
        table = weights.outputs if table_index else weights.inputs
        for hot_row in range(row_count):
            shared_row = weights.shared_rows[hot_row]
            if shared_row >= len(table):  # a tag has no output row
                continue
            base, local = (
                load_vector(table, base_start + hot_row),
                load_vector(table, local_start + hot_row),
            )
            merged = merge_row_update(
                load_vector(table, shared_row), base, local, weights.thread_count
            )
            store_vector(table, shared_row, merged)
            store_vector(table, local_start + hot_row, merged)
            store_vector(table, base_start + hot_row, merged)
