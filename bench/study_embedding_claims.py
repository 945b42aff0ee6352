"""The claims of the paper's section 5.3, as hypotheses about the embeddings of several seeds."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bench.study_claims import DESKDROP, MOVIELENS, Sample
from bench.study_embeddings import EmbeddingSpace
from bench.study_verdicts import Claim, Hypothesis

type Spaces = list[EmbeddingSpace]  # one per seed

_AGES_FROM_50 = ["age=50 to 59", "age=60 to 69", "age=70 and up"]


def list_embedding_claims(spaces: dict[str, Spaces], lightfm_spaces: Spaces) -> Iterator[Claim]:
    """`spaces` has Meta-User2Vec's by data set, and `lightfm_spaces` LightFM's of MovieLens."""
    movielens, deskdrop = spaces[MOVIELENS], spaces[DESKDROP]

    def compare_statistic(
        compute_value: Callable[..., float], first: Any, second: Any
    ) -> list[Hypothesis]:
        """Return the hypothesis that the value is higher for the argument `first`."""
        higher, lower = (_collect_sample(movielens, compute_value, x) for x in (first, second))
        return [Hypothesis(MOVIELENS, higher, ">", lower)]

    mu2v_fractions, lightfm_fractions = (
        _collect_sample(model_spaces, EmbeddingSpace.compute_item_fraction)
        for model_spaces in (movielens, lightfm_spaces)
    )
    ages_from_60 = _AGES_FROM_50[1:]
    ages_under_60 = _list_other_labels(movielens[0], ages_from_60)
    for text, hypotheses in {
        "Users and items mix more than in LightFM (fraction of items among a user's 10 nearest)": [
            Hypothesis(MOVIELENS, mu2v_fractions, ">", lightfm_fractions)
        ],
        "Users are spread more widely than items (mean cosine distance)": compare_statistic(
            EmbeddingSpace.compute_mean_distance, "users", "items"
        ),
        "Men lie nearer than women to engineers, drama, war and westerns": _compare_cosines(
            movielens,
            ["gender=m"],
            ["occupation=engineer", "genre=drama", "genre=war", "genre=western"],
        ),
        "Women lie nearer than men to children's films and romance": _compare_cosines(
            movielens, ["gender=f"], ["genre=children's", "genre=romance"]
        ),
        "Students lie nearer than other occupations to adventure and action": _compare_cosines(
            movielens, ["occupation=student"], ["genre=adventure", "genre=action"]
        ),
        "Ages from 50 lie nearer than others to film noir and documentaries": _compare_cosines(
            movielens, _AGES_FROM_50, ["genre=film-noir", "genre=documentary"]
        ),
        "The sixties lie nearer than other ages to the retired": _compare_cosines(
            movielens, ["age=60 to 69"], ["occupation=retired"]
        ),
        "Ages under 60 have newer films nearby than those above (year of the 20 nearest)": (
            compare_statistic(_compute_mean_year, ages_under_60, ages_from_60)
        ),
        "Deskdrop: Linux lies nearer than other systems to words about programming": (
            _compare_cosines(
                deskdrop, ["os=linux", "os=ubuntu"], ["title=code", "title=java", "title=docker"]
            )
        ),
        "Deskdrop: Apple's systems lie nearer than others to words about Apple": _compare_cosines(
            deskdrop, ["os=mac os x", "os=ios"], ["title=apple", "title=ios", "title=iphone"]
        ),
        "A label's 5 nearest items are more specific to its group than the group's 5 most liked "
        "(the group's fraction of their likes)": compare_statistic(
            _compute_group_like_fraction, "nearest", "most liked"
        ),
    }.items():
        yield Claim("5.3", text, hypotheses)
    yield Claim("5.3", "The interests of Onet's user groups", reason="The data is private")
    yield Claim(
        "5.3",
        "The method may amplify biases, and exploration should counter that",
        reason="Advice, with no experiment to repeat. `fastmu2v audit` measures it for a model",
    )


def _collect_sample(spaces: Spaces, compute_value: Callable[..., float], *arguments: Any) -> Sample:
    return pd.Series([compute_value(space, *arguments) for space in spaces])


def _compare_cosines(spaces: Spaces, labels: list[str], targets: list[str]) -> list[Hypothesis]:
    """For each target: `labels` are nearer to it than the other labels of their field."""
    other_labels = _list_other_labels(spaces[0], labels)
    return [
        Hypothesis(
            target.partition("=")[2],
            _collect_sample(spaces, _compute_mean_cosine, labels, target),
            ">",
            _collect_sample(spaces, _compute_mean_cosine, other_labels, target),
        )
        for target in targets
    ]


def _list_other_labels(space: EmbeddingSpace, labels: list[str]) -> list[str]:
    """Return the other trained user labels of the field of `labels`."""
    field = labels[0].partition("=")[0]
    names = [space.data.users.vocabulary[row] for row in space.get_trained_rows("user-labels")]
    return [name for name in names if name.startswith(f"{field}=") and name not in labels]


def _compute_mean_cosine(space: EmbeddingSpace, labels: list[str], target: str) -> float:
    target_vector = space.get_label_vector(target)
    return np.mean([space.get_label_vector(label) @ target_vector for label in labels])


def _compute_mean_year(space: EmbeddingSpace, labels: list[str]) -> float:
    """Return the mean release year of the 20 items that are nearest to each of `labels`."""
    items = space.data.items
    rows = np.concatenate([space.find_nearest(label, "items", 20) for label in labels])
    names = [items.vocabulary[row] for row in items.labels.take(rows).values]
    return float(np.mean([int(name[5:]) for name in names if name.startswith("year=")]))


def _compute_group_like_fraction(space: EmbeddingSpace, selection: str) -> float:
    """Return the fraction of five items' likes that come from a label's users, over all labels.

    `selection` is "nearest" for the items nearest to the label, or "most liked" by its users.
    """
    users = space.data.users
    likes = space.data.interactions.likes.to_scipy(len(space.data.items))
    label_likes = (users.labels.to_scipy(len(users.vocabulary)).T @ likes).toarray()
    total_likes, fractions = np.asarray(likes.sum(axis=0)).ravel(), []
    for label in space.get_trained_rows("user-labels"):
        if selection == "nearest":
            rows = space.find_nearest(users.vocabulary[label], "items")
        else:
            rows = np.argsort(-label_likes[label], stable=True)[:5]
        fractions.append(np.mean(label_likes[label, rows] / total_likes[rows]))
    return float(np.mean(fractions))
