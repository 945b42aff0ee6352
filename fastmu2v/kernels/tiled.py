"""PV-DBOW and skip-gram with shared negatives: partitioning the training pairs into tiles.

A tile's inputs are six adjacent tokens and tags. Its outputs are a range of the tokens that they
predict, and negatives in the remaining lanes. A wide window takes several tiles.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.corpus import (
    SamplingConfig,
    TokenBuffer,
    draw_negative,
    draw_radius,
    find_document,
    prefetch_row,
)
from fastmu2v.kernels.jit import inline_kernel, to_unsigned
from fastmu2v.kernels.reductions import mask_equal, mask_first_lanes, sum_lanes
from fastmu2v.kernels.sampler import RandomState
from fastmu2v.kernels.simd import (
    LANES,
    Table,
    Vector,
    allocate_table,
    load_vector,
    make_zero_vector,
    select_max,
    store_vector,
)
from fastmu2v.kernels.tile_update import SLOT_COUNT, Tile, apply_tile

TAG_SPAN = 8  # tokens that a tag predicts in one slot: about those that the adjacent slots predict
# Pairs of slots with the same row. Neither step sees the other's update, so more would overshoot.
MAX_DUPLICATE_PAIRS = 3


class Tiling(NamedTuple):
    """One thread's work buffers for `train_tiled`."""

    tile: Tile
    spans: NDArray[
        np.int64
    ]  # (SLOT_COUNT, 3): the start and stop of the targets, and one to exclude
    negative_queue: NDArray[np.int32]  # drawn in advance, so that their rows can be prefetched
    prefix_counts: Table  # row i: the counts of an input that predicts the first i targets

    @classmethod
    def allocate_buffers(cls) -> Self:
        spans, negative_queue = np.zeros((SLOT_COUNT, 3), np.int64), np.zeros(2 * LANES, np.int32)
        return cls(Tile.allocate_buffers(), spans, negative_queue, allocate_table(LANES, LANES))


class TileCursor(NamedTuple):
    """The state that one call of `fill_slots` passes to the next."""

    position: int  # the position of the next token
    document: int
    tag_index: int  # the document's next tag, which predicts the tokens between these positions:
    tag_span_start: int
    tag_span_stop: int


@inline_kernel
def train_tiled(
    tiling: Tiling,
    inputs: Table,
    outputs: Table,
    buffer: TokenBuffer,
    token_count: int,
    config: SamplingConfig,
    learning_rate: float,
    state: RandomState,
) -> tuple[float, float]:
    """Train `inputs` and `outputs` in place, in one pass over the first `token_count` tokens.

    `config.targets_per_tile` must be from 1 to `LANES` - 1. `buffer.tokens` must have padding
    after `token_count` that holds valid rows.

    Returns:
        The summed loss and the number of targets.
    """
    if token_count == 0:
        return 0.0, 0.0
    losses = positive_counts = make_zero_vector(tiling.prefix_counts)
    state = _refill_negatives(tiling, LANES, outputs, config, state)
    cursor = make_initial_cursor(buffer)
    while True:
        state, radius = draw_radius(config, state)
        cursor, start, stop = fill_slots(tiling, buffer, token_count, radius, cursor)
        if start >= stop:
            return sum_lanes(losses), sum_lanes(positive_counts)
        for position in range(cursor.position, cursor.position + SLOT_COUNT):
            prefetch_row(inputs, buffer.tokens[to_unsigned(position)])
            prefetch_row(outputs, buffer.tokens[to_unsigned(position + SLOT_COUNT)])
        for remaining_tiles in range(count_tiles(stop - start, config), 0, -1):
            target_count = (stop - start) // remaining_tiles
            positive_counts += _fill_lanes(tiling, buffer, start, target_count, config.negative)
            state = _refill_negatives(tiling, LANES - target_count, outputs, config, state)
            losses += apply_tile(tiling.tile, inputs, outputs, learning_rate)
            start += target_count


@inline_kernel
def count_tiles(target_count: int, config: SamplingConfig) -> int:
    """Return the number of tiles that `target_count` targets need."""
    return -(-target_count // config.targets_per_tile)


@inline_kernel
def make_initial_cursor(buffer: TokenBuffer) -> TileCursor:
    """Return a cursor at the first token. `buffer` must hold at least one document."""
    zero = buffer.token_offsets[0]
    return TileCursor(zero, zero, buffer.tag_offsets[1], zero, zero)


@inline_kernel
def fill_slots(
    tiling: Tiling, buffer: TokenBuffer, token_count: int, radius: int, cursor: TileCursor
) -> tuple[TileCursor, int, int]:
    """Write the next inputs to `tiling.tile.inputs`, and their targets to `tiling.spans`.

    Returns:
        The next cursor, and the start and stop positions that cover every slot's targets. That
        range is empty once no input remains.
    """
    position, document, tag_index, tag_span_start, tag_span_stop = cursor
    rows, spans = tiling.tile.inputs, tiling.spans
    slot, start, stop, duplicate_count = 0, token_count, 0, 0
    while slot < SLOT_COUNT and duplicate_count < MAX_DUPLICATE_PAIRS:
        document_start = buffer.token_offsets[to_unsigned(document)]
        document_stop = buffer.token_offsets[to_unsigned(document + 1)]
        if tag_index < buffer.tag_offsets[to_unsigned(document + 1)]:
            row, excluded = buffer.tags[to_unsigned(tag_index)], -1
            left, right = tag_span_start, tag_span_stop
            tag_index += 1
        elif tag_span_stop < document_stop and position >= min(
            tag_span_stop + TAG_SPAN // 2, document_stop
        ):
            tag_index = buffer.tag_offsets[to_unsigned(document)]
            tag_span_start = tag_span_stop
            tag_span_stop = min(tag_span_stop + TAG_SPAN, document_stop)
            continue
        elif position < document_stop:
            row, excluded = buffer.tokens[to_unsigned(position)], position
            left = max(position - radius, document_start)
            right = min(position + radius + 1, document_stop)
            position += 1
            if right - left == 1:
                continue
        elif position < token_count:
            document = find_document(buffer, position, document)
            tag_index = buffer.tag_offsets[to_unsigned(document + 1)]
            continue
        else:
            break
        for other_slot in range(SLOT_COUNT):
            duplicate_count += (other_slot < slot) & (rows[other_slot] == row)
        rows[to_unsigned(slot)], span = row, spans[to_unsigned(slot)]
        span[0], span[1], span[2] = left, right, excluded
        slot, start, stop = slot + 1, min(start, left), max(stop, right)
    for unused in range(slot, SLOT_COUNT):
        rows[unused], spans[unused, 0], spans[unused, 1], spans[unused, 2] = rows[0], 0, 0, -1
    return TileCursor(position, document, tag_index, tag_span_start, tag_span_stop), start, stop


@inline_kernel
def _fill_lanes(
    tiling: Tiling, buffer: TokenBuffer, start: int, target_count: int, negative_count: int
) -> Vector:
    """Write the tile's outputs and counts: `target_count` tokens from `start`, then negatives.

    An input's negatives have a total weight of `negative_count` for each of its targets, except
    that a negative does not count for a target with the same row.

    Returns:
        For each lane, the number of inputs that have it as a target.
    """
    tile, prefix_counts = tiling.tile, tiling.prefix_counts
    store_vector(tile.outputs, 0, load_vector(buffer.tokens, start))
    store_vector(tile.outputs, target_count, load_vector(tiling.negative_queue, 0))
    rows, is_negative = load_vector(tile.outputs, 0), 1 - mask_first_lanes(target_count)
    negative_counts = positive_counts = make_zero_vector(prefix_counts)
    for lane in range(target_count):
        negative_counts += is_negative * (1 - mask_equal(rows, tile.outputs[to_unsigned(lane)]))
        store_vector(prefix_counts, lane + 1, mask_first_lanes(lane + 1) - negative_counts)

    weights = 1 + is_negative * (np.float32(negative_count) / np.float32(LANES - target_count) - 1)
    for slot in range(SLOT_COUNT):
        left, right, excluded = tiling.spans[slot, 0], tiling.spans[slot, 1], tiling.spans[slot, 2]
        counts = _sum_counts(prefix_counts, target_count, left - start, right - start)
        counts -= _sum_counts(prefix_counts, target_count, excluded - start, excluded - start + 1)
        store_vector(tile.counts, slot, counts * weights)
        positive_counts += select_max(counts, 0)
    return positive_counts


@inline_kernel
def _sum_counts(prefix_counts: Table, target_count: int, start: int, stop: int) -> Vector:
    """Return the counts for predicting lanes `start` to `stop`, clipped to the target lanes."""
    upper = load_vector(prefix_counts, min(max(stop, 0), target_count))
    return upper - load_vector(prefix_counts, min(max(start, 0), target_count))


@inline_kernel
def _refill_negatives(
    tiling: Tiling, used_count: int, outputs: Table, config: SamplingConfig, state: RandomState
) -> RandomState:
    """Remove the first `used_count` negatives from the queue, and draw and prefetch as many."""
    store_vector(tiling.negative_queue, 0, load_vector(tiling.negative_queue, used_count))
    for lane in range(LANES - used_count, LANES):
        state, row = draw_negative(config, state)
        tiling.negative_queue[to_unsigned(lane)] = row
        prefetch_row(outputs, row)
    return state
