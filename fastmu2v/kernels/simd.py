"""A vector type for kernels, which keeps a whole row of weights in registers.

A `Vector` is a fixed number of SIMD vectors, each of 16 float32 lanes. These are generic LLVM
vectors: one register with AVX-512, two with AVX2, four on Arm. A `Table` is an array whose dtype
is one row, so its width is part of its type and kernels are compiled for that width.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import NDArray

type Table = NDArray[np.void]
type Vector = Any  # exists only inside kernels

intrinsic: Callable[..., Any] = extending.intrinsic  # callers omit the first parameter

LANES = 16
INT32 = ir.IntType(32)
FLOAT_SIMD = ir.VectorType(ir.FloatType(), LANES)
INT_SIMD = ir.VectorType(INT32, LANES)
FLOAT_FLAGS = ("contract", "nsz")


def pad_width(dim: int) -> int:
    """Round `dim` up to a multiple of `LANES`."""
    return -(-dim // LANES) * LANES


def allocate_aligned(row_count: int, dim: int) -> NDArray[np.float32]:
    """Return zeros of shape (row_count, pad_width(dim)). Each row starts a cache line."""
    size = row_count * pad_width(dim)
    memory = np.zeros(size + LANES, np.float32)
    start = -memory.ctypes.data // 4 % LANES
    return memory[start : start + size].reshape(row_count, pad_width(dim))


def as_table(matrix: NDArray[np.float32]) -> Table:
    """Return a view of `matrix` with one element per row. `LANES` must divide its width."""
    return matrix.view([("row", np.float32, matrix.shape[1:])])[:, 0]


def allocate_table(row_count: int, dim: int) -> Table:
    """Return an aligned table of zeros, `pad_width(dim)` wide."""
    return as_table(allocate_aligned(row_count, dim))


class VectorType(types.Type):
    """The Numba type of a `Vector` that consists of `simd_count` SIMD vectors."""

    def __init__(self, simd_count: int) -> None:
        self.simd_count = simd_count
        super().__init__(name=f"Vector({simd_count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        llvm_type = ir.ArrayType(FLOAT_SIMD, vector_type.simd_count)
        super().__init__(manager, vector_type, llvm_type)  # type: ignore[no-untyped-call]


def _is_table(array_type: Any) -> bool:
    return isinstance(array_type.dtype, types.Record)


def get_vector_type(array_type: Any) -> VectorType:
    """Return the type that `load_vector` gives: a whole row of a table, or else one SIMD vector."""
    if _is_table(array_type):
        return VectorType(array_type.dtype.typeof("row").nitems // LANES)
    return VectorType(1)


def unpack_vector(builder: Any, vector: Any) -> list[Any]:
    """Emit code that extracts each SIMD vector of `vector`."""
    return [builder.extract_value(vector, index) for index in range(vector.type.count)]


def broadcast_scalar(builder: Any, value: Any) -> Any:
    """Emit code for a SIMD vector with `value` in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, INT32(0))
    return builder.shuffle_vector(first, first, INT_SIMD([0] * LANES))


def get_float_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Emit code for a pointer to the first float of `array[index]`."""
    array, is_table = context.make_array(array_type)(context, builder, array), _is_table(array_type)
    if context.enable_boundscheck:
        size = builder.extract_value(array.shape, 0)
        for bound in (index, builder.add(index, index.type(0 if is_table else LANES - 1))):
            cgutils.do_boundscheck(context, builder, bound, size, 0)
    element = builder.bitcast(builder.gep(array.data, [index]), ir.FloatType().as_pointer())
    return builder.gep(element, [INT32(array_type.dtype.offset("row") // 4 if is_table else 0)])


def get_simd_pointer(builder: Any, float_pointer: Any, offset: Any) -> Any:
    """Emit code for a pointer to the SIMD vector `offset` floats after `float_pointer`."""
    return builder.bitcast(builder.gep(float_pointer, [offset]), FLOAT_SIMD.as_pointer())


def _get_vector_pointers(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Return one pointer per SIMD vector, for an intrinsic whose arguments start (array, index)."""
    array_type, index_type = signature.args[:2]
    index = context.cast(builder, args[1], index_type, types.intp)
    first = get_float_pointer(context, builder, array_type, args[0], index)
    offsets = range(0, get_vector_type(array_type).simd_count * LANES, LANES)
    return [get_simd_pointer(builder, first, INT32(offset)) for offset in offsets]


@intrinsic
def load_vector(typing_context: Any, array: Any, index: Any) -> Any:
    """Return row `index` of a table, or `array[index : index + LANES]` of a flat 32-bit array."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _get_vector_pointers(context, builder, signature, args)
        return cgutils.pack_array(builder, [builder.load(pointer, align=4) for pointer in pointers])

    return get_vector_type(array)(array, index), emit_code


@intrinsic
def store_vector(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` to the memory that `load_vector(array, index)` reads."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = _get_vector_pointers(context, builder, signature, args)
        for simd_vector, pointer in zip(unpack_vector(builder, args[2]), pointers, strict=True):
            builder.store(simd_vector, pointer, align=4)

    return types.void(array, index, get_vector_type(array)), emit_code


@intrinsic
def prefetch_vector(typing_context: Any, table: Any, index: Any) -> Any:
    """Start to load row `index` of `table` into the cache."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        prototype = ir.FunctionType(ir.VoidType(), [FLOAT_SIMD.as_pointer(), INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        for pointer in _get_vector_pointers(context, builder, signature, args):
            # For writing, with maximum temporal locality, into the data cache.
            builder.call(function, [pointer, INT32(1), INT32(3), INT32(1)])

    return types.void(table, index), emit_code


@intrinsic
def make_zero_vector(typing_context: Any, array: Any) -> Any:
    """Return zeros, as wide as the result of `load_vector` for `array`."""
    vector_type = get_vector_type(array)
    return vector_type(array), lambda context, *_: context.get_value_type(vector_type)(None)


def _make_lanewise_intrinsic(emit_operation: Callable[..., Any]) -> Any:
    """Return a binary intrinsic on vectors. A scalar or a single SIMD vector is broadcast."""

    def resolve_types(typing_context: Any, a: Any, b: Any) -> Any:
        result_type = max(a, b, key=lambda operand_type: getattr(operand_type, "simd_count", 0))

        def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            def broadcast_operand(operand_type: Any, value: Any) -> list[Any]:
                if isinstance(operand_type, VectorType):
                    repeat_count = result_type.simd_count if operand_type.simd_count == 1 else 1
                    return unpack_vector(builder, value) * repeat_count
                scalar = context.cast(builder, value, operand_type, types.float32)
                return [broadcast_scalar(builder, scalar)] * result_type.simd_count

            pairs = zip(broadcast_operand(a, args[0]), broadcast_operand(b, args[1]), strict=True)
            return cgutils.pack_array(builder, [emit_operation(builder, x, y) for x, y in pairs])

        return result_type(a, b), emit_code

    return intrinsic(resolve_types)


def _overload_operators(operators: tuple[Any, ...], instruction: str) -> None:
    apply_instruction = _make_lanewise_intrinsic(
        lambda builder, x, y: getattr(builder, instruction)(x, y, flags=FLOAT_FLAGS)
    )

    def select_overload(a, b):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        if isinstance(a, VectorType) or isinstance(b, VectorType):
            return lambda a, b: apply_instruction(a, b)

    for python_operator in operators:
        overload(python_operator, jit_options={"forceinline": True})(select_overload)


_overload_operators((operator.add, operator.iadd), "fadd")
_overload_operators((operator.sub, operator.isub), "fsub")
_overload_operators((operator.mul, operator.imul), "fmul")
_overload_operators((operator.truediv,), "fdiv")


@_make_lanewise_intrinsic
def select_max(builder: Any, x: Any, y: Any) -> Any:
    """Return the greater operand in each lane, or `y` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


@_make_lanewise_intrinsic
def select_min(builder: Any, x: Any, y: Any) -> Any:
    """Return the lesser operand in each lane, or `y` where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", x, y), x, y)


@_make_lanewise_intrinsic
def mask_greater(builder: Any, x: Any, y: Any) -> Any:
    """Return 1 in each lane where `x > y`, and 0 elsewhere."""
    return builder.uitofp(builder.fcmp_ordered(">", x, y), FLOAT_SIMD)


@_make_lanewise_intrinsic
def scale_by_power_of_two(builder: Any, x: Any, exponent: Any) -> Any:
    """Return x * 2 ** exponent by adding the integer-valued `exponent` to x's exponent bits."""
    shifted = builder.shl(builder.fptosi(exponent, INT_SIMD), INT_SIMD([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(x, INT_SIMD), shifted), FLOAT_SIMD)
