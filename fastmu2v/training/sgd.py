"""Negative-sampling SGD over a corpus: the weight tables, the schedule and the threads."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, isqrt

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.ragged import Floats, Ragged
from fastmu2v.errors import DivergedError
from fastmu2v.kernels.corpus import CorpusArrays, SamplingConfig, TokenBuffer
from fastmu2v.kernels.sampler import (
    build_alias_table,
    compute_keep_probabilities,
    compute_probabilities,
)
from fastmu2v.kernels.sgd import ChunkSchedule, WeightTables, train_chunks
from fastmu2v.kernels.simd import LANES, allocate_aligned, as_table
from fastmu2v.kernels.step_plan import StepPlan
from fastmu2v.kernels.stepwise import StepBuffers
from fastmu2v.kernels.tiled import Tiling
from fastmu2v.messages import Parameter
from fastmu2v.parallel import make_slices, run_in_threads
from fastmu2v.settings import Settings
from fastmu2v.training.corpus import Corpus
from fastmu2v.training.hot_rows import HotRows

# The number of a tile's targets for each `negative` of its negatives.
INITIAL_SHARING_RATIO, MAX_SHARING_RATIO = 6, 30
MAX_TILED_NEGATIVES = 100  # per target; a tile has too few lanes to represent more
CHUNK_TOKENS = 5_000  # between merges of the hot rows, and between changes of the learning rate
MIN_TOKENS_PER_SQUARED_THREADS = 5_000  # with fewer, most reads would be of stale rows
MULTIPLY_ADDS_PER_CALL = 4e8  # about 30 ms in a kernel, so that Ctrl-C takes effect promptly
MAX_LOSS_RATIO = 50  # to the loss of an untrained model
MAX_SQUARED_NORM = 1e8  # of a vector; without divergence it stays below 100

type FractionCallback = Callable[[float], None]
"""Receives the completed fraction of all epochs."""


@dataclass(frozen=True)
class SgdEmbeddings:
    """The weights that SGD trains. Rows are padded with zeros to whole cache lines."""

    inputs: Floats  # tokens, then tags
    outputs: Floats  # tokens
    losses: list[float]  # per completed epoch

    def get_user_vectors(self, likes: Ragged) -> Floats:
        """Without tags, as in skip-gram, a user's vector is the mean of their liked items'."""
        tags = self.inputs[len(self.outputs) :]
        return tags[: len(likes)] if len(tags) else likes.average_rows(self.inputs)


class SgdRun(ABC):
    """A training run, in this process or on a cluster."""

    corpus: Corpus
    settings: Settings
    vectors: SgdEmbeddings

    @abstractmethod
    def run_epoch(self, report_progress: FractionCallback) -> None:
        """Make one pass over the corpus, and append its loss to `vectors.losses`."""

    @abstractmethod
    def scale_weights(self, factor: float) -> None:
        """Multiply every weight by `factor`."""

    @abstractmethod
    def gather_weights(self) -> None:
        """Bring the tables of `vectors` up to date."""

    def finalize_run(self) -> None:
        """Zero the random initial values of untrained rows, and check for late divergence."""
        self.gather_weights()
        corpus, vectors = self.corpus, self.vectors
        vectors.inputs[np.concatenate([corpus.token_counts, corpus.tag_counts]) == 0] = 0
        for table in (vectors.inputs, vectors.outputs):
            if not np.einsum("ij,ij->i", table, table).max() < MAX_SQUARED_NORM:
                raise self._make_diverged_error()

    def _make_diverged_error(self) -> DivergedError:
        return DivergedError(
            t"Training diverged in epoch {len(self.vectors.losses)} with {Parameter('lr')} "
            t"{self.settings.lr:g}. Use a lower {Parameter('lr')}, or omit it."
        )

    def _record_loss(self, loss: float, target_count: float) -> None:
        self.vectors.losses.append(float(loss / max(target_count, 1)))
        if not self.vectors.losses[-1] < MAX_LOSS_RATIO * (1 + self.settings.negative) * np.log(2):
            raise self._make_diverged_error()


class Trainer(SgdRun):
    """Trains in this process. An epoch has `round_count` rounds, which can be run separately."""

    def __init__(self, corpus: Corpus, settings: Settings, round_count: int = 1) -> None:
        self.corpus, self.settings, self._round_count = corpus, settings, round_count
        max_thread_count = isqrt(corpus.size // MIN_TOKENS_PER_SQUARED_THREADS) or 1
        thread_count = min(settings.threads, max_thread_count)
        chunks_per_round = ceil(corpus.size / (thread_count * round_count * CHUNK_TOKENS))
        chunks_per_thread = round_count * chunks_per_round
        self._chunks = corpus.make_chunks(corpus.size / (thread_count * max(chunks_per_thread, 2)))

        update_counts = count_row_updates(corpus, settings)
        update_counts /= len(self._chunks)
        self._hot_rows = hot_rows = HotRows(update_counts, thread_count, chunks_per_thread)
        # The threads' copies come first in both tables. `rows` maps tokens and tags to table rows.
        copy_count, token_count = 2 * thread_count * len(hot_rows), len(corpus.token_counts)
        rows = np.arange(copy_count, copy_count + update_counts.shape[1], dtype=np.int32)
        shared_rows, rows[hot_rows.rows] = rows[hot_rows.rows], np.arange(len(hot_rows))

        inputs = allocate_aligned(copy_count + len(rows), settings.dim)
        outputs = allocate_aligned(copy_count + token_count, settings.dim)
        self.vectors = SgdEmbeddings(inputs[copy_count:], outputs[copy_count:], [])
        self._tables, self._has_valid_copies = (inputs, outputs), False
        self._initialize_inputs()
        self._weights = WeightTables(as_table(inputs), as_table(outputs), shared_rows, thread_count)
        self._corpus_arrays = _build_corpus_arrays(corpus, settings, rows)
        probabilities = compute_probabilities(corpus.token_counts, settings.ns_exp)
        self._config = SamplingConfig(
            mean_context=settings.arch == "dm",
            window=settings.window,
            negative=settings.negative,
            alias_table=build_alias_table(probabilities, rows[:token_count]),
            hot_row_count=len(hot_rows),
        )
        self._thread_buffers = [
            (self._allocate_token_buffer(), self._allocate_work_buffers())
            for _ in range(thread_count)
        ]
        multiply_adds = chunks_per_round * update_counts[1].sum() * 3 * inputs.shape[1]
        call_count = ceil(multiply_adds / MULTIPLY_ADDS_PER_CALL)
        self._chunks_per_call = ceil(chunks_per_round / max(call_count, 1))

    def run_epoch(self, report_progress: FractionCallback) -> None:
        epoch = len(self.vectors.losses)
        self._record_loss(*self.run_round(epoch, 0, [self.settings.seed, epoch], report_progress))

    def run_round(
        self, epoch: int, round_index: int, entropy: list[int], report_progress: FractionCallback
    ) -> NDArray[np.float64]:
        """Train on one round of `epoch`. Return the summed loss and the number of targets."""
        settings, chunk_count = self.settings, len(self._chunks)
        indices = np.arange(
            chunk_count * round_index // self._round_count,
            chunk_count * (round_index + 1) // self._round_count,
        )
        chunks, fractions = self._chunks[indices], (epoch + indices / chunk_count) / settings.epochs
        learning_rates = settings.lr - (settings.lr - settings.final_lr) * fractions
        seeds = np.random.default_rng(entropy).integers(2**64, size=len(chunks), dtype=np.uint64)
        if not self._has_valid_copies:
            self._copy_hot_rows()
        config = self._config._replace(targets_per_tile=compute_targets_per_tile(settings, epoch))
        thread_count = self._weights.thread_count
        totals = np.zeros((thread_count, 2))

        def train_slice(thread_index: int, span: slice) -> None:
            merge_counts = self._hot_rows.schedule_merges(thread_index, span.stop - span.start)
            schedule = ChunkSchedule(chunks[span], learning_rates[span], seeds[span], merge_counts)
            totals[thread_index] += self._run_schedule(config, schedule, thread_index)
            if thread_index == 0:
                report_progress(fractions[span.start])

        run_in_threads(make_slices(len(chunks), self._chunks_per_call), train_slice, thread_count)
        return totals.sum(axis=0)

    def gather_weights(self) -> None:
        """Merge every thread's hot rows, by training on one empty chunk."""
        if not len(self._hot_rows):
            return
        empty_chunk = np.zeros((1, 3), np.int64), np.zeros(1), np.zeros(1, np.uint64)
        schedule = ChunkSchedule(*empty_chunk, np.array([len(self._hot_rows)]))
        for thread_index in range(self._weights.thread_count):
            self._run_schedule(self._config, schedule, thread_index)

    def scale_weights(self, factor: float) -> None:
        for table in self._tables:
            table *= factor

    def invalidate_hot_rows(self) -> None:
        """Mark the threads' copies as stale. Call after `gather_weights` and writing `vectors`."""
        self._has_valid_copies = False

    def _run_schedule(
        self, config: SamplingConfig, schedule: ChunkSchedule, thread_index: int
    ) -> tuple[float, float]:
        config = config._replace(thread_index=thread_index)
        buffers = self._thread_buffers[thread_index]
        return train_chunks(self._weights, self._corpus_arrays, config, schedule, *buffers)

    def _copy_hot_rows(self) -> None:
        shared_rows, block_count = self._weights.shared_rows, 2 * self._weights.thread_count
        for table in self._tables:
            rows = table.take(shared_rows, axis=0, mode="clip")  # a tag's output row is never used
            table[: block_count * len(shared_rows)].reshape(block_count, *rows.shape)[:] = rows
        self._has_valid_copies = True

    def _initialize_inputs(self) -> None:
        """Draw the input weights uniformly from ±1/dim, as in word2vec."""
        dim, rng = self.settings.dim, np.random.default_rng(self.settings.seed)
        for span in make_slices(len(self.vectors.inputs), 1024):
            block = self.vectors.inputs[span]
            rng.random(out=block, dtype=np.float32)
            block -= 0.5
            block *= 2 / dim
            block[:, dim:] = 0

    def _allocate_work_buffers(self) -> Tiling | StepBuffers:
        """Use tiles where possible. PV-DM has one input per target, too few to fill a tile."""
        settings, is_shared = self.settings, self.settings.shared_negatives
        if is_shared and settings.arch != "dm" and settings.negative <= MAX_TILED_NEGATIVES:
            return Tiling.allocate_buffers()
        max_tag_count = int(self.corpus.tags.lengths.max())
        plan = StepPlan.allocate_buffers(self._config, max_tag_count, is_shared)
        return StepBuffers.allocate_buffers(plan, settings.dim, settings.negative)

    def _allocate_token_buffer(self) -> TokenBuffer:
        """Return a buffer that is large enough for any chunk."""
        corpus, (users, starts, stops) = self.corpus, self._chunks.T
        max_event_count = int((stops - starts).max())
        max_token_count = max_event_count * int(corpus.tokens.lengths.max())
        user_stops = np.append(users[1:] + 1, len(corpus.tags))
        max_tag_count = int((corpus.tags.offsets[user_stops] - corpus.tags.offsets[users]).max())
        return TokenBuffer(
            tokens=np.zeros(max_token_count + 2 * LANES, np.int32),
            token_offsets=np.zeros(max_event_count + 1, np.int64),
            tags=np.zeros(max_tag_count + LANES, np.int32),
            tag_offsets=np.zeros(max_event_count + 1, np.int64),
        )


def _build_corpus_arrays(
    corpus: Corpus, settings: Settings, rows: NDArray[np.int32]
) -> CorpusArrays:
    """`rows` holds the table row of each token, and then of each tag."""
    keep_probabilities = compute_keep_probabilities(corpus.token_counts, settings.sample)
    return CorpusArrays(
        event_offsets=corpus.documents.offsets,
        events=corpus.documents.values,
        token_offsets=corpus.tokens.offsets,
        tokens=rows[corpus.tokens.values],
        keep_thresholds=(keep_probabilities * 2**32).astype(np.int64)[corpus.tokens.values],
        tag_offsets=corpus.tags.offsets,
        tags=rows[len(corpus.token_counts) :][corpus.tags.values],
    )


def count_row_updates(corpus: Corpus, settings: Settings) -> Floats:
    """Estimate how often an epoch updates each input row and each output row: shape (2, rows)."""
    counts = corpus.token_counts
    kept = counts * compute_keep_probabilities(counts, settings.sample) * corpus.token_fraction
    tag_updates = corpus.tag_counts * (kept.sum() / corpus.size)
    tags_per_token = tag_updates.sum() / max(kept.sum(), 1)
    steps_per_token = 1 if settings.arch == "dm" else settings.window + 1 + tags_per_token
    negatives = compute_probabilities(counts, settings.ns_exp) * kept.sum() * settings.negative
    input_updates = np.concatenate([kept * (settings.window + 1), tag_updates])
    output_updates = np.pad(steps_per_token * (kept + negatives), (0, len(tag_updates)))
    return np.stack([input_updates, output_updates], dtype=np.float32)


def compute_targets_per_tile(settings: Settings, epoch: int) -> int:
    """Return the maximum number of targets in a tile.

    It grows with `epoch`: fewer negatives add noise, which a lower learning rate tolerates.
    """
    remaining_fraction = 1 - (epoch + 0.5) / settings.epochs
    ratio = min(INITIAL_SHARING_RATIO / remaining_fraction, MAX_SHARING_RATIO)
    return min(max(round(LANES * ratio / (ratio + settings.negative)), 1), LANES - 1)
