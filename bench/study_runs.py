"""Which models the paper's study trains, and how their settings are selected."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fastmu2v.data.dataset import Dataset
from fastmu2v.evaluation.factorization import LightFM
from fastmu2v.evaluation.metrics import Ranker
from fastmu2v.evaluation.pool import run_cached_trials
from fastmu2v.evaluation.splits import RANDOM_TASKS
from fastmu2v.evaluation.trials import BASELINES, Trial, TrialResult
from fastmu2v.settings import ProgressCallback, Settings, ignore_progress

MU2V, LIGHTFM = "Meta-User2Vec", "LightFM"
ARCHS = ("dbow", "dm")
WINDOWS = (5, 20, 50)
DEVELOPMENT_SEEDS = (100, 101)  # of the splits on which settings are selected; none is reported
INPUTS_BY_TASK = {  # the values of `inputs` that give the task's users and items a vector
    "warm": ("ids", "user", "item", "both"),
    "cold-item": ("item", "both"),
    "cold-user": ("user", "both"),
    "cold-both": ("both",),
    "next-date": ("both",),
}


class RunConfig(NamedTuple):
    """A model on a task. Fields that the model does not use keep their defaults."""

    task: str
    model: str = MU2V
    inputs: str = "both"
    arch: str = ""
    ns_exp: float = 0.0
    window: int = WINDOWS[0]
    shared_negatives: bool = True
    epochs: int = 0  # LightFM's
    scaled: bool = False  # LightFM's


@dataclass(frozen=True, kw_only=True)
class BaselineTrial(Trial):
    """A trial of only one of the paper's baselines."""

    config: RunConfig
    loss: str

    def make_cache_key(self) -> dict[str, Any]:
        return super().make_cache_key() | {"config": self.config, "loss": self.loss}

    def run(self, data: Dataset, progress: ProgressCallback = ignore_progress) -> TrialResult:
        split, config = self.make_split(data), self.config
        ranker: Ranker
        if config.model == LIGHTFM:
            ranker = LightFM(
                split.train,
                loss=self.loss,
                epochs=config.epochs,
                inputs=self.settings.inputs,
                scaled=config.scaled,
                seed=self.seed,
            )
        else:
            ranker = BASELINES[config.model.lower()](split.train, self.settings)
        cases = [case.sample_users(self.max_users, self.seed) for case in split.cases]
        return TrialResult(list(self.evaluate_ranker(config.model, ranker, cases)))


@dataclass(frozen=True)
class Experiment:
    """The runs of the study on one data set."""

    name: str
    data: Dataset
    cache_directory: Path
    test_period: tuple[str | None, str | None] | None = None  # the cut and horizon of next-date
    split_count: int = 10
    worker_count: int = 1
    progress: ProgressCallback = ignore_progress

    @property
    def protocol(self) -> str:
        """The paper's protocol, if the data has the non-likes that it needs."""
        return "catalogue" if self.data.interactions.pair_weights.all() else "shown"

    @property
    def loss(self) -> str:
        """LightFM's loss for that protocol."""
        return "logistic" if self.protocol == "shown" else "warp"

    def compute_scores(self) -> pd.DataFrame:
        """Return a row for each configuration and reported split.

        By the development splits, `is_selected` marks each model's best settings for a task and
        inputs, and `is_best_exponent` each architecture's best exponent, at any window.
        """
        tasks = ["next-date"] if self.test_period else RANDOM_TASKS
        bases = [RunConfig(task, inputs=value) for task in tasks for value in INPUTS_BY_TASK[task]]
        candidates = [config for base in bases for config in self._expand_grid(base)]
        candidates += [
            base._replace(model=LIGHTFM, epochs=epochs, scaled=scaled)
            for base, epochs, scaled in product(bases, (3, 10), (True, False))
        ]
        best_by_arch = self._select_best(candidates, ["task", "model", "inputs", "arch"])
        widened = [
            config._replace(window=WINDOWS[-1])
            for config in best_by_arch
            if config.arch and not self.test_period
        ]
        selected = self._select_best(best_by_arch + widened, ["task", "model", "inputs"])
        configs = dict.fromkeys([*selected, *self._list_figure_configs(tasks, best_by_arch)])
        scores = self._score_runs(list(product(range(self.split_count), configs)))
        row_configs = _to_configs(scores)
        return scores.assign(
            data=self.name,
            is_selected=[config in selected for config in row_configs],
            is_best_exponent=[
                config._replace(window=WINDOWS[0], shared_negatives=True) in best_by_arch
                for config in row_configs
            ],
        )

    def _expand_grid(self, base: RunConfig) -> list[RunConfig]:
        exponents = (-1.0, 0.0, 1.0) if self.test_period else (-1.0, -0.5, 0.0, 0.5, 1.0)
        return [base._replace(arch=arch, ns_exp=value) for arch, value in product(ARCHS, exponents)]

    def _list_figure_configs(
        self, tasks: Iterable[str], best_by_arch: list[RunConfig]
    ) -> Iterator[RunConfig]:
        """Yield what the figures need besides the selected settings."""
        for task in tasks:
            yield from self._expand_grid(RunConfig(task))
            yield from (RunConfig(task, name) for name in ("Random", "Popularity"))
        if self.test_period:
            return
        yield RunConfig("warm", "NMF", "ids")
        yield RunConfig("warm", arch="dbow", ns_exp=-1.0, window=WINDOWS[-1])  # the paper's best
        for config in best_by_arch:
            if config.arch and config.inputs == "both":
                windows = WINDOWS if config.task == "warm" else WINDOWS[-1:]
                yield from (config._replace(window=window) for window in windows)
                if (config.task, config.arch) == ("warm", "dbow"):
                    yield config._replace(shared_negatives=False)

    def _select_best(self, configs: list[RunConfig], group_columns: list[str]) -> list[RunConfig]:
        # Only cold tasks get a second split: warm has low variance, and next-date has few days.
        first_seed, second_seed = DEVELOPMENT_SEEDS
        runs = [(first_seed, config) for config in configs]
        runs += [(second_seed, config) for config in configs if config.task.startswith("cold")]
        scores = self._score_runs(runs)
        means = scores.groupby(list(RunConfig._fields))["ndcg"].mean().reset_index()
        return _to_configs(means.loc[means.groupby(group_columns)["ndcg"].idxmax()])

    def _score_runs(self, runs: list[tuple[int, RunConfig]]) -> pd.DataFrame:
        results = run_cached_trials(
            self.data,
            [self._make_trial(config, seed) for seed, config in runs],
            worker_count=self.worker_count,
            cache_directory=self.cache_directory,
            progress=lambda stage, fraction: self.progress(f"{self.name}: {stage}", fraction),
        )
        protocol = self.protocol
        return pd.DataFrame(
            row | config._asdict()
            for (_, config), result in zip(runs, results, strict=True)
            for row in result.rows
            if row["protocol"] == protocol
        )

    def _make_trial(self, config: RunConfig, seed: int) -> Trial:
        settings = Settings.of(recipe="paper", inputs=config.inputs, seed=seed, threads=1)
        split: dict[str, Any] = {"task": config.task, "seed": seed}
        if self.test_period:
            split["cut"], split["horizon"] = self.test_period
            # The development day precedes all the reported ones.
            split["horizon_offset"] = min(seed, self.split_count)
        if config.model != MU2V:
            return BaselineTrial(settings=settings, config=config, loss=self.loss, **split)
        names = ("arch", "ns_exp", "window", "shared_negatives")
        overrides = {name: getattr(config, name) for name in names}
        return Trial(settings=replace(settings, **overrides), **split)


def select_rows(scores: pd.DataFrame, **filters: Any) -> pd.DataFrame:
    """Keep the rows with each value, or one of a list. `shared_negatives` defaults to True."""
    for column, value in ({"shared_negatives": True} | filters).items():
        scores = scores[scores[column].isin(value if isinstance(value, list) else [value])]
    return scores


def select_grid_rows(scores: pd.DataFrame, **filters: Any) -> pd.DataFrame:
    """Keep the grid of architecture by exponent, with all labels."""
    return select_rows(scores, model=MU2V, inputs="both", window=WINDOWS[0], **filters)


def _to_configs(table: pd.DataFrame) -> list[RunConfig]:
    return [RunConfig(*row) for row in table[list(RunConfig._fields)].itertuples(index=False)]
