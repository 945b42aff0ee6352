"""One array in one Arrow file, read back by memory map."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

type Array = NDArray[Any] | pa.Array

_CACHE_LINE_BYTES = 64
_MAGIC_BYTES = 8  # the signature that precedes the schema in an Arrow file
_WRITE_OPTIONS = pa.ipc.IpcWriteOptions(allow_64bit=True)


def write_array(path: Path, array: Array) -> None:
    """Create the file `path` and flush it to disk. A NumPy array is stored flattened."""
    is_numpy = isinstance(array, np.ndarray)
    batch = _build_aligned_batch(array) if is_numpy else pa.record_batch([array], ["v"])
    with path.open("xb") as file:
        with pa.ipc.new_file(file, batch.schema, options=_WRITE_OPTIONS) as writer:
            writer.write_batch(batch)
        file.flush()
        os.fsync(file.fileno())


def map_file(path: Path) -> pa.Buffer:
    """Return a read-only memory map of `path`. It stays valid after the file is deleted."""
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def read_array(content: pa.Buffer) -> Array:
    """Return the array in the `content` of a file from `write_array`, without copying it."""
    batch = pa.ipc.open_file(content).get_batch(0)
    if not (metadata := batch.schema.metadata):
        return batch.column(0)
    dtype, shape = metadata[b"dtype"].decode(), [int(size) for size in metadata[b"shape"].split()]
    # Not `to_numpy`, which imports pandas.
    return np.frombuffer(batch.column(0).buffers()[1], dtype, len(batch)).reshape(shape)


def _build_aligned_batch(array: NDArray[Any]) -> pa.RecordBatch:
    """Pad the schema so that the values start on a cache line, where SIMD loads are fast."""
    # Arrow packs booleans into bits, which a kernel cannot read from a memory map.
    arrow_type = pa.uint8() if array.dtype == bool else pa.from_numpy_dtype(array.dtype)
    values = pa.py_buffer(np.ascontiguousarray(array).reshape(-1))
    column = pa.Array.from_buffers(arrow_type, array.size, [None, values])
    batch = pa.record_batch([column], ["v"])
    body_bytes = -(-array.nbytes // 8) * 8
    header_bytes = _MAGIC_BYTES + _count_batch_bytes(batch) - body_bytes
    shape = " ".join(map(str, array.shape))
    for padding in range(_CACHE_LINE_BYTES):
        metadata = {"dtype": array.dtype.name, "shape": shape + " " * padding}
        batch = batch.replace_schema_metadata(metadata)
        if (header_bytes + batch.schema.serialize().size) % _CACHE_LINE_BYTES == 0:
            break
    return batch


def _count_batch_bytes(batch: pa.RecordBatch) -> int:
    """Like `pa.ipc.get_record_batch_size`, which is limited to 2**31 elements."""
    counter = pa.MockOutputStream()
    writer = pa.ipc.new_stream(counter, batch.schema, options=_WRITE_OPTIONS)
    writer.write_batch(batch)
    return int(counter.size() - batch.schema.serialize().size)
