"""The decorators that compile and cache every kernel."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching
from numba.core.runtime.nrt import rtsys
from numba.extending import overload

# Every flag but `nnan` and `ninf`, which would optimize the divergence checks away.
FAST_MATH_FLAGS = {"reassoc", "contract", "arcp", "nsz", "afn"}
# Without Numba's runtime a kernel cannot allocate, and its loops do no reference counting.
_JIT_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "fastmath": FAST_MATH_FLAGS,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

to_unsigned: Callable[[Any], int] = cast(Any, np.uint64)
"""Cast an array index. Numba checks a signed one for wraparound, which slows inner loops."""


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an entry point that takes positional arguments, releases the GIL and is cached."""
    compiled = numba.njit(nogil=True, **_JIT_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache directory is writable: compile in each process
        compiled._cache = _KernelCache(function)

    @wraps(function)
    def call_kernel(*args: Any) -> Any:
        return compiled(*map(as_writable, args))

    return cast(Function, call_kernel)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. It is inlined at each call site."""
    options = {"forceinline": True, "no_cpython_wrapper": True, **_JIT_OPTIONS}
    return numba.njit(**options)(function)  # type: ignore[no-any-return]


def make_dispatcher(implementations: dict[type, Any]) -> Callable[..., Any]:
    """Return an inline kernel that dispatches on the named-tuple class of its first argument.

    Only the selected implementation is compiled.
    """

    def dispatch_call(*args: Any) -> Any:
        return implementations[type(args[0])](*args)

    def select_overload(*args):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        implementation = implementations[args[0].instance_class]
        return lambda *args: implementation(*args)

    options = cast(Any, _JIT_OPTIONS | {"forceinline": True})
    overload(dispatch_call, jit_options=options)(select_overload)
    return dispatch_call


def as_writable(value: Any) -> Any:
    """Return a view of `value` without the read-only flag. Tuples are converted recursively.

    Numba compiles again for each combination of flags, and memory-mapped arrays are read-only.
    """
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        interface = {**value.__array_interface__, "data": (value.ctypes.data, False)}
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=value))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(as_writable, value))
    return value


class _KernelCache(caching.FunctionCache):
    """Numba's cache key ignores edits to a callee's file, and whether bounds are checked."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        # An index with another version is not unpickled. It may name classes that no longer exist.
        self._cache_file._version += _compute_source_digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base method first loads the whole compiler, which takes longer than a request.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        key = super()._index_key(sig, codegen)  # type: ignore[no-untyped-call]
        return (*key, numba.config.BOUNDSCHECK)  # type: ignore[attr-defined]


@cache
def _compute_source_digest() -> str:
    """Hash every source file of this package and its subpackages."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(source).hexdigest()
