"""The paper's analysis of the embeddings: figures 7 and 8, and table 6. All use plain cosines."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bench.study_runs import LIGHTFM, MU2V, Experiment, select_grid_rows, select_rows
from fastmu2v import Dataset, train
from fastmu2v.data.matrices import normalize_rows
from fastmu2v.data.ragged import Floats, Ints
from fastmu2v.evaluation.factorization import LightFM
from fastmu2v.extras import import_extra
from fastmu2v.inspection.page import COLOURS
from fastmu2v.model.vectors import VECTOR_KINDS, count_support, get_names, get_vectors

_MAX_POINTS = 2_000  # of users, and of items, in figure 7
_MAX_LABELS = 40  # of users, and of items, in figure 8


@dataclass(frozen=True)
class EmbeddingSpace:
    """Unit vectors from a model of a whole data set, by `kind` as in `Model.similar`."""

    data: Dataset
    vectors: dict[str, Floats]

    @classmethod
    def from_mu2v(cls, data: Dataset, scores: pd.DataFrame, seed: int) -> Self:
        """Train PV-DBOW at the exponent that was selected for the warm task."""
        best = select_grid_rows(scores, task="warm", arch="dbow", is_best_exponent=True).iloc[0]
        scorer = train(data, recipe="paper", ns_exp=best["ns_exp"], seed=seed, threads=1).scorer
        rows = {kind: np.arange(len(get_names(data, kind))) for kind in VECTOR_KINDS}
        vectors = {kind: get_vectors(data, scorer, kind, rows[kind]) for kind in rows}
        return cls(data, {kind: normalize_rows(values) for kind, values in vectors.items()})

    @classmethod
    def from_lightfm(cls, experiment: Experiment, scores: pd.DataFrame, seed: int) -> Self:
        """Train LightFM with the options that were selected for the warm task."""
        rows = select_rows(scores, task="warm", model=LIGHTFM, inputs="both", is_selected=True)
        data, epochs, scaled = experiment.data, rows["epochs"].iloc[0], rows["scaled"].iloc[0]
        model = LightFM(data, loss=experiment.loss, seed=seed, epochs=epochs, scaled=scaled)
        users = model.compute_user_factors(data.get_user_batch(np.arange(len(data.users))))
        return cls(
            data, {"users": normalize_rows(users), "items": normalize_rows(model.item_factors)}
        )

    def get_trained_rows(self, kind: str) -> Ints:
        """Return the rows that have a like and a non-zero vector."""
        return np.flatnonzero((count_support(self.data, kind) > 0) & self.vectors[kind].any(axis=1))

    def get_frequent_rows(self, kind: str, max_count: int | None = None) -> Ints:
        """Return the trained rows by descending support."""
        rows = self.get_trained_rows(kind)
        return rows[np.argsort(-count_support(self.data, kind)[rows], stable=True)[:max_count]]

    def get_label_vector(self, label: str) -> Floats:
        """Return the vector of a user label, or else of an item label."""
        for kind in ("user-labels", "item-labels"):
            if (row := get_names(self.data, kind).find_indices([label])[0]) >= 0:
                return np.asarray(self.vectors[kind][row])
        raise LookupError(f"The data set has no label {label}.")

    def find_nearest(self, label: str, kind: str, k: int = 5) -> Ints:
        rows = self.get_trained_rows(kind)
        return rows[np.argsort(-self.vectors[kind][rows] @ self.get_label_vector(label))[:k]]

    def compute_mean_distance(self, kind: str) -> float:
        """Return the mean cosine distance between two vectors of `kind`."""
        centroid = self.vectors[kind][self.get_trained_rows(kind)].mean(axis=0)
        return float(1 - centroid @ centroid)

    def compute_item_fraction(self, k: int = 10) -> float:
        """Return the fraction of items among a user's `k` nearest users and items."""
        users, items = (self.vectors[x][self.get_trained_rows(x)] for x in ("users", "items"))
        nearest = np.argsort(-users @ np.vstack([users, items]).T)[:, 1 : k + 1]
        return float((nearest >= len(users)).mean())


def plot_users_and_items(mu2v_space: EmbeddingSpace, lightfm_space: EmbeddingSpace) -> Figure:
    """Figure 7: one projection of users and items for each model."""
    figure = Figure(figsize=(10, 5), layout="constrained")
    spaces = {MU2V: mu2v_space, LIGHTFM: lightfm_space}
    for axes, (title, space) in zip(figure.subplots(1, 2), spaces.items(), strict=True):
        rows = {kind: space.get_frequent_rows(kind, _MAX_POINTS) for kind in ("items", "users")}
        _plot_projection(axes, space, rows)
        axes.set_title(title)
    return figure


def plot_labels(space: EmbeddingSpace) -> Figure:
    """Figure 8: the most frequent user and item labels, except years, which would dominate."""
    figure = Figure(figsize=(11, 8), layout="constrained")
    axes, rows, annotations = figure.subplots(), {}, []
    for kind in ("item-labels", "user-labels"):
        names, frequent = get_names(space.data, kind), space.get_frequent_rows(kind)
        rows[kind] = [row for row in frequent if not names[row].startswith("year=")][:_MAX_LABELS]
        annotations += [(names[row], COLOURS[kind == "user-labels"]) for row in rows[kind]]
    points = _plot_projection(axes, space, rows, marker_size=18)
    for point, (name, color) in zip(points, annotations, strict=True):
        text = name.removeprefix("occupation=").removeprefix("genre=")
        style: dict[str, Any] = {"fontsize": 9, "color": color, "parse_math": False}
        axes.annotate(text, point, (4, 2), textcoords="offset points", **style)
    return figure


def make_neighbor_table(space: EmbeddingSpace, labels: list[str] | None) -> pd.DataFrame:
    """Table 6: the nearest neighbours of user `labels`, by default the five most frequent."""
    users, items = space.data.users, space.data.items
    labels = labels or [users.vocabulary[row] for row in space.get_frequent_rows("user-labels", 5)]
    titles = items.ids.strings if items.titles is None else items.titles
    return pd.DataFrame(
        {
            "User label": label,
            "Nearest item labels": ", ".join(
                items.vocabulary[row] for row in space.find_nearest(label, "item-labels")
            ),
            "Nearest items": "; ".join(
                str(titles[row])[:60] for row in space.find_nearest(label, "items", 3)
            ),
        }
        for label in labels
    )


def _plot_projection(
    axes: Any, space: EmbeddingSpace, rows_by_kind: dict[str, Any], marker_size: float = 4
) -> Floats:
    """Scatter the UMAP projection of two groups of vectors, and return its points."""
    first, second = (space.vectors[kind][rows] for kind, rows in rows_by_kind.items())
    vectors = np.vstack([first, second])
    reducer = import_extra("umap", "map").UMAP(
        metric="precomputed", random_state=0, n_jobs=1, compatibility_layout=True
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # no inverse transform
        points = reducer.fit_transform(np.clip(1 - vectors @ vectors.T, 0, None))
    groups = np.split(points, [len(first)])
    for kind, group, color in zip(rows_by_kind, groups, COLOURS, strict=False):
        axes.scatter(*group.T, marker_size, color, label=kind.replace("-", " "), lw=0)
    axes.set(xticks=[], yticks=[])
    axes.legend(markerscale=(40 / marker_size) ** 0.5)
    return np.asarray(points)
