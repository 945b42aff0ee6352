"""The loop over epochs, with weight decay and a checkpoint to resume from."""

import hashlib
import json
import math
from contextlib import AbstractContextManager, nullcontext
from time import monotonic
from typing import NamedTuple, Protocol

import numpy as np

from fastmu2v.errors import StorageError
from fastmu2v.settings import ProgressCallback, Settings, ignore_progress, serialize_settings
from fastmu2v.storage.directory import StrPath, has_manifest, read_directory, write_directory
from fastmu2v.storage.schema import Payload
from fastmu2v.training.corpus import Corpus
from fastmu2v.training.sgd import SgdEmbeddings, SgdRun, Trainer

CHECKPOINT_SECONDS = 10  # the minimum training time between saves
FAST_SAVE_SECONDS = 0.5  # after a slower save, the interval grows in proportion


class Cluster(Protocol):
    def start_run(self, corpus: Corpus, settings: Settings) -> AbstractContextManager[SgdRun]: ...


class RunOptions(NamedTuple):
    """The arguments of `train` that are not settings."""

    progress: ProgressCallback = ignore_progress
    checkpoint: StrPath | None = None
    cluster: Cluster | None = None


def run_sgd(
    corpus: Corpus, settings: Settings, options: RunOptions, weight_decay: float = 0
) -> SgdEmbeddings:
    progress, checkpoint, cluster = options
    start_run = cluster.start_run if cluster else _start_local_run
    with start_run(corpus, settings) as run:
        losses, epochs = run.vectors.losses, settings.epochs
        if checkpoint and _load_checkpoint(run, checkpoint):
            progress(f"Resuming after epoch {len(losses)}: loss {losses[-1]:.4f}", 0)
        next_save_time = monotonic() + CHECKPOINT_SECONDS
        for epoch in range(len(losses) + 1, epochs + 1):
            run.run_epoch(lambda fraction: progress("Training", fraction))
            if weight_decay:
                run.scale_weights(math.exp(-weight_decay * (1 - epoch / epochs)))
            if (start_time := monotonic()) >= next_save_time:
                run.gather_weights()  # also the point from which a cluster recovers a lost worker
                if checkpoint:
                    _save_checkpoint(run, checkpoint)
                slowdown = max((monotonic() - start_time) / FAST_SAVE_SECONDS, 1)
                next_save_time = monotonic() + CHECKPOINT_SECONDS * slowdown
            progress(f"Epoch {epoch}/{epochs}: loss {losses[-1]:.4f}", epoch / epochs)
        run.finalize_run()
        return run.vectors


def _start_local_run(corpus: Corpus, settings: Settings) -> AbstractContextManager[SgdRun]:
    return nullcontext(Trainer(corpus, settings))


def _save_checkpoint(run: SgdRun, directory: StrPath) -> None:
    metadata = {"run": _compute_run_digest(run), "losses": run.vectors.losses}
    arrays = {"inputs": run.vectors.inputs, "outputs": run.vectors.outputs}
    write_directory(directory, "checkpoint", Payload(metadata, arrays))


def _load_checkpoint(run: SgdRun, directory: StrPath) -> bool:
    """Return whether `run` resumes. A corrupt checkpoint, or another run's, is ignored."""
    if not has_manifest(directory):
        return False
    try:
        metadata, arrays = read_directory(directory, "checkpoint")
    except StorageError:
        return False
    if metadata["run"] != _compute_run_digest(run):
        return False
    run.vectors.inputs[:], run.vectors.outputs[:] = arrays["inputs"], arrays["outputs"]
    run.vectors.losses.extend(metadata["losses"])
    return True


def _compute_run_digest(run: SgdRun) -> str:
    """Hash everything that determines the result, except the number of threads."""
    corpus, settings = run.corpus, serialize_settings(run.settings) | {"threads": 0}
    sizes = len(corpus.token_counts), len(corpus.tag_counts)
    digest = hashlib.sha256(json.dumps([settings, sizes]).encode())
    for lists in (corpus.documents, corpus.tokens, corpus.tags):
        digest.update(np.ascontiguousarray(lists.offsets).data)
        digest.update(np.ascontiguousarray(lists.values).data)
    return digest.hexdigest()
