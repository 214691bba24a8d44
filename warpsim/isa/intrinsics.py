"""Machine operations that Numba has no spelling for."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic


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


f64_bits = _reinterpret(types.float64, types.int64)
f64_from_bits = _reinterpret(types.int64, types.float64)
f32_bits = _reinterpret(types.float32, types.int32)
f32_from_bits = _reinterpret(types.int32, types.float32)
fma = intrinsic(_fma)
"""a * b + c with one rounding, in the type of a."""
trailing_zeros = intrinsic(_trailing_zeros)
