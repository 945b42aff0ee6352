import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastmu2v.kernels.heap import allocate_heaps, push_heap
from fastmu2v.kernels.jit import kernel


@kernel
def push_stream(items, scores, stream):
    for item in range(len(stream)):
        push_heap(items, scores, item, stream[item])


@given(st.lists(st.integers(-5, 5) | st.floats(width=32), max_size=40), st.integers(1, 12))
def test_push_heap_keeps_top_k_in_min_heap_order(stream, k):
    stream = np.array(stream, np.float32)
    (items,), (scores,) = allocate_heaps(1, k)
    push_stream(items, scores, stream)
    assert sorted(scores) == sorted([-np.inf] * k + list(stream[~np.isnan(stream)]))[-k:]
    top_items = items[scores > -np.inf]
    assert len(set(top_items)) == len(top_items) == np.count_nonzero(items >= 0)
    assert (stream[top_items] == scores[items >= 0]).all()
    assert all(scores[(child - 1) // 2] <= scores[child] for child in range(1, k))
