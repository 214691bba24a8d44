"""mbarriers, and the stores that report to one."""

from warpsim.program.instructions import Scalar
from warpsim.program.opcodes import Op
from warpsim.program.scalars import PENDING_SHIFT
from warpsim.ptx.lowering.async_copies import wait_all
from warpsim.ptx.lowering.emitter import Emitter, lowers
from warpsim.ptx.lowering.memory import SHARED_SPACES, reduce, store
from warpsim.ptx.lowering.words import KINDS, LONG, ORDERINGS, SCOPES, Words
from warpsim.ptx.syntax import Operand, Vector

NOTHING = Scalar()
COMPLETES_BYTES = "mbarrier::complete_tx::bytes"


def _mbarrier(e: Emitter, words: Words, operand: Operand) -> Scalar:
    words.skip("b64", *SHARED_SPACES, *ORDERINGS, *SCOPES)
    return e.shared_scalar(operand)


@lowers("mbarrier.init")
def initialise(e: Emitter, words: Words, a: Operand, count: Operand) -> None:
    e.emit(Op.MBARRIER_INIT, scalars=(_mbarrier(e, words, a), e.scalar(count)))


@lowers("mbarrier.inval")
def invalidate(e: Emitter, words: Words, a: Operand) -> None:
    _mbarrier(e, words, a)


@lowers("mbarrier.arrive", "mbarrier.arrive_drop")
def arrive(e: Emitter, words: Words, state: Operand, a: Operand, count: Operand | None = None) -> None:
    words.skip("noComplete")
    number = Scalar(1) if count is None else e.scalar(count)
    arrivals, expected = (Scalar(1), number) if words.take("expect_tx") else (number, NOTHING)
    dropped = arrivals if words.name.endswith("drop") else NOTHING
    e.emit(Op.MBARRIER_ARRIVE, [e.target(state)], scalars=(_mbarrier(e, words, a), arrivals, expected, dropped))


@lowers("mbarrier.pending_count")
def count_pending(e: Emitter, words: Words, d: Operand, state: Operand) -> None:
    e.emit(Op.SHR, [e.target(d)], [e.value(state, LONG), e.literal(PENDING_SHIFT)], words.kind("b64"))


@lowers("mbarrier.expect_tx")
def expect(e: Emitter, words: Words, a: Operand, count: Operand) -> None:
    e.emit(Op.MBARRIER_ARRIVE, scalars=(_mbarrier(e, words, a), NOTHING, e.scalar(count)))


@lowers("mbarrier.complete_tx")
def complete(e: Emitter, words: Words, a: Operand, count: Operand) -> None:
    landed = Scalar(lanes=e.compute(Op.SUB, e.zero, e.value(count), kind=LONG))
    e.emit(Op.MBARRIER_ARRIVE, scalars=(_mbarrier(e, words, a), NOTHING, landed))


@lowers("mbarrier.try_wait", "mbarrier.test_wait")
def wait(e: Emitter, words: Words, d: Operand, a: Operand, phase: Operand, time_limit: Operand | None = None) -> None:
    """It always waits until it can answer yes."""
    words.skip("parity")
    e.emit(Op.MBARRIER_WAIT, [e.target(d)], scalars=(_mbarrier(e, words, a), e.scalar(phase)))


@lowers("cp.async.mbarrier.arrive")
def arrive_after_copies(e: Emitter, words: Words, a: Operand) -> None:
    e.notes.append("cp.async.mbarrier.arrive is timed as if the warp waited for its copies there")
    arrivals = Scalar(int(bool(words.take("noinc"))))
    with e.branched_around():
        wait_all(e)
        e.emit(Op.MBARRIER_ARRIVE, scalars=(_mbarrier(e, words, a), arrivals, NOTHING))


@lowers("st.async", "red.async")
def store_and_report(e: Emitter, words: Words, a: Operand, b: Operand, mbarrier: Operand) -> None:
    words.need(COMPLETES_BYTES)
    words.skip("shared::cluster")
    element = next((KINDS[word].bits // 8 for word in words.left if word in KINDS), 0)
    words.left.append("shared::cluster")
    (store if words.name == "st.async" else reduce)(e, words, a, b)
    size = element * (len(b.items) if isinstance(b, Vector) else 1)
    e.emit(Op.MBARRIER_ARRIVE, scalars=(e.shared_scalar(mbarrier), NOTHING, Scalar(-size)))
