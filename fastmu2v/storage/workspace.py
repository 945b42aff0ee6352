"""The directory layout of a workspace. Standard library only, so that the CLI starts fast."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class WorkspacePaths:
    """The directories under `root` that store the data set, the model and the checkpoint."""

    root: Path

    @property
    def data_directory(self) -> Path:
        return self.root / "data"

    @property
    def model_directory(self) -> Path:
        return self.root / "model"

    @property
    def checkpoint_directory(self) -> Path:
        return self.root / "checkpoint"
