"""Documents as kernels read them: row indices of the weight tables, one chunk at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmu2v.kernels.jit import inline_kernel, to_unsigned
from fastmu2v.kernels.sampler import AliasTable, RandomState, draw_alias, next_random, scale_random
from fastmu2v.kernels.simd import Table, prefetch_vector

MAX_CACHED_ROWS = 4096  # a smaller table stays in the cache, so prefetching it only costs time


class SamplingConfig(NamedTuple):
    """How training pairs and negatives are sampled."""

    mean_context: bool  # PV-DM; otherwise each input predicts separately
    window: int
    negative: int
    alias_table: AliasTable  # the distribution of negatives
    targets_per_tile: int = 1  # at most; the tile's other lanes hold negatives
    hot_row_count: int = 0  # rows below this index have one copy per thread
    thread_index: int = 0


class CorpusArrays(NamedTuple):
    """The corpus before events are expanded to tokens. Tokens and tags are table rows."""

    event_offsets: NDArray[np.int64]  # per user, into `events`
    events: NDArray[np.int32]  # items
    token_offsets: NDArray[np.int64]  # per item, into `tokens` and `keep_thresholds`
    tokens: NDArray[np.int32]
    keep_thresholds: NDArray[np.int64]  # 2**32 times the probability that subsampling keeps it
    tag_offsets: NDArray[np.int64]  # per user, into `tags`
    tags: NDArray[np.int32]


class TokenBuffer(NamedTuple):
    """One chunk's documents as table rows. `tokens` and `tags` are padded for SIMD loads."""

    tokens: NDArray[np.int32]
    token_offsets: NDArray[np.int64]  # per document
    tags: NDArray[np.int32]
    tag_offsets: NDArray[np.int64]  # per document


@inline_kernel
def fill_token_buffer(
    buffer: TokenBuffer,
    corpus: CorpusArrays,
    user: int,
    start: int,
    stop: int,
    config: SamplingConfig,
    state: RandomState,
) -> tuple[int, RandomState]:
    """Write the subsampled tokens of events `start` to `stop`, and their tags, into `buffer`.

    Event `start` must belong to `user`. `buffer` must be large enough for the tokens before
    subsampling, and both of its offset arrays must start with 0.

    Returns:
        The number of tokens, and the next random state.
    """
    document_count = token_count = tag_count = 0
    while start < stop:
        end = min(corpus.event_offsets[user + 1], stop)
        if start < end:
            for event in range(start, end):
                item = corpus.events[to_unsigned(event)]
                token_start = corpus.token_offsets[to_unsigned(item)]
                token_stop = corpus.token_offsets[to_unsigned(item + 1)]
                for index in range(to_unsigned(token_start), to_unsigned(token_stop)):
                    state, bits = next_random(state)
                    row = _get_thread_row(corpus.tokens[index], config)
                    buffer.tokens[to_unsigned(token_count)] = row
                    token_count += np.uint32(bits) < corpus.keep_thresholds[index]
            for index in range(corpus.tag_offsets[user], corpus.tag_offsets[user + 1]):
                buffer.tags[tag_count] = _get_thread_row(corpus.tags[index], config)
                tag_count += 1
            document_count += 1
            buffer.token_offsets[document_count] = token_count
            buffer.tag_offsets[document_count] = tag_count
        start = end
        user += 1
    return token_count, state


@inline_kernel
def _get_thread_row(row: int, config: SamplingConfig) -> int:
    """Return the index of this thread's copy of a hot `row`, or else `row`."""
    return row + (row < config.hot_row_count) * config.thread_index * config.hot_row_count


@inline_kernel
def draw_negative(config: SamplingConfig, state: RandomState) -> tuple[RandomState, int]:
    """Return the next random state and the output row of one negative sample."""
    state, bits = next_random(state)
    return state, _get_thread_row(draw_alias(config.alias_table, bits), config)


@inline_kernel
def draw_radius(config: SamplingConfig, state: RandomState) -> tuple[RandomState, int]:
    """Return the next random state and a uniform radius from 1 to `window`, or 0 if that is 0."""
    state, bits = next_random(state)
    return state, min(1 + scale_random(bits, config.window), config.window)


@inline_kernel
def find_document(buffer: TokenBuffer, position: int, document: int) -> int:
    """Return the document of the token at `position`. It must be `document` or a later one."""
    while buffer.token_offsets[to_unsigned(document + 1)] <= position:
        document += 1
    return document


@inline_kernel
def prefetch_row(table: Table, row: int) -> None:
    """Prefetch `row`, unless the whole `table` fits in the cache."""
    if len(table) > MAX_CACHED_ROWS:
        prefetch_vector(table, row)
