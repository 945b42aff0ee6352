"""A training run whose shards are Ray actors. Row updates go directly from actor to actor."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import ray
from ray.exceptions import RayError, RayTaskError

from fastmu2v.cluster.nodes import MAX_RETRIES, count_cores_by_node, make_affinity_options
from fastmu2v.data.ragged import Floats
from fastmu2v.errors import ClusterError
from fastmu2v.kernels.simd import allocate_aligned
from fastmu2v.parallel import make_slices
from fastmu2v.settings import Settings
from fastmu2v.training.corpus import Corpus
from fastmu2v.training.sgd import FractionCallback, SgdEmbeddings, SgdRun
from fastmu2v.training.shard import Shard, SyncSchedule, partition_users, slice_corpus

MAX_BLOCK_BYTES = 2**25  # of a table in one message

_ShardActor = ray.remote(Shard)


class ShardedRun(SgdRun):
    """If a worker fails, all shards restart at the last `gather_weights` and replay the rest."""

    def __init__(self, corpus: Corpus, settings: Settings, shard_count: int) -> None:
        self.corpus, self.settings = corpus, settings
        self._user_ranges = partition_users(corpus, shard_count)
        self.schedule = SyncSchedule.from_corpus(corpus, settings, len(self._user_ranges))
        inputs = allocate_aligned(len(corpus.token_counts) + len(corpus.tag_counts), settings.dim)
        outputs = allocate_aligned(len(corpus.token_counts), settings.dim)
        self.vectors = SgdEmbeddings(inputs, outputs, [])
        self._shards: list[Any] = []
        self._replay_log: list[Callable[[], Any]] = []  # operations since `vectors` was up to date
        self._uses_initial_weights = False  # the log starts at the random weights, not `vectors`
        self.sent_byte_count = 0  # bytes of changed rows, from all shards to the rows' owners

    def run_epoch(self, report_progress: FractionCallback) -> None:
        epoch = len(self.vectors.losses)
        self._uses_initial_weights |= epoch == 0
        operation = partial(self._run_rounds, epoch, report_progress)
        loss, target_count, byte_count = self._run_with_recovery(operation)
        self.sent_byte_count += int(byte_count)
        self._record_loss(loss, target_count)

    def scale_weights(self, factor: float) -> None:
        self._run_with_recovery(
            lambda: ray.get([shard.scale_weights.remote(factor) for shard in self._shards])
        )

    def gather_weights(self) -> None:
        if self._replay_log:
            # Recovery needs the old rows until all new ones have arrived, so buffer those on disk.
            with TemporaryFile() as file:
                self._run_with_recovery(partial(self._download_weights, file))
                file.seek(0)
                for _, _, _, values in self._iterate_blocks(include_replicas=False):
                    file.readinto(values.data)
            self._replay_log, self._uses_initial_weights = [], False

    def stop_shards(self) -> None:
        while self._shards:
            ray.kill(self._shards.pop())

    def _run_with_recovery[Result](self, operation: Callable[[], Result]) -> Result:
        """Run and log `operation`. After a worker failure, restart the shards and retry."""
        for _ in range(MAX_RETRIES + 1):
            try:
                if not self._shards:
                    self._start_shards()
                result = operation()
                self._replay_log.append(operation)
                return result
            except RayError as error:
                cause = error.cause if isinstance(error, RayTaskError) else error
                if not isinstance(cause, RayError):  # fastmu2v raised it, and would again
                    raise cause from error
                self.stop_shards()
        raise ClusterError(f"Training workers fail repeatedly. Check the nodes' memory. {cause}")

    def _start_shards(self) -> None:
        """Assign actors to nodes round-robin, restore their weights and replay the log."""
        slots = sorted(
            (first_core, node_id)
            for node_id, core_count in count_cores_by_node().items()
            for first_core in range(0, core_count, self.settings.threads)
        )
        for index, (users, (_, node_id)) in enumerate(zip(self._user_ranges, cycle(slots))):
            actor_class = _ShardActor.options(**make_affinity_options(node_id))
            corpus = slice_corpus(self.corpus, users)
            self._shards.append(actor_class.remote(index, corpus, self.settings, self.schedule))
        if not self._uses_initial_weights:
            for shard, table_index, rows, values in self._iterate_blocks(include_replicas=True):
                ray.get(shard.write_rows.remote(table_index, rows, values))
        for operation in self._replay_log:
            operation()

    def _run_rounds(self, epoch: int, report_progress: FractionCallback) -> Any:
        """Submit each round while the previous one runs, so no shard waits for this process."""
        totals, round_count = np.zeros(3), self.schedule.round_count
        running = self._submit_round(epoch, 0)
        for next_round in range(1, round_count + 1):
            queued = self._submit_round(epoch, next_round) if next_round < round_count else []
            totals += np.sum(ray.get(running)[: len(self._shards)], axis=0)
            report_progress((epoch + next_round / round_count) / self.settings.epochs)
            running = queued
        return totals

    def _submit_round(self, epoch: int, round_index: int) -> list[Any]:
        """Return references to each shard's totals, and then to each one's `apply_updates`."""
        shards = self._shards
        results = [
            shard.train_round.options(num_returns=1 + len(shards)).remote(epoch, round_index)
            for shard in shards
        ]
        totals, *by_owner = zip(*results, strict=True)
        merged = [
            shard.merge_updates.remote(*updates)
            for shard, updates in zip(shards, by_owner, strict=True)
        ]
        return [*totals, *(shard.apply_updates.remote(*merged) for shard in shards)]

    def _download_weights(self, file: IO[bytes]) -> None:
        file.seek(0)
        for shard, table_index, rows, _ in self._iterate_blocks(include_replicas=False):
            file.write(ray.get(shard.read_rows.remote(table_index, rows)).data)

    def _iterate_blocks(self, include_replicas: bool) -> Iterator[tuple[Any, int, slice, Floats]]:
        """Yield a shard, a table index, rows of that table, and the matching view of `vectors`.

        Shared rows are yielded for the first shard only, or with `include_replicas` for each.
        """
        outputs = self.vectors.outputs
        boundaries = len(outputs), len(outputs) + len(self.corpus.documents)
        tokens, users, labels = np.split(self.vectors.inputs, boundaries)
        shared_sections = [(1, 0, outputs), (0, 0, tokens), (0, len(tokens), labels)]
        for index, shard in enumerate(self._shards):
            sections = [(0, len(tokens) + len(labels), users[self._user_ranges[index]])]
            if include_replicas or index == 0:
                sections += shared_sections
            for table_index, offset, values in sections:
                for span in make_slices(len(values), MAX_BLOCK_BYTES // outputs[0].nbytes):
                    rows = slice(offset + span.start, offset + span.stop)
                    yield shard, table_index, rows, values[span]
