"""Rerun the study of the Meta-User2Vec paper. An interrupted run resumes.

FASTMU2V_DATA=DIR python -m bench.study                  # rewrites docs/study/ and the claims
python -m bench.study --own mu2v/data --out my-study     # the same experiments on your data
"""

import argparse
import re
from pathlib import Path

import pandas as pd

from bench.datasets import TEST_PERIODS, load_preset
from bench.study_claims import (
    DESKDROP,
    MOVIELENS,
    NdcgSamples,
    list_baseline_claims,
    list_settings_claims,
    list_summary_claims,
)
from bench.study_embedding_claims import list_embedding_claims
from bench.study_embeddings import EmbeddingSpace, plot_labels, plot_users_and_items
from bench.study_figures import plot_figures
from bench.study_runs import Experiment, select_rows
from bench.study_tables import format_markdown, make_tables
from bench.study_verdicts import Claim
from fastmu2v import Dataset, load_dataset
from fastmu2v.extras import import_extra
from fastmu2v.settings import count_usable_cores
from fastmu2v_cli.progress import show_progress

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
PRESETS = {MOVIELENS: "movielens-100k", DESKDROP: "deskdrop", "Caixin": "caixin"}
UMAP_NEIGHBOR_COUNT = 15  # a projection needs more points than this


def main(arguments: list[str] | None = None) -> None:
    options = _parse_arguments(arguments)
    import_extra("umap", "map")  # fails now, not after the last run
    output_directory = options.out or (Path("study") if options.own else DOCS_DIRECTORY / "study")
    output_directory.mkdir(parents=True, exist_ok=True)

    inputs = _load_inputs(options)
    with show_progress() as progress:
        experiments = [
            Experiment(name, data, options.runs, period, options.splits, options.workers, progress)
            for name, data, period in inputs
        ]
        scores = pd.concat(map(Experiment.compute_scores, experiments), ignore_index=True)
    scores.to_parquet(scores_path := options.runs / "scores.parquet")

    seeds, first = range(1 if options.own else options.splits), experiments[0]
    spaces = {
        name: [EmbeddingSpace.from_mu2v(data, select_rows(scores, data=name), s) for s in seeds]
        for name, data, period in inputs
        if not period
    }
    first_scores = select_rows(scores, data=first.name)
    lightfm_spaces = [EmbeddingSpace.from_lightfm(first, first_scores, seed) for seed in seeds]
    tables = make_tables(scores, {name: data for name, data, _ in inputs}, spaces)
    text = "\n\n".join(f"## {title}\n\n{format_markdown(table)}" for title, table in tables)
    (output_directory / "tables.md").write_text(f"# The study's tables\n\n{text}\n", "utf-8")
    if not options.own:
        samples = NdcgSamples(scores)
        claims = [
            *list_settings_claims(samples),
            *list_baseline_claims(samples),
            *list_embedding_claims(spaces, lightfm_spaces),
            *list_summary_claims(samples),
        ]
        _write_claims(output_directory.with_suffix(".md"), claims)

    space, figures = spaces[first.name][0], dict(plot_figures(scores))
    figures[7] = plot_users_and_items(space, lightfm_spaces[0])
    label_count = sum(len(space.get_trained_rows(kind)) for kind in ("user-labels", "item-labels"))
    if label_count > UMAP_NEIGHBOR_COUNT:
        figures[8] = plot_labels(space)
    for number, figure in figures.items():
        figure.savefig(output_directory / f"figure-{number}.png", dpi=80)
    print(f"Wrote {output_directory}. Every split's score is in {scores_path}.")


def _parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--own", type=Path, metavar="DIR", help="a prepared data set of yours")
    parser.add_argument("--cut", help="with --own, add next-date from this date")
    parser.add_argument("--horizon", help="of next-date; 1d by default")
    parser.add_argument("--out", type=Path, help="docs/study by default; with --own, ./study")
    parser.add_argument("--runs", type=Path, default=Path("mu2v/study-runs"), help="finished runs")
    parser.add_argument("--splits", type=int, default=10, choices=range(2, 100), metavar="N")
    parser.add_argument("--workers", type=int, default=count_usable_cores())
    return parser.parse_args(arguments)


def _load_inputs(options: argparse.Namespace) -> list[tuple[str, Dataset, tuple[str, str] | None]]:
    """Return each experiment's name, data set and, for next-date, test period."""
    if options.own:
        data = load_dataset(options.own)
        periods = [None, (options.cut, options.horizon)] if options.cut else [None]
        return [("Your data", data, period) for period in periods]
    return [
        (name, load_preset(preset), TEST_PERIODS[preset] if preset == "caixin" else None)
        for name, preset in PRESETS.items()
    ]


def _write_claims(page_path: Path, claims: list[Claim]) -> None:
    """Replace the table of claims in the page, and keep its other text."""
    rows = [(claim.section, claim.text, *claim.compute_verdict()) for claim in claims]
    columns = ["Section", "Claim", "Verdict", "Our figures"]
    table = format_markdown(pd.DataFrame(rows, columns=columns))
    old_text = page_path.read_text("utf-8") if page_path.exists() else ""
    new_text, match_count = re.subn(r"(?m)^\| Section \|.*(\n\|.*)*", lambda _: table, old_text)
    page_path.write_text(new_text if match_count else f"{old_text}{table}\n", "utf-8")


if __name__ == "__main__":
    main()
