"""wgmma, and the registers that warpgroups hand to one another."""

from warpsim.hardware.tensor_cores import require
from warpsim.isa.catalogue import find_atom
from warpsim.program.flags import Flag
from warpsim.program.instructions import Scalar
from warpsim.program.opcodes import Op, Queue
from warpsim.ptx.lowering.async_copies import commit_group, wait_group
from warpsim.ptx.lowering.emitter import Emitter, lowers
from warpsim.ptx.lowering.matrix import fragment, split_metadata
from warpsim.ptx.lowering.words import LONG, PREDICATE, RefusalError, Words, require_operands
from warpsim.ptx.syntax import Operand, Vector

REGISTER_COUNTS = range(24, 257, 8)
"""What setmaxnreg may ask for."""


@lowers("wgmma.fence")
def fence(e: Emitter, words: Words) -> None:
    words.skip("sync", "aligned")
    with e.branched_around():
        e.emit(Op.WGMMA_FENCE)


@lowers("wgmma.commit_group")
def commit(e: Emitter, words: Words) -> None:
    words.skip("sync", "aligned")
    with e.branched_around():
        commit_group(e, Queue.WGMMA)


@lowers("wgmma.wait_group")
def wait(e: Emitter, words: Words, pending: Operand) -> None:
    words.skip("sync", "aligned")
    with e.branched_around():
        wait_group(e, Queue.WGMMA, pending)


@lowers("wgmma.mma_async")
def multiply(e: Emitter, words: Words, d: Operand, a: Operand, b: Operand, *others: Operand) -> None:
    """`others` are any metadata and selector, scale-d, the signs of floats, and the transposes of 16-bit operands."""
    atom = require(e.gpu, find_atom(words.take_all()))
    in_registers = isinstance(a, Vector)
    if e.geometry.threads % atom.threads:
        raise RefusalError(f"it needs a block whose threads are a multiple of {atom.threads}")
    transposes = [Flag.TRANSPOSE, Flag.TRANSPOSE_B][in_registers:] if atom.a.bits == 16 else []
    metadata, selector, rest = split_metadata(e, atom, others)
    require_operands(len(rest) == (3 if atom.a.is_float else 1) + len(transposes))
    scale_d, *options = rest
    negated = len({e.number(sign, range(-1, 2, 2)) for sign in options[:2]}) > 1
    flags = Flag.NEGATE_PRODUCT if negated else Flag.NONE
    for flag, option in zip(transposes, options[2:], strict=True):
        flags |= flag if e.number(option, range(2)) else Flag.NONE
    accumulators = fragment(e, atom, "d", d)
    sources = (fragment(e, atom, "a", a) if in_registers else []) + metadata + accumulators
    scalars = Scalar() if in_registers else e.scalar(a, LONG), e.scalar(b, LONG), e.scalar(scale_d, PREDICATE)
    with e.branched_around():
        e.emit(Op.WGMMA, accumulators, sources, atom=atom, scalars=scalars, flags=flags, index=selector)


@lowers("setmaxnreg")
def set_registers(e: Emitter, words: Words, count: Operand) -> None:
    words.skip("inc", "dec", "sync", "aligned", "u32")
    with e.branched_around():
        e.emit(Op.SETMAXNREG, count=e.number(count, REGISTER_COUNTS))
