"""The counterparts of the paper's tables 3 to 6, and the table on shared negatives."""

import re
from collections.abc import Iterator

import pandas as pd

from bench.study_claims import DESKDROP, MOVIELENS, NdcgSamples
from bench.study_embeddings import EmbeddingSpace, make_neighbor_table
from bench.study_runs import INPUTS_BY_TASK, LIGHTFM, MU2V, select_rows
from fastmu2v import Dataset
from fastmu2v.evaluation.significance import (
    compute_corrected_p_value,
    compute_margin,
    format_significance,
)

TABLE_6_LABELS = {
    MOVIELENS: ["gender=f", "gender=m", "age=60 to 69", "occupation=student"],
    DESKDROP: ["os=linux", "os=mac os x", "os=ios"],
}


def format_markdown(table: pd.DataFrame) -> str:
    rows = [list(table.columns), ["---"] * table.shape[1], *table.fillna("").to_numpy().tolist()]
    escaped = ([re.sub(r"([|*<[\\])", r"\\\1", str(cell)) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in escaped)


def make_tables(
    scores: pd.DataFrame, datasets: dict[str, Dataset], spaces: dict[str, list[EmbeddingSpace]]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each table with its title."""
    yield "Table 3: the data", pd.DataFrame(_describe_data(*entry) for entry in datasets.items())
    groups = [
        ({"Data": name, "Task": task}, rows)
        for name in datasets
        for task in INPUTS_BY_TASK
        if len(rows := select_rows(scores, data=name, task=task))
    ]
    yield (
        "Table 4: the settings chosen on the development splits",
        pd.DataFrame(key | row for key, rows in groups for row in _describe_settings(rows)),
    )
    yield (
        "Table 5: NDCG with its 95% interval, and precision in brackets",
        pd.DataFrame(key | row for key, rows in groups for row in _compare_models(rows)),
    )
    for name, (space, *_) in spaces.items():
        yield f"Table 6: neighbours in {name}", make_neighbor_table(space, TABLE_6_LABELS.get(name))
    comparisons = (_compare_shared_negatives(scores, name) for name in spaces)
    yield "Shared negatives: warm DBOW", pd.DataFrame(comparisons)


def _describe_data(name: str, data: Dataset) -> dict[str, str]:
    like_count = len(data.interactions.likes.values)
    return {
        "Data": name,
        "Users": f"{len(data.users):,}",
        "Items": f"{len(data.items):,}",
        "Pairs seen": f"{len(data.interactions.seen.values):,}",
        "Pairs liked": f"{like_count:,}",
        "User labels": f"{len(data.users.vocabulary):,}",
        "Item labels": f"{len(data.items.vocabulary):,}",
        "Density": f"{like_count / len(data.users) / len(data.items):.2%}",
    }


def _describe_settings(rows: pd.DataFrame) -> Iterator[dict[str, str]]:
    for inputs in INPUTS_BY_TASK[rows["task"].iloc[0]]:
        best = select_rows(rows, inputs=inputs, is_selected=True).groupby("model").first()
        mu2v, lightfm = best.loc[MU2V].to_dict(), best.loc[LIGHTFM].to_dict()
        yield {
            "Labels": inputs,
            MU2V: f"{mu2v['arch']}, exponent {mu2v['ns_exp']:g}, window {mu2v['window']}",
            LIGHTFM: f"{lightfm['epochs']} epochs" + ", scaled" * bool(lightfm["scaled"]),
        }


def _compare_models(rows: pd.DataFrame) -> Iterator[dict[str, str | None]]:
    all_inputs = INPUTS_BY_TASK[rows["task"].iloc[0]]
    for inputs in all_inputs:
        mu2v, lightfm = (
            select_rows(rows, model=model, inputs=inputs, is_selected=True)
            for model in (MU2V, LIGHTFM)
        )
        p_value = compute_corrected_p_value(mu2v["ndcg"], lightfm["ndcg"], len(all_inputs))
        # The other baselines use no labels, so only the first row lists them.
        baseline_rows = rows if inputs == all_inputs[0] else rows[:0]
        yield {
            "Labels": inputs,
            MU2V: _format_scores(mu2v),
            LIGHTFM: _format_scores(lightfm),
            "Test": format_significance(p_value),
            **{
                model: _format_scores(select_rows(baseline_rows, model=model))
                for model in ("NMF", "Popularity", "Random")
            },
        }


def _format_scores(runs: pd.DataFrame) -> str:
    if runs.empty:
        return ""
    ndcg, precision = runs["ndcg"], runs["precision"]
    return f"{ndcg.mean():.3f} ± {compute_margin(ndcg):.3f} ({precision.mean():.3f})"


def _compare_shared_negatives(scores: pd.DataFrame, name: str) -> dict[str, str | None]:
    shared, unshared = (
        NdcgSamples(scores).get_arch(name, "warm", "dbow", shared_negatives=value)
        for value in (True, False)
    )
    return {
        "Data": name,
        "Shared": f"{shared.mean():.3f}",
        "Drawn for each input": f"{unshared.mean():.3f}",
        "Test": format_significance(compute_corrected_p_value(shared, unshared, 1)),
    }
