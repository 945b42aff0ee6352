"""The figures of docs/insight.md: the cost of reranking on MovieLens, and times on Globo.

FASTMU2V_DATA=DIR python -m bench.insight [costs] [times]
"""

import resource
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import fastmu2v
from bench import datasets
from bench.arguments import make_parser
from bench.processes import CLI_SCRIPT
from fastmu2v.data.history import UserBatch
from fastmu2v.evaluation.metrics import RankedItems, compute_user_metrics
from fastmu2v.model.rerank import Reranker

SEARCH_OPTIONS: dict[str, dict[str, Any]] = {
    "none": {},
    **{f"--diversity {value}": {"reranker": Reranker(diversity=value)} for value in (0.3, 0.7)},
    **{f"--explore {value}": {"reranker": Reranker(explore=value)} for value in (0.1, 0.3)},
    "--ignore gender": {"ignore": "gender"},
}
COMMANDS = ("train", "map -o map.html -o map.png", "audit --field device --report audit.html")


def measure_option_costs() -> None:
    """Print each option's means over three warm splits."""
    rows = []
    for seed in datasets.REPORTED_SEEDS[:3]:
        split = datasets.make_split("movielens-100k", "warm", seed)
        (case,), model = split.cases, fastmu2v.train(split.train, seed=seed, threads=1)
        for name, options in SEARCH_OPTIONS.items():
            lists = model.search_top_k(case.users, 10, candidates=case.candidates, **options).items
            ndcg = compute_user_metrics(lists, case.test.likes)["ndcg"].mean()
            coverage = len(np.unique(lists)) / case.candidates.sum()
            auc = _compute_gender_auc(split.train, case.users, lists)
            rows.append({"option": name, "ndcg": ndcg, "coverage": coverage, "gender auc": auc})
    print(pd.DataFrame(rows).groupby("option", sort=False).mean().round(3))


def _compute_gender_auc(data: fastmu2v.Dataset, users: UserBatch, lists: RankedItems) -> float:
    """Return the five-fold AUC of a logistic regression from a user's list to their gender."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score

    features = np.zeros((len(lists), len(data.items)))
    np.put_along_axis(features, lists, 1, axis=1)
    label = data.users.vocabulary.find_indices(["gender=f"])
    targets = users.labels.contains_pairs(np.arange(len(lists)), label)
    return cross_val_score(LogisticRegression(), features, targets, scoring="roc_auc").mean()


def measure_command_times() -> None:
    """Print the time of whole commands. A second run excludes compilation."""
    with TemporaryDirectory() as directory:
        datasets.load_preset("globo").save(Path(directory) / "mu2v" / "data")
        for command in COMMANDS:
            wall_start, cpu_start = time.perf_counter(), _get_child_cpu_seconds()
            subprocess.run([CLI_SCRIPT, *command.split()], cwd=directory, check=True)
            wall, cpu = time.perf_counter() - wall_start, _get_child_cpu_seconds() - cpu_start
            print(f"{command}: {wall:.0f} s, and {cpu:.0f} s of CPU time", flush=True)


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parts = {"costs": measure_option_costs, "times": measure_command_times}
    for name in make_parser(__doc__, parts).parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    main()
