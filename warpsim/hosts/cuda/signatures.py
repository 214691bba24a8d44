"""Declares CUDA's calls. A Python function's annotations give the C function, and how its arguments are decoded.

| Annotation | C has | The function gets |
| `Int`, `Unsigned`, `Size`, `Pointer` | that number | an int |
| `IntPtr`, `SizePtr`, `Annotated[Ref, type]` | a pointer to one or more | a `Ref` |
| A `Handle`, such as `Stream` | its number | the object |
| A `Struct` | a pointer to it, or it by value | a copy |
| `str` | a pointer to text | the text |

Parameters that mean nothing to warpsim may be left off the end.
"""

import ctypes
import functools
import inspect
import os
import re
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any, TypeVar

from warpsim.hosts.cuda.abi import Struct
from warpsim.hosts.cuda.handles import H, Handle
from warpsim.hosts.cuda.process import Thread
from warpsim.hosts.cuda.status import require

DRIVER, RUNTIMES = 0, (12, 13)


@dataclass(frozen=True)
class Ref:
    """A pointer into the program's memory."""

    thread: Thread
    address: int
    kind: Any

    def __bool__(self) -> bool:
        return self.address != 0

    def get(self) -> Any:
        return self.thread.host.value(self.address, self.kind)

    def get_all(self, count: int) -> list:
        return self.thread.host.values(self.address, self.kind, count)

    def find_all(self, kind: type[H], count: int) -> list[H]:
        return [self.thread.find(kind, number) for number in self.get_all(count)]

    def set(self, *values: float | Handle | Struct) -> None:
        """Several go one after another."""
        require(self)
        self.thread.host.write(self.address, b"".join(map(self._encoded, values)))

    def offer(self, value: float | Handle | Struct) -> None:
        """For a result that the program may decline, with a null pointer."""
        if self:
            self.set(value)

    def _encoded(self, value: float | Handle | Struct) -> bytes:
        plain = self.thread.process.handles.number_of(value) if isinstance(value, Handle) else value
        return bytes(plain if isinstance(plain, Struct) else self.kind(plain))


Int = Annotated[int, ctypes.c_int32]
Unsigned = Annotated[int, ctypes.c_uint32]
Size = Annotated[int, ctypes.c_uint64]
Pointer = Size
IntPtr = Annotated[Ref, ctypes.c_int32]
UnsignedPtr = Annotated[Ref, ctypes.c_uint32]
SizePtr = Annotated[Ref, ctypes.c_uint64]
PointerPtr = SizePtr
HandlePtr = SizePtr


class Needs(Enum):
    """The runtime makes each of these for itself. The driver returns an error without it."""

    NOTHING = auto()
    DEVICE = auto()
    """That cuInit has been called."""
    CONTEXT = auto()
    """A current one. Such a call also fails once a kernel has faulted."""


@dataclass(frozen=True)
class Signature:
    function: Callable[..., Any]
    given: dict[str, Any]
    """The parameters that this C function lacks, each with what C would have passed."""
    needs: Needs
    deferred: bool

    @functools.cached_property
    def annotations(self) -> dict[str, Any]:
        return {name: each.annotation for name, each in list(inspect.signature(self.function).parameters.items())[1:]}

    @functools.cached_property
    def c_types(self) -> dict[str, Any]:
        return {name: _c_type(annotation) for name, annotation in self.annotations.items() if name not in self.given}

    @functools.cached_property
    def _layout(self) -> type[ctypes.Structure]:
        return type("Arguments", (ctypes.Structure,), {"_fields_": list(self.c_types.items())})

    def arguments(self, thread: Thread, packed: bytes) -> list:
        passed = self._layout.from_buffer_copy(packed)
        values = self.given | {name: getattr(passed, name) for name in self.c_types}
        return [_decoded(thread, annotation, values[name]) for name, annotation in self.annotations.items()]


SIGNATURES: dict[tuple[int, str], Signature] = {}
"""By the library, and the function's name in it."""

F = TypeVar("F", bound=Callable[..., Any])


def serves(names: str, needs: Needs = Needs.CONTEXT, deferred: bool = False, **given: Any) -> Callable[[F], F]:
    """`cudaName@12` is in that runtime alone. A `deferred` call returns at once, and is sent before the next."""

    def declare(function: F) -> F:
        for name, _, version in (word.partition("@") for word in names.split()):
            for library in [int(version)] if version else libraries_with(name):
                assert (library, name) not in SIGNATURES, name
                SIGNATURES[library, name] = Signature(function, given, needs, deferred)
        return function

    return declare


def libraries_with(name: str) -> Sequence[int]:
    return [DRIVER] if re.match("cu[A-Z]", name) else RUNTIMES


def _c_type(annotation: Any) -> Any:
    if typing.get_origin(annotation) is Annotated:
        return annotation.__metadata__[0] if annotation.__origin__ is int else ctypes.c_uint64
    return annotation if getattr(annotation, "by_value", False) else ctypes.c_uint64


def _decoded(thread: Thread, annotation: Any, value: Any) -> Any:
    if typing.get_origin(annotation) is Annotated:
        return value if annotation.__origin__ is int else Ref(thread, value, annotation.__metadata__[0])
    if annotation is str:
        return os.fsdecode(thread.host.string(value))
    if issubclass(annotation, Handle):
        return thread.find(annotation, value)
    if issubclass(annotation, Struct) and not annotation.by_value:
        return thread.host.value(value, annotation)
    return value
