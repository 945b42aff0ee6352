"""The counterparts of the paper's figures 2 to 6."""

from collections.abc import Iterator
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bench.study_runs import INPUTS_BY_TASK, LIGHTFM, MU2V, select_grid_rows, select_rows
from fastmu2v.evaluation.significance import (
    compute_corrected_p_value,
    compute_margin,
    format_significance,
)
from fastmu2v.inspection.page import COLOURS

_COLORS = {MU2V: COLOURS[0], LIGHTFM: COLOURS[1], "NMF": COLOURS[2], "Popularity": COLOURS[3]}
_COLORS |= {"dbow": COLOURS[0], "dm": COLOURS[4], "Random": "#555"}
_X_LABELS = {"ns_exp": "Sampling exponent", "window": "Window", "inputs": "Labels used", "task": ""}


def plot_figures(scores: pd.DataFrame) -> Iterator[tuple[int, Figure]]:
    """Yield each figure with its number in the paper."""
    is_next_date = scores["task"] == "next-date"
    if not is_next_date.all():
        yield from _plot_random_tasks(scores[~is_next_date])
    if is_next_date.any():
        (figure, panels), rows = _create_figure(1, 2, height=3.4), scores[is_next_date]
        for axes, metric in zip(panels, ("ndcg", "precision"), strict=True):
            _plot_lines(axes, select_grid_rows(rows), "ns_exp", metric)
            _annotate_panel(axes, rows, "next-date", (LIGHTFM, "Popularity", "Random"), metric)
        yield 6, _add_legend(figure)


def _plot_random_tasks(scores: pd.DataFrame) -> Iterator[tuple[int, Figure]]:
    data_groups = [rows for _, rows in scores.groupby("data")]
    task_groups = [
        (task, task_rows)
        for rows in data_groups
        for task in INPUTS_BY_TASK
        if len(task_rows := rows[rows["task"] == task])
    ]

    figure, panels = _create_figure(len(data_groups), 4)
    for axes, (task, rows) in zip(panels, task_groups, strict=True):
        grid = select_grid_rows(rows)
        _plot_lines(axes, grid, "ns_exp")
        _annotate_panel(axes, rows, f"{task} ({_test_extremes(grid, ['arch', 'ns_exp'])})")
    yield 2, _add_legend(figure)

    figure, panels = _create_figure(1, len(data_groups), height=3.4)
    for axes, rows in zip(panels, data_groups, strict=True):
        warm = select_rows(rows, task="warm")
        best = select_rows(warm, model=MU2V, inputs="both", is_best_exponent=True)
        _plot_lines(axes, best, "window")
        _annotate_panel(axes, warm, f"warm ({_test_extremes(best, ['arch', 'window'])})")
    yield 3, _add_legend(figure)

    figure, panels = _create_figure(1, len(data_groups), height=3.4)
    for axes, rows in zip(panels, data_groups, strict=True):
        best = select_rows(rows, inputs="both", is_selected=True)
        plotted = pd.concat([best, select_rows(rows, model="Random")])
        _plot_points(axes, plotted, "task", list(INPUTS_BY_TASK))
        _annotate_panel(axes, rows, "all labels", reference_models=())
    yield 4, _add_legend(figure)

    figure, panels = _create_figure(len(data_groups), 4)
    for axes, (task, rows) in zip(panels, task_groups, strict=True):
        best = pd.concat([select_rows(rows, is_selected=True), select_rows(rows, model="NMF")])
        _plot_points(axes, best, "inputs", list(INPUTS_BY_TASK["warm"]))
        _annotate_panel(axes, rows, f"{task} ({_test_extremes(best, ['model', 'inputs'])})")
    yield 5, _add_legend(figure)


def _create_figure(
    row_count: int, column_count: int, height: float = 2.8
) -> tuple[Figure, list[Any]]:
    size = 12 if column_count > 2 else 8.5, height * row_count + 0.4
    figure = Figure(figsize=size, layout="constrained")
    return figure, list(figure.subplots(row_count, column_count, squeeze=False).flat)


def _plot_lines(axes: Any, rows: pd.DataFrame, x_column: str, metric: str = "ndcg") -> None:
    for arch, arch_rows in rows.groupby("arch"):
        scores = arch_rows.groupby(x_column)[metric]
        style = {"color": _COLORS[str(arch)], "marker": "o", "ms": 4, "capsize": 2, "label": arch}
        axes.errorbar(scores.mean().index, scores.mean(), scores.agg(compute_margin), **style)
    axes.set(xticks=sorted(rows[x_column].unique()), xlabel=_X_LABELS[x_column])


def _plot_points(axes: Any, rows: pd.DataFrame, x_column: str, x_values: list[str]) -> None:
    x_values = [value for value in x_values if value in set(rows[x_column])]
    for model, offset in {MU2V: -0.16, LIGHTFM: 0, "NMF": 0.16, "Random": 0.16}.items():
        if len(scores := select_rows(rows, model=model).groupby(x_column)["ndcg"]):
            positions = np.array([x_values.index(value) for value in scores.mean().index]) + offset
            style = {"color": _COLORS[model], "fmt": "o", "capsize": 2, "label": model}
            axes.errorbar(positions, scores.mean(), scores.agg(compute_margin), **style)
    axes.set_xticks(range(len(x_values)), x_values)
    axes.set(xlim=(-0.6, len(x_values) - 0.4), xlabel=_X_LABELS[x_column])


def _test_extremes(rows: pd.DataFrame, group_columns: list[str]) -> str | None:
    """Return the significance of the best group against the worst, corrected for all pairs."""
    samples = sorted((scores for _, scores in rows.groupby(group_columns)["ndcg"]), key=np.mean)
    pair_count = comb(len(samples), 2)
    return format_significance(compute_corrected_p_value(samples[0], samples[-1], pair_count))


def _annotate_panel(
    axes: Any,
    rows: pd.DataFrame,
    title: str,
    reference_models: tuple[str, ...] = ("Random",),
    metric: str = "ndcg",
) -> None:
    for model in reference_models:
        mean = select_rows(rows, model=model)[metric].mean()
        axes.axhline(mean, color=_COLORS[model], linestyle=":", label=model)
    first = rows.iloc[0]
    axes.set_title(f"{first['data']}, {title}", fontsize=10)
    axes.set_ylabel(f"{'NDCG' if metric == 'ndcg' else metric}@{first['k']}, {first['protocol']}")
    axes.spines[["top", "right"]].set_visible(False)


def _add_legend(figure: Figure) -> Figure:
    handles, names = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside upper center", ncols=len(names), frameon=False)
    return figure
