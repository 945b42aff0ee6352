"""Normalization of ids."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fastmu2v.data.ids import normalize_id, normalize_ids
from fastmu2v.errors import InputError


@pytest.mark.parametrize("value", [7, 7.0, "7", " 7", b"7", np.int64(7), np.float32(7)])
def test_normalize_id_unifies_representations(value):
    assert normalize_id(value) == "7"


@pytest.mark.parametrize("size", [2, 2000])
@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pa.array, np.float64, iter])
def test_normalize_ids_accepts_containers(convert, size):
    ids = normalize_ids(convert(list(range(size))))
    assert pa.array(ids).to_pylist() == [str(number) for number in range(size)]


def test_normalize_id_keeps_long_integers_and_rejects_rounded_floats():
    assert normalize_ids(pd.Series([2**62 + 1, None], dtype="Int64")) == [str(2**62 + 1), ""]
    for rounded in (float(2**62), np.float32(2**24 + 1)):
        with pytest.raises(InputError, match="rounded"):
            normalize_id(rounded)
