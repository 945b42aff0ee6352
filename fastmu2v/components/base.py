"""The interface of a score component. A new one is one module and one entry in `registry.py`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

from fastmu2v.components.fitting import FitContext, UpdateContext
from fastmu2v.components.scoring import Contribution, ExplainContext, ScoreContext
from fastmu2v.components.terms import Term, TermSpec
from fastmu2v.storage.schema import Storable


class ScoreComponent(Storable, ABC):
    """A fitted part of the default recipe's score: a frozen dataclass that yields terms.

    A subclass sets `key` and `schema`, which define how its fields are stored, and `terms`. Weight
    fitting, search, filters, debiasing, the index and storage then work without knowing it.
    """

    terms: ClassVar[tuple[TermSpec, ...]]
    has_item_block: ClassVar[bool] = False  # whether `fit` calls `context.add_item_block`

    @classmethod
    @abstractmethod
    def fit(cls, context: FitContext) -> Self:
        """Fit on `context.data`. Components that precede this one are in `context.components`."""

    def update(self, context: UpdateContext) -> Self:
        """Return the component after a small change to the data. The default fits it again."""
        return self.fit(context)

    @abstractmethod
    def score(self, context: ScoreContext) -> Mapping[str, Term]:
        """Return each of `terms` for `context.users`, by name.

        A dense term that is not in `context.active_terms` may be omitted.
        """

    def explain(self, context: ExplainContext) -> Mapping[str, list[Contribution]]:
        """Split each term's value for one user and one item among its causes, at weight 1.

        A term that is omitted is reported whole, as a prior with the term's name.
        """
        return {}
