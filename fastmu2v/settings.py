"""Training settings and their defaults. Standard library only, so that the CLI starts fast."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, get_args

from fastmu2v.errors import SettingError
from fastmu2v.messages import Parameter

Arch = Literal["dbow", "dm", "skipgram"]
Recipe = Literal["default", "paper"]
Inputs = Literal["ids", "user", "item", "both"]

type ProgressCallback = Callable[[str, float], None]
"""Receives the name of the current stage and its completed fraction, from 0 to 1."""

_CHOICES = {"arch": Arch, "recipe": Recipe, "inputs": Inputs}
_RANGES: dict[str, tuple[type, float, float]] = {
    "dim": (int, 1, 2048),
    "window": (int, 0, 10_000),
    "negative": (int, 1, 1_000),
    "ns_exp": (float, -math.inf, math.inf),
    "epochs": (int, 1, 1_000_000),
    "sample": (float, 0, math.inf),
    "min_count": (int, 1, math.inf),
    "lr": (float, 1e-12, math.inf),
    "seed": (int, 0, 2**63 - 1),
    "threads": (int, 1, 1024),
}
# The paper's recipe has gensim's defaults. These differ from ours.
_PAPER_DEFAULTS = {"negative": 5, "ns_exp": 0.75, "epochs": 10, "sample": 1e-3, "min_count": 5}
# The keys in stored models and tuned.json. A checkpoint's digest also depends on their order.
_STORED_KEYS = (
    *("arch", "recipe", "inputs", "dim", "window", "negative", "ns_exp", "epochs", "sample"),
    *("min_count", "lr", "shared_negatives", "seed", "threads"),
)


def ignore_progress(stage: str, fraction: float) -> None:
    """The default `ProgressCallback`, which does nothing."""


def count_usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return os.process_cpu_count() or 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of one training run. `Settings.of` also applies the recipe's own defaults.

    Args:
        arch: What predicts a token: "dbow", "dm" or "skipgram".
        recipe: "default" for the best recommendations, or "paper" for the published method.
        inputs: Whose labels are used: "ids" (none), "user", "item" or "both".
        dim: Length of each vector.
        window: Tokens of context on either side.
        negative: Negative samples per observed token.
        ns_exp: Negatives are sampled in proportion to count ** ns_exp.
        epochs: Passes over the events.
        sample: Subsample tokens more frequent than this fraction; 0 keeps all.
        min_count: Drop labels with fewer likes. Ids are never dropped.
        lr: Initial learning rate.
        shared_negatives: Whether neighbouring inputs share their negative samples.
        seed: Random seed.
        threads: Number of training threads.

    Raises:
        SettingError: A value is out of range.
    """

    arch: Arch = "dbow"
    recipe: Recipe = "default"
    inputs: Inputs = "both"
    dim: int = 100
    window: int = 5
    negative: int = 10
    ns_exp: float = 0.5
    epochs: int = 20
    sample: float = 0.0
    min_count: int = 1
    lr: float = 0.025
    shared_negatives: bool = True
    seed: int = 0
    threads: int = field(default_factory=count_usable_cores)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            validate_choice(name, getattr(self, name), get_args(choices))
        for name, bounds in _RANGES.items():
            object.__setattr__(self, name, validate_number(name, getattr(self, name), *bounds))
        if self.arch == "skipgram" and self.window == 0:
            raise SettingError(t"{Parameter('window')} must be at least 1 for skipgram; got 0.")

    @classmethod
    def of(cls, **overrides: Any) -> Self:
        """Build settings from the defaults of the recipe.

        Args:
            **overrides: Values by setting name. None selects the recipe's default.

        Returns:
            The validated settings.

        Raises:
            SettingError: A name is unknown, or a value is out of range.
        """
        names = [setting.name for setting in fields(cls)]
        if unknown := sorted(overrides.keys() - set(names)):
            raise SettingError(f"{unknown[0]} is not a setting. Use one of {', '.join(names)}.")
        values = {name: value for name, value in overrides.items() if value is not None}
        return cls(**(_PAPER_DEFAULTS | values if values.get("recipe") == "paper" else values))

    @property
    def final_lr(self) -> float:
        """The learning rate at the end of the last epoch."""
        return min(self.lr, 1e-4)


def uses_labels(settings: Settings, entity_type: str) -> bool:
    """Return whether the labels of a "user" or an "item" take part in training."""
    return settings.inputs in (entity_type, "both")


def serialize_settings(settings: Settings) -> dict[str, Any]:
    """Return `settings` as they are stored. `Settings(**stored)` restores them."""
    return {key: getattr(settings, key) for key in _STORED_KEYS}


def validate_choice(name: str, value: object, choices: Sequence[str]) -> None:
    """Raise a `SettingError` that names the parameter unless `value` is one of `choices`."""
    if value not in choices:
        raise SettingError(t"{Parameter(name)} must be one of {', '.join(choices)}; got {value!r}.")


def validate_number[Number: (int, float)](
    name: str, value: float, number_type: type[Number], minimum: float, maximum: float
) -> Number:
    """Return `value` as a `number_type`, or raise a `SettingError` that gives the valid range."""
    try:
        if math.isfinite(value) and number_type(value) == value and minimum <= value <= maximum:
            return number_type(value)
    except TypeError:
        pass
    expected = "an integer" if number_type is int else "a finite number"
    if maximum < math.inf:
        expected += f" from {minimum:,} to {maximum:,}"
    elif minimum > -math.inf:
        expected += f" of at least {minimum:,}"
    raise SettingError(t"{Parameter(name)} must be {expected}; got {value!r}.")
