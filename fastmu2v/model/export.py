"""`export`: vectors in files that other programs read."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastmu2v.data.ragged import Floats, Ints
from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter
from fastmu2v.model.model import Model
from fastmu2v.model.requests import Labels, resolve_users
from fastmu2v.model.vectors import (
    ROWS_PER_BLOCK,
    VECTOR_KINDS,
    get_names,
    get_vectors,
    validate_kind,
)
from fastmu2v.parallel import make_slices
from fastmu2v.storage.atomic import write_atomically
from fastmu2v.storage.directory import StrPath

_RESERVED_CHARACTERS = re.compile(r"[\s%]")  # in a word2vec name


def export(model: Model, path: StrPath, *, kind: str = "items", serving: bool = False) -> None:
    """Write one vector for each item, user or label.

    Args:
        model: A trained model.
        path: The file to write. Its extension selects the format: .parquet, .npz, word2vec text
            (.txt or .vec) or word2vec binary (.bin).
        kind: "items", "users", "item-labels" or "user-labels".
        serving: Write vectors for an inner-product index: a user's vector times an item's is the
            score of `recommend` without its sparse terms. Otherwise, compare vectors by cosine.

    Raises:
        InputError: The format or `kind` is unknown, or the model has no such vectors.
        StorageError: The file cannot be written. An existing file is then unchanged.
    """
    if (write_vectors := WRITERS.get(Path(path).suffix.lower())) is None:
        raise InputError(f"{path} has no known format. End it in one of {', '.join(WRITERS)}.")
    validate_kind(kind)
    if serving and kind.endswith("labels"):
        raise InputError(
            t"Labels have no serving vectors. Use {Parameter('kind', 'items')} or "
            t"{Parameter('kind', 'users')}."
        )
    names = get_names(model.data, kind).strings
    if not len(names):
        description = kind.replace("-", " ")
        raise InputError(t"The model has no {description}. Choose another {Parameter('kind')}.")
    vectors = _collect_vectors(model, kind, serving, len(names))
    with write_atomically(path) as file:
        write_vectors(file, VECTOR_KINDS[kind], names, vectors)


def query_vectors(
    model: Model, users: Any = None, *, labels: Labels | None = None, history: Any = None
) -> Floats:
    """Compute the vectors to look up in an index of exported serving vectors of items.

    Args:
        model: The model whose items were exported.
        users: An id, a list of ids, `ALL`, or a table of ids with labels for the new users.
        labels: Without `users`: one new user's labels, by field.
        history: Without `users`: the items that one new user liked, oldest first.

    Returns:
        A float32 array with one row per user.

    Raises:
        InputError: No user is given, or a single user id is unknown.
    """
    batch = resolve_users(model.data, users, labels, history).get_user_batch()
    return model.scorer.compute_serving_user_vectors(batch)


def _collect_vectors(model: Model, kind: str, serving: bool, row_count: int) -> Floats:
    data, scorer = model.data, model.scorer
    if serving and kind == "items":
        return scorer.compute_serving_item_vectors()

    def compute_block(rows: Ints) -> Floats:
        if serving:
            return scorer.compute_serving_user_vectors(data.get_user_batch(rows))
        return scorer.strip_padding(get_vectors(data, scorer, kind, rows))

    vectors = np.empty((row_count, compute_block(np.arange(1)).shape[1]), np.float32)
    for block in make_slices(row_count, ROWS_PER_BLOCK):
        vectors[block] = compute_block(np.arange(block.start, block.stop))
    return vectors


def _write_parquet(file: BinaryIO, id_column: str, names: pa.Array, vectors: Floats) -> None:
    lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    pq.write_table(pa.table({id_column: names, "vector": lists}), file, use_dictionary=False)


def _write_npz(file: BinaryIO, id_column: str, names: pa.Array, vectors: Floats) -> None:
    np.savez(file, ids=np.array(names.to_pylist(), str), vectors=vectors)


def _write_word2vec(
    encode_vector: Callable[[Floats], bytes],
    file: BinaryIO,
    id_column: str,
    names: pa.Array,
    vectors: Floats,
) -> None:
    file.write(b"%d %d\n" % vectors.shape)
    for name, vector in zip(names.to_pylist(), vectors, strict=True):
        word = _RESERVED_CHARACTERS.sub(lambda match: quote(match[0]), name)
        file.write(b"%b %b\n" % (word.encode(), encode_vector(vector)))


def _encode_as_text(vector: Floats) -> bytes:
    """Nine digits restore a float32 exactly."""
    return (b" %.9g" * len(vector))[1:] % tuple(vector.tolist())


WRITERS: dict[str, Callable[[BinaryIO, str, pa.Array, Floats], None]] = {
    ".parquet": _write_parquet,
    ".npz": _write_npz,
    ".txt": partial(_write_word2vec, _encode_as_text),
    ".vec": partial(_write_word2vec, _encode_as_text),
    ".bin": partial(_write_word2vec, lambda vector: vector.astype("<f4").tobytes()),
}
