"""Reloading of a worker's model when the one on disk is replaced."""

import asyncio
import logging
from pathlib import Path
from time import monotonic

import numpy as np

from fastmu2v.model.model import Model, load
from fastmu2v.storage.directory import MANIFEST_NAME

RELOAD_TIMEOUT_SECONDS = 2.0  # how long requests wait for a new model before the old one is used
_RETRY_INTERVAL_SECONDS = 5.0  # a model that seems corrupt may be a copy in progress
_POLL_INTERVAL_SECONDS = 1.0

_logger = logging.getLogger("uvicorn.error")


class ModelReloader:
    """Each request checks the manifest, so it sees every write that any worker has acknowledged."""

    def __init__(self, model_directory: Path) -> None:
        self._model_directory = model_directory
        self._manifest_path = model_directory / MANIFEST_NAME
        self._attempted_version = self._stat_manifest()
        self._reload_start_time = 0.0
        self._reload_task: asyncio.Task[None] | None = None
        self._model = _load_and_warm_up(model_directory)
        self._load_error: str | None = None

    @property
    def is_stale(self) -> bool:
        """Whether the model on disk failed to load, so that an earlier one is served."""
        return self._load_error is not None

    async def get_model(self) -> Model:
        """Return the latest model that loads within `RELOAD_TIMEOUT_SECONDS`."""
        for _ in range(2):  # a reload that was already in progress may be of an earlier model
            if self._stat_manifest() == self._attempted_version:
                break
            task = self._start_reload()
            if (timeout := self._reload_start_time + RELOAD_TIMEOUT_SECONDS - monotonic()) > 0:
                await asyncio.wait([task], timeout=timeout)
        return self._model

    async def poll_manifest(self) -> None:
        """Reload while idle too, to unmap replaced files, which may contain removed users."""
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            await self.get_model()
            if self.is_stale and monotonic() > self._reload_start_time + _RETRY_INTERVAL_SECONDS:
                await self._start_reload()

    def _start_reload(self) -> asyncio.Task[None]:
        """Return the reload in progress, or start one."""
        if self._reload_task is None or self._reload_task.done():
            self._reload_task = asyncio.create_task(self._reload_model())
            self._reload_start_time = monotonic()
        return self._reload_task

    async def _reload_model(self) -> None:
        version = self._stat_manifest()
        try:
            self._model = await asyncio.to_thread(_load_and_warm_up, self._model_directory)
            self._load_error = None
        except Exception as error:  # for any failure of the new model, the old one still works
            if str(error) != self._load_error:
                _logger.warning("Keeping the previous model. %s", error)
            self._load_error = str(error) or repr(error)
        self._attempted_version = version

    def _stat_manifest(self) -> tuple[int, ...]:
        """Return a value that changes whenever the manifest is replaced."""
        try:
            stat = self._manifest_path.stat()
        except OSError:
            return ()
        return stat.st_ino, stat.st_ctime_ns, stat.st_size


def _load_and_warm_up(model_directory: Path) -> Model:
    """Load the model and run its kernels once, so that no request waits for them to load."""
    model = load(model_directory)
    cold_and_known_rows = np.array([-1, model.data.events.lengths.argmax()])
    model.search_top_k(model.data.get_user_batch(cold_and_known_rows), 1)
    return model
