"""The speed benchmark's samples as Markdown tables and a chart."""

from pathlib import Path
from typing import Any

import pandas as pd

MODEL_SERIES, UNSHARED_SERIES = "fastmu2v", "unshared"
_CHART_TITLES = {
    "movielens-100k": "MovieLens 100K",
    "deskdrop": "Deskdrop",
    "globo/4": "Globo (a quarter)",
}


def format_table(part: str, samples: pd.DataFrame) -> str:
    values = samples.groupby(["workload", "series"], sort=False)["value"]
    cells: Any
    if part == "parity":
        cells = values.agg(lambda group: f"{group.mean():.3f} ± {group.std():.3f}")
    elif MODEL_SERIES in set(samples["series"]):
        workloads = samples.groupby("workload", sort=False)
        cells = pd.DataFrame({name: _format_comparison(rows) for name, rows in workloads}).T.stack()
    else:
        cells = values.median().map("{:.4g}".format)
    table = cells.unstack(sort=False).fillna("")
    lines = [[part, *table.columns], ["---"] * (1 + table.shape[1])]
    lines += [[str(workload).replace(" |", ","), *row] for workload, row in table.iterrows()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _compute_speedups(samples: pd.DataFrame) -> tuple[str, pd.Series[float], float]:
    """Return the peer, the speed-up in each repetition, and that with unshared negatives, or 0."""
    seconds = samples.pivot(index="repetition", columns="series", values="value")
    (peer,) = set(seconds.columns) - {MODEL_SERIES, UNSHARED_SERIES}
    unshared_speedup = 0.0
    if UNSHARED_SERIES in seconds:
        unshared_speedup = seconds[peer].median() / seconds[UNSHARED_SERIES].median()
    return peer, seconds[peer] / seconds[MODEL_SERIES], unshared_speedup


def _format_comparison(samples: pd.DataFrame) -> dict[str, str]:
    peer, speedups, unshared_speedup = _compute_speedups(samples)
    medians = samples.groupby("series")["value"].median()
    cells = {
        "ours, s": f"{medians[MODEL_SERIES]:.3g}",
        "peer": peer,
        "theirs, s": f"{medians[peer]:.3g}",
        "times as fast": f"{speedups.median():.1f} ({speedups.min():.1f}-{speedups.max():.1f})",
    }
    return cells | ({UNSHARED_SERIES: f"{unshared_speedup:.1f}"} if unshared_speedup else {})


def save_chart(samples: pd.DataFrame, path: Path) -> None:
    """Plot the one-thread speed-ups, with one panel per data set."""
    from matplotlib.figure import Figure

    bars_by_data: dict[str, dict[str, tuple[float, float]]] = {name: {} for name in _CHART_TITLES}
    for workload, rows in samples.groupby("workload", sort=False):
        name, settings_text, thread_count = str(workload).split(" | ")
        settings = dict(pair.split("=") for pair in settings_text.split())
        suffix = ", labels" * (settings["inputs"] == "both")
        label = settings["arch"] + (", window 50" if "window" in settings else suffix)
        if thread_count == "1":
            _, speedups, unshared_speedup = _compute_speedups(rows)
            bars_by_data[name][label] = speedups.median(), unshared_speedup
    figure = Figure(figsize=(9, 3.1), layout="constrained")
    labels = list(bars_by_data["movielens-100k"])
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    for axes, (name, heights) in zip(panels, bars_by_data.items(), strict=True):
        positions = [labels.index(label) for label in heights]
        shared, unshared = zip(*heights.values(), strict=True)
        bars = axes.barh(positions, shared, color="#2a6fb0", label="shared negatives (the default)")
        axes.barh(positions, unshared, color="#a9c8e8", label="--no-shared-negatives")
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set(title=_CHART_TITLES[name], xlabel="times as fast as gensim", xmargin=0.2)
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    legend_entries = axes.get_legend_handles_labels()
    figure.legend(*legend_entries, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)
