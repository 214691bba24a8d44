"""Calls to an entry by its address. Caller and callee are then compiled apart, and each only once."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from warpsim.jit import specialise, type_of

_addresses: dict[Any, int] = {}


def address_of(function: Any, *examples: Any) -> int:
    """Of an entry that returns nothing, for arguments of exactly these types."""
    if (special := specialise(function, *examples)) not in _addresses:
        result = function.overloads[tuple(map(type_of, examples))]
        _addresses[special] = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return _addresses[special]


def _call_at(context: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention, kinds = context.call_conv, tuple(arguments)
        callee = builder.inttoptr(args[0], convention.get_function_type(types.none, kinds).as_pointer())
        values = cgutils.unpack_tuple(builder, args[1])
        status, _ = convention.call_function(builder, callee, types.none, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.int64, arguments), generate


call_at = intrinsic(_call_at)
"""(address, tuple of arguments). Nothing checks that they have the types of `address_of`'s examples."""
