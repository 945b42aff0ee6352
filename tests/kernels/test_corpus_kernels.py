from collections import Counter

import numpy as np
import pytest

from fastmu2v.data.ragged import Ragged
from fastmu2v.kernels.corpus import CorpusArrays, TokenBuffer, fill_token_buffer
from fastmu2v.kernels.jit import kernel


@kernel
def call_fill_token_buffer(buffer, corpus, user, start, stop, config, seed):
    return fill_token_buffer(buffer, corpus, user, start, stop, config, seed)[0]


def test_fill_token_buffer_expands_events_and_subsamples_tokens(make_config):
    events = Ragged.from_lists([[0, 1], [], [1] * 4000, [0]])
    tokens = Ragged.from_lists([[5], [6, 7]])
    tags = Ragged.from_lists([[30, 34], [31], [32], [33]])
    corpus = CorpusArrays(
        event_offsets=events.offsets,
        events=events.values,
        token_offsets=tokens.offsets,
        tokens=tokens.values,
        keep_thresholds=np.array([2**32, 2**32, 2**30]),
        tag_offsets=tags.offsets,
        tags=tags.values,
    )
    buffer = TokenBuffer(*(np.zeros(9000, dtype) for dtype in (np.int32, np.int64) * 2))
    token_count = call_fill_token_buffer(buffer, corpus, 0, 1, 3002, make_config(), np.uint64(0))
    counts = Counter(buffer.tokens[:token_count].tolist())
    assert (counts[5], counts[6]) == (0, 3001)
    assert counts[7] == pytest.approx(750, rel=0.1)
    assert buffer.token_offsets[2] == token_count
    assert buffer.tags[:3].tolist() == [30, 34, 32]
    assert buffer.tag_offsets[:3].tolist() == [0, 2, 3]
