"""Intrinsics for register blocking: they process a few columns of a table at a time.

Here a block is the `LANES` columns from `column` on, in each of a tuple of `rows`. It is held as a
`Vector` with one SIMD vector per row.
"""

from itertools import pairwise
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from fastmu2v.kernels.simd import (
    FLOAT_FLAGS,
    LANES,
    VectorType,
    broadcast_scalar,
    get_float_pointer,
    get_simd_pointer,
    get_vector_type,
    intrinsic,
    unpack_vector,
)


def _get_block_pointers(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Return one pointer per row, for an intrinsic whose arguments start (table, rows, column)."""
    table_type, row_types, column_type = signature.args[:3]
    offset = context.cast(builder, args[2], column_type, types.intp)
    pointers = []
    for row, row_type in zip(cgutils.unpack_tuple(builder, args[1]), row_types, strict=True):
        index = context.cast(builder, row, row_type, types.intp)
        row_pointer = get_float_pointer(context, builder, table_type, args[0], index)
        pointers.append(get_simd_pointer(builder, row_pointer, offset))
    return pointers


@intrinsic
def load_block(typing_context: Any, table: Any, rows: Any, column: Any) -> Any:
    """Return the block of `table` at `rows` and `column`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _get_block_pointers(context, builder, signature, args)
        return cgutils.pack_array(builder, [builder.load(pointer, align=4) for pointer in pointers])

    return VectorType(len(rows))(table, rows, column), emit_code


@intrinsic
def store_block(typing_context: Any, table: Any, rows: Any, column: Any, vector: Any) -> Any:
    """Overwrite the block of `table` at `rows` and `column` with `vector`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = _get_block_pointers(context, builder, signature, args)
        for simd_vector, pointer in zip(unpack_vector(builder, args[3]), pointers, strict=True):
            builder.store(simd_vector, pointer, align=4)

    return types.void(table, rows, column, VectorType(len(rows))), emit_code


@intrinsic
def add_to_block(typing_context: Any, table: Any, rows: Any, column: Any, vector: Any) -> Any:
    """Add `vector` to a block, in place. A row that occurs twice in `rows` gets both additions."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = _get_block_pointers(context, builder, signature, args)
        for simd_vector, pointer in zip(unpack_vector(builder, args[3]), pointers, strict=True):
            previous = builder.load(pointer, align=4)
            builder.store(builder.fadd(previous, simd_vector, flags=FLOAT_FLAGS), pointer, align=4)

    return types.void(table, rows, column, VectorType(len(rows))), emit_code


@intrinsic
def broadcast_column(typing_context: Any, table: Any, rows: Any, column: Any) -> Any:
    """Return, for each of `rows`, a SIMD vector with `table[row, column]` in every lane."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalars = (
            builder.load(builder.bitcast(pointer, ir.FloatType().as_pointer()))
            for pointer in _get_block_pointers(context, builder, signature, args)
        )
        return cgutils.pack_array(builder, [broadcast_scalar(builder, value) for value in scalars])

    return VectorType(len(rows))(table, rows, column), emit_code


@intrinsic
def compute_prefix_sums(typing_context: Any, initial: Any, vector: Any) -> Any:
    """Return the exclusive prefix sums of `vector`'s SIMD vectors from `initial`, and the total."""
    result_type = types.Tuple([vector, initial])

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = unpack_vector(builder, args[0])
        for simd_vector in unpack_vector(builder, args[1]):
            sums.append(builder.fadd(sums[-1], simd_vector, flags=FLOAT_FLAGS))
        results = [cgutils.pack_array(builder, values) for values in (sums[:-1], sums[-1:])]
        return context.make_tuple(builder, result_type, results)

    return result_type(initial, vector), emit_code


@intrinsic
def get_width(typing_context: Any, table: Any) -> Any:
    """Return the number of columns of `table`, as a compile-time constant."""
    width = LANES * get_vector_type(table).simd_count
    return types.intp(table), lambda context, *_: context.get_constant(types.intp, width)


@intrinsic
def apply_by_column_band(typing_context: Any, function: Any, tables: Any, args: Any) -> Any:
    """Call `function(*tables, *args)` once for each band of columns. `tables` share one width.

    Two rows of a band fit in the registers. Spilling them would halve the speed for wide rows.
    """
    *_, cpu_features = cpu_target.target_context.codegen().magic_tuple()
    table, simd_count = tables[0], get_vector_type(tables[0]).simd_count
    band_count = -(-simd_count // (14 if "+avx512f" in cpu_features else 3))
    calls = []
    for start, stop in pairwise(simd_count * band // band_count for band in range(band_count + 1)):
        columns = types.NestedArray(types.float32, (LANES * (stop - start),))
        field: Any = {"type": columns, "offset": start * 4 * LANES}
        band = table.copy(dtype=types.Record([("row", field)], table.dtype.size, aligned=False))
        argument_types = (*[band] * len(tables), *args)
        calls.append(typing_context.resolve_function_type(function, argument_types, {}))

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        operands = [value for group in values[1:] for value in cgutils.unpack_tuple(builder, group)]
        for call in calls:
            context.get_function(function, call)(builder, operands)

    return types.void(function, tables, args), emit_code
