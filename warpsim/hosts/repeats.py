"""Recognises a launch that has the paths and addresses of an earlier one."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import TypeVar

from warpsim.analysis.launches import Row
from warpsim.errors import WarpsimError
from warpsim.runtime.address_traces import Tracing
from warpsim.runtime.kernel import Call
from warpsim.runtime.recording import Recording

REMEMBERED = 4096
MOST_VAIN_TRACES = 6
"""After this many misses in a row, a kernel's paths are assumed to differ with every input, and tracing stops."""

Value = TypeVar("Value")


class Repeats:
    """Equal inputs settle it at once. Where only those differ, tracing the launch is cheaper than timing it."""

    def __init__(self) -> None:
        self._rows = OrderedDict[Hashable, Row]()
        self._misses = OrderedDict[Hashable, int]()

    def row(self, name: str, call: Call, recording: Recording | None, measure: Callable[[], Row]) -> Row:
        """The row of a like earlier launch, or else a new one. A launch that is not timed has no recording."""
        outline = name, recording.outline if recording else (call.kernel.identity, call.launch)
        keys = []
        for digest in self._digests(outline, recording):
            keys.append((outline, digest))
            if row := self._rows.get(keys[-1]):
                _remember(self._misses, outline, self._misses.get(outline, 1) if len(keys) == 1 else 1)
                break
        else:
            row = measure()
            _remember(self._misses, outline, self._misses.get(outline, 0) + 1)
        for key in keys:
            _remember(self._rows, key, row)
        return row

    def _digests(self, outline: Hashable, recording: Recording | None) -> Iterator[bytes]:
        yield recording.digest_of_inputs() if recording else b""
        worth_tracing = 0 < self._misses.get(outline, 0) <= MOST_VAIN_TRACES
        if recording and worth_tracing and not recording.call.kernel.program.waits_for_blocks:
            with suppress(WarpsimError):  # timing will say what is wrong
                yield Tracing(recording).digest()


def _remember(latest: OrderedDict[Hashable, Value], key: Hashable, value: Value) -> None:
    latest[key] = value
    latest.move_to_end(key)
    if len(latest) > REMEMBERED:
        latest.popitem(last=False)
