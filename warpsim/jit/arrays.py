"""Short IR for the elements and rows of C-ordered arrays, and the fields of records. This uses Numba's private hooks.

Numba copies an array's header to the stack for each access, and LLVM then spends its time on undoing that. A view that
is made here holds no reference to its array.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils


class Array:
    """A value of an array's type. It takes indices of `intp`, and a negative one counts from the end."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.context, self.builder, self.kind, self.value = context, builder, kind, value
        self.shape = [self._field("shape", axis) for axis in range(kind.ndim)]

    def get(self, indices: list[Any], result: Any) -> Any:
        """An element or, with fewer indices than axes, a view of type `result`."""
        builder = self.builder
        address = self._address(indices)
        shape = self.shape[len(indices) :]
        if not shape:
            return self.context.unpack_value(builder, self.kind.dtype, address, _alignment(self.kind))
        strides = [self._field("strides", axis) for axis in range(len(indices), self.kind.ndim)]
        sizes = {"nitems": reduce(builder.mul, shape), "itemsize": self._field("itemsize")}
        axes = {"shape": cgutils.pack_array(builder, shape), "strides": cgutils.pack_array(builder, strides)}
        return _header(self.context, builder, result, data=address, **sizes, **axes)

    def set(self, indices: list[Any], element: Any) -> None:
        self.context.pack_value(self.builder, self.kind.dtype, element, self._address(indices), _alignment(self.kind))

    def _address(self, indices: list[Any]) -> Any:
        offset, *inner = map(self._from_start, indices, self.shape)
        for length in self.shape[1:]:
            offset = self.builder.mul(offset, length)
            if inner:
                offset = self.builder.add(offset, inner.pop(0))
        return self.builder.gep(self._field("data"), [offset])

    def _from_start(self, index: Any, length: Any) -> Any:
        builder = self.builder
        return builder.select(builder.icmp_signed("<", index, index.type(0)), builder.add(index, length), index)

    def _field(self, name: str, *axis: int) -> Any:
        place = self.context.data_model_manager[self.kind].get_field_position(name)
        return self.builder.extract_value(self.value, [place, *axis])


def field_of(context: Any, builder: Any, kind: Any, record: Any, name: str) -> Any:
    """If it is an array, all but its address is constant."""
    field = kind.typeof(name)
    element = field.dtype if isinstance(field, types.NestedArray) else field
    data = cgutils.get_record_member(builder, record, kind.offset(name), context.get_data_type(element))
    if element is field:
        return context.unpack_value(builder, field, data, _alignment(kind))
    word = context.get_value_type(types.intp)
    axes = ir.ArrayType(word, field.ndim)
    sizes = {"nitems": word(field.nitems), "itemsize": word(field.size)}
    return _header(context, builder, field, data=data, shape=axes(field.shape), strides=axes(field.strides), **sizes)


def _alignment(holder: Any) -> int | None:
    """None is that of the value's own type."""
    return None if holder.aligned else 1


def _header(context: Any, builder: Any, kind: Any, **fields: Any) -> Any:
    model = context.data_model_manager[kind]
    header = context.get_constant_null(kind)
    for name, value in fields.items():
        header = builder.insert_value(header, value, model.get_field_position(name))
    return header
