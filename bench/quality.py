"""Ranking quality of the default model, against peers that were tuned for each scenario.

FASTMU2V_DATA=DIR python -m bench.quality
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import fastmu2v
from bench import datasets
from bench.ablation import remove_terms
from bench.tuning import PEERS, SCENARIOS, Scenario, load_peer_options, tune_peers
from fastmu2v.evaluation.metrics import Ranker
from fastmu2v.evaluation.splits import RANDOM_TASKS
from fastmu2v.evaluation.trials import MODEL_NAME

VARIANTS: dict[str, dict[str, Any]] = {
    **{f"--arch {arch}": {"arch": arch} for arch in ("dm", "skipgram")},
    **{f"--ns-exp {exponent}": {"ns_exp": exponent} for exponent in (-1, -0.5, 0, 1)},
}
TERM_GROUPS = {
    "SGD": ("user_embedding", "history_embedding"),
    "least squares": ("als_likes", "als_non_likes", "label_regression"),
    "co-occurrence": ("item_cooccurrence",),
    "label overlap": ("label_overlap",),
    "label affinity": ("label_affinity",),
    "priors": ("popularity", "like_fraction", "item_like_bias"),
    "trend": ("trend",),
}
SCORES_PATH = Path(__file__).with_name("quality.csv")
COLUMNS = ["data", "task", "protocol", "case", "model", "split", "ndcg"]


def train_models(data: fastmu2v.Dataset, task: str, seed: int) -> dict[str, fastmu2v.Model]:
    """Return the default model, and the variants and ablations that `task` reports."""
    variants = {MODEL_NAME: {}, **(VARIANTS if task == "warm" else {})}
    models = {
        name: fastmu2v.train(data, seed=seed, threads=1, **settings)
        for name, settings in variants.items()
    }
    if task != "few-clicks":
        models |= {name: remove_terms(models[MODEL_NAME], g) for name, g in TERM_GROUPS.items()}
    return models


def measure_scenarios(
    scenarios: Sequence[Scenario], seed: int, *, peers_only: bool
) -> Iterator[tuple[Any, ...]]:
    """Yield rows of `COLUMNS`. `scenarios` differ only in protocol, so they use the same models."""
    split, peer_options = scenarios[0].make_split(seed), load_peer_options()
    models = {} if peers_only else train_models(split.train, scenarios[0].task, seed)

    @cache
    def fit_peer(peer: str, /, **options: Any) -> Ranker:
        return PEERS[peer](split.train, **options)

    for scenario in scenarios:
        for case in split.cases:
            peers = {
                peer: fit_peer(peer, **peer_options[scenario.make_key(case, peer)])
                for peer in scenario.grids
            }
            for name, ranker in (models | peers).items():
                ndcg = scenario.compute_ndcg(ranker, case)
                yield scenario.data, scenario.task, scenario.protocol, case.name, name, seed, ndcg


def format_report(scores: pd.DataFrame) -> Iterator[str]:
    """Yield a titled Markdown table for each section of docs/quality.md."""
    is_catalogue, task = scores["protocol"] == "catalogue", scores["task"]
    is_variant, is_ablation = (scores["model"].isin(names) for names in (VARIANTS, TERM_GROUPS))
    sections = {
        "Random splits, catalogue NDCG@10": is_catalogue & task.isin(RANDOM_TASKS),
        "Random splits, shown NDCG@5": ~is_catalogue,
        "By date, catalogue NDCG@10": task == "next-date",
        "A new user with a few clicks, catalogue NDCG@10": task == "few-clicks",
    }
    for title, mask in sections.items():
        if mask.any():
            means = compute_means(scores[mask & ~is_variant & ~is_ablation])
            yield format_section(title, add_peer_ratios(means))
    if is_variant.any():
        is_compared = is_variant | (scores["model"] == MODEL_NAME)
        means = compute_means(scores[is_catalogue & (task == "warm") & is_compared])
        ratios = means[list(VARIANTS)].div(means[MODEL_NAME], axis=0)
        yield format_section("Other settings, relative to the default's warm score", ratios)
    if is_ablation.any():
        means = compute_means(scores[is_catalogue & (task != "few-clicks")])
        ratios = means[list(TERM_GROUPS)].div(means[MODEL_NAME], axis=0)
        yield format_section("Without a group of terms, relative to the full score", ratios)


def compute_means(scores: pd.DataFrame) -> pd.DataFrame:
    """Return mean NDCG with one row per data set and case, and one column per model."""
    row_names = (scores["data"] + ", " + scores["case"]).rename("Scenario")
    table = scores.groupby([row_names, "model"])["ndcg"].mean().unstack()
    return table.reindex(index=row_names.unique(), columns=scores["model"].unique())


def add_peer_ratios(means: pd.DataFrame) -> pd.DataFrame:
    if MODEL_NAME not in means:
        return means
    references = {"÷ best peer": means.drop(columns=MODEL_NAME).max(axis=1)}
    if "LightFM" in means:
        references["÷ LightFM"] = means["LightFM"]
    ratios = pd.DataFrame({name: means[MODEL_NAME] / ndcg for name, ndcg in references.items()})
    ratios.loc["Geometric mean"] = gmean(ratios)
    return pd.concat([means, ratios], axis=1)


def format_section(title: str, table: pd.DataFrame) -> str:
    cells = table.map(lambda value: "" if pd.isna(value) else f"{value:.3f}")
    rows = [["", *table.columns], ["---"] + ["---:"] * table.shape[1], *cells.itertuples()]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=datasets.DIRECTORY_NAMES)
    parser.add_argument("--task", nargs="+", choices=sorted({s.task for s in SCENARIOS}))
    parser.add_argument("--retune", action="store_true", help="search the peers' options first")
    parser.add_argument("--dev", action="store_true", help="use the splits that are not reported")
    parser.add_argument("--seeds", nargs="+", type=int, help="other random splits")
    parser.add_argument("--peers-only", action="store_true")
    options = parser.parse_args()
    seeds = options.seeds or (
        datasets.DEVELOPMENT_SEEDS if options.dev else datasets.REPORTED_SEEDS
    )
    groups: dict[tuple[str, str], list[Scenario]] = {}
    for scenario in SCENARIOS:
        groups.setdefault((scenario.data, scenario.task), []).append(scenario)
    rows: list[tuple[Any, ...]] = []
    for (data, task), scenarios in groups.items():
        if data not in (options.data or [data]) or task not in (options.task or [task]):
            continue
        print(data, task, file=sys.stderr)
        if options.retune:
            for scenario in scenarios:
                tune_peers(scenario)
        for seed in seeds:
            rows += measure_scenarios(scenarios, seed, peers_only=options.peers_only)
    scores = pd.DataFrame(rows, columns=COLUMNS)
    if not (options.dev or options.seeds or options.peers_only or options.data or options.task):
        scores.to_csv(SCORES_PATH, index=False, float_format="%.5f")
    print(*format_report(scores), sep="\n")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
