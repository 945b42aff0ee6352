"""The results of finished trials on disk, so that an interrupted sweep can resume."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path

from fastmu2v.data.dataset import Dataset
from fastmu2v.evaluation.trials import Trial, TrialResult
from fastmu2v.messages import Message
from fastmu2v.storage.atomic import write_atomically
from fastmu2v.storage.directory import StrPath


class TrialCache:
    """One JSON file per trial, named by a digest of the version, the data set and the trial."""

    def __init__(self, directory: StrPath, data: Dataset) -> None:
        self._directory = Path(directory)
        self._directory.mkdir(parents=True, exist_ok=True)
        self._key_prefix = [version("fastmu2v"), data.fingerprint]

    def read_result(self, trial: Trial) -> TrialResult | None:
        """Return None if the file is missing or corrupt. The trial then runs again."""
        try:
            stored = json.loads(self._get_path(trial).read_bytes())
            notes = [Message(n["text"], n["cli_text"], n["parameter"]) for n in stored["notes"]]
            return TrialResult(stored["rows"], notes)
        except FileNotFoundError, ValueError, KeyError, TypeError:
            return None

    def write_result(self, trial: Trial, result: TrialResult) -> None:
        notes = [
            {"text": str(note), "cli_text": note.cli_text, "parameter": note.parameter}
            for note in result.notes
        ]
        with write_atomically(self._get_path(trial)) as file:
            file.write(json.dumps({"rows": result.rows, "notes": notes}).encode())

    def _get_path(self, trial: Trial) -> Path:
        # `repr` encodes values that JSON lacks, such as a datetime cut.
        key = json.dumps([*self._key_prefix, trial.make_cache_key()], default=repr)
        return self._directory / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
