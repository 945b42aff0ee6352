"""The report of a sweep: the effect of each setting on ranking quality."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fastmu2v.evaluation.significance import compute_margin
from fastmu2v.evaluation.sweep import summarize_sweep
from fastmu2v.evaluation.trials import MODEL_NAME
from fastmu2v.inspection.page import Section, make_chart, make_notes_sections
from fastmu2v.messages import format_flag

_SERIES_AXES = ("recipe", "arch")  # their values differ too much to be averaged
_PANELS_PER_ROW = 3


def make_sweep_sections(runs: pd.DataFrame) -> Iterator[Section]:
    """Yield a chart per protocol and axis, then a ranking per protocol and task."""
    axes, summary = runs.attrs["axes"], summarize_sweep(runs)
    charted_axes = [axis for axis in axes if axis not in _SERIES_AXES] or axes[-1:]
    for protocol, rows in runs.groupby("protocol"):
        for axis in charted_axes:
            series_axes = [name for name in _SERIES_AXES if name in axes and name != axis]
            text = "Each panel has a separate scale. Dotted lines are baselines."
            if averaged := [format_flag(name) for name in axes if name not in (axis, *series_axes)]:
                text += f" Each point is a mean over {', '.join(averaged)}."
            if (split_count := rows["split"].nunique()) > 1:
                text += f" Error bars are 95% intervals over {split_count} splits."
            title = f"{format_flag(axis)} under protocol {protocol}"
            yield Section(title, text, chart=_make_effect_chart(rows, axis, series_axes))
    for (protocol_name, task), rows in summary.groupby(["protocol", "task"]):
        table = rows.drop(columns=["protocol", "task"]).dropna(axis=1, how="all")
        yield Section(f"Ranking: {task}, protocol {protocol_name}", table=table)
    yield from make_notes_sections(runs.attrs["notes"])


def _make_effect_chart(rows: pd.DataFrame, axis: str, series_axes: list[str]) -> Any:
    """Plot NDCG against `axis`, with a panel per task and a line per series or baseline."""
    model_rows, baseline_rows = rows[rows["model"] == MODEL_NAME], rows[rows["model"] != MODEL_NAME]
    # A baseline that does not depend on `axis` is a horizontal line.
    is_constant, axis_values = baseline_rows[axis].isna(), model_rows[[axis]].drop_duplicates()
    constant_rows = baseline_rows[is_constant].drop(columns=axis).merge(axis_values, how="cross")
    if series_axes:
        model_rows = model_rows.assign(model=model_rows[series_axes].agg(" ".join, axis=1))
    all_rows = pd.concat([model_rows, baseline_rows[~is_constant], constant_rows])
    keys = ["task", "model", axis]
    split_means = all_rows.groupby([*keys, "split"], sort=False)["ndcg"].mean()
    points = (
        split_means.groupby(keys, sort=False).agg(ndcg="mean", margin=compute_margin).reset_index()
    )
    points.loc[points["model"].isin(baseline_rows["model"]), "margin"] = math.nan
    points["ndcg_low"] = points["ndcg"] - points["margin"]
    points["ndcg_high"] = points["ndcg"] + points["margin"]
    models, tasks = points["model"].unique().tolist(), points["task"].unique().tolist()
    chart = make_chart(
        "line",
        points.sort_values(axis),
        x=axis,
        y="ndcg",
        color="model",
        interval_axis="y",
        markers=True,
        facet_col="task",
        facet_col_wrap=_PANELS_PER_ROW,
        facet_col_spacing=0.07,
        category_orders={"model": models, "task": tasks},
        labels={"ndcg": f"NDCG@{rows['k'].iloc[0]}"},
        height=100 + 240 * math.ceil(len(tasks) / _PANELS_PER_ROW),
    )
    for baseline in baseline_rows["model"].unique():
        chart.update_traces(mode="lines", line_dash="dot", selector={"name": baseline})
    return chart.update_yaxes(matches=None, showticklabels=True)
