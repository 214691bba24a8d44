"""Machine operations that Numba has no spelling for."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CACHE_LINE_BYTES = 64
MOST_PREFETCHED_BYTES = 4 * CACHE_LINE_BYTES


def _reinterpret(source: Any, target: Any) -> Callable[[Any], Any]:
    def typed(context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(target))

        return target(source), generate

    return intrinsic(typed)


def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda context, builder, signature, args: builder.fma(*args)


def _trailing_zeros(context: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), generate


def _count_ones(context: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


def _pointer(context: Any, builder: Any, signature: Any, args: Any, element: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), context.get_value_type(element).as_pointer())


def _read_unsigned(context: Any, space: Any, address: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_pointer(context, builder, signature, args, kind.dtype), align=1)
        return context.cast(builder, value, kind.dtype, types.int64)

    return types.int64(space, types.int64, kind), generate


def _write_unsigned(context: Any, space: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, signature, args, value), align=1)
        return context.get_dummy_value()

    return types.none(space, types.int64, value), generate


def _copy_bytes(context: Any, space: Any, to: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(space)(context, builder, args[0]).data
        cgutils.raw_memcpy(builder, builder.gep(data, [args[1]]), builder.gep(data, [args[2]]), args[3], 1)
        return context.get_dummy_value()

    return types.none(space, types.int64, types.int64, types.int64), generate


def _clear_bytes(context: Any, space: Any, start: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cgutils.memset(builder, _pointer(context, builder, signature, args, types.uint8), args[2], 0)
        return context.get_dummy_value()

    return types.none(space, types.int64, types.int64), generate


def _compare_and_swap(context: Any, words: Any, index: Any, expected: Any, new: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = _pointer(context, builder, signature, args, words.dtype)
        return builder.extract_value(builder.cmpxchg(word, args[2], args[3], "seq_cst"), 1)

    return types.boolean(words, types.int64, words.dtype, words.dtype), generate


def _fetch_bytes(builder: Any, pointer: Any, size: int) -> None:
    start = builder.bitcast(pointer, ir.IntType(8).as_pointer())
    hints = [ir.IntType(32)(hint) for hint in (1, 3, 1)]  # for writing, into all levels, as data
    kind = ir.FunctionType(ir.VoidType(), [start.type, *(hint.type for hint in hints)])
    fetch = builder.module.declare_intrinsic("llvm.prefetch", [start.type], kind)
    for offset in range(0, size, CACHE_LINE_BYTES):
        builder.call(fetch, [builder.gep(start, [ir.IntType(64)(offset)]), *hints])


def _prefetch(context: Any, record: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _fetch_bytes(builder, args[0], min(record.size, MOST_PREFETCHED_BYTES))
        return context.get_dummy_value()

    return types.none(record), generate


def _prefetch_item(context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _fetch_bytes(builder, _pointer(context, builder, signature, args, types.uint8), 1)
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


def _as_matrix(context: Any, storage: Any, rows: Any, columns: Any) -> Any:
    kind = types.Array(storage.dtype, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flat = context.make_array(storage)(context, builder, args[0])
        matrix = context.make_array(kind)(context, builder)
        strides = [builder.mul(args[2], flat.itemsize), flat.itemsize]
        context.populate_array(
            matrix, data=flat.data, shape=args[1:], strides=strides, itemsize=flat.itemsize, meminfo=None
        )
        return matrix._getvalue()

    return kind(storage, types.int64, types.int64), generate


f64_bits = _reinterpret(types.float64, types.int64)
f64_from_bits = _reinterpret(types.int64, types.float64)
f32_bits = _reinterpret(types.float32, types.int32)
f32_from_bits = _reinterpret(types.int32, types.float32)
fma = intrinsic(_fma)
"""a * b + c with one rounding, in the type of a."""
trailing_zeros = intrinsic(_trailing_zeros)
count_ones = intrinsic(_count_ones)
read_unsigned = intrinsic(_read_unsigned)
"""(bytes, address, type) -> the value there. It checks no bounds."""
write_unsigned = intrinsic(_write_unsigned)
copy_bytes = intrinsic(_copy_bytes)
"""(bytes, to, source, size), where the two ranges don't overlap."""
clear_bytes = intrinsic(_clear_bytes)
"""(bytes, start, size)."""
compare_and_swap = intrinsic(_compare_and_swap)
"""(words, index, expected, new) -> whether the word was as expected, and so has been replaced. It is atomic."""
prefetch = intrinsic(_prefetch)
"""Starts to bring a record into the CPU's cache, or the first fields of a large one."""
prefetch_item = intrinsic(_prefetch_item)
"""(array, index): the same for one item. It checks no bounds, and needs none."""
as_matrix = intrinsic(_as_matrix)
"""(flat array, rows, columns) -> its start, as a row-major matrix."""
