"""Vectors of WIDTH numbers for compiled code. LLVM keeps them in whatever SIMD registers the host has.

They take + - * / & | ^ << >>, with a vector or a scalar on the right, and the functions below. Integers take - and ~
too. Nothing is promoted or reassociated, so each lane's result is that of the same scalar operation.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH, RUN = 32, 8

Vector: TypeAlias = Any


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element, self.is_float = element, isinstance(element, types.Float)
        super().__init__(f"Vector({element})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), WIDTH))


def _spread(context: Any, builder: Any, value: Any, given: Any, wanted: VectorType) -> Any:
    """`value` as a vector: a scalar is converted, and copied to every lane."""
    if isinstance(given, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(wanted), None)
    lane = ir.IntType(32)
    first = builder.insert_element(empty, context.cast(builder, value, given, wanted.element), lane(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(lane, WIDTH), None))


def _operands(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    pairs = zip(args, signature.args, strict=True)
    return [_spread(context, builder, value, given, signature.args[0]) for value, given in pairs]


def _binary(function: Any, for_integers: str, for_floats: str = "") -> None:
    def result(left: Any, right: Any) -> Any:
        return left if isinstance(left, VectorType) and (right == left or isinstance(right, types.Number)) else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit = getattr(builder, for_floats if signature.return_type.is_float else for_integers)
        return emit(*_operands(context, builder, signature, args))

    type_callable(function)(lambda context: result)
    lower_builtin(function, VectorType, types.Any)(generate)


def _unary(function: Any, emit: Callable[[Any, Any], Any]) -> None:
    def result(operand: Any) -> Any:
        return operand if isinstance(operand, VectorType) and not operand.is_float else None

    type_callable(function)(lambda context: result)
    lower_builtin(function, VectorType)(lambda context, builder, signature, args: emit(builder, *args))


_unary(operator.neg, lambda builder, vector: builder.sub(vector.type(None), vector))
_unary(operator.invert, lambda builder, vector: builder.not_(vector))
_binary(operator.add, "add", "fadd")
_binary(operator.sub, "sub", "fsub")
_binary(operator.mul, "mul", "fmul")
_binary(operator.truediv, "sdiv", "fdiv")
_binary(operator.and_, "and_")
_binary(operator.or_, "or_")
_binary(operator.xor, "xor")
_binary(operator.lshift, "shl")
_binary(operator.rshift, "ashr")


def _llvm(name: str, vector: VectorType, *others: Any) -> Any:
    """The signature and code of one of LLVM's lane-by-lane functions."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(vector)
        full_name = f"llvm.{name}.v{WIDTH}{'f' if vector.is_float else 'i'}{vector.element.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * len(args)), full_name)
        return builder.call(function, _operands(context, builder, signature, args))

    return vector(vector, *others), generate


def _bytewise(name: str) -> Any:
    def typed(context: Any, vector: VectorType, other: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.VectorType(ir.IntType(8), WIDTH * vector.element.bitwidth // 8)
            full_name = f"llvm.{name}.v{kind.count}i8"
            function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 2), full_name)
            operands = [builder.bitcast(operand, kind) for operand in _operands(context, builder, signature, args)]
            return builder.bitcast(builder.call(function, operands), args[0].type)

        return vector(vector, other), generate

    return intrinsic(typed)


def _address(context: Any, builder: Any, row_type: Any, row: Any) -> Any:
    data = context.make_array(row_type)(context, builder, row).data
    return builder.bitcast(data, context.get_value_type(VectorType(row_type.dtype)).as_pointer())


def _load(context: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, row, args[0]), align=1)

    return VectorType(row.dtype)(row), generate


def _splat(context: Any, value: Any, kind: Any) -> Any:
    vector = VectorType(kind.dtype)
    return vector(value, kind), lambda context, builder, signature, args: _spread(
        context, builder, args[0], value, vector
    )


def _store(context: Any, row: Any, vector: VectorType) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[1], _address(context, builder, row, args[0]), align=1)
        return context.get_dummy_value()

    return types.none(row, VectorType(row.dtype)), generate


def _cast(choose: Callable[[VectorType, VectorType], str]) -> Any:
    def typed(context: Any, vector: VectorType, kind: Any) -> Any:
        target = VectorType(kind.dtype)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, choose(vector, target))(args[0], context.get_value_type(target))

        return target(vector, kind), generate

    return intrinsic(typed)


def _conversion(source: VectorType, target: VectorType) -> str:
    if source.is_float != target.is_float:
        return "fptosi" if source.is_float else "sitofp"
    wider = target.element.bitwidth > source.element.bitwidth
    return ("fpext" if wider else "fptrunc") if source.is_float else ("sext" if wider else "trunc")


def _where_less(context: Any, left: VectorType, right: Any, chosen: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left_value, right_value, *outcomes = _operands(context, builder, signature, args)
        compare = builder.fcmp_ordered if left.is_float else builder.icmp_signed
        return builder.select(compare("<", left_value, right_value), *outcomes)

    return left(left, right, chosen, otherwise), generate


def _lanes_less(context: Any, left: VectorType, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = builder.fcmp_ordered if left.is_float else builder.icmp_signed
        less = compare("<", *_operands(context, builder, signature, args))
        return builder.zext(builder.bitcast(less, ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(left, right), generate


def _where_lanes(context: Any, mask: Any, chosen: Any, otherwise: VectorType) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.bitcast(builder.trunc(args[0], ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH))
        return builder.select(flags, _spread(context, builder, args[1], chosen, otherwise), args[2])

    return otherwise(types.int64, chosen, otherwise), generate


def _reduction(operation: str) -> Any:
    def typed(context: Any, vector: VectorType) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(context.get_value_type(vector.element), [args[0].type])
            name = f"llvm.vector.reduce.{operation}.v{WIDTH}i{vector.element.bitwidth}"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

        return vector.element(vector), generate

    return intrinsic(typed)


def _store_runs(context: Any, row: Any, starts: Any, vector: VectorType) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(row)(context, builder, args[0]).data
        places = context.make_array(starts)(context, builder, args[1]).data
        for number in range(WIDTH // RUN):
            run = builder.shuffle_vector(args[2], args[2], _lane_numbers(range(number * RUN, (number + 1) * RUN)))
            start = builder.gep(data, [builder.load(builder.gep(places, [ir.IntType(64)(number)]))])
            builder.store(run, builder.bitcast(start, run.type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(row, starts, VectorType(row.dtype)), generate


def spread(choices: Iterable[int]) -> Any:
    """Makes the function (row, start) -> the vector whose lanes have row[start + choice]. A choice is below 8."""
    choices = [int(choice) for choice in choices]

    def typed(context: Any, row: Any, start: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first = builder.gep(context.make_array(row)(context, builder, args[0]).data, [args[1]])
            eight = builder.load(
                builder.bitcast(first, ir.VectorType(context.get_value_type(row.dtype), 8).as_pointer()), align=1
            )
            return builder.shuffle_vector(eight, eight, _lane_numbers(choices))

        return VectorType(row.dtype)(row, types.int64), generate

    return intrinsic(typed)


def broadcast(choices: Iterable[int]) -> Any:
    """As `spread`, but it loads each element by itself. That is quicker where a choice fills a whole SIMD register."""
    choices = [int(choice) for choice in choices]

    def typed(context: Any, row: Any, start: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first = builder.gep(context.make_array(row)(context, builder, args[0]).data, [args[1]])
            vector = ir.Constant(context.get_value_type(signature.return_type), None)
            for choice in set(choices):
                element = builder.load(builder.gep(first, [ir.IntType(64)(choice)]))
                filled = _spread(context, builder, element, row.dtype, signature.return_type)
                taken = (lane + WIDTH if chosen == choice else lane for lane, chosen in enumerate(choices))
                vector = builder.shuffle_vector(vector, filled, _lane_numbers(taken))
            return vector

        return VectorType(row.dtype)(row, types.int64), generate

    return intrinsic(typed)


def permutation(sources: Iterable[int]) -> Any:
    """Makes the function vector -> the vector whose lanes have what these lanes had."""
    mask = _lane_numbers(sources)

    def typed(context: Any, vector: VectorType) -> Any:
        return vector(vector), lambda context, builder, signature, args: builder.shuffle_vector(*args, *args, mask)

    return intrinsic(typed)


def _lane_numbers(lanes: Iterable[int]) -> Any:
    numbers = [int(lane) for lane in lanes]
    return ir.Constant(ir.VectorType(ir.IntType(32), len(numbers)), numbers)


load = intrinsic(_load)
"""The WIDTH elements of a contiguous row."""
splat = intrinsic(_splat)
"""(number, NumPy type) -> the vector that has it in every lane."""
store = intrinsic(_store)
store_runs = intrinsic(_store_runs)
"""(row, starts, vector). Each RUN lanes go to the next of the starts in the row."""
astype = _cast(_conversion)
"""(vector, NumPy type). A float becomes an integer by truncation, and has to fit."""
view = _cast(lambda source, target: "bitcast")
where_less = intrinsic(_where_less)
"""(a, b, c, d) -> c where a < b, and d elsewhere."""
lanes_less = intrinsic(_lanes_less)
"""(a, b) -> a mask with a bit for each lane where a < b."""
where_lanes = intrinsic(_where_lanes)
"""(mask, a, b) -> a in the mask's lanes, and b elsewhere."""
total, union, largest = _reduction("add"), _reduction("or"), _reduction("smax")
"""Of a vector of integers: their sum, the bits that any of them has, and their maximum."""
maximum = intrinsic(lambda context, a, b: _llvm("smax", a, b))
minimum = intrinsic(lambda context, a, b: _llvm("smin", a, b))
add_saturating = intrinsic(lambda context, a, b: _llvm("sadd.sat", a, b))
maximum_of_bytes, add_bytes_saturating = _bytewise("smax"), _bytewise("sadd.sat")
"""The same, for each signed byte of each lane."""
magnitude = intrinsic(lambda context, a: _llvm("fabs", a))
truncate = intrinsic(lambda context, a: _llvm("trunc", a))
fma = intrinsic(lambda context, a, b, c: _llvm("fma", a, b, c))
