"""A helper's lowering to LLVM's IR, with short cuts for what it mostly does. This uses Numba's private hooks."""

import functools
from typing import Any

from numba import types
from numba.core import cgutils, ir, lowering

from warpsim.jit.arrays import Array, field_of


@functools.cache
def _size_of(kind: Any, codegen: Any) -> int:
    """Numba has LLVM parse a module for each variable's size."""
    return kind.get_abi_size(codegen.target_data)


class HelperLowering(lowering.Lower):  # type: ignore[misc]
    def init(self) -> None:
        super().init()
        self.context.get_abi_sizeof = functools.partial(_size_of, codegen=self.context.codegen())

    def emit_environment_object(self) -> None:
        """A helper uses no Python objects."""

    def lower_expr(self, result: Any, expression: Any) -> Any:
        if expression.op != "getattr" or not isinstance(kind := self.typeof(expression.value.name), types.Record):
            return super().lower_expr(result, expression)
        value = field_of(self.context, self.builder, kind, self.loadvar(expression.value.name), expression.attr)
        return self.context.cast(self.builder, value, kind.typeof(expression.attr), result)

    def lower_binop(self, result: Any, expression: Any, operator: Any) -> Any:
        """Numba would choose the signature a second time."""
        signature = self.fndesc.calltypes[expression]
        is_constant_power = expression.static_rhs is not ir.UNDEFINED
        if is_constant_power or not all(isinstance(kind, types.Number) for kind in signature.args):
            return super().lower_binop(result, expression, operator)
        operands = list(map(self._cast_var, (expression.lhs, expression.rhs), signature.args))
        value = self.context.get_function(operator, signature)(self.builder, operands)
        return self.context.cast(self.builder, value, signature.return_type, result)

    def lower_getitem(self, result: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if not self._is_plain(array, index):
            return super().lower_getitem(result, expression, array, index, signature)
        value = self._array(array).get(self._indices(index), signature.return_type)
        return self.context.cast(self.builder, value, signature.return_type, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        kind, given = self.typeof(array.name), signature.args[2]
        if self._is_plain(array, index) and len(self._index_types(index)) == kind.ndim:
            element = self.context.cast(self.builder, self._cast_var(value, given), given, kind.dtype)
            self._array(array).set(self._indices(index), element)
        else:
            super().lower_setitem(array, index, value, signature)

    def _is_plain(self, array: Any, index: Any) -> bool:
        """Whether this is a C-ordered array under whole numbers. Checking bounds is left to Numba."""
        kind, indices = self.typeof(array.name), self._index_types(index)
        are_whole = bool(indices) and all(isinstance(index, types.Integer) for index in indices)
        return (
            isinstance(kind, types.Array) and kind.layout == "C" and are_whole and not self.context.enable_boundscheck
        )

    def _array(self, variable: Any) -> Array:
        return Array(self.context, self.builder, self.typeof(variable.name), self.loadvar(variable.name))

    def _index_types(self, index: Any) -> list[Any]:
        kind = self.typeof(index.name)
        return list(kind) if isinstance(kind, types.BaseTuple) else [kind]

    def _indices(self, index: Any) -> list[Any]:
        value = self.loadvar(index.name)
        is_tuple = isinstance(self.typeof(index.name), types.BaseTuple)
        parts = zip(
            cgutils.unpack_tuple(self.builder, value) if is_tuple else [value], self._index_types(index), strict=True
        )
        return [self.context.cast(self.builder, part, kind, types.intp) for part, kind in parts]
