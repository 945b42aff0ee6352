"""The inputs and outputs of each SGD step, for the training that `stepwise.py` does."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.corpus import (
    SamplingConfig,
    TokenBuffer,
    draw_negative,
    draw_radius,
    find_document,
)
from fastmu2v.kernels.jit import inline_kernel, to_unsigned
from fastmu2v.kernels.reductions import mask_equal
from fastmu2v.kernels.sampler import RandomState, next_random, scale_random
from fastmu2v.kernels.simd import LANES, load_vector, store_vector

PLAN_SIZE = 512  # inputs or outputs that are planned at a time
POOL_SIZE = 512  # recent draws that shared negatives are taken from; their rows stay in the cache
POOL_REUSE_COUNT = 5  # the mean number of steps that use one such draw


class StepPlan(NamedTuple):
    """SGD steps. Each scores the mean of some input rows against a target and its negatives."""

    inputs: NDArray[np.int32]
    input_offsets: NDArray[np.int32]  # per step, into `inputs`
    outputs: NDArray[np.int32]  # 1 + `negative` per step, the target first
    counts: NDArray[np.float32]  # aligned with `outputs`, as `compute_gradients` takes them
    negative_pool: NDArray[np.int32]  # a ring buffer of draws, then `LANES` entries of padding
    draws_per_step: int  # new entries of `negative_pool`

    @classmethod
    def allocate_buffers(
        cls, config: SamplingConfig, max_tag_count: int, shared_negatives: bool
    ) -> Self:
        """Return a plan that holds `PLAN_SIZE` entries plus those of any one further token."""
        max_input_count = 2 * config.window + max_tag_count + 1
        padding = 4 * LANES  # SIMD loads read past the end
        size = PLAN_SIZE + max_input_count * (1 + config.negative) + padding
        inputs, input_offsets, outputs = np.zeros((3, size), np.int32)
        pool = np.zeros(config.negative + POOL_SIZE * shared_negatives + LANES, np.int32)
        draws_per_step = -(-config.negative // (POOL_REUSE_COUNT if shared_negatives else 1))
        return cls(inputs, input_offsets, outputs, np.zeros(size, np.float32), pool, draws_per_step)


class PlanCursor(NamedTuple):
    """The state that one call of `fill_plan` passes to the next."""

    state: RandomState
    document: int
    position: int  # of the next token
    radius: int  # of the previous token's window
    pool_index: int  # of the oldest draw in the pool


@inline_kernel
def initialize_plan(plan: StepPlan, config: SamplingConfig, state: RandomState) -> PlanCursor:
    """Fill `plan.negative_pool` in place, and return a cursor at the first token."""
    for index in range(len(plan.negative_pool) - LANES):
        state, plan.negative_pool[index] = draw_negative(config, state)
    state, radius = draw_radius(config, state)
    zero = np.int64(0)
    return PlanCursor(state, zero, zero, radius, zero)  # type: ignore[arg-type]


@inline_kernel
def fill_plan(
    plan: StepPlan,
    buffer: TokenBuffer,
    token_count: int,
    config: SamplingConfig,
    cursor: PlanCursor,
) -> tuple[int, PlanCursor]:
    """Overwrite `plan` with the steps from `cursor` on, until it is full or the tokens end.

    `plan` must have been allocated for `config`, and for the longest list of tags in `buffer`.

    Returns:
        The number of steps, and the cursor after them.
    """
    state, document, position, radius, pool_index = cursor
    step_count = input_count = output_count = 0
    pool_size = len(plan.negative_pool) - LANES
    while position < token_count and max(input_count, output_count) < PLAN_SIZE:
        document = find_document(buffer, position, document)
        # The radius cycles from a random start. Each token's is still uniform, and the branch
        # predictor can learn the trip count of every loop that depends on it.
        radius = radius + 1 if radius < config.window else min(1, config.window)
        left = max(position - radius, buffer.token_offsets[to_unsigned(document)])
        right = min(position + radius + 1, buffer.token_offsets[to_unsigned(document + 1)])
        tag_start, tag_stop = buffer.tag_offsets[document], buffer.tag_offsets[document + 1]
        token, tag_count = buffer.tokens[to_unsigned(position)], tag_stop - tag_start

        # One step for the mean, or one for each tag and then one for each token of the window.
        for step in range(1 if config.mean_context else tag_count + right - left - 1):
            target = token
            if config.mean_context:
                input_count = _append_inputs(plan, input_count, buffer.tokens, left, position)
                input_count = _append_inputs(plan, input_count, buffer.tokens, position + 1, right)
                input_count = _append_inputs(plan, input_count, buffer.tags, tag_start, tag_stop)
            elif step < tag_count:
                plan.inputs[to_unsigned(input_count)] = buffer.tags[to_unsigned(tag_start + step)]
                input_count += 1
            else:
                plan.inputs[to_unsigned(input_count)] = token
                input_count += 1
                neighbor = left + step - tag_count
                target = buffer.tokens[to_unsigned(neighbor + (neighbor >= position))]

            for _ in range(plan.draws_per_step):
                state, plan.negative_pool[to_unsigned(pool_index)] = draw_negative(config, state)
                pool_index = pool_index + 1 if pool_index + 1 < pool_size else 0
            state, bits = next_random(state)
            pool_start = scale_random(bits, pool_size - config.negative + 1)
            _write_outputs(plan, output_count, target, pool_start, config.negative)
            step_count, output_count = step_count + 1, output_count + 1 + config.negative
            plan.input_offsets[to_unsigned(step_count)] = input_count
        position += 1
    return step_count, PlanCursor(state, document, position, radius, pool_index)


@inline_kernel
def _append_inputs(
    plan: StepPlan, input_count: int, source: NDArray[np.int32], start: int, stop: int
) -> int:
    """Append `source[start:stop]` in whole SIMD vectors, and return the new `input_count`."""
    store_vector(plan.inputs, input_count, load_vector(source, start))
    offset = LANES
    while offset < stop - start:
        store_vector(plan.inputs, input_count + offset, load_vector(source, start + offset))
        offset += LANES
    return input_count + stop - start


@inline_kernel
def _write_outputs(
    plan: StepPlan, start: int, target: int, pool_start: int, negative_count: int
) -> None:
    """Write `target` and its negatives at `start`. A negative equal to `target` has count 0."""
    plan.outputs[to_unsigned(start)], plan.counts[to_unsigned(start)] = target, 1
    offset = 0
    while offset < negative_count:
        rows = load_vector(plan.negative_pool, pool_start + offset)
        store_vector(plan.outputs, start + 1 + offset, rows)
        store_vector(plan.counts, start + 1 + offset, mask_equal(rows, target) - 1)
        offset += LANES
