"""The claims of the paper's sections 5.1, 5.2 and 5.4, as hypotheses about the study's scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import pandas as pd

from bench.study_runs import ARCHS, LIGHTFM, MU2V, select_grid_rows, select_rows
from bench.study_verdicts import Claim, Hypothesis, Relation

MOVIELENS, DESKDROP = "MovieLens", "Deskdrop"
DATA_NAMES = (MOVIELENS, DESKDROP)
COLD_TASKS = ("cold-item", "cold-user", "cold-both")

type Sample = pd.Series[float]


@dataclass(frozen=True)
class NdcgSamples:
    """Selects samples of NDCG from `scores`, each with one value per split."""

    scores: pd.DataFrame

    def get_selected(self, data: str, task: str, model: str = MU2V, inputs: str = "both") -> Sample:
        """Return the sample of `model` at the settings that were selected for it."""
        filters = {"is_selected": True, "inputs": inputs} if model in (MU2V, LIGHTFM) else {}
        return _to_sample(select_rows(self.scores, data=data, task=task, model=model, **filters))

    def get_grid_mean(self, data: str, task: str | list[str], **filters: Any) -> Sample:
        """Return the mean over some points of figure 2."""
        return _to_sample(select_grid_rows(self.scores, data=data, task=task, **filters))

    def get_arch(self, data: str, task: str, arch: str, window: int = 5, **filters: Any) -> Sample:
        """Return the sample of `arch` at its best exponent."""
        filters |= {"inputs": "both", "window": window, "is_best_exponent": True}
        return _to_sample(select_rows(self.scores, data=data, task=task, arch=arch, **filters))

    def compare_with_grid(self, data: str, task: str, arch: str, ns_exp: float) -> Hypothesis:
        """Return the hypothesis that this point of the grid beats the best other point."""
        grid = select_grid_rows(self.scores, data=data, task=task)
        others = {point: _to_sample(rows) for point, rows in grid.groupby(["arch", "ns_exp"])}
        sample = others.pop((arch, ns_exp))
        best = max(others, key=lambda point: others[point].mean())
        name = f"{data}, against {best[0]} at {best[1]:g}"
        return Hypothesis(name, sample, ">", others[best], len(others))

    def compare_models(
        self, task: str, first: str, expected: Relation, second: str, inputs: str = "both"
    ) -> list[Hypothesis]:
        return [
            Hypothesis(
                data,
                self.get_selected(data, task, first, inputs),
                expected,
                self.get_selected(data, task, second, inputs),
            )
            for data in DATA_NAMES
        ]

    def compare_inputs(
        self, data: str, task: str, first: str, expected: Relation, second: str
    ) -> Hypothesis:
        samples = [self.get_selected(data, task, inputs=inputs) for inputs in (first, second)]
        return Hypothesis(f"{data} {task}, {first} vs {second}", samples[0], expected, samples[1])

    def compare_dbow_with_dm(self, data: str, task: str, expected: Relation) -> Hypothesis:
        dbow, dm = (self.get_arch(data, task, arch) for arch in ("dbow", "dm"))
        return Hypothesis(data, dbow, expected, dm)


def _to_sample(rows: pd.DataFrame) -> Sample:
    return rows.groupby("split")["ndcg"].mean()


def list_settings_claims(samples: NdcgSamples) -> Iterator[Claim]:
    get_selected, get_grid_mean = samples.get_selected, samples.get_grid_mean
    get_arch = samples.get_arch

    def get_cold_user_at_warm_settings(data: str) -> Sample:
        filters = {"task": "warm", "model": MU2V, "inputs": "both", "is_selected": True}
        best = select_rows(samples.scores, data=data, **filters).iloc[0]
        return get_grid_mean(data, "cold-user", arch=best["arch"], ns_exp=best["ns_exp"])

    def get_warm(data: str, arch: str, *exponents: float) -> Sample:
        return get_grid_mean(data, "warm", arch=arch, ns_exp=list(exponents))

    input_pairs = [("warm", "user", "ids"), ("warm", "both", "item"), ("cold-item", "both", "item")]
    paper_settings = {"arch": "dbow", "ns_exp": -1, "window": 50, "inputs": "both"}
    paper_best = _to_sample(
        select_rows(samples.scores, data=MOVIELENS, task="warm", **paper_settings)
    )
    for text, hypotheses in {
        "The best settings depend on the task (here: cold-user's own beat warm's, on cold-user)": [
            Hypothesis(
                data, get_selected(data, "cold-user"), ">", get_cold_user_at_warm_settings(data)
            )
            for data in DATA_NAMES
        ],
        "Item labels help on Deskdrop": [
            samples.compare_inputs(DESKDROP, "warm", "item", ">", "ids")
        ],
        "Item labels do not help on MovieLens": [
            samples.compare_inputs(MOVIELENS, "warm", "item", "<=", "ids")
        ],
        "User labels make no difference": [
            samples.compare_inputs(data, task, more, "=", fewer)
            for data, (task, more, fewer) in product(DATA_NAMES, input_pairs)
        ],
        "Warm: DBOW beats PV-DM": [
            samples.compare_dbow_with_dm(data, "warm", ">") for data in DATA_NAMES
        ],
        "Warm, Deskdrop: PV-DM does better with positive exponents than with negative ones": [
            Hypothesis(
                DESKDROP, get_warm(DESKDROP, "dm", 0.5, 1), ">", get_warm(DESKDROP, "dm", -1, -0.5)
            )
        ],
        "Warm, MovieLens: DBOW at exponent -1 is best": [
            samples.compare_with_grid(MOVIELENS, "warm", "dbow", -1)
        ],
        "The same at window 50, against each architecture at its chosen exponent": [
            Hypothesis(arch, paper_best, ">", get_arch(MOVIELENS, "warm", arch, 50))
            for arch in ARCHS
        ],
        "Warm, MovieLens: a random order beats DBOW at exponent 1": [
            Hypothesis(
                MOVIELENS,
                get_selected(MOVIELENS, "warm", "Random"),
                ">",
                get_warm(MOVIELENS, "dbow", 1),
            )
        ],
        "Warm: DBOW is best at window 50": [
            Hypothesis(f"{data}, 50 vs {window}", wide, ">", narrow)
            for data, window in product(DATA_NAMES, (5, 20))
            for wide, narrow in [[get_arch(data, "warm", "dbow", size) for size in (50, window)]]
        ],
        "In the cold tasks, the window makes no difference (50 vs 5)": [
            Hypothesis(f"{data} {task}, {arch}", wide, "=", narrow)
            for data, task, arch in product(DATA_NAMES, COLD_TASKS, ARCHS)
            for wide, narrow in [[get_arch(data, task, arch, size) for size in (50, 5)]]
        ],
        "With new items, the exponent makes no difference (-1 vs 1)": [
            Hypothesis(f"{data} {task}, {arch}", low, "=", high)
            for data, task, arch in product(DATA_NAMES, ("cold-item", "cold-both"), ARCHS)
            for low, high in [[get_grid_mean(data, task, arch=arch, ns_exp=e) for e in (-1, 1)]]
        ],
        "Cold-item, Deskdrop: DBOW beats PV-DM": [
            samples.compare_dbow_with_dm(DESKDROP, "cold-item", ">")
        ],
        "Cold-item, MovieLens: DBOW and PV-DM are level": [
            samples.compare_dbow_with_dm(MOVIELENS, "cold-item", "=")
        ],
        "Cold-user: PV-DM at exponent -1 is best": [
            samples.compare_with_grid(data, "cold-user", "dm", -1) for data in DATA_NAMES
        ],
        "Cold-user: a random order beats DBOW (mean over exponents)": [
            Hypothesis(
                data,
                get_selected(data, "cold-user", "Random"),
                ">",
                get_grid_mean(data, "cold-user", arch="dbow"),
            )
            for data in DATA_NAMES
        ],
    }.items():
        yield Claim("5.1", text, hypotheses)
    yield Claim(
        "5.1",
        "Sparse events and labels are why the data sets differ",
        reason="Two data sets differ in too many ways to single out a cause",
    )


def list_baseline_claims(samples: NdcgSamples) -> Iterator[Claim]:
    get_selected, compare_models = samples.get_selected, samples.compare_models
    for text, hypotheses in {
        f"Warm, ids alone: LightFM beats {MU2V}": compare_models("warm", LIGHTFM, ">", MU2V, "ids"),
        f"Warm, ids alone, Deskdrop: NMF beats {MU2V}": [
            Hypothesis(
                DESKDROP,
                get_selected(DESKDROP, "warm", "NMF"),
                ">",
                get_selected(DESKDROP, "warm", inputs="ids"),
            )
        ],
        f"Warm, all labels: {MU2V} beats LightFM": compare_models("warm", MU2V, ">", LIGHTFM),
        "Warm, MovieLens: both models do better on ids alone than with all labels": [
            Hypothesis(
                model,
                get_selected(MOVIELENS, "warm", model, "ids"),
                ">",
                get_selected(MOVIELENS, "warm", model),
            )
            for model in (MU2V, LIGHTFM)
        ],
        f"Cold-item: {MU2V} beats LightFM": compare_models("cold-item", MU2V, ">", LIGHTFM),
        f"Cold-both: {MU2V} and LightFM are level": compare_models("cold-both", MU2V, "=", LIGHTFM),
        f"Cold-user: LightFM beats {MU2V}": compare_models("cold-user", LIGHTFM, ">", MU2V),
        "Next-date, on Caixin for Onet: DBOW at exponent 0 is best": [
            samples.compare_with_grid("Caixin", "next-date", "dbow", 0)
        ],
        f"Next-date, on Caixin for Onet: LightFM beats {MU2V}": [
            Hypothesis(
                "Caixin",
                get_selected("Caixin", "next-date", LIGHTFM),
                ">",
                get_selected("Caixin", "next-date"),
            )
        ],
    }.items():
        yield Claim("5.2", text, hypotheses)
    yield Claim("5.2", "The next-date results on Onet itself", reason="The data is private")


def list_summary_claims(samples: NdcgSamples) -> Iterator[Claim]:
    get_selected, get_grid_mean = samples.get_selected, samples.get_grid_mean
    negative, positive = (
        {data: get_grid_mean(data, ["warm", *COLD_TASKS], ns_exp=exponents) for data in DATA_NAMES}
        for exponents in ([-1, -0.5], [1, 0.5])
    )
    for text, hypotheses in {
        "Over all tasks, negative exponents beat positive ones on MovieLens": [
            Hypothesis(MOVIELENS, negative[MOVIELENS], ">", positive[MOVIELENS])
        ],
        "Over all tasks, positive exponents beat negative ones on Deskdrop": [
            Hypothesis(DESKDROP, positive[DESKDROP], ">", negative[DESKDROP])
        ],
        f"In the cold tasks, with all labels, {MU2V} is level with LightFM": [
            Hypothesis(
                f"{data} {task}", get_selected(data, task), "=", get_selected(data, task, LIGHTFM)
            )
            for data, task in product(DATA_NAMES, COLD_TASKS)
        ],
        "Warm: the chosen settings beat those usual for text (DBOW at 0.5 and 1, window 5)": [
            Hypothesis(
                data,
                get_selected(data, "warm"),
                ">",
                get_grid_mean(data, "warm", arch="dbow", ns_exp=[0.5, 1]),
            )
            for data in DATA_NAMES
        ],
    }.items():
        yield Claim("5.4", text, hypotheses)
    yield Claim(
        "5.4",
        "LightFM is steadier online, and the vectors can pre-train larger models",
        reason="Suggestions, with no experiment to repeat",
    )
