"""The data set: users, items and their events as flat arrays."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastmu2v.data.entities import EntitySet
from fastmu2v.data.history import EventSequences, InteractionMatrix, UserBatch
from fastmu2v.data.ragged import Floats, Ints, Mask, Ragged
from fastmu2v.data.report import PreparationReport
from fastmu2v.data.rules import (
    parse_entity_report,
    parse_entity_schema,
    parse_event_schema,
    parse_preparation_report,
    parse_update_state,
    serialize_event_rules,
)
from fastmu2v.data.schema import EventSchema, UpdateState
from fastmu2v.data.specs import EVENT_SCHEMA, INTERACTION_SCHEMA, ITEM_SCHEMA, USER_SCHEMA
from fastmu2v.storage.directory import StrPath, read_directory, write_directory
from fastmu2v.storage.schema import (
    Payload,
    Schema,
    Sizes,
    read_fields,
    validate_fields,
    write_fields,
)


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Every event, like or not, grouped by user and in time order. `prepare` builds one.

    Attributes:
        users: The users' ids and labels. `users.rules` reports how their table was read.
        items: The items' ids, labels and titles. `items.rules` reports likewise.
        events: Per user, the item row of each event.
        liked: Per event, whether it is a like.
        times: Per event, Unix milliseconds; None without a time column.
        values: Per event, the rating or the index of the event type; None without a value column.
        weights: Per event, a positive weight; None gives every event the weight 1.
        latest_wins: Whether the last event of a pair decides if it is liked, as with ratings.
            Otherwise any like does.
        schema: How the events were read. Later tables are read in the same way.
        report: What `prepare` detected and counted; None if it did not build this data set.
        update_state: What updates have recorded.
    """

    users: EntitySet
    items: EntitySet
    events: Ragged
    liked: Mask
    times: NDArray[np.int64] | None = None
    values: Floats | None = None
    weights: Floats | None = None
    latest_wins: bool = False
    schema: EventSchema = field(default_factory=EventSchema)
    report: PreparationReport | None = None
    update_state: UpdateState = field(default_factory=UpdateState)

    @property
    def rules(self) -> dict[str, Any]:
        """How the events were read and what was counted, as a new JSON-compatible dict."""
        return serialize_event_rules(self.schema, self.report, self.update_state)

    def save(self, folder: StrPath) -> None:
        """Write the data set, so that `load_dataset` can open it.

        Args:
            folder: A new or empty directory, or one whose data set is to be replaced.

        Raises:
            StorageError: The directory holds other files, or cannot be written.
        """
        write_directory(folder, "dataset", pack_dataset(self), validate_dataset)

    @property
    def is_demo(self) -> bool:
        """Whether this is the generated demo data."""
        return self.report is not None and self.report.is_demo

    @cached_property
    def history(self) -> EventSequences:
        """Each user's events in order, with repeats."""
        return EventSequences(self.events, self.liked, self.weights, self.times)

    @cached_property
    def interactions(self) -> InteractionMatrix:
        """Each user's distinct items."""
        return self.history.aggregate_pairs(latest_wins=self.latest_wins)

    @cached_property
    def median_pair_weight(self) -> float:
        """The median weight of a liked pair, estimated from an evenly spaced sample."""
        pair_weights = self.interactions.pair_weights
        sample = pair_weights[:: len(pair_weights) // 10_000 + 1]
        return float(np.median(sample[sample > 0])) if sample.any() else 1.0

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the content and the rules, which does not depend on the storage format."""
        metadata, arrays = _pack_content(self)
        digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
        for key, array in arrays.items():
            digest.update(f"{key} {len(array)}".encode())
            for part in _get_string_buffers(array) if isinstance(array, pa.Array) else [array]:
                digest.update(np.ascontiguousarray(part).reshape(-1).data)
        return digest.hexdigest()

    def get_user_batch(self, rows: Ints) -> UserBatch:
        """Return the users in `rows`. Row -1 is a user with no history and no labels."""
        if len(rows) and rows[0] >= 0 and (rows[1:] == rows[:-1] + 1).all():  # needs no copy
            users = slice(int(rows[0]), int(rows[-1]) + 1)
            history, labels = self.history.slice_rows(users), self.users.labels.slice_rows(users)
            return UserBatch(rows, history, self.interactions.slice_rows(users), labels)
        history, interactions = self.history.take(rows), self.interactions.take(rows)
        return UserBatch(rows, history, interactions, self.users.labels.take(rows))

    def filter_events(self, mask: Mask) -> Self:
        """Return only the events that `mask` selects. Every user and item keeps its row."""
        return replace(self, events=self.events.filter_values(mask), **self._select_columns(mask))

    def select_users(self, rows: Ints) -> Self:
        """Return only these users, renumbered. Every item keeps its row."""
        offsets, indices = self.events.locate_rows(rows)
        users = self.users.drop_attributes().select_rows(rows)
        events = Ragged(offsets, self.events.values[indices])
        return replace(self, users=users, events=events, **self._select_columns(indices))

    def drop_times(self) -> Self:
        """Return the data set without times, as a random split needs it. Order is kept."""
        return replace(self, times=None, items=replace(self.items, published=None))

    def _select_columns(self, events: Mask | Ints) -> dict[str, Any]:
        columns = {name: getattr(self, name) for name in ("liked", "times", "values", "weights")}
        return {name: column[events] for name, column in columns.items() if column is not None}


def load_dataset(folder: StrPath) -> Dataset:
    """Open a saved data set by memory map.

    Args:
        folder: A directory that `Dataset.save` wrote, in this or an earlier release.

    Returns:
        The data set. Its arrays are read-only.

    Raises:
        StorageError: The directory holds no data set, or a corrupt or newer one.
    """
    return unpack_dataset(read_directory(folder, "dataset", validate_dataset))


def pack_dataset(data: Dataset) -> Payload:
    """Return `data` as it is stored. Every key starts with "data", so a model can add its own."""
    metadata, arrays = _pack_content(data)
    arrays |= write_fields("data", INTERACTION_SCHEMA, data.interactions).arrays
    return Payload({"data": metadata | {"fingerprint": data.fingerprint}}, arrays)


def unpack_dataset(payload: Payload) -> Dataset:
    """Invert `pack_dataset`, without reading the content of any array."""
    metadata = payload.metadata["data"]
    data = Dataset(
        users=_unpack_entities("users", USER_SCHEMA, payload),
        items=_unpack_entities("items", ITEM_SCHEMA, payload),
        latest_wins=metadata["latest_wins"],
        schema=parse_event_schema(metadata["rules"]),
        report=parse_preparation_report(metadata["rules"]),
        update_state=parse_update_state(metadata["rules"]),
        **read_fields("data", EVENT_SCHEMA, payload),
    )
    interactions = InteractionMatrix(**read_fields("data", INTERACTION_SCHEMA, payload))
    vars(data).update(interactions=interactions, fingerprint=metadata["fingerprint"])  # the caches
    return data


def validate_dataset(payload: Payload) -> Sizes:
    """Raise `ValueError` unless the packed data set is safe for kernels. Return its sizes."""
    data = unpack_dataset(payload)
    sizes: Sizes = {}
    validate_fields("data.users", USER_SCHEMA, data.users, sizes)
    validate_fields("data.items", ITEM_SCHEMA, data.items, sizes)
    validate_fields("data", EVENT_SCHEMA, data, sizes)
    validate_fields("data", INTERACTION_SCHEMA, data.interactions, sizes)
    return sizes


def _unpack_entities(key: str, storage_schema: Schema, payload: Payload) -> EntitySet:
    rules = payload.metadata["data"][key]
    arrays = read_fields(f"data.{key}", storage_schema, payload)
    return EntitySet(schema=parse_entity_schema(rules), report=parse_entity_report(rules), **arrays)


def _pack_content(data: Dataset) -> Payload:
    """Return everything that cannot be derived."""
    metadata = {"latest_wins": data.latest_wins, "rules": data.rules}
    payload = Payload(metadata | {"users": data.users.rules, "items": data.items.rules}, {})
    payload.update(write_fields("data", EVENT_SCHEMA, data))
    payload.update(write_fields("data.users", USER_SCHEMA, data.users))
    payload.update(write_fields("data.items", ITEM_SCHEMA, data.items))
    return payload


def _get_string_buffers(strings: pa.LargeStringArray) -> list[Any]:
    """Return the lengths and the bytes of `strings`, which may be a slice of a larger array."""
    _, offsets, text = strings.buffers()
    ends = np.frombuffer(offsets, np.int64)[strings.offset :][: len(strings) + 1]
    return [np.diff(ends), np.frombuffer(text or b"", np.uint8)[ends[0] : ends[-1]]]
