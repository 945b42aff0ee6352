"""`make_map`: a two-dimensional projection of users, items and labels."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.ragged import Floats, Ints
from fastmu2v.errors import InputError
from fastmu2v.extras import import_extra
from fastmu2v.inspection.page import COLOURS, render_template, validate_output_path
from fastmu2v.messages import Command
from fastmu2v.model.model import Model
from fastmu2v.model.vectors import count_support, get_names, make_direction_getter
from fastmu2v.settings import ProgressCallback, ignore_progress, validate_number
from fastmu2v.storage.atomic import write_atomically
from fastmu2v.storage.directory import StrPath

MAP_SUFFIXES = (".html", ".png")

# For each kind of vector, the value of the column `kind`.
_POINT_KINDS = {
    "users": "user",
    "items": "item",
    "item-labels": "item label",
    "user-labels": "user label",
}
_POINT_COLOURS = {
    "user": "#b4bcc6",
    "item": COLOURS[5],
    "item label": COLOURS[0],
    "user label": COLOURS[1],
}
_NEIGHBOUR_COUNT = 8  # among users, and as many among items
_MAX_ANNOTATIONS = 60  # in a PNG image
_MAX_ANNOTATION_LENGTH = 40


@dataclass(frozen=True)
class Map:
    """Users, items and labels in two dimensions, from `make_map`. Only short distances matter.

    Attributes:
        points: One row per point, with the columns kind ("user", "item", "user label" or
            "item label"), name, title, labels, support, x and y. `support` counts the likes of a
            user or an item, or the users or items with likes that have a label.
        notes: How many points of each kind are shown, if not all are.
    """

    points: pd.DataFrame
    notes: list[str]

    def save(self, path: StrPath) -> None:
        """Write the map atomically. A page contains the ids and labels of the users that it shows.

        Args:
            path: An `.html` file for an interactive page that works offline, or a `.png` image.

        Raises:
            InputError: `path` has another extension, or its directory does not exist.
            Mu2vError: The `plot` extra is not installed.
            StorageError: The file cannot be written. An existing file is then unchanged.
        """
        path = validate_output_path(path, MAP_SUFFIXES)
        if path.suffix.lower() == ".png":
            return _write_png(self.points, path)
        points = self.points.round(3).to_dict("records")
        render_template(
            path, "map.html", title="Map", points=points, colours=_POINT_COLOURS, notes=self.notes
        )


def make_map(
    model: Model,
    *,
    sample: int = 3_000,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> Map:
    """Project users, items and labels to two dimensions with UMAP.

    Args:
        model: A trained model.
        sample: From 10 to 20,000: the maximum number of users (random) and of items (the most
            liked). A tenth as many user labels and item labels are added, the most frequent.
        seed: Random seed of the sample and the layout.
        progress: Called with the name of each stage and its completed fraction.

    Returns:
        The coordinates, with a method that saves them as a page or an image.

    Raises:
        InputError: The model has too few vectors for a layout.
        Mu2vError: The `map` extra is not installed.
        SettingError: `sample` or `seed` is out of range.
    """
    sample = validate_number("sample", sample, int, 10, 20_000)
    seed = validate_number("seed", seed, int, 0, 2**32 - 1)
    progress("Sampling points", 0)
    rng, tables, vectors, notes = np.random.default_rng(seed), [], [], []
    for kind, point_kind in _POINT_KINDS.items():
        support = count_support(model.data, kind)
        rows = _sample_rows(kind, support, sample, rng)
        directions = make_direction_getter(model.data, model.scorer, kind, is_centered=True)(rows)
        has_vector = directions.any(axis=1)
        rows = rows[has_vector]
        tables.append(_describe_points(model.data, kind, rows).assign(support=support[rows]))
        vectors.append(directions[has_vector])
        if len(rows) < len(support):
            notes.append(f"The map shows {len(rows):,} of {len(support):,} {point_kind}s.")
    points = pd.concat([table for table in tables if len(table)], ignore_index=True)
    if len(points) <= 2 * _NEIGHBOUR_COUNT + 1:
        alternative = Command("Model.similar", command="similar")
        raise InputError(t"{len(points)} points are too few to map. Use {alternative} instead.")
    progress("Computing the layout. The first time, UMAP compiles for about a minute", 0.2)
    partitions = [np.flatnonzero(points["kind"] == kind) for kind in ("user", "item")]
    x, y = _compute_layout(np.vstack(vectors), partitions, seed).astype(float).T
    return Map(points.assign(x=x, y=y), notes)


def _sample_rows(kind: str, support: Ints, sample: int, rng: Generator) -> Ints:
    """Sample users at random, to preserve cluster sizes, and other kinds by highest support."""
    if kind == "users":
        return np.sort(rng.permutation(np.flatnonzero(support))[:sample])
    max_count = sample if kind == "items" else max(sample // 10, 10)
    return np.sort(np.argsort(-support, stable=True)[:max_count])


def _describe_points(data: Dataset, kind: str, rows: Ints) -> pd.DataFrame:
    entities = data.items if kind.startswith("item") else data.users
    names = get_names(data, kind).take(rows).to_pylist()
    if kind.endswith("labels"):
        labels = [[name] for name in names]
    else:
        labels = [[entities.vocabulary[label] for label in entities.labels[row]] for row in rows]
    titles: list[str] | str = ""
    if kind == "items" and entities.titles is not None:
        titles = entities.titles.take(rows).fill_null("").to_pylist()
    columns = {"kind": _POINT_KINDS[kind], "name": names, "title": titles, "labels": labels}
    return pd.DataFrame(columns)


def _compute_layout(vectors: Floats, partitions: Sequence[Ints], seed: int) -> Floats:
    umap = import_extra("umap", "map")
    neighbours, distances = _build_neighbour_graph(vectors, partitions)
    reducer = umap.UMAP(
        neighbours.shape[1],
        min_dist=0.4,
        n_epochs=200,
        init="pca",
        random_state=seed,
        n_jobs=1,
        precomputed_knn=(neighbours, distances),
        compatibility_layout=True,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "precomputed_knn")  # no index to transform new points
        return reducer.fit_transform(vectors)  # type: ignore[no-any-return]


def _build_neighbour_graph(vectors: Floats, partitions: Sequence[Ints]) -> tuple[Ints, Floats]:
    """Return, per point, itself and its nearest neighbours in each partition, and their distances.

    Distances are shifted so that the nearest point of every partition is at 1. A user is closer to
    other users than to any item, so plain neighbours would give two disconnected components.
    """
    from sklearn.neighbors import NearestNeighbors

    point_indices = np.arange(len(vectors))[:, None]
    neighbour_blocks, distance_blocks = [point_indices], [np.zeros(point_indices.shape)]
    for partition in (partition for partition in partitions if len(partition) > 1):
        search = NearestNeighbors(algorithm="brute").fit(vectors[partition])
        distances, indices = search.kneighbors(vectors, min(_NEIGHBOUR_COUNT + 1, len(partition)))
        neighbours = partition[indices]
        # Drops the point itself if it is among the neighbours, and otherwise the farthest one.
        kept_columns = np.argsort(neighbours == point_indices, stable=True)[:, :-1]
        distances = np.take_along_axis(distances, kept_columns, 1)
        neighbour_blocks.append(np.take_along_axis(neighbours, kept_columns, 1))
        distance_blocks.append(1 + distances - distances[:, :1])
    all_distances = np.hstack(distance_blocks)
    order = point_indices, np.argsort(all_distances, stable=True)
    return np.hstack(neighbour_blocks)[order], all_distances[order].astype(np.float32)


def _write_png(points: pd.DataFrame, path: Path) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 9), dpi=130)
    axes, canvas = figure.add_axes((0, 0, 1, 1)), FigureCanvasAgg(figure)
    for kind, rows in points.groupby("kind", sort=False):
        size = 22 if "label" in str(kind) else 7
        axes.scatter(rows["x"], rows["y"], size, _POINT_COLOURS[str(kind)], label=f"{kind}s", lw=0)
    axes.set_axis_off()
    axes.legend()
    labels = points[points["kind"].str.endswith("label")]
    # User and item labels alternate, most frequent first. An overlapping annotation is omitted.
    ranks = labels.groupby("kind")["support"].rank(method="first", ascending=False)
    occupied_boxes: list[Any] = []
    for point in labels.loc[ranks.nsmallest(_MAX_ANNOTATIONS).index].to_dict("records"):
        annotation = axes.annotate(
            point["name"][:_MAX_ANNOTATION_LENGTH],
            (point["x"], point["y"]),
            (4, 2),
            textcoords="offset points",
            color=_POINT_COLOURS[point["kind"]],
            fontsize=9,
            parse_math=False,
            bbox={"fc": "white", "alpha": 0.7, "lw": 0, "pad": 0.5},
        )
        box = annotation.get_window_extent(canvas.get_renderer())  # type: ignore[no-untyped-call]
        if box.count_overlaps(occupied_boxes):
            annotation.remove()
        else:
            occupied_boxes.append(box)
    with write_atomically(path) as file:
        figure.savefig(file, format="png", bbox_inches="tight")
