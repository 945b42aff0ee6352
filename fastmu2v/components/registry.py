"""The score components of the default recipe."""

from fastmu2v.components.als import Als
from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.cold_items import ColdItems
from fastmu2v.components.cooccurrence import Cooccurrence
from fastmu2v.components.embedding import Embedding
from fastmu2v.components.label_affinity import LabelAffinity
from fastmu2v.components.label_overlap import LabelOverlap
from fastmu2v.components.label_regression import LabelRegression
from fastmu2v.components.like_probability import LikeProbability
from fastmu2v.components.priors import Priors
from fastmu2v.components.trend import Trend

COMPONENTS: list[type[ScoreComponent]] = [
    Embedding,
    Als,
    LabelRegression,
    Cooccurrence,
    LabelOverlap,
    LabelAffinity,
    Priors,
    Trend,
    ColdItems,
    LikeProbability,
]
"""In the order of fitting, except that those with an item block are fitted first.

A model records the components that it has, and keeps only those.
"""
