"""A launch's arguments: the bytes of the kernel's parameters, and the arrays that they point at."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np

from warpsim.errors import LaunchError
from warpsim.program.flow import instructions_of
from warpsim.program.opcodes import Op
from warpsim.program.program import POINTER_BYTES, Parameter
from warpsim.program.tensor_map import GRANULE, MAP_ALIGNMENT, TENSOR_MAP_BYTES
from warpsim.ptx.kernel import LoweredKernel
from warpsim.ptx.lowering.symbols import MAX_PARAMETER_BYTES, alignment_of, kind_of, size_of
from warpsim.ptx.mangling import plain_name
from warpsim.ptx.syntax import Variable
from warpsim.runtime.host_arrays import HostArray, HostArrays, in_place
from warpsim.runtime.memory import GlobalMemory
from warpsim.runtime.structs import Bits, Struct, packed
from warpsim.runtime.tensor_maps import TensorMap, described, host_array_of
from warpsim.scenario.arrays import native_dtype
from warpsim.scenario.ptx_keys import MAX_NESTING


class HostArguments:
    """Python's arguments to a PTX kernel. Each array gets a place in global memory, and is copied there."""

    def __init__(self, kernel: LoweredKernel, named: Mapping[str, Any], memory: GlobalMemory) -> None:
        function, self.kernel, self.memory = kernel.function, kernel, memory
        if len(named) != len(function.parameters):
            types = ", ".join(map(_type_name, function.parameters))
            raise LaunchError(
                f"{plain_name(function.name)} takes {len(function.parameters)} arguments ({types}), "
                f"and got {len(named)}"
            )
        members = count()
        args = {name: _gathered(arg, name, members) for name, arg in named.items()}
        hosts = {name: host for name, leaf in _leaves(args) if (host := _host_array(leaf))}
        self.arrays = HostArrays(hosts, memory)
        parameters = bytearray(kernel.parameter_bytes)
        for variable, offset, (name, arg) in zip(
            function.parameters, kernel.parameter_offsets, args.items(), strict=True
        ):
            encoded = self._encode(name, variable, offset, arg)
            if encoded is None or len(encoded) != size_of(variable):
                what = {np.ndarray: "an array", Struct: "a struct", TensorMap: "a tensor map"}.get(type(arg))
                raise LaunchError(
                    f"argument {name} of {plain_name(function.name)} is a {_type_name(variable)}, "
                    f"and can't be {what or format(repr(arg), '.60')}"
                )
            parameters[offset : offset + len(encoded)] = encoded
        self.parameters = bytes(parameters)
        self.arrays.copy_in()

    def overruns(self, changed: Mapping[str, np.ndarray]) -> list[str]:
        """A note for each tensor whose rows TMA may have stored past."""
        stores = any(i.op in (Op.TENSOR_STORE, Op.TENSOR_REDUCE) for i in instructions_of(self.kernel.graph.blocks))
        return [
            f"TMA stores whole pieces of {GRANULE} bytes, so a box at the edge of argument {name} "
            f"also overwrites the {slack} bytes after each row"
            for name in changed
            if stores and (slack := self.arrays.arrays[name].slack)
        ]

    def _encode(self, name: str, variable: Variable, offset: int, arg: Any) -> bytes | None:
        size = size_of(variable)
        if isinstance(arg, Struct):
            givens = self.kernel.graph.outline.givens.values()
            reads = {(given.offset - offset, given.size) for given in givens if isinstance(given, Parameter)}
            members = self._member(name, arg)
            return packed(name, members, size, alignment_of(variable), reads) if variable.dimensions else None
        if name not in self.arrays.arrays:
            return _scalar_bytes(variable, arg)
        contents: bytes = self._member(name, arg).contents
        if isinstance(arg, TensorMap) and size != TENSOR_MAP_BYTES:
            buffer = self.memory.allocate(f"argument {name}'s tensor map", TENSOR_MAP_BYTES)
            self.memory.view(buffer).data[:], contents = contents, _pointer(buffer.address).contents
        return None if kind_of(variable).is_float else contents

    def _member(self, name: str, arg: Any) -> Any:
        if isinstance(arg, Struct):
            return Struct({key: self._member(key, member) for key, member in arg.members.items()})
        if isinstance(arg, TensorMap):
            return Bits(bytes(described(arg, self.arrays.address(name))), MAP_ALIGNMENT)
        if arg is None or name in self.arrays.arrays:
            return _pointer(0 if arg is None else self.arrays.address(name))
        if isinstance(arg, np.generic | bool) and not np.asarray(arg).dtype.hasobject:
            return Bits(_bits_of(arg), np.asarray(arg).dtype.alignment)
        if isinstance(arg, bytes):
            return Bits(arg, 1)
        if isinstance(arg, int | float):
            return int(arg) if isinstance(arg, int) else float(arg)
        raise LaunchError(f"argument {name} is a member of a struct, and can't be {arg!r:.60}")


def _gathered(arg: Any, name: str, members: Iterator[int]) -> Any:
    """A tuple, a list or a dict as a struct, whose members have names such as 0.2. `members` counts them."""
    if name.count(".") > MAX_NESTING or next(members) > 2 * MAX_PARAMETER_BYTES:
        raise LaunchError(
            f"argument {name.partition('.')[0]} is too large or too deep for a struct: if it is an array, pass NumPy's"
        )
    if not isinstance(arg, tuple | list | dict):
        return in_place(arg, f"argument {name}")
    pairs = arg.items() if isinstance(arg, dict) else zip(getattr(arg, "_fields", range(len(arg))), arg, strict=True)
    return Struct({f"{name}.{key}": _gathered(member, f"{name}.{key}", members) for key, member in pairs})


def _leaves(args: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, arg in args.items():
        yield from _leaves(arg.members) if isinstance(arg, Struct) else [(name, arg)]


def _host_array(arg: Any) -> HostArray | None:
    if isinstance(arg, TensorMap):
        return host_array_of(arg)
    return HostArray(arg) if isinstance(arg, np.ndarray) and not arg.dtype.hasobject else None


def _pointer(address: int) -> Bits:
    return Bits(address.to_bytes(POINTER_BYTES, "little"), POINTER_BYTES)


def _bits_of(scalar: np.generic | bool) -> bytes:
    array = np.asarray(scalar)
    return array.astype(native_dtype(array), copy=False).tobytes()


def _type_name(variable: Variable) -> str:
    stated = next((word for word in variable.qualifiers if word[0] in "bsuf" and word[1:2] != "h"), "")
    return f"struct of {size_of(variable)} bytes" if variable.dimensions else f".{stated}"


def _scalar_bytes(variable: Variable, arg: Any) -> bytes | None:
    """A number takes the parameter's type if it fits. A struct, a half or an untyped one takes any bits."""
    kind, size = kind_of(variable), size_of(variable)
    untyped = f"b{kind.bits}" in variable.qualifiers
    if isinstance(arg, bytes) or (isinstance(arg, np.generic) and arg.nbytes == size and (untyped or size <= 2)):
        return arg if isinstance(arg, bytes) else _bits_of(arg)
    if arg is None and size == POINTER_BYTES:
        return bytes(size)
    whole = isinstance(arg, int | np.integer | np.bool_)
    if variable.dimensions or not (whole or isinstance(arg, float | np.floating)) or (whole and abs(int(arg)) >> 64):
        return None
    if size >= 4 and (kind.is_float or (untyped and not whole)):
        return kind.encode(float(arg)).to_bytes(size, "little")
    fits = whole and -(1 << (8 * size - 1)) <= int(arg) < 1 << (8 * size)
    return (int(arg) % (1 << (8 * size))).to_bytes(size, "little") if fits else None
