"""The tracer: the program that writes a timed program's address trace, or only tallies each block's work."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from warpsim.codegen.emission import Emission
from warpsim.codegen.slicing import keep_slice
from warpsim.isa.atoms import CORE_ROWS, WARP_SIZE
from warpsim.program.address_trace import DRAFT_HEADER, IN_TURN, PAIRS, POINTS_AT_A_MAP, POINTS_AT_DATA, words_of
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, FlowGraph, copied
from warpsim.program.instructions import Instruction, Label, Register
from warpsim.program.modes import Reduction
from warpsim.program.opcodes import (
    BULK_COPIES,
    CLUSTER_ACCESSES,
    TENSOR_COPIES,
    TIMED_SCALARS,
    Op,
    Unit,
)
from warpsim.program.program import Program

MACS_PER_INSTRUCTION = 512
"""A matrix instruction weighs as one for each so many."""


def tracer_for(timed: Emission, pointers: Mapping[Register, int]) -> Program:
    """`pointers` numbers the buffer that each given register points into, if it does."""
    blocks = copied(timed.compilation.executed)
    executed = dict(zip(timed.blocks, blocks, strict=True))
    draft = 0
    for run in reversed(timed.runs):  # the executor finds the last run's draft at 0
        draft = _annotate(timed, run, executed, draft)
    return _sliced(timed.compilation.graph, blocks, pointers)


def tally_for(timed: Emission, pointers: Mapping[Register, int]) -> Program:
    """Counts the work on each block's path. It needs only what branches and guards depend on."""
    blocks = copied(timed.compilation.executed)
    for twin, block in zip(timed.blocks, blocks, strict=True):
        work = sum(max(1, i.atom.shape.mnk // MACS_PER_INSTRUCTION) if i.atom else 1 for i in twin.code)
        block.code = [Instruction(Op.TRACE_TALLY, count=work), *(new for i in block.code for new in _weighed(i))]
    return _sliced(timed.compilation.graph, blocks, pointers)


def _sliced(graph: FlowGraph, blocks: list[Block], pointers: Mapping[Register, int]) -> Program:
    keep_slice(blocks, graph.outline, pointers)
    return graph.executable(blocks)


def _weighed(i: Instruction) -> Iterator[Instruction]:
    """A guarded access is work only for the lanes that make it."""
    if i.unit == Unit.MEMORY and i.guard is not None:
        yield Instruction(Op.TRACE_TALLY, guard=i.guard, flags=i.flags & Flag.NEGATE_GUARD, width=1)
    yield i


def _annotate(timed: Emission, run: list[Block], executed: dict[Block, Block], draft: int) -> int:
    """Each executed instruction notes its words where its timed twin reads them. Returns where the draft ends."""
    places, firsts, end = {}, {}, draft + DRAFT_HEADER
    for twin in run:
        firsts[twin] = end
        for i in twin.code:
            places[i] = end
            end += 1 if i in timed.skippable else words_of(i)
    for twin, first in firsts.items():
        block, pc = executed[twin], timed.labels[twin].pc
        origin = block.instructions[0].origin if block.instructions else None
        opening = Instruction(Op.TRACE_OPEN, index=draft, mode=first, count=end - first, width=pc, origin=origin)
        block.code = [opening, *(new for i in block.code for new in _with_note(timed, i, places))]
    if run is not timed.runs[-1]:
        last = len(timed.program.instructions) - 1
        block.code.append(Instruction(Op.TRACE_CLOSE, index=draft, width=last, origin=origin))
    return end


def _with_note(timed: Emission, i: Instruction, places: dict[Instruction, int]) -> list[Instruction]:
    """The instruction, and what writes its words if it has any."""
    twin, graph = timed.compilation.twins.get(i, i), timed.compilation.graph
    if twin not in places:
        return [i]
    place, pc = places[twin], timed.pcs[twin]
    if twin in timed.skippable:
        return [i, Instruction(Op.TRACE_BARRIER, index=place, width=pc, origin=i.origin)]
    if i.unit == Unit.MEMORY:
        return [_access_note(replace(i, width=twin.width), place, pc, graph.outline.constants), i]
    if i.op in CLUSTER_ACCESSES:
        return [replace(i, op=Op.TRACE_REMOTE, dst=(), src=i.src[-1:], index=place), i]
    if not words_of(i):
        return [i]
    note = _scalars_note(i, place, graph.zero)
    return [i, note] if i.op == Op.MBARRIER_WAIT else [note, i]


def _access_note(i: Instruction, place: int, pc: int, literals: dict[Register, int]) -> Instruction:
    pointing = CORE_ROWS * len(i.dst + i.src) if i.op in (Op.LDMATRIX, Op.STMATRIX) else WARP_SIZE
    return replace(
        i,
        op=Op.TRACE_ACCESS,
        dst=(),
        src=i.src if i.op == Op.CP_ASYNC else (),
        index=place,
        count=pointing if i.shared else i.count,
        mode=PAIRS if i.op == Op.LOAD else IN_TURN if _takes_turns(i, literals) else 0,
        target=Label(pc),
    )


def _scalars_note(i: Instruction, place: int, zero: Register) -> Instruction:
    return replace(
        i,
        op=Op.TRACE_SCALARS,
        dst=(),
        src=tuple(scalar.lanes if scalar.lanes >= 0 else zero for scalar in i.scalars[: TIMED_SCALARS.get(i.op)]),
        index=place,
        scalars=(),
        mode=POINTS_AT_A_MAP if i.op in TENSOR_COPIES else POINTS_AT_DATA if i.op in BULK_COPIES else 0,
        count=i.op == Op.MBARRIER_WAIT,
    )


def _takes_turns(i: Instruction, literals: dict[Register, int]) -> bool:
    """Lanes that add 1 to one word of shared memory are counted, and go together."""
    return i.op == Op.ATOMIC and not (i.shared and i.mode == Reduction.ADD and literals.get(i.src[0]) == 1)
