"""The storage schema of a data set, and the specs of its composite arrays."""

from dataclasses import dataclass

import numpy as np

from fastmu2v.data.ragged import Ragged
from fastmu2v.data.vocabulary import Vocabulary
from fastmu2v.storage.schema import ArraySpec, Payload, Schema, Size, Sizes, StringsSpec, bind_size


@dataclass(frozen=True)
class RaggedSpec:
    """`row_count` lists of indices below `bound`, with `value_count` indices in all."""

    row_count: Size
    bound: Size
    value_count: Size | None = None

    def write(self, payload: Payload, key: str, value: Ragged) -> None:
        payload.arrays.update({f"{key}.offsets": value.offsets, f"{key}.values": value.values})

    def read(self, payload: Payload, key: str) -> Ragged:
        return Ragged(payload.arrays[f"{key}.offsets"], payload.arrays[f"{key}.values"])

    def validate(self, key: str, value: Ragged, sizes: Sizes) -> None:
        offsets, value_count = value.offsets, len(value.values)
        shape = (self.value_count or value_count,)
        ArraySpec(np.int32, shape, self.bound).validate(key, value.values, sizes)
        shape = (bind_size(self.row_count, len(offsets) - 1, sizes) + 1,)
        ArraySpec(np.int64, shape).validate(f"{key}.offsets", offsets, sizes)
        if offsets[0] != 0 or offsets[-1] != value_count or (offsets[1:] < offsets[:-1]).any():
            raise ValueError(f"{key}.offsets must rise from 0 to {value_count:,}")


@dataclass(frozen=True)
class VocabularySpec:
    """`size` strings and their sort order."""

    size: Size

    def write(self, payload: Payload, key: str, value: Vocabulary) -> None:
        payload.arrays.update({key: value.strings, f"{key}.order": value.order})

    def read(self, payload: Payload, key: str) -> Vocabulary:
        return Vocabulary(payload.arrays[key], payload.arrays[f"{key}.order"])

    def validate(self, key: str, value: Vocabulary, sizes: Sizes) -> None:
        StringsSpec(self.size).validate(key, value.strings, sizes)
        ArraySpec(np.int32, (self.size,), self.size).validate(f"{key}.order", value.order, sizes)


def _build_entity_schema(count: str, label_count: str, embedding_width: str) -> Schema:
    return {
        "ids": VocabularySpec(count),
        "vocabulary": VocabularySpec(label_count),
        "labels": RaggedSpec(count, label_count),
        "titles": StringsSpec(count, is_optional=True),
        "published": ArraySpec(np.int64, (count,), is_optional=True),
        "embeddings": ArraySpec(np.float32, (count, embedding_width), is_optional=True),
    }


# A data set's fingerprint depends on the keys of these three schemas, and on their order.
USER_SCHEMA = _build_entity_schema("user_count", "user_label_count", "user_embedding_width")
ITEM_SCHEMA = _build_entity_schema("item_count", "item_label_count", "item_embedding_width")
EVENT_SCHEMA: Schema = {
    "events": RaggedSpec("user_count", "item_count", "event_count"),
    "liked": ArraySpec(np.bool_, ("event_count",)),
    "times": ArraySpec(np.int64, ("event_count",), is_optional=True),
    "values": ArraySpec(np.float32, ("event_count",), is_optional=True),
    "weights": ArraySpec(np.float32, ("event_count",), is_optional=True),
}
INTERACTION_SCHEMA: Schema = {
    "seen": RaggedSpec("user_count", "item_count", "pair_count"),
    "pair_weights": ArraySpec(np.float32, ("pair_count",)),
}
