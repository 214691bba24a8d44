"""Tensor memory, and the tensor cores that work on it."""

import math

from warpsim.hardware.tensor_cores import require
from warpsim.isa.kinds import MMA_KINDS, MmaKind
from warpsim.isa.tcgen05 import COLUMNS, example_of
from warpsim.program.flags import Flag
from warpsim.program.instructions import Scalar
from warpsim.program.opcodes import Op
from warpsim.program.tensor_memory import (
    ACCESS_MODES,
    ACCESS_SHAPES,
    CELL_BYTES,
    COPY_MODES,
    COPY_SOURCES,
    KIND_MODES,
    MAX_ACCESS_REGISTERS,
)
from warpsim.ptx.lowering.emitter import Emitter, elements, lowers
from warpsim.ptx.lowering.mbarriers import NOTHING
from warpsim.ptx.lowering.memory import SHARED_SPACES
from warpsim.ptx.lowering.tma import pairing
from warpsim.ptx.lowering.words import LONG, PREDICATE, RefusalError, Words, require_operands
from warpsim.ptx.syntax import Operand, Pointer, Vector

REPEATS = {f"x{1 << power}": 1 << power for power in range(MAX_ACCESS_REGISTERS.bit_length())}
COPY_SHAPES = {"128x256b": (128, 32), "128x128b": (128, 16), "64x128b": (64, 16), "32x128b": (32, 16)}
"""The rows, and the bytes of each."""
MAX_HALVINGS = 15
_COLLECTOR_HINTS = [f"collector::a::{use}" for use in ("fill", "use", "lastuse", "discard")]
_SCALE_COUNTS = {"scale_vec::1X": 1, "scale_vec::2X": 2, "scale_vec::4X": 4}


def _cell(e: Emitter, operand: Operand) -> Scalar:
    """An address in tensor memory."""
    address = e.address(operand)
    return Scalar(address.offset, lanes=address.lanes)


@lowers("tcgen05.alloc")
def allocate(e: Emitter, words: Words, to: Operand, columns: Operand) -> None:
    words.skip("sync", "aligned", "shared::cta", "b32")
    address = e.new()
    with e.branched_around():
        e.emit(Op.TMEM_ALLOCATE, [address], scalars=(e.scalar(columns),), flags=pairing(words))
        e.emit(Op.STORE, (), [address], shared=e.address(to), width=CELL_BYTES)


@lowers("tcgen05.dealloc")
def free(e: Emitter, words: Words, address: Operand, columns: Operand) -> None:
    words.skip("sync", "aligned", "b32")
    with e.branched_around():
        e.emit(Op.TMEM_FREE, scalars=(e.scalar(columns), e.scalar(address)), flags=pairing(words))


@lowers("tcgen05.relinquish_alloc_permit")
def relinquish(e: Emitter, words: Words) -> None:
    words.skip("sync", "aligned")
    e.emit(Op.TMEM_RELINQUISH, flags=pairing(words))


def _access(e: Emitter, words: Words, op: Op, vector: Operand, address: Operand, split: Operand | None) -> None:
    words.skip("sync", "aligned", "b32")
    shape = words.need(*ACCESS_SHAPES)
    packs = words.take("pack::16b" if op == Op.TMEM_LOAD else "unpack::16b")
    count = math.prod(step.extent for step in ACCESS_SHAPES[shape].registers) * words.choose(REPEATS)
    if count > MAX_ACCESS_REGISTERS:
        raise RefusalError(f"it is limited to {MAX_ACCESS_REGISTERS} registers")
    require_operands((split is not None) == shape.endswith("x2"))
    parts = elements(vector, count)
    dst, src = (list(map(e.target, parts)), []) if op == Op.TMEM_LOAD else ([], list(map(e.value, parts)))
    mode = ACCESS_MODES[shape]
    index = e.number(split, range(COLUMNS)) if split else 0
    with e.branched_around():
        e.emit(
            op,
            dst,
            src,
            scalars=(_cell(e, address),),
            flags=Flag.PACKED if packs else Flag.NONE,
            mode=mode,
            index=index,
        )


@lowers("tcgen05.ld")
def load(e: Emitter, words: Words, d: Operand, address: Operand, split: Operand | None = None) -> None:
    _access(e, words, Op.TMEM_LOAD, d, address, split)


@lowers("tcgen05.st")
def store(e: Emitter, words: Words, address: Operand, second: Operand, third: Operand | None = None) -> None:
    _access(e, words, Op.TMEM_STORE, third or second, address, second if third else None)


@lowers("tcgen05.wait::ld", "tcgen05.wait::st")
def wait(e: Emitter, words: Words) -> None:
    words.skip("sync", "aligned")
    with e.branched_around():
        e.emit(Op.TMEM_WAIT, mode=words.name.endswith("st"))


@lowers("tcgen05.fence::before_thread_sync", "tcgen05.fence::after_thread_sync")
def fence(e: Emitter, words: Words) -> None:
    e.emit(Op.TCGEN05_FENCE, mode="after" in words.name)


@lowers("tcgen05.commit")
def commit(e: Emitter, words: Words, mbarrier: Operand, mask: Operand | None = None) -> None:
    words.need("mbarrier::arrive::one")
    words.skip("b64", *SHARED_SPACES)
    require_operands(bool(words.take("multicast::cluster")) == (mask is not None))
    scalars = e.shared_scalar(mbarrier), e.scalar(mask) if mask else NOTHING
    e.emit(Op.TCGEN05_COMMIT, scalars=scalars, flags=pairing(words))


@lowers("tcgen05.cp")
def copy(e: Emitter, words: Words, address: Operand, matrix: Operand) -> None:
    rows, width = words.choose(COPY_SHAPES)
    multicast = words.take(*COPY_SOURCES)
    if COPY_SOURCES[multicast].max() + 1 != rows:
        raise RefusalError(".64x128b needs a .warpx2, .32x128b needs .warpx4, and the other shapes take neither")
    scalars = _cell(e, address), e.scalar(matrix, LONG)
    mode = COPY_MODES[multicast]
    e.emit(Op.TCGEN05_COPY, scalars=scalars, mode=mode, count=rows, width=width, flags=pairing(words))


@lowers("tcgen05.mma")
def multiply(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, *others: Operand) -> None:
    """`others` are any metadata, the descriptor, scales or a mask of lanes, whether to add to D, and D's scale."""
    if refused := words.take("ws", "ashift"):
        raise RefusalError(f"warpsim doesn't have tcgen05.mma with .{refused}")
    kind = words.choose({f"kind::{name}": kind for name, kind in MMA_KINDS.items()})
    flags, rest = pairing(words), list(others)
    require(e.gpu, example_of(kind, kind.accumulators[0]))
    words.skip(*_COLLECTOR_HINTS)
    sparse = bool(words.take("sp"))
    scales = _scales_of_a_row(words, kind)
    in_memory = isinstance(a, Pointer)
    require_operands(len(rest) >= 2 + (1 if sparse else 0) + (2 if scales else 0))
    metadata = _cell(e, rest.pop(0)) if sparse else NOTHING
    descriptor = e.scalar(rest.pop(0))
    scale_cells = [_cell(e, rest.pop(0)) if scales else NOTHING for _ in "ab"]
    masks = elements(rest.pop(0), 8 if flags else 4) if isinstance(rest[0], Vector) else ()
    require_operands(1 <= len(rest) <= 1 + (kind.element_bits >= 16))
    matrices = _cell(e, d), _cell(e, a) if in_memory else e.scalar(a, LONG), e.scalar(b, LONG)
    e.emit(
        Op.TCGEN05_MMA,
        src=[e.value(mask) for mask in masks],
        scalars=(descriptor, *matrices, e.scalar(rest[0], PREDICATE), *scale_cells, metadata),
        mode=KIND_MODES[kind.name],
        count=scales,
        index=e.number(rest[1], range(MAX_HALVINGS + 1)) if rest[1:] else 0,
        flags=flags | (Flag.SPARSE if sparse else 0) | (Flag.A_IN_TENSOR_MEMORY if in_memory else 0),
    )


def _scales_of_a_row(words: Words, kind: MmaKind) -> int:
    if not (counts := {scaling.per_row for scaling in kind.scalings if scaling}):
        return 0
    words.need("block_scale")
    named = _SCALE_COUNTS | {f"block{size}": kind.depth // size for size in (16, 32)}
    choices = [word for word, count in named.items() if count in counts]
    return named[words.need(*choices)] if len(counts) > 1 else named.get(words.take(*choices), min(counts))
