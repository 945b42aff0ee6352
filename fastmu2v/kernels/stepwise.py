"""SGD with separate negatives for each step: PV-DM, and any training that cannot use tiles."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.column_blocks import apply_by_column_band
from fastmu2v.kernels.corpus import SamplingConfig, TokenBuffer, prefetch_row
from fastmu2v.kernels.jit import inline_kernel, to_unsigned
from fastmu2v.kernels.loss import compute_gradients
from fastmu2v.kernels.reductions import (
    mask_first_lanes,
    multiply_to_lanes,
    sum_lanes,
    sum_lanes_by_row,
)
from fastmu2v.kernels.sampler import RandomState
from fastmu2v.kernels.simd import (
    LANES,
    Table,
    allocate_aligned,
    allocate_table,
    load_vector,
    make_zero_vector,
    store_vector,
)
from fastmu2v.kernels.step_plan import StepPlan, fill_plan, initialize_plan

# Steps are scored in batches of about this many outputs, and then applied. A single step would
# stall the processor on the dependency chain from dot product to sigmoid to update.
BATCH_OUTPUT_COUNT = 48


class StepBuffers(NamedTuple):
    """One thread's work buffers for `train_stepwise`."""

    plan: StepPlan
    means: Table  # per step of a batch: the mean of its inputs
    products: Table  # per output of a batch: a SIMD vector that sums to its dot product
    gradients: NDArray[np.float32]  # per output of a batch, from `compute_gradients`

    @classmethod
    def allocate_buffers(cls, plan: StepPlan, dim: int, negative_count: int) -> Self:
        output_count = BATCH_OUTPUT_COUNT + negative_count + 2 * LANES
        means, products = (
            allocate_table(BATCH_OUTPUT_COUNT, dim),
            allocate_table(output_count, LANES),
        )
        return cls(plan, means, products, allocate_aligned(1, output_count)[0])


@inline_kernel
def train_stepwise(
    buffers: StepBuffers,
    inputs: Table,
    outputs: Table,
    token_buffer: TokenBuffer,
    token_count: int,
    config: SamplingConfig,
    learning_rate: float,
    state: RandomState,
) -> tuple[float, float]:
    """Train `inputs` and `outputs` in place, in one pass over the first `token_count` tokens.

    `buffers` must have been allocated for `config` and for the width of the tables.

    Returns:
        The summed loss and the number of targets.
    """
    loss = target_count = 0.0
    cursor = initialize_plan(buffers.plan, config, state)
    while cursor.position < token_count:
        step_count, cursor = fill_plan(buffers.plan, token_buffer, token_count, config, cursor)
        loss += apply_sgd_steps(
            buffers, step_count, 1 + config.negative, inputs, outputs, learning_rate
        )
        target_count += step_count
    return loss, target_count


@inline_kernel
def apply_sgd_steps(
    buffers: StepBuffers,
    step_count: int,
    outputs_per_step: int,
    inputs: Table,
    outputs: Table,
    learning_rate: float,
) -> float:
    """Apply the first `step_count` steps of `buffers.plan` in place, and return their loss."""
    plan, means, losses = buffers.plan, buffers.means, make_zero_vector(buffers.gradients)
    batch_size = max(BATCH_OUTPUT_COUNT // outputs_per_step, 1)
    for start_step in range(0, step_count, batch_size):
        stop_step = min(start_step + batch_size, step_count)
        start, size = start_step * outputs_per_step, (stop_step - start_step) * outputs_per_step
        for slot in range(stop_step - start_step):
            apply_by_column_band(_average_inputs, (inputs, means), (plan, start_step + slot, slot))
            mean = load_vector(means, slot)
            for index in range(slot * outputs_per_step, (slot + 1) * outputs_per_step):
                row = load_vector(outputs, plan.outputs[to_unsigned(start + index)])
                store_vector(buffers.products, index, multiply_to_lanes(mean, row))

        for offset in range(0, size, LANES):
            counts = load_vector(plan.counts, start + offset) * mask_first_lanes(size - offset)
            scores = sum_lanes_by_row(buffers.products[offset:], 0)
            gradients, loss = compute_gradients(scores, counts, learning_rate)
            store_vector(buffers.gradients, offset, gradients)
            losses += loss

        for index in range(start + size, start + size + BATCH_OUTPUT_COUNT):
            prefetch_row(outputs, plan.outputs[to_unsigned(index)])
        batch = plan, start_step, stop_step, outputs_per_step, buffers.gradients
        apply_by_column_band(_update_rows, (inputs, outputs, means), batch)
    return sum_lanes(losses)  # type: ignore[no-any-return]


@inline_kernel
def _average_inputs(inputs: Table, means: Table, plan: StepPlan, step: int, slot: int) -> None:
    """Write the mean of the input rows of `step` to `means[slot]`."""
    start, stop = _get_input_range(plan, step)
    mean = load_vector(inputs, plan.inputs[to_unsigned(start)])
    if stop - start > 1:
        for index in range(start + 1, stop):
            mean += load_vector(inputs, plan.inputs[to_unsigned(index)])
        mean *= np.float32(1) / np.float32(stop - start)
    store_vector(means, slot, mean)


@inline_kernel
def _update_rows(
    inputs: Table,
    outputs: Table,
    means: Table,
    plan: StepPlan,
    start_step: int,
    stop_step: int,
    outputs_per_step: int,
    gradients: NDArray[np.float32],
) -> None:
    """Apply one batch's `gradients` to `inputs` and `outputs`, in place and in step order."""
    for slot in range(stop_step - start_step):
        mean, input_update = load_vector(means, slot), make_zero_vector(inputs)
        for index in range(slot * outputs_per_step, (slot + 1) * outputs_per_step):
            output = plan.outputs[to_unsigned(start_step * outputs_per_step + index)]
            gradient = gradients[to_unsigned(index)]
            row = load_vector(outputs, output)
            input_update += gradient * row
            store_vector(outputs, output, row + gradient * mean)
        for index in range(*_get_input_range(plan, start_step + slot)):
            input_row = plan.inputs[to_unsigned(index)]
            store_vector(inputs, input_row, load_vector(inputs, input_row) + input_update)


@inline_kernel
def _get_input_range(plan: StepPlan, step: int) -> tuple[int, int]:
    return plan.input_offsets[to_unsigned(step)], plan.input_offsets[to_unsigned(step + 1)]
