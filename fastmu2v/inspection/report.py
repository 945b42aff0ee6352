"""`report`: the result of `evaluate`, `sweep` or `audit` as an HTML page with charts."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from fastmu2v.errors import InputError
from fastmu2v.inspection.audit import Audit
from fastmu2v.inspection.estimates import COVERAGE_SAMPLE_SIZE
from fastmu2v.inspection.findings import AS_SERVED
from fastmu2v.inspection.page import Section, make_chart, make_notes_sections, render_template
from fastmu2v.inspection.sweep_report import make_sweep_sections
from fastmu2v.storage.directory import StrPath

_PROTOCOL_DESCRIPTIONS = {
    "catalogue": "Every candidate that the user has not seen is ranked.",
    "shown": "Only the user's test items, liked or not, are ranked.",
}
# The title and the text of the section of each metric.
_AUDIT_METRICS = {
    "ndcg": ("Ranking quality", "NDCG@10 on held-out likes. Groups with more likes score higher."),
    "popularity_bias": (
        "Popularity bias",
        "How much more popular the items in lists are than those that the group likes, on a scale "
        "from 0 to 1.",
    ),
    "even_coverage": (
        "Coverage",
        f"The number of distinct items in {COVERAGE_SAMPLE_SIZE} of the group's lists.",
    ),
}
_MAX_CHARTED_GAPS = 16


def report(result: pd.DataFrame | Audit, path: StrPath) -> None:
    """Write a result atomically as one HTML file with charts and tables, which works offline.

    Args:
        result: What `audit`, `sweep`, or `evaluate` without `per_split` returned.
        path: The `.html` file to write.

    Raises:
        InputError: `result` is none of those, `path` has another extension, or its directory does
            not exist.
        Mu2vError: The `plot` extra is not installed.
        StorageError: The file cannot be written. An existing file is then unchanged.
    """
    if isinstance(result, Audit):
        title, sections = f"Audit of {result.field}", _make_audit_sections(result)
    elif "axes" in getattr(result, "attrs", ()):
        title, sections = "Sweep", make_sweep_sections(result)
    elif {"protocol", "ndcg_low"} <= set(getattr(result, "columns", ())):
        title, sections = "Ranking quality", _make_evaluation_sections(result)
    else:
        raise InputError("report takes the result of audit, sweep, or evaluate without per_split.")
    render_template(path, "report.html", title=title, sections=list(sections))


def select_largest_gaps(gaps: pd.DataFrame, max_count: int) -> pd.DataFrame:
    """Return the largest gaps as served, those with a verdict first.

    The values with the field ignored are in further columns, with the suffix `_ignored`.
    """
    served, ignored = (rows for _, rows in gaps.groupby(gaps["lists"] != AS_SERVED))
    merged = served.merge(ignored, on=["group", "subject"], suffixes=("", "_ignored"))
    merged["priority"] = merged["shown_gap"].abs() + (merged["verdict"] != "")
    if merged["group"].nunique() == 2:  # one group's gaps are the other's, negated
        merged = merged.sort_values("shown_gap").drop_duplicates("subject", keep="last")
    return merged.nlargest(max_count, "priority")


def _make_evaluation_sections(result: pd.DataFrame) -> Iterator[Section]:
    for protocol, rows in result.groupby("protocol"):
        text = _PROTOCOL_DESCRIPTIONS[str(protocol)]
        if (split_count := rows["splits"].max()) > 1:
            text += f" Error bars are 95% intervals over {split_count} splits."
        chart = make_chart(
            "bar",
            rows,
            x="task",
            y="ndcg",
            color="model",
            interval_axis="y",
            barmode="group",
            category_orders={"model": result["model"].unique().tolist()},
            labels={"ndcg": f"NDCG@{rows['k'].iloc[0]}", "task": ""},
        )
        table = rows.drop(columns=["protocol", "k"]).dropna(axis=1, how="all")
        yield Section(f"Protocol {protocol}", text, chart=chart, table=table)
    yield from make_notes_sections(result.attrs.get("notes", ()))


def _make_audit_sections(audit: Audit) -> Iterator[Section]:
    no_findings = "No difference between the tested groups is both large and significant."
    yield Section("Findings", "" if audit.findings else no_findings, audit.findings)
    if len(audit.gaps):
        yield Section(
            "What groups like, and what they are shown",
            "The largest gaps between a group and all other users: in their likes, in their lists "
            f"as served, and in lists with {audit.field} ignored. Error bars are 95% intervals.",
            chart=_make_gap_chart(audit.gaps),
            table=audit.gaps.filter(regex="^(?!.*_(low|high)$)").query("verdict != ''"),
        )
    groups = audit.groups
    names = groups["group"] + groups["too_small"].map({True: " (too small to test)", False: ""})
    for metric, (title, text) in _AUDIT_METRICS.items():
        table = groups.filter(regex=f"^(lists|group|users|tested|too_small|{metric}.*)$")
        chart = _make_dot_plot(groups.assign(name=names), metric, title)
        yield Section(title, text, chart=chart, table=table)
    caveat = f"Ignoring {audit.field} equalises the groups' mean scores. Lists may still reveal it."
    yield from make_notes_sections([*audit.notes, caveat])


def _make_gap_chart(gaps: pd.DataFrame) -> Any:
    largest = select_largest_gaps(gaps, _MAX_CHARTED_GAPS)
    names = largest["group"] + " · " + largest["subject"]
    column_patterns = {
        AS_SERVED: "shown_gap{}",
        "ignored": "shown_gap{}_ignored",
        "likes": "liked_gap{}",
    }
    tables = []
    for series, pattern in column_patterns.items():
        percentages = {
            f"gap{bound}": 100 * largest[pattern.format(bound)] for bound in ("", "_low", "_high")
        }
        tables.append(pd.DataFrame(percentages).assign(name=names, lists=series))
    return _make_dot_plot(pd.concat(tables), "gap", "Gap to other users, in percentage points")


def _make_dot_plot(table: pd.DataFrame, column: str, axis_title: str) -> Any:
    """Plot `column` with one row per `name` and one series per value of `lists`."""
    row_count, series_count = table["name"].nunique(), table["lists"].nunique()
    chart = make_chart(
        "scatter",
        table,
        x=column,
        y="name",
        color="lists",
        interval_axis="x",
        labels={column: axis_title, "name": ""},
        height=130 + 14 * series_count * row_count,
    )
    chart.update_traces(orientation="h", error_x={"width": 0}, marker_size=8)
    chart.update_xaxes(zerolinecolor="#999")
    chart.update_yaxes(range=[row_count - 0.5, -0.5], type="category")
    return chart.update_layout(scattermode="group", scattergap=0.4)
