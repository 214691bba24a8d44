"""The processor's mode that takes subnormals as zero, which must not reach a simulated GPU's results.

`torch.set_flush_denormal` turns it on, and so does loading some libraries that were built with -ffast-math.
"""

import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from warpsim.jit import entry

_IS_ARM = platform.machine().lower() in ("arm64", "aarch64")
FLUSHING = 1 << 24 if _IS_ARM else (1 << 15) | (1 << 6)
"""The mode's bits: FZ in Arm's FPCR, or FTZ and DAZ in x86's MXCSR."""
_WORD, _LONG = ir.IntType(32), ir.IntType(64)


def _mxcsr(builder: Any, name: str, slot: Any) -> None:
    address = builder.bitcast(slot, ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [address.type])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}"), [address])


@intrinsic  # type: ignore[untyped-decorator]
def _read_control(context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _IS_ARM:
            return builder.asm(ir.FunctionType(_LONG, []), "mrs $0, fpcr", "=r", [], side_effect=True)
        _mxcsr(builder, "stmxcsr", slot := cgutils.alloca_once(builder, _WORD))
        return builder.zext(builder.load(slot), _LONG)

    return types.int64(), generate


@intrinsic  # type: ignore[untyped-decorator]
def _write_control(context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _IS_ARM:
            builder.asm(ir.FunctionType(ir.VoidType(), [_LONG]), "msr fpcr, $0", "r", args, side_effect=True)
        else:
            _mxcsr(builder, "ldmxcsr", cgutils.alloca_once_value(builder, builder.trunc(args[0], _WORD)))
        return context.get_dummy_value()

    return types.none(types.int64), generate


@entry
def swap_flushing(bits: int) -> int:
    """Sets this thread's FLUSHING bits, and returns what they were."""
    control = _read_control()
    _write_control((control & ~FLUSHING) | bits)
    return control & FLUSHING


def host_flushes() -> bool:
    return sys.float_info.min / 2 * 2 == 0


@contextmanager
def keeping_subnormals() -> Iterator[None]:
    """Also a decorator. Threads that start inside it keep them too."""
    before = swap_flushing(0) if host_flushes() else 0
    try:
        yield
    finally:
        if before:
            swap_flushing(before)
