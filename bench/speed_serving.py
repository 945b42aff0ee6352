"""Top-k search, inference, preparation and metrics, each against its fastest peer."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from implicit.cpu.als import AlternatingLeastSquares
from lightfm.evaluation import precision_at_k
from scipy import sparse
from threadpoolctl import threadpool_limits

import fastmu2v
from bench import datasets, synthetic
from bench.gensim_peer import GensimTrainer
from bench.peers import to_int32_csr
from bench.timing import Sample, run_benchmark, time_call
from fastmu2v.data.ragged import Ints
from fastmu2v.evaluation.factorization import LightFM
from fastmu2v.evaluation.metrics import compute_user_metrics, evaluate_catalogue
from fastmu2v.settings import Settings, count_usable_cores

_RECIPES = ("default", "paper")
_PEER_USER_STRIDE = 16  # implicit ranks for one user in this many, and its time is scaled up


@cache
def load_globo_model(recipe: str, cache_directory: Path) -> fastmu2v.Model:
    """Train the model first if `cache_directory` lacks it."""
    if not (directory := cache_directory / f"globo-{recipe}" / "model").exists():
        data = datasets.load_preset("globo")
        fastmu2v.train(data, recipe=recipe, inputs="ids", epochs=5).save(directory)
    return fastmu2v.load(directory)


def _make_implicit_call(model: fastmu2v.Model, rows: Ints) -> Callable[[], object]:
    """Return implicit's `recommend` for the users in `rows`, with the model's dense vectors."""
    scorer, users = model.scorer, model.data.get_user_batch(rows)
    user_vectors = scorer.compute_user_vectors(users)
    peer = AlternatingLeastSquares(num_threads=count_usable_cores())
    peer.item_factors = np.ascontiguousarray(scorer.strip_padding(scorer.item_vectors))
    peer.user_factors = np.ascontiguousarray(scorer.strip_padding(user_vectors))
    seen = to_int32_csr(users.interactions.seen.to_scipy(len(model.data.items)))
    return partial(peer.recommend, np.arange(len(rows)) if len(rows) > 1 else 0, seen)


def _run_calls(calls: Sequence[Callable[[], object]]) -> None:
    for call in calls:
        call()


def measure_top_k(repetition_count: int, cache_directory: Path) -> Iterator[Sample]:
    for recipe in _RECIPES:
        workload = f"Top 10 for all Globo users, {recipe} recipe"
        model = load_globo_model(recipe, cache_directory)
        peer_call = _make_implicit_call(
            model, np.arange(0, len(model.data.users), _PEER_USER_STRIDE)
        )
        model.recommend("0")
        for repetition in range(repetition_count):
            timing = time_call(partial(model.recommend, fastmu2v.ALL))
            yield Sample(workload, "fastmu2v", repetition, *timing)
            with threadpool_limits(count_usable_cores()):  # its product runs on BLAS's threads
                timing = time_call(peer_call, 1 / _PEER_USER_STRIDE)
            yield Sample(workload, "implicit", repetition, *timing)

    data = synthetic.prepare_with_labels(synthetic.generate_events(1_000_000, 50_000, 50_000))
    rows = range(0, 20_000, 100)
    for recipe in _RECIPES:
        model = fastmu2v.train(data, recipe=recipe, inputs="ids", epochs=5)
        calls = [partial(model.recommend, data.users.ids[row]) for row in rows]
        peer_calls = [_make_implicit_call(model, np.array([row])) for row in rows]
        yield from run_benchmark(
            f"One user, 50,000 items, {recipe} recipe",
            {"fastmu2v": partial(_run_calls, calls), "implicit": partial(_run_calls, peer_calls)},
            repetition_count + 2,
            len(rows),
        )


def measure_inference(repetition_count: int, _cache_directory: Path) -> Iterator[Sample]:
    """fastmu2v starts from a table of raw values, and gensim from lists of tokens."""
    data, settings = datasets.load_preset("movielens-100k"), Settings.of(recipe="paper")
    trainer = GensimTrainer(data, settings)
    peer = trainer.train_new_model(epochs=1)
    peer.epochs = settings.epochs
    rows = np.random.default_rng(0).integers(len(data.items), size=10_000).tolist()
    documents = [trainer.words[trainer.corpus.tokens[row][1:]].tolist() for row in rows]
    label_lists = [
        [data.items.vocabulary[label].split("=") for label in data.items.labels[row]]
        for row in rows
    ]
    table = pd.DataFrame({"item_id": range(len(rows))})
    for field in ("genre", "year"):
        table[field] = [
            "|".join(value for name, value in labels if name == field) for labels in label_lists
        ]
    for recipe in _RECIPES:
        infer_vectors = partial(fastmu2v.train(data, recipe=recipe).infer, items=table)
        infer_vectors()
        yield from run_benchmark(
            f"Vectors for 10,000 new items, {recipe} recipe",
            {"fastmu2v": infer_vectors, "gensim": lambda: list(map(peer.infer_vector, documents))},
            repetition_count,
        )


def measure_preparation(repetition_count: int, cache_directory: Path) -> Iterator[Sample]:
    directory = datasets.get_directory("globo")

    def prepare_with_fastmu2v() -> None:
        fastmu2v.prepare(directory, preset="globo").save(cache_directory / "prepared")

    def prepare_with_pandas() -> None:
        clicks = pd.read_parquet(directory / "clicks.parquet")
        clicks = clicks.sort_values("timestamp", kind="stable")
        histories = clicks["article_id"].astype(str).groupby(clicks["user_id"]).agg(list)
        documents = [TaggedDocument(items, [user]) for user, items in enumerate(histories)]
        Doc2Vec(min_count=1).build_vocab(documents)

    implementations = {"fastmu2v": prepare_with_fastmu2v, "pandas + gensim": prepare_with_pandas}
    yield from run_benchmark("prepare on Globo, saved", implementations, repetition_count)


def measure_evaluation(repetition_count: int, _cache_directory: Path) -> Iterator[Sample]:
    """LightFM's `precision_at_k` also ranks, so fastmu2v is timed with and without ranking."""
    for name in ("movielens-100k", "globo"):
        split = datasets.make_split(name, "warm", 0)
        case, peer = (
            split.cases[0].sample_users(1000, 0),
            LightFM(split.train, inputs="ids", epochs=1),
        )
        user_rows, item_rows = peer.user_encoder.trained_rows, peer.item_encoder.trained_rows
        is_trained = np.isin(case.users.rows, user_rows)
        likes = case.test.likes.to_scipy(len(split.train.items))[is_trained][:, item_rows]
        test = sparse.lil_matrix(peer.interactions.shape)
        test[np.searchsorted(user_rows, case.users.rows[is_trained])] = likes
        matrices = test.tocsr(), peer.interactions.tocsr()
        peer_call = partial(precision_at_k, peer.model, *matrices, num_threads=count_usable_cores())
        model = fastmu2v.train(split.train, epochs=5)
        lists = model.search_top_k(case.users, 10, candidates=case.candidates).items
        calls: dict[str, Callable[[], object]] = {
            "Ranking and five metrics": partial(evaluate_catalogue, model, case),
            "Metrics of given lists": partial(compute_user_metrics, lists, case.test.likes),
        }
        for workload, call in calls.items():
            implementations: dict[str, Callable[[], object]] = {
                "fastmu2v": call,
                "LightFM": peer_call,
            }
            yield from run_benchmark(f"{workload}, {name}", implementations, repetition_count + 1)
