"""All users or all items of a data set."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastmu2v.data.ragged import Floats, Ints, Ragged
from fastmu2v.data.report import EntityReport
from fastmu2v.data.rules import serialize_entity_rules
from fastmu2v.data.schema import EntitySchema
from fastmu2v.data.vocabulary import Vocabulary

NO_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True, kw_only=True)
class EntitySet:
    """All users or all items, with or without events: `Dataset.users` and `Dataset.items`.

    Attributes:
        ids: The id of each row.
        vocabulary: The labels, each formatted as `field=value`.
        labels: Per row, its distinct indices into `vocabulary`.
        schema: How columns are converted to labels, in later tables too.
        report: What `prepare` detected and counted; None if it did not build this set.
        titles: Per row, the title or ""; None without a title column.
        published: Per row, Unix milliseconds or `NO_TIME`; None without such a column.
        embeddings: Per row, the vector from the input table, or zeros; None without such a column.
    """

    ids: Vocabulary
    vocabulary: Vocabulary
    labels: Ragged
    schema: EntitySchema = field(default_factory=EntitySchema)
    report: EntityReport | None = None
    titles: pa.LargeStringArray | None = None
    published: NDArray[np.int64] | None = None
    embeddings: Floats | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def rules(self) -> dict[str, Any]:
        """`schema` and `report` as a new JSON-compatible dict. "fields" has one entry a column."""
        return serialize_entity_rules(self.schema, self.report)

    def select_rows(self, rows: Ints) -> Self:
        """Return only these distinct rows, renumbered. The vocabulary is unchanged."""
        return replace(
            self,
            ids=Vocabulary.from_strings(self.ids.take(rows)),
            labels=self.labels.take(rows),
            titles=None if self.titles is None else self.titles.take(rows),
            published=None if self.published is None else self.published[rows],
            embeddings=None if self.embeddings is None else self.embeddings[rows],
        )

    def drop_attributes(self) -> Self:
        """Return the set without titles, publication times and embeddings."""
        return replace(self, titles=None, published=None, embeddings=None)
