"""Step planning and stepwise SGD, each compared with a reference implementation."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest

from fastmu2v.kernels.jit import kernel
from fastmu2v.kernels.simd import as_table
from fastmu2v.kernels.step_plan import StepPlan, fill_plan, initialize_plan
from fastmu2v.kernels.stepwise import BATCH_OUTPUT_COUNT, StepBuffers, apply_sgd_steps


class Step(NamedTuple):
    inputs: list[int]
    outputs: list[int]
    counts: list[float]


@kernel
def call_fill_plan(plan, buffer, token_count, config, seed):
    return fill_plan(plan, buffer, token_count, config, initialize_plan(plan, config, seed))


@kernel
def call_apply_sgd_steps(buffers, step_count, outputs_per_step, inputs, outputs, learning_rate):
    return apply_sgd_steps(buffers, step_count, outputs_per_step, inputs, outputs, learning_rate)


def build_plan(buffer, config, shared_negatives=True, seed=0):
    """Return the filled plan, and its steps as a list of `Step`."""
    plan = StepPlan.allocate_buffers(config, 3, shared_negatives)
    step_count, _ = call_fill_plan(plan, buffer, buffer.token_offsets[-1], config, np.uint64(seed))
    input_ranges = pairwise(plan.input_offsets[: step_count + 1])
    inputs = [plan.inputs[start:stop].tolist() for start, stop in input_ranges]
    outputs_per_step = 1 + config.negative
    outputs, counts = (
        array[: step_count * outputs_per_step].reshape(-1, outputs_per_step).tolist()
        for array in (plan.outputs, plan.counts)
    )
    return plan, list(map(Step, inputs, outputs, counts, strict=True))


def generate_predictions_reference(documents, tags, mean_context, window, first_radius):
    """Yield every (inputs, target) of one pass."""
    radius = first_radius
    for tokens, document_tags in zip(documents, tags, strict=True):
        for index, token in enumerate(tokens):
            context = tokens[max(index - radius, 0) : index] + tokens[index + 1 :][:radius]
            if mean_context:
                yield (*context, *document_tags), token
            else:
                yield from (((tag,), token) for tag in document_tags)
                yield from (((token,), neighbor) for neighbor in context)
            radius = radius % window + 1 if window else 0


@pytest.mark.parametrize("mean_context", [False, True])
@pytest.mark.parametrize("shared_negatives", [False, True])
@pytest.mark.parametrize("window", [0, 1, 3, 20])
def test_fill_plan_includes_each_prediction_once(
    make_token_buffer, make_config, mean_context, shared_negatives, window
):
    rng, lengths = np.random.default_rng(window), (25 if mean_context else 6, 0, 1, 4)
    documents = [rng.integers(30, size=length).tolist() for length in lengths]
    tags = [[30 + user, 39] for user in range(4)]
    buffer, config = make_token_buffer(documents, tags), make_config(mean_context, window)
    _, steps = build_plan(buffer, config, shared_negatives)
    for _, (target, *negatives), counts in steps:
        assert counts == [1] + [-(negative != target) for negative in negatives]
    actual = [(tuple(step.inputs), step.outputs[0]) for step in steps]
    assert actual in [
        list(generate_predictions_reference(documents, tags, mean_context, window, first_radius))
        for first_radius in range(1, window + 1) or [0]
    ]


def test_fill_plan_gives_each_token_a_uniform_radius(make_token_buffer, make_config):
    buffer, config = make_token_buffer([list(range(9))], [[30]]), make_config(mean_context=True)
    middle_steps = (build_plan(buffer, config, seed=seed)[1][4] for seed in range(600))
    input_counts = Counter(len(step.inputs) for step in middle_steps)
    assert input_counts.keys() == {3, 5, 7}
    assert min(input_counts.values()) > 160


def test_fill_plan_draws_new_negatives_per_step_without_sharing(make_token_buffer, make_config):
    buffer = make_token_buffer([[1, 2]], [[30, 31, 32]])
    _, steps = build_plan(buffer, make_config(window=0), shared_negatives=False)
    assert len({tuple(step.outputs[1:]) for step in steps}) == 6


def test_pooled_negatives_follow_the_alias_table(make_token_buffer, make_config):
    buffer, draw_counts = make_token_buffer([[0] * 100], [[30]]), Counter()
    for seed in range(300):
        _, steps = build_plan(buffer, make_config(mean_context=True, window=0), seed=seed)
        draw_counts.update(row for step in steps for row in step.outputs[1:])
    np.testing.assert_allclose([draw_counts[row] for row in range(30)], 3000, rtol=0.12)


def apply_steps_reference(inputs, outputs, steps, learning_rate):
    """Score a batch of steps, then apply them in order. Return the loss."""
    loss, batch_size = 0.0, max(BATCH_OUTPUT_COUNT // len(steps[0].outputs), 1)
    for start in range(0, len(steps), batch_size):
        batch = steps[start : start + batch_size]
        means = [inputs[step.inputs].mean(axis=0) for step in batch]
        scores = [outputs[step.outputs] @ mean for mean, step in zip(means, batch, strict=True)]
        for mean, step_scores, step in zip(means, scores, batch, strict=True):
            input_update = 0
            for row, score, count in zip(step.outputs, step_scores, step.counts, strict=True):
                gradient = learning_rate * abs(count) * ((count > 0) - 1 / (1 + np.exp(-score)))
                loss += abs(count) * np.log1p(np.exp(-np.sign(count) * score))
                input_update = input_update + gradient * outputs[row]
                outputs[row] += gradient * mean
            np.add.at(inputs, step.inputs, input_update)
    return loss


@pytest.mark.parametrize("dim", [7, 100])
@pytest.mark.parametrize("mean_context", [False, True])
@pytest.mark.parametrize("negative", [3, 60])
def test_apply_sgd_steps_matches_reference(
    make_token_buffer, make_config, make_tables, dim, mean_context, negative
):
    rng = np.random.default_rng(dim)
    documents = [rng.integers(30, size=length).tolist() for length in (20, 3)]
    buffer = make_token_buffer(documents, [[30, 32], [31]])
    plan, steps = build_plan(buffer, make_config(mean_context, negative=negative))
    inputs, outputs = make_tables(33, dim)
    expected_inputs, expected_outputs = inputs.astype(np.float64), outputs.astype(np.float64)
    expected_loss = apply_steps_reference(expected_inputs, expected_outputs, steps, 0.01)

    buffers = StepBuffers.allocate_buffers(plan, dim, negative)
    tables = as_table(inputs), as_table(outputs)
    loss = call_apply_sgd_steps(buffers, len(steps), 1 + negative, *tables, 0.01)
    np.testing.assert_allclose(inputs, expected_inputs, atol=1e-4)
    np.testing.assert_allclose(outputs, expected_outputs, atol=1e-4)
    assert loss == pytest.approx(expected_loss, rel=1e-3)
    assert not inputs[:, dim:].any()
