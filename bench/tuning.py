"""The scenarios of the quality benchmark, and the search for each peer's best options in each."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from bench import datasets
from bench.peers import ALS, ColdItemsFirst, EaseRidge, TfIdf
from fastmu2v.evaluation.baselines import DecayedPopularity, Popularity, Random
from fastmu2v.evaluation.factorization import LightFM
from fastmu2v.evaluation.metrics import Ranker, evaluate_catalogue, evaluate_shown
from fastmu2v.evaluation.splits import RANDOM_TASKS, EvaluationCase, Split

type Options = dict[str, Any]
type Grid = dict[str, list[Any]]  # the search starts from each option's first value

OPTIONS_PATH = Path(__file__).with_name("tuned.json")
MAX_TEST_USERS = 5_000  # only Globo has more; a seeded sample is scored there
PEERS: dict[str, Callable[..., Ranker]] = {
    "LightFM": LightFM,
    "ALS": ALS,
    "EASE + ridge": EaseRidge,
    "TF-IDF": TfIdf,
    "Popularity": Popularity,
    "Decayed popularity": DecayedPopularity,
    "New first": ColdItemsFirst,
    "Random": Random,
}
# Searched as pairs: unscaled features are worse at a low penalty, and can be better at a high one.
_SCALED_AND_ALPHA = [(True, alpha) for alpha in (1e-4, 1e-6, 1e-3)]
_SCALED_AND_ALPHA += [(False, alpha) for alpha in (1e-4, 1e-3, 3e-3, 1e-2)]
_VALIDATION_EPOCHS = (1, 2, 3, 5, 8, 12, 18, 27, 40, 60)  # after which LightFM is scored
_EARLY_STOPPING_ROUNDS = 3  # validations without an improvement


@dataclass(frozen=True)
class Scenario:
    """A data set, a task and a protocol."""

    data: str
    task: str
    protocol: str = "catalogue"

    def make_split(self, seed: int) -> Split:
        split = datasets.make_split(self.data, self.task, seed)
        return Split(split.train, [case.sample_users(MAX_TEST_USERS, seed) for case in split.cases])

    def make_key(self, case: EvaluationCase, peer: str) -> str:
        return f"{self.data} | {case.name} | {self.protocol} | {peer}"

    def compute_ndcg(self, ranker: Ranker, case: EvaluationCase) -> float:
        evaluate_case = evaluate_shown if self.protocol == "shown" else evaluate_catalogue
        return evaluate_case(ranker, case)["ndcg"]

    @property
    def grids(self) -> dict[str, Grid]:
        """The peers that apply to this scenario, and the options to try."""
        if self.task == "next-date":
            return self._make_next_date_grids()
        lightfm: Grid = {}
        if inputs := {"warm": "ids", "cold-user": "user", "cold-item": "item"}.get(self.task):
            lightfm["inputs"] = [inputs, "both"]
        lightfm["scaled, alpha"] = _SCALED_AND_ALPHA
        lightfm |= {"learning_rate": [0.05, 0.02], "dim": [64, 32, 128]}
        if self.protocol == "shown":
            return {"LightFM": {"loss": ["logistic"], **lightfm}, "Random": {}}
        lightfm["max_sampled"] = [10, 40]
        has_cold_users = self.task in ("cold-user", "cold-both", "few-clicks")
        has_cold_items = self.task in ("cold-item", "cold-both")
        # In the random tasks, only Deskdrop has repeated (user, item) pairs.
        repeats: Grid = {"repeat_exponent": [0, 0.5]} if self.data == "deskdrop" else {}
        ease = dict(repeats)
        if self.task not in ("cold-both", "cold-user"):
            ease["penalty"] = [None] * has_cold_items + [300, 30, 100, 1000, 3000, 30_000]
        if has_cold_users:
            ease["user_penalty"] = [100, 3, 10, 30, 300, 1000]
        if has_cold_items:
            ease["item_penalty"] = [30, 1, 3, 10, 100, 300, 1000]
            ease["idf_exponent"] = [None, 0, 1, 2]
        grids = {"EASE + ridge": ease, "Random" if has_cold_items else "Popularity": {}}
        if self.task == "few-clicks":
            return grids
        if not has_cold_users:
            grids["TF-IDF"] = {"idf_exponent": [1, 0, 2], **repeats}
        if self.task == "warm":
            grids["ALS"] = {
                "regularization": [30, 3, 10, 20, 50, 100],
                "alpha": [5, 1, 2, 3, 10, 20],
                "factors": [64, 16, 32, 128, 256],
                **repeats,
            }
        return {"LightFM": lightfm, **grids}

    def _make_next_date_grids(self) -> dict[str, Grid]:
        """The search is short, since these have thousands of words or millions of events."""
        lightfm: Grid = {"dim": [32], "inputs": ["both", "ids"]}
        if self.data == "globo":
            lightfm["scaled"] = [True, False]
        else:
            lightfm = {"scaled, alpha": [(True, 1e-4), (False, 1e-3), (False, 3e-3)], **lightfm}
        decay: Grid = {"half_life": [24, 0.25, 0.5, 1, 2, 3, 6, 12, 48, 96, 168, 336]}
        return {
            "LightFM": lightfm,
            "Popularity": {},
            "Decayed popularity": decay,
            "New first": decay,
        }


SCENARIOS = [
    *(Scenario(data, task) for data in ("movielens-100k", "deskdrop") for task in RANDOM_TASKS),
    *(Scenario("movielens-100k", task, "shown") for task in RANDOM_TASKS),
    *(Scenario(data, "few-clicks") for data in ("movielens-100k", "deskdrop")),
    *(Scenario(data, "next-date") for data in datasets.TEST_PERIODS),
]


def load_peer_options() -> dict[str, Options]:
    """Return the tuned options by `Scenario.make_key`."""
    return json.loads(OPTIONS_PATH.read_text()) if OPTIONS_PATH.exists() else {}


def tune_peers(scenario: Scenario) -> None:
    """Search on the development splits, and store each peer's best options per case."""
    has_low_variance = scenario.task == "warm" or scenario.data == "globo"  # one split is enough
    seeds = datasets.DEVELOPMENT_SEEDS[: 1 if has_low_variance else None]
    splits = [scenario.make_split(seed) for seed in seeds]
    best_options: dict[str, Options] = {}
    for peer, grid in scenario.grids.items():
        best_options |= _tune_peer(scenario, splits, peer, grid)
    entries = sorted((load_peer_options() | best_options).items())
    lines = (f"{json.dumps(key)}: {json.dumps(options)}" for key, options in entries)
    OPTIONS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _tune_peer(
    scenario: Scenario, splits: list[Split], peer: str, grid: Grid
) -> dict[str, Options]:
    @cache
    def score_values(*values: Any) -> list[tuple[float, Options]]:
        """Return each case's mean NDCG, with the complete options."""
        options = dict(zip(grid, values, strict=True))
        if "scaled, alpha" in options:
            options["scaled"], options["alpha"] = options.pop("scaled, alpha")
        if peer == "LightFM":
            return [_fit_with_early_stopping(scenario, splits, options)]
        rankers = [PEERS[peer](split.train, **options) for split in splits]
        by_case = zip(*(split.cases for split in splits), strict=True)
        return [
            (fmean(map(scenario.compute_ndcg, rankers, cases, strict=True)), options)
            for cases in by_case
        ]

    best_options = {}
    for case_index, case in enumerate(splits[0].cases):
        # Coordinate ascent: one pass over the options, or two for the cheap peers.
        best = [values[0] for values in grid.values()]
        for _ in range(1 if peer == "LightFM" else 2):
            for axis, values in enumerate(grid.values()):
                points = [[*best[:axis], value, *best[axis + 1 :]] for value in values]
                best = points[np.argmax([score_values(*point)[case_index][0] for point in points])]
        best_options[scenario.make_key(case, peer)] = score_values(*best)[case_index][1]
    return best_options


def _fit_with_early_stopping(
    scenario: Scenario, splits: list[Split], options: Options
) -> tuple[float, Options]:
    models = [LightFM(split.train, epochs=0, **options) for split in splits]
    cases = [split.cases[0] for split in splits]
    scores: list[float] = []
    for previous_epochs, epochs in pairwise((0, *_VALIDATION_EPOCHS)):
        for model in models:
            model.train_epochs(epochs - previous_epochs)
        scores.append(fmean(map(scenario.compute_ndcg, models, cases, strict=True)))
        if max(scores) not in scores[-_EARLY_STOPPING_ROUNDS:]:
            break
    return max(scores), {**options, "epochs": _VALIDATION_EPOCHS[np.argmax(scores)]}
