"""The opaque numbers by which a program knows its streams, events, graphs and modules."""

import itertools
from typing import ClassVar, TypeVar

from warpsim.hosts.cuda.status import CudaError, Status

_FIRST, _STEP = 1 << 50, 16
"""Handles start above any address, since a kernel is also known by the address of its host function."""


class Handle:
    if_invalid: ClassVar[Status] = Status.INVALID_RESOURCE_HANDLE
    number = 0


H = TypeVar("H", bound=Handle)


class Handles:
    def __init__(self) -> None:
        self._objects: dict[int, Handle] = {}
        self._numbers = itertools.count(_FIRST, _STEP)

    def number_of(self, thing: Handle) -> int:
        """An object gets its number when the program first needs one."""
        if not thing.number:
            self.add(thing, next(self._numbers))
        return thing.number

    def add(self, thing: Handle, number: int) -> None:
        self._objects[number], thing.number = thing, number

    def find(self, kind: type[H], number: int) -> H:
        if not isinstance(found := self._objects.get(number), kind):
            raise CudaError(kind.if_invalid)
        return found

    def all(self, kind: type[H]) -> list[H]:
        return [thing for thing in self._objects.values() if isinstance(thing, kind)]

    def remove(self, *things: Handle) -> None:
        for thing in things:
            self._objects.pop(thing.number, None)
