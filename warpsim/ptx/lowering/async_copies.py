"""cp.async, and the groups in which it, bulk copies and wgmma are committed and awaited."""

from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.flags import Flag
from warpsim.program.machine_code import MAX_PENDING_GROUPS
from warpsim.program.opcodes import Op, Queue
from warpsim.ptx.lowering.emitter import Emitter, lowers
from warpsim.ptx.lowering.memory import cache_flags
from warpsim.ptx.lowering.symbols import Declared
from warpsim.ptx.lowering.words import RefusalError, Words
from warpsim.ptx.syntax import Operand, Term

COPY_WIDTHS = (4, 8, 16)


@lowers("cp.async")
def copy(e: Emitter, words: Words, to: Operand, source: Operand, size: Operand, *more: Operand) -> None:
    """A further operand is the bytes to read, or a predicate that says to read none."""
    words.need("shared", "shared::cta")
    words.need("global")
    more = more[: len(more) - ("L2::cache_hint" in words.left)]
    flags = cache_flags(words)
    width = e.number(size, range(4, VECTOR_BYTES + 1, 4))
    if width not in COPY_WIDTHS or len(more) > 1:
        raise RefusalError("it copies 4, 8 or 16 bytes, and takes one more operand at most")
    read = [e.value(operand) for operand in more]
    if more and _is_predicate(e, more[0]):
        read = [e.compute(Op.SELECT, e.literal(0), e.literal(width), read[0])]
    e.emit(Op.CP_ASYNC, (), read, shared=e.address(to), global_=e.address(source), width=width, flags=flags)


def _is_predicate(e: Emitter, operand: Operand) -> bool:
    symbol = e.names.find(operand.name) if isinstance(operand, Term) else None
    return isinstance(symbol, Declared) and symbol.bits == 1


def commit_group(e: Emitter, queue: Queue) -> None:
    e.emit(Op.COMMIT, index=queue)


def wait_group(e: Emitter, queue: Queue, pending: Operand, flags: Flag = Flag.NONE) -> None:
    count = min(e.number(pending, range(1 << 31)), MAX_PENDING_GROUPS)
    e.emit(Op.WAIT, index=queue, count=count, flags=flags)


def wait_all(e: Emitter) -> None:
    commit_group(e, Queue.CP_ASYNC)
    e.emit(Op.WAIT, index=Queue.CP_ASYNC)


@lowers("cp.async.commit_group")
def commit_copies(e: Emitter, words: Words) -> None:
    with e.branched_around():
        commit_group(e, Queue.CP_ASYNC)


@lowers("cp.async.wait_group")
def wait_for_copies(e: Emitter, words: Words, pending: Operand) -> None:
    with e.branched_around():
        wait_group(e, Queue.CP_ASYNC, pending)


@lowers("cp.async.wait_all")
def wait_for_all_copies(e: Emitter, words: Words) -> None:
    with e.branched_around():
        wait_all(e)
