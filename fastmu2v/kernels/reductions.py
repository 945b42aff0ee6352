"""Intrinsics that work across the lanes of a SIMD vector: sums, comparisons and masks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastmu2v.kernels.simd import (
    FLOAT_FLAGS,
    FLOAT_SIMD,
    INT32,
    INT_SIMD,
    LANES,
    VectorType,
    broadcast_scalar,
    get_float_pointer,
    get_simd_pointer,
    intrinsic,
    unpack_vector,
)

# Halves first: where each half is a hardware register, adding them needs no shuffle.
_REDUCTION_STRIDES = (8, 4, 2, 1)


@intrinsic
def multiply_to_lanes(typing_context: Any, a: Any, b: Any) -> Any:
    """Return one SIMD vector whose lanes sum to the dot product of `a` and `b`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(*(unpack_vector(builder, vector) for vector in args), strict=True)
        total, *products = (builder.fmul(x, y, flags=FLOAT_FLAGS) for x, y in pairs)
        for product in products:
            total = builder.fadd(total, product, flags=FLOAT_FLAGS)
        return cgutils.pack_array(builder, [total])

    return VectorType(1)(a, a), emit_code


@intrinsic
def sum_lanes_by_row(typing_context: Any, table: Any, column: Any) -> Any:
    """Return a SIMD vector whose lane `i` is the sum of `table[i, column : column + LANES]`.

    `table` must have at least `LANES` rows. Reducing them together takes 15 additions, where
    reducing each separately takes 64.
    """

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        offset = context.cast(builder, args[1], column, types.intp)
        rows = (
            get_float_pointer(context, builder, table, args[0], offset.type(row))
            for row in range(LANES)
        )
        sums = [builder.load(get_simd_pointer(builder, row, offset), align=4) for row in rows]
        for stride in _REDUCTION_STRIDES:
            lanes = [lane + LANES * bool(lane & stride) for lane in range(LANES)]
            direct, swapped = INT_SIMD(lanes), INT_SIMD([lane ^ stride for lane in lanes])
            sums = [
                builder.fadd(
                    builder.shuffle_vector(x, y, direct), builder.shuffle_vector(x, y, swapped)
                )
                for x, y in zip(sums[:stride], sums[stride:], strict=True)
            ]
        return cgutils.pack_array(builder, sums)

    return VectorType(1)(table, column), emit_code


@intrinsic
def sum_lanes(typing_context: Any, vector: Any) -> Any:
    """Return the sum of the lanes of one SIMD vector."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (sums,) = unpack_vector(builder, args[0])
        for stride in _REDUCTION_STRIDES:  # as in `sum_lanes_by_row`, so that both round the same
            swapped = INT_SIMD([lane ^ stride for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, swapped))
        return builder.extract_element(sums, INT32(0))

    return types.float32(VectorType(1)), emit_code


@intrinsic
def is_any_above(typing_context: Any, a: Any, b: Any) -> Any:
    """Return whether any lane of the SIMD vector `a` is greater than the same lane of `b`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bitmask = ir.IntType(LANES)
        is_above = builder.fcmp_ordered(">", *(unpack_vector(builder, arg)[0] for arg in args))
        return builder.icmp_unsigned("!=", builder.bitcast(is_above, bitmask), bitmask(0))

    return types.boolean(VectorType(1), VectorType(1)), emit_code


@intrinsic
def mask_first_lanes(typing_context: Any, lane_count: Any) -> Any:
    """Return a SIMD vector with 1 in its first `lane_count` lanes and 0 in the others."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = INT_SIMD(list(range(LANES)))
        mask = builder.icmp_signed("<", lanes, broadcast_scalar(builder, args[0]))
        return cgutils.pack_array(builder, [builder.uitofp(mask, FLOAT_SIMD)])

    return VectorType(1)(types.int32), emit_code


@intrinsic
def mask_equal(typing_context: Any, integers: Any, value: Any) -> Any:
    """Return 1 where `integers`, loaded from an int32 array, equals `value`, and 0 elsewhere."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = builder.bitcast(unpack_vector(builder, args[0])[0], INT_SIMD)
        mask = builder.icmp_signed("==", lanes, broadcast_scalar(builder, args[1]))
        return cgutils.pack_array(builder, [builder.uitofp(mask, FLOAT_SIMD)])

    return VectorType(1)(VectorType(1), types.int32), emit_code
