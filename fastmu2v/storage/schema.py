"""The explicit schema of stored objects: literal keys, each with a type, a shape and a range.

A size in a spec is an integer or a name such as "item_count". A name is bound by the first array
that uses it, and every later array must agree.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

type Metadata = dict[str, Any]
type Size = int | str
type Sizes = dict[str, int]


class Payload(NamedTuple):
    """The content of a stored directory: JSON values, and NumPy or Arrow arrays, by key."""

    metadata: Metadata
    arrays: dict[str, Any]

    def update(self, other: Payload) -> None:
        self.metadata.update(other.metadata)
        self.arrays.update(other.arrays)


class Spec(Protocol):
    """How one value is stored under a key."""

    def write(self, payload: Payload, key: str, value: Any) -> None: ...

    def read(self, payload: Payload, key: str) -> Any:
        """Return the value without reading the content of any array."""

    def validate(self, key: str, value: Any, sizes: Sizes) -> None:
        """Raise `ValueError` unless `value` is safe to pass to a kernel."""


type Schema = Mapping[str, Spec]


@dataclass(frozen=True, kw_only=True)
class _SingleArraySpec:
    is_optional: bool = False

    def write(self, payload: Payload, key: str, value: Any) -> None:
        if value is not None:
            payload.arrays[key] = value

    def read(self, payload: Payload, key: str) -> Any:
        return payload.arrays.get(key) if self.is_optional else payload.arrays[key]


@dataclass(frozen=True)
class ArraySpec(_SingleArraySpec):
    """A NumPy array. With `bound`, its values are indices below that size."""

    dtype: DTypeLike
    shape: tuple[Size, ...]
    bound: Size | None = None

    def validate(self, key: str, value: Any, sizes: Sizes) -> None:
        if value is None and self.is_optional:
            return
        if not isinstance(value, np.ndarray) or value.ndim != len(self.shape):
            raise ValueError(f"{key} must be a numeric array with {len(self.shape)} dimensions")
        shape = tuple(
            bind_size(size, actual, sizes)
            for size, actual in zip(self.shape, value.shape, strict=True)
        )
        if value.dtype != self.dtype or value.shape != shape:
            raise ValueError(
                f"{key} must be {np.dtype(self.dtype)} {shape}; got {value.dtype} {value.shape}"
            )
        if self.bound is not None and value.size:
            bound = sizes[self.bound] if isinstance(self.bound, str) else self.bound
            if not 0 <= value.min() <= value.max() < bound:
                raise ValueError(f"{key} must hold indices from 0 to {bound - 1:,}")


@dataclass(frozen=True)
class StringsSpec(_SingleArraySpec):
    """An Arrow array of strings."""

    length: Size

    def validate(self, key: str, value: Any, sizes: Sizes) -> None:
        if value is None and self.is_optional:
            return
        length = bind_size(self.length, len(value), sizes)
        if not isinstance(value, pa.LargeStringArray) or len(value) != length:
            raise ValueError(f"{key} must be {length:,} strings")
        value.validate(full=True)


@dataclass(frozen=True)
class ValueSpec:
    """A JSON value in the metadata. `convert`, such as `float`, rejects one of another type."""

    convert: Callable[[Any], Any]

    def write(self, payload: Payload, key: str, value: Any) -> None:
        payload.metadata[key] = value

    def read(self, payload: Payload, key: str) -> Any:
        return self.convert(payload.metadata[key])

    def validate(self, key: str, value: Any, sizes: Sizes) -> None:
        pass


@dataclass(frozen=True)
class RecordSpec:
    """None, or an object whose `attributes` are JSON values and the arguments of `factory`."""

    factory: Callable[..., Any]
    attributes: tuple[str, ...]

    def write(self, payload: Payload, key: str, value: Any) -> None:
        payload.metadata[key] = value and {name: getattr(value, name) for name in self.attributes}

    def read(self, payload: Payload, key: str) -> Any:
        return (stored := payload.metadata[key]) and self.factory(**stored)

    def validate(self, key: str, value: Any, sizes: Sizes) -> None:
        pass


def bind_size(size: Size, actual: int, sizes: Sizes) -> int:
    """Return the expected value of `size`. A name that is not in `sizes` is bound to `actual`."""
    return sizes.setdefault(size, actual) if isinstance(size, str) else size


def write_fields(prefix: str, schema: Schema, source: object) -> Payload:
    """Return the attributes of `source` that `schema` names, each under `prefix.name`."""
    payload = Payload({}, {})
    for name, spec in schema.items():
        spec.write(payload, f"{prefix}.{name}", getattr(source, name))
    return payload


def read_fields(prefix: str, schema: Schema, payload: Payload) -> dict[str, Any]:
    """Invert `write_fields`."""
    return {name: spec.read(payload, f"{prefix}.{name}") for name, spec in schema.items()}


def validate_fields(prefix: str, schema: Schema, source: object, sizes: Sizes) -> None:
    """Raise `ValueError` unless the attributes of `source` match `schema`."""
    for name, spec in schema.items():
        spec.validate(f"{prefix}.{name}", getattr(source, name), sizes)


class Storable:
    """A dataclass whose fields are stored as `schema` lists them, under the prefix `key`.

    Both are literals. Changing either changes the format, and needs a step in `migrations.py`.
    """

    key: ClassVar[str]
    schema: ClassVar[Schema]

    def save(self) -> Payload:
        return write_fields(self.key, self.schema, self)

    @classmethod
    def load(cls, payload: Payload) -> Self:
        return cls(**read_fields(cls.key, cls.schema, payload))

    def validate(self, sizes: Sizes) -> None:
        """Raise `ValueError` unless every array has its type, shape and range."""
        validate_fields(self.key, self.schema, self, sizes)
