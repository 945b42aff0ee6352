"""Run DuckDB offline and with bounded threads, and collect its results as Arrow."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import duckdb
import pyarrow as pa

from fastmu2v.settings import count_usable_cores

type Connection = duckdb.DuckDBPyConnection

BATCH_ROWS = 2**19
SPILL_BYTES = 2**28  # a larger result is written to a temporary file


@contextmanager
def open_connection() -> Iterator[Connection]:
    with tempfile.TemporaryDirectory(prefix="fastmu2v-") as temporary_directory:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": temporary_directory,
            "threads": min(count_usable_cores(), 8),
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.execute("SET arrow_large_buffer_size = true")
            yield connection


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def stream_query(connection: Connection, query: str, *parameters: object) -> pa.RecordBatchReader:
    return connection.sql(query, params=list(parameters)).to_arrow_reader(BATCH_ROWS)


def collect_batches(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    """Return one table. A large one is memory-mapped, so the system can page it out."""
    batches, buffered, byte_count = iter(batches), [], 0
    for batch in batches:
        buffered.append(batch)
        if (byte_count := byte_count + batch.nbytes) > SPILL_BYTES:
            break
    else:
        return pa.Table.from_batches(buffered, schema)
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in chain((buffered.pop(0) for _ in range(len(buffered))), batches):
                writer.write_batch(batch)
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()
