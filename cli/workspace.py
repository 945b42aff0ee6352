"""The directory in which commands store the data set, the model and the tuned settings."""

from collections.abc import Iterable
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fastmu2v.errors import InputError, StorageError
from fastmu2v.storage.atomic import require_parent_directory
from fastmu2v.storage.workspace import WorkspacePaths

from .output import print_notes

if TYPE_CHECKING:
    from fastmu2v.data.dataset import Dataset
    from fastmu2v.model.model import Model

DEFAULT_WORKSPACE = Path("mu2v")
WorkspaceOption = Annotated[
    Path,
    typer.Option(
        "--workspace",
        "-w",
        envvar="FASTMU2V_WORKSPACE",
        metavar="DIR",
        help="The directory of the data set and the model.",
    ),
]
type InputPath = Path | str | None  # a file, a directory of files or a glob


class Workspace(WorkspacePaths):
    """Reads and writes a workspace. Methods import the library on use, to keep `--help` fast."""

    @property
    def tuning_path(self) -> Path:
        return self.root / "tuned.json"

    @property
    def _tuning_marker_path(self) -> Path:
        return self.root / ".trained-after-tune"

    def has_dataset(self) -> bool:
        from fastmu2v.storage.directory import has_manifest

        return has_manifest(self.data_directory)

    def has_model(self) -> bool:
        from fastmu2v.storage.directory import has_manifest

        return has_manifest(self.model_directory)

    def is_tuned(self) -> bool:
        """Return whether `tune` may have influenced the settings that `eval` measures."""
        return self.tuning_path.exists() or self._tuning_marker_path.exists()

    def update_tuning_marker(self) -> None:
        """Record whether the model was trained after `tune`, in case `tuning_path` is deleted."""
        if self.tuning_path.exists():
            self._tuning_marker_path.touch()
        else:
            self._tuning_marker_path.unlink(missing_ok=True)

    def load_dataset(self) -> Dataset:
        from fastmu2v.data.dataset import load_dataset

        return load_dataset(self.data_directory)

    def load_model(self) -> Model:
        """Load the model, and print a note if the data set has changed since it was trained."""
        from fastmu2v.model.model import load
        from fastmu2v.storage.directory import read_metadata

        model = load(self.model_directory)
        try:
            metadata = read_metadata(self.data_directory, "dataset")
        except StorageError as error:  # a model does not need the data set
            if self.has_dataset():
                print_notes([error])
        else:
            if model.data.fingerprint != metadata["data"]["fingerprint"]:
                print_notes(["The model predates the current data set. Run `fastmu2v train`."])
        return model

    def save_dataset(self, data: Dataset, inputs: Iterable[InputPath] = ()) -> None:
        """Replace the data set. From then on, `--out` may not overwrite any of `inputs`."""
        from fastmu2v.data.dataset import pack_dataset, validate_dataset
        from fastmu2v.storage.directory import write_directory

        payload = pack_dataset(data)
        payload.metadata["inputs"] = [str(path) for path in _expand_to_files(inputs)]
        write_directory(self.data_directory, "dataset", payload, validate_dataset)

    def validate_table_output(self, output_path: Path | None, *inputs: InputPath) -> None:
        """Like `validate_output`, for an optional `--out` that must have a table format."""
        from .formats import get_writer

        if output_path is not None:
            get_writer(output_path)
            self.validate_output(output_path, *inputs)

    def validate_output(self, output_path: Path, *inputs: InputPath) -> None:
        """Raise, before any work, if `output_path` cannot be a file or would replace an input."""
        from fastmu2v.storage.directory import read_metadata

        if output_path.is_dir():
            raise InputError(f"{output_path} is a directory. Name a file.")
        require_parent_directory(output_path)
        if output_path.exists():
            input_files = _expand_to_files(inputs)
            with suppress(StorageError):
                metadata = read_metadata(self.data_directory, "dataset")
                input_files += map(Path, metadata.get("inputs", []))
            if any(path.exists() and output_path.samefile(path) for path in input_files):
                raise InputError(f"{output_path} would overwrite an input. Choose another name.")


def _expand_to_files(inputs: Iterable[InputPath]) -> list[Path]:
    paths: list[Path] = []
    for source in filter(None, inputs):
        if (path := Path(source)).is_dir():
            paths += path.rglob("*")
        else:
            paths += [path, *map(Path, glob(str(source), recursive=True))]  # noqa: PTH207
    return sorted({path.resolve() for path in paths if path.is_file()})
