"""Training settings from three sources: options, the file that `tune` wrote, and the model."""

import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from typing import Annotated, Any

import typer

from fastmu2v.messages import Parameter, format_flag
from fastmu2v.settings import Settings

from .output import print_notice
from .workspace import Workspace

_HELP_TEXTS = {
    "arch": "What predicts a token: each tag (dbow), the mean of tags and window (dm), "
    "or the window alone (skipgram).",
    "recipe": "default for the best recommendations, or paper for the published method.",
    "inputs": "Whose labels are used in training; ids uses none.",
    "dim": "Length of each vector.",
    "window": "Tokens of context in each direction.",
    "negative": "Negative samples per observed token.",
    "ns_exp": "Negatives are sampled in proportion to count to this power, which may be negative.",
    "epochs": "Passes over the events.",
    "sample": "Subsample tokens more frequent than this fraction; 0 keeps all.",
    "min_count": "Drop labels with a lower count. Ids are never dropped.",
    "lr": "Initial learning rate.",
    "shared_negatives": "Use the same negative samples for neighbouring inputs, which is faster.",
    "seed": "Random seed. With one thread, the same seed gives the same model.",
    "threads": "Number of training threads.",
}


def add_settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the `overrides` parameter of `command` by one option per field of `Settings`.

    The command receives a dict of only the options that were set.
    """

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        values = {field.name: arguments.pop(field.name, None) for field in fields(Settings)}
        overrides = {name: value for name, value in values.items() if value is not None}
        Settings.of(**overrides)  # rejects an invalid value before any work
        command(**arguments, overrides=overrides)

    declared = inspect.signature(command).parameters.values()
    parameters = [parameter for parameter in declared if parameter.name != "overrides"]
    parameters += map(_make_parameter, fields(Settings))
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def inherit_settings(workspace: Workspace, overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the model's settings, or else the tuned ones, with `overrides` applied.

    The defaults of the model's recipe are omitted, so that they do not apply to another recipe.
    """
    from fastmu2v import load
    from fastmu2v.evaluation.tune import get_overrides

    if not workspace.has_model():
        return apply_tuned_settings(workspace, overrides)
    return get_overrides(load(workspace.model_directory).settings) | overrides


def apply_tuned_settings(workspace: Workspace, overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that `tune` wrote, with `overrides` applied, and print which they are."""
    if not workspace.tuning_path.exists():
        return overrides
    from fastmu2v import Tuning

    tuning = Tuning.load(workspace.tuning_path)
    settings = tuning.merge_options(**overrides)
    tuned = {name: value for name, value in settings.items() if name not in overrides}
    if tuned and tuned != {"recipe": "default"}:
        is_current = tuning.fingerprint == workspace.load_dataset().fingerprint
        origin = ", ".join(tuning.tasks) + ("" if is_current else " on earlier data")
        print_notice(f"Using {format_as_flags(tuned)}, tuned for {origin}.")
        print_notice(f"`train --no-tuned` ignores {workspace.tuning_path}.")
    return settings


def format_as_flags(settings: dict[str, Any]) -> str:
    """Return the command-line options that select `settings`."""
    return " ".join(Parameter(name, value).cli_text for name, value in settings.items())


def _make_parameter(field: Field[Any]) -> inspect.Parameter:
    flags = format_flag(field.name)
    if field.type is bool:
        flags += "/" + format_flag(f"no_{field.name}")
    help_text = f"{_HELP_TEXTS.get(field.name, '')}  [default: {_format_default(field.name)}]"
    value_type: Any = field.type
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[value_type | None, typer.Option(flags, help=help_text)],
    )


def _format_default(name: str) -> str:
    if name == "threads":
        return "all cores"
    default, paper = (getattr(Settings.of(recipe=recipe), name) for recipe in ("default", "paper"))
    if isinstance(default, bool):
        return "on" if default else "off"
    return str(default) if default == paper or name == "recipe" else f"{default}; paper: {paper}"
