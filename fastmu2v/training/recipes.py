"""Training and updating a model with the recipe that its settings name."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.mapping import RowMappings
from fastmu2v.errors import InputError
from fastmu2v.messages import Command, Parameter
from fastmu2v.model.model import Model
from fastmu2v.model.scorer import Scorer
from fastmu2v.parallel import limit_blas_threads
from fastmu2v.settings import ProgressCallback, Settings, ignore_progress
from fastmu2v.storage.directory import StrPath
from fastmu2v.training.default import train_default
from fastmu2v.training.epochs import Cluster, RunOptions
from fastmu2v.training.limits import require_memory
from fastmu2v.training.paper import train_paper, update_paper
from fastmu2v.training.refit import update_default


class _Recipe(NamedTuple):
    train: Callable[[Dataset, Settings, RunOptions], tuple[Scorer, list[float]]]
    update: Callable[[Any, Dataset, Dataset, RowMappings], Scorer]


_RECIPES = {
    "default": _Recipe(train_default, update_default),
    "paper": _Recipe(train_paper, update_paper),
}


def train(
    data: Dataset,
    *,
    progress: ProgressCallback = ignore_progress,
    checkpoint: StrPath | None = None,
    cluster: Cluster | None = None,
    **settings: Any,
) -> Model:
    """Train a model. The defaults need no tuning.

    Args:
        data: A data set from `prepare` or `load_dataset`.
        progress: Called with the name of each stage and its completed fraction.
        checkpoint: A directory in which a long run saves its epochs. The same call resumes.
        cluster: A cluster from `connect`, whose workers share the epochs.
        **settings: Any of the following. Defaults are in brackets, and None selects them.

            recipe: "default" for the best recommendations, or "paper" for the published method.
            arch: What predicts a token: each tag and context token ("dbow"), their mean ("dm"),
                or the context alone ("skipgram"). ["dbow"]
            inputs: Whose labels are used: "ids" (none), "user", "item" or "both". ["both"]
            dim: Length of each vector. [100]
            window: Tokens of context on either side. [5]
            negative: Negative samples per observed token. [10; paper: 5]
            ns_exp: Negatives are sampled in proportion to count ** ns_exp. [0.5; paper: 0.75]
            epochs: Passes over the events. [20; paper: 10]
            sample: Subsample tokens more frequent than this fraction. [0; paper: 0.001]
            min_count: Drop labels with fewer likes. Ids are never dropped. [1; paper: 5]
            lr: Initial learning rate. [0.025]
            shared_negatives: Whether neighbouring inputs share their negative samples. [True]
            seed: With one thread, the same seed gives the same model. [0]
            threads: Number of training threads. [all cores]

    Returns:
        The trained model.

    Raises:
        InputError: `data` is not a `Dataset`, or has no likes.
        SettingError: A setting is unknown or out of range, or the run would not fit in memory.
        DivergedError: The learning rate is too high.
    """
    validated = Settings.of(**settings)
    if not isinstance(data, Dataset):
        raise InputError(
            t"data must be a Dataset; got {type(data).__name__}. Call {Command('prepare')} first."
        )
    require_memory(data, validated)
    if not len(data.interactions.likes.values):
        raise InputError(t"The data set has no likes to learn from. Check {Parameter('positive')}.")
    options = RunOptions(progress, checkpoint, cluster)
    with limit_blas_threads():
        scorer, losses = _RECIPES[validated.recipe].train(data, validated, options)
    return Model(data, scorer, losses)


def update_model(model: Model, data: Dataset) -> Model:
    """Return `model` for `data`, which is its own data set after any number of updates."""
    if data.fingerprint == model.data.fingerprint:
        return model
    mappings, previous = RowMappings.from_datasets(model.data, data), model.scorer
    with limit_blas_threads():
        scorer = _RECIPES[model.settings.recipe].update(previous, model.data, data, mappings)
    index = model.index and model.index.update(
        previous, scorer, data, is_append_only=mappings.items.is_append_only
    )
    return replace(model, data=data, scorer=scorer, index=index)
