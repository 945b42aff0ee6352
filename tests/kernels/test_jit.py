import numpy as np
from numba import config

from fastmu2v.kernels import jit


def test_cache_ignores_index_with_another_source_digest(tmp_path, monkeypatch):
    """The index names the classes of the arguments, which an upgrade may have moved."""

    def zero_first_value(values):
        values[0] = 0

    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    jit.kernel(zero_first_value)(np.ones(1))
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(index.read_bytes().replace(b"numba.core.types", b"numba.gone.types"))

    monkeypatch.setattr(jit, "_compute_source_digest", lambda: "newer")
    values = np.ones(1)
    jit.kernel(zero_first_value)(values)
    assert values[0] == 0


def test_source_digest_covers_subpackage_files(tmp_path, monkeypatch):
    compute_digest = jit._compute_source_digest.__wrapped__  # bypasses `functools.cache`
    monkeypatch.setattr(jit, "__file__", str(tmp_path / "jit.py"))
    nested_module = tmp_path / "cuda" / "sgd" / "tile.py"
    nested_module.parent.mkdir(parents=True)
    nested_module.write_text("SLOT_COUNT = 6\n")
    original_digest = compute_digest()

    nested_module.with_suffix(".nbi").write_text("a cache index, which is not source code")
    assert compute_digest() == original_digest
    nested_module.write_text("SLOT_COUNT = 7\n")
    assert compute_digest() != original_digest
