"""The terms that a score is a weighted sum of. None of them is a users-by-items array."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from fastmu2v.data.ragged import Floats
from fastmu2v.kernels.sparse import CsrMatrix
from fastmu2v.kernels.topk import SparseMap


class DenseTerm(NamedTuple):
    """The dot product of a query vector with one block of the item vectors."""

    block: str
    queries: Floats  # (users, width)


class SparseTerm(NamedTuple):
    """`scales * features @ sparse_map`. The map is the same for every batch of users."""

    features: CsrMatrix  # users by the input rows of `sparse_map`
    sparse_map: SparseMap
    scales: Floats | float = 1  # per user


class BiasTerm(NamedTuple):
    """One value per item, the same for every user."""

    values: Floats


type Term = DenseTerm | SparseTerm | BiasTerm


class UserCase(IntEnum):
    """What is known about a user. Each case has its own term weights."""

    TRAINED = 0
    HISTORY_ONLY = 1
    NO_HISTORY = 2


type CaseWeights = tuple[float, float, float]
"""One weight for each `UserCase`."""


class InitialWeights(NamedTuple):
    """The weights of a term before they are fitted, for trained items and for cold items."""

    trained: CaseWeights = (0, 0, 0)
    cold: CaseWeights = (0, 0, 0)


_ZERO_WEIGHTS = InitialWeights()


@dataclass(frozen=True)
class TermSpec:
    """The name of a term, and how its weights are fitted.

    Attributes:
        name: A literal, under which the weights are stored.
        without_trend: Initial weights for a catalogue in which recency does not matter.
        with_trend: Initial weights for one in which it does.
        vector_weights: For a dense term, its weights in the user vector that `infer` returns.
        is_signed: Whether a fitted weight may be negative.
        is_fitted: Whether validation may change the weights.
        scales_with_trend: Whether the term multiplies the trend, and moves with its weight.
    """

    name: str
    without_trend: InitialWeights = _ZERO_WEIGHTS
    with_trend: InitialWeights = _ZERO_WEIGHTS
    vector_weights: CaseWeights = (0, 0, 0)
    is_signed: bool = False
    is_fitted: bool = True
    scales_with_trend: bool = False
