"""Sequential SGD steps of 6 inputs against the same 16 outputs, computed as matrix products.

Pair-by-pair SGD is bound by memory access. Here each loaded row serves many pairs, and six SIMD
vectors are what AVX2's registers hold in addition to the operands.

Each input must be scored against the outputs as the earlier inputs have updated them, or the steps
overshoot and the ranking degrades. An earlier input moves an output by its gradient times its own
vector, so the score changes by that gradient times the dot product of the two inputs. No output has
to be read again.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.column_blocks import (
    add_to_block,
    broadcast_column,
    compute_prefix_sums,
    get_width,
    load_block,
    store_block,
)
from fastmu2v.kernels.jit import inline_kernel
from fastmu2v.kernels.loss import compute_gradients
from fastmu2v.kernels.reductions import multiply_to_lanes, sum_lanes_by_row
from fastmu2v.kernels.simd import (
    LANES,
    Table,
    Vector,
    allocate_table,
    load_vector,
    make_zero_vector,
    store_vector,
)

SLOT_COUNT = 6  # inputs per tile
_ALL_SLOTS = tuple(range(SLOT_COUNT))


class Tile(NamedTuple):
    """Each input has a slot, and each output a SIMD lane."""

    inputs: NDArray[np.int32]  # per slot: its row
    outputs: NDArray[np.int32]  # per lane: its row; then `LANES` entries of padding
    counts: Table  # per slot, as `compute_gradients` takes them
    gradients: Table  # per slot; holds the scores until they are replaced
    products: Table  # per lane: for each slot, a SIMD vector that sums to their dot product
    input_products: Table  # the same for each pair of inputs; the last row holds the sums

    @classmethod
    def allocate_buffers(cls) -> Self:
        return cls(
            inputs=np.zeros(SLOT_COUNT, np.int32),
            outputs=np.zeros(2 * LANES, np.int32),
            counts=allocate_table(SLOT_COUNT, LANES),
            gradients=allocate_table(SLOT_COUNT, LANES),
            products=allocate_table(LANES, SLOT_COUNT * LANES),
            input_products=allocate_table(LANES + 1, LANES),
        )


@inline_kernel
def apply_tile(tile: Tile, inputs: Table, outputs: Table, learning_rate: float) -> Vector:
    """Apply each slot's SGD step to `inputs` and `outputs` in place, and return each lane's loss.

    `tile.inputs`, `tile.outputs` and `tile.counts` must be filled. The other fields are
    overwritten. If a row occurs twice, the second score does not reflect the first update.
    """
    slots = tile.inputs
    rows = slots[0], slots[1], slots[2], slots[3], slots[4], slots[5]
    _compute_scores(tile, inputs, rows, outputs)
    losses = _compute_sequential_gradients(tile, inputs, learning_rate)
    _update_rows(tile, inputs, rows, outputs)
    return losses


@inline_kernel
def _compute_scores(tile: Tile, inputs: Table, rows: tuple[int, ...], outputs: Table) -> None:
    """Write the dot product of each slot and each lane to `tile.gradients`."""
    for lane in range(LANES):
        output, products = (tile.outputs[lane],), make_zero_vector(tile.products)
        for column in range(0, get_width(inputs), LANES):
            products += load_block(inputs, rows, column) * load_block(outputs, output, column)
        store_vector(tile.products, lane, products)
    for slot in range(SLOT_COUNT):
        store_vector(tile.gradients, slot, sum_lanes_by_row(tile.products, slot * LANES))


@inline_kernel
def _compute_sequential_gradients(tile: Tile, inputs: Table, learning_rate: float) -> Vector:
    """Replace each slot's scores with gradients, after correcting them for the earlier slots."""
    for slot in range(1, SLOT_COUNT):
        vector = load_vector(inputs, tile.inputs[slot])
        for earlier_slot in range(slot):
            products = multiply_to_lanes(vector, load_vector(inputs, tile.inputs[earlier_slot]))
            store_vector(tile.input_products, _get_pair_index(slot, earlier_slot), products)
    store_vector(tile.input_products, LANES, sum_lanes_by_row(tile.input_products, 0))

    losses = make_zero_vector(tile.counts)
    for slot in range(SLOT_COUNT):
        scores = load_vector(tile.gradients, slot)
        for earlier_slot in range(slot):
            pair_index = _get_pair_index(slot, earlier_slot)
            dot_product = broadcast_column(tile.input_products, (LANES,), pair_index)
            scores += dot_product * load_vector(tile.gradients, earlier_slot)
        gradients, loss = compute_gradients(scores, load_vector(tile.counts, slot), learning_rate)
        store_vector(tile.gradients, slot, gradients)
        losses += loss
    return losses


@inline_kernel
def _get_pair_index(slot: int, earlier_slot: int) -> int:
    return slot * (slot - 1) // 2 + earlier_slot


@inline_kernel
def _update_rows(tile: Tile, inputs: Table, rows: tuple[int, ...], outputs: Table) -> None:
    """Apply `tile.gradients`. Each input sees the outputs as the earlier slots left them."""
    for column in range(0, get_width(inputs), LANES):
        input_updates = make_zero_vector(tile.products)
        for lane in range(LANES):
            output = (tile.outputs[lane],)
            gradients = broadcast_column(tile.gradients, _ALL_SLOTS, lane)
            output_updates = gradients * load_block(inputs, rows, column)
            before_each_slot, after_all_slots = compute_prefix_sums(
                load_block(outputs, output, column), output_updates
            )
            input_updates += gradients * before_each_slot
            store_block(outputs, output, column, after_all_slots)
        add_to_block(inputs, rows, column, input_updates)
