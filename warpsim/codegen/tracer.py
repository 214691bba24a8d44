"""Lays compiled blocks out as the program that is timed, and makes the tracer that writes its address trace.

The tracer is the part of the kernel that its branches and addresses depend on, which in a GEMM leaves out the products.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from warpsim.codegen.compiler import Compilation
from warpsim.codegen.expansion import drain_before_copies, serialise_wgmmas
from warpsim.codegen.predicates import compare_again
from warpsim.codegen.spilling import Spills, spill
from warpsim.isa.atoms import CORE_ROWS, WARP_SIZE
from warpsim.program.address_trace import DRAFT_HEADER, IN_TURN, PAIRS, POINTS_AT_A_MAP, POINTS_AT_DATA
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, FlowGraph, conditional, copied, instructions_of, jumps, keep, needed_by
from warpsim.program.instructions import Instruction, Label, Phase, Register
from warpsim.program.modes import UNALIGNED, Reduction, Trap
from warpsim.program.opcodes import (
    BULK_COPIES,
    CLUSTER_ACCESSES,
    COLLECTIVES,
    OPERAND_READERS,
    OPTIONAL_UNITS,
    TENSOR_COPIES,
    TIMED_SCALARS,
    UNTRACED,
    Op,
    Unit,
)
from warpsim.program.pointers import Pointers
from warpsim.program.program import Program
from warpsim.program.scalars import GLOBAL
from warpsim.program.tensor_map import OF_A_MAP

_SYNCHRONISING = (Unit.CONTROL, *OPTIONAL_UNITS)
_ANYWHERE = -1
MACS_PER_INSTRUCTION = 512
"""A matrix instruction weighs as one for each so many."""


class Layout:
    """The scheduled blocks, one after another. They fall into runs, each of which ends in a branch or the exit."""

    def __init__(self, compilation: Compilation, registers: int, spills: Spills, serial_wgmmas: bool) -> None:
        self.compilation, self.blocks = compilation, compilation.scheduled(registers)
        compare_again(self.blocks)
        drain_before_copies(self.blocks)
        if serial_wgmmas:
            serialise_wgmmas(self.blocks)
        outline = spill(self.blocks, compilation.excess(registers), spills, compilation.graph.outline)
        self.labels, instructions = {block: Label() for block in self.blocks}, list[Instruction]()
        self.runs, self.skippable = [list[Block]()], _shared_barriers(self.blocks)
        for block, next_in_order in zip(self.blocks, [*self.blocks[1:], None], strict=True):
            self.labels[block].pc = len(instructions)
            self.runs[-1].append(block)
            for i in block.code:
                if i in self.skippable:
                    instructions.append(Instruction(Op.BRANCH, target=Label(len(instructions) + 2), origin=i.origin))
                instructions.append(i)
            if ending := jumps(block, next_in_order):  # one is enough, since the trace says where it leads
                target = min((target for _, target in ending), key=lambda target: self.labels[target].pc < 0)
                instructions.append(replace(ending[0][0], op=Op.BRANCH, target=self.labels[target]))
                self.runs.append([])
        _mark_phases(self.blocks, self.labels, instructions)
        self.program = replace(outline, instructions=instructions, parameter_lines=compilation.parameter_lines)
        self.pcs = {i: pc for pc, i in enumerate(instructions)}

    def tracer(self, pointers: Mapping[Register, int]) -> Program:
        """`pointers` numbers the buffer that each given register points into, if it does."""
        graph, blocks = self.compilation.graph, copied(self.compilation.executed)
        executed, draft = dict(zip(self.blocks, blocks, strict=True)), 0
        for run in reversed(self.runs):  # the executor finds the last run's draft at 0
            draft = self._annotate(run, executed, draft)
        _strip(blocks, graph, pointers)
        return graph.executable(blocks)

    def tally(self, pointers: Mapping[Register, int]) -> Program:
        """Counts the work on each block's path. It needs only what branches and guards depend on."""
        graph, blocks = self.compilation.graph, copied(self.compilation.executed)
        for timed, block in zip(self.blocks, blocks, strict=True):
            work = sum(max(1, i.atom.shape.mnk // MACS_PER_INSTRUCTION) if i.atom else 1 for i in timed.code)
            block.code = [Instruction(Op.TRACE_TALLY, count=work), *(new for i in block.code for new in _weighed(i))]
        _strip(blocks, graph, pointers)
        return graph.executable(blocks)

    def _annotate(self, run: list[Block], executed: dict[Block, Block], draft: int) -> int:
        """Each executed instruction notes its words where its timed twin reads them. Returns where the draft ends."""
        places, firsts, end = {}, {}, draft + DRAFT_HEADER
        for timed in run:
            firsts[timed] = end
            for i in timed.code:
                places[i], end = end, end + _trace_words(i) + (i in self.skippable)
        for timed, first in firsts.items():
            block, pc = executed[timed], self.labels[timed].pc
            origin = block.instructions[0].origin if block.instructions else None
            opening = Instruction(Op.TRACE_OPEN, index=draft, mode=first, count=end - first, width=pc, origin=origin)
            block.code = [opening, *(new for i in block.code for new in self._with_notes(i, places))]
        if run is not self.runs[-1]:
            last = len(self.program.instructions) - 1
            block.code.append(Instruction(Op.TRACE_CLOSE, index=draft, width=last, origin=origin))
        return end

    def _with_notes(self, i: Instruction, places: dict[Instruction, int]) -> list[Instruction]:
        twin = self.compilation.twins.get(i, i)
        if twin in self.skippable:
            return [i, Instruction(Op.TRACE_BARRIER, index=places[twin], width=self.pcs[twin], origin=i.origin)]
        notes = (
            [*_notes(replace(i, width=twin.width), places[twin], self.pcs[twin], self.compilation.graph)]
            if twin in places
            else []
        )
        return [i, *notes] if i.op == Op.MBARRIER_WAIT else [*notes, i]


def _shared_barriers(blocks: list[Block]) -> set[Instruction]:
    """Those at which lanes of one warp may meet from different places. The engine takes only one of them."""
    unaligned = [i for i in instructions_of(blocks) if i.op in (Op.BARRIER, Op.BARRIER_ARRIVE) and i.mode == UNALIGNED]
    uses, apart = Counter(i.index for i in unaligned), set(instructions_of(conditional(blocks)))
    shared = {i.index for i in unaligned if i in apart and uses[i.index] > 1}
    return {i for i in unaligned if i.index in shared}


def _weighed(i: Instruction) -> Iterator[Instruction]:
    """A guarded access is work only for the lanes that make it."""
    if i.unit == Unit.MEMORY and i.guard is not None:
        yield Instruction(Op.TRACE_TALLY, guard=i.guard, flags=i.flags & Flag.NEGATE_GUARD, width=1)
    yield i


def _trace_words(i: Instruction) -> int:
    if i.op in CLUSTER_ACCESSES:
        return 1
    return bool(i.shared) + bool(i.global_ and i.global_.lanes >= 0) + bool(i.scalars and i.op not in UNTRACED)


def _notes(i: Instruction, place: int, pc: int, graph: FlowGraph) -> Iterator[Instruction]:
    """What writes an instruction's words, if it has any."""
    if i.unit == Unit.MEMORY:
        pointing = CORE_ROWS * len(i.dst + i.src) if i.op in (Op.LDMATRIX, Op.STMATRIX) else WARP_SIZE
        yield replace(
            i,
            op=Op.TRACE_ACCESS,
            dst=(),
            src=i.src if i.op == Op.CP_ASYNC else (),
            index=place,
            count=pointing if i.shared else i.count,
            mode=PAIRS if i.op == Op.LOAD else IN_TURN if _takes_turns(i, graph.outline.constants) else 0,
            target=Label(pc),
        )
    elif i.op in CLUSTER_ACCESSES:
        yield replace(i, op=Op.TRACE_REMOTE, dst=(), src=i.src[-1:], index=place)
    elif _trace_words(i):
        registers = tuple(
            scalar.lanes if scalar.lanes >= 0 else graph.zero for scalar in i.scalars[: TIMED_SCALARS.get(i.op)]
        )
        yield replace(
            i,
            op=Op.TRACE_SCALARS,
            dst=(),
            src=registers,
            index=place,
            scalars=(),
            mode=POINTS_AT_A_MAP if i.op in TENSOR_COPIES else POINTS_AT_DATA if i.op in BULK_COPIES else 0,
            count=i.op == Op.MBARRIER_WAIT,
        )


def _takes_turns(i: Instruction, literals: dict[Register, int]) -> bool:
    """Lanes that add 1 to one word of shared memory are counted, and go together."""
    return i.op == Op.ATOMIC and not (i.shared and i.mode == Reduction.ADD and literals.get(i.src[0]) == 1)


def _mark_phases(blocks: list[Block], labels: dict[Block, Label], instructions: list[Instruction]) -> None:
    """The main loop runs from the first loop to the last. A kernel without one is all main loop."""
    looping = [number for number, block in enumerate(blocks) if block.loops]
    start, end = (labels[blocks[n]].pc for n in (looping[0], looping[-1] + 1)) if looping else (0, len(instructions))
    for pc, i in enumerate(instructions):
        i.phase = Phase.PROLOGUE if pc < start else Phase.MAIN_LOOP if pc < end else Phase.EPILOGUE


def _strip(blocks: list[Block], graph: FlowGraph, pointers: Mapping[Register, int]) -> None:
    """Keeps what the trace depends on. A load brings in the stores that it may read, and all that orders them.

    The engine relies on the executor to refuse a bad mbarrier or bulk copy, so those always run.
    """
    code = list(instructions_of(blocks))
    derived = Pointers(code, graph.outline)

    def buffers(i: Instruction) -> set[int]:
        bases = derived.bases((i.global_ or i.scalars[GLOBAL]).lanes)
        return {pointers[base] for base in bases if base in pointers} or {_ANYWHERE}

    writers = [i for i in code if i.unit == Unit.MEMORY and i.op not in (Op.LOAD, Op.LDMATRIX)]
    tensor_memory = {i for i in code if i.unit == Unit.TCGEN05 and i.op != Op.TCGEN05_COMMIT}
    ordering = {i for i in code if i.unit in _SYNCHRONISING and i.op not in (Op.WGMMA, Op.TRAP)} - tensor_memory
    ordering |= {i for i in code if i.op == Op.WARP_SYNC}
    apart = set(instructions_of(conditional(blocks)))
    divergent = {i for i in code if i.op in COLLECTIVES and (i in apart or i.guard is not None)}
    roots = {i for i in code if i.unit == Unit.TRACE or i.op == Op.EXIT or (i.op == Op.TRAP and i.index != Trap.PRINTF)}
    synchronises = any((i.scalars and i.op != Op.WGMMA) or i.op in (Op.TRACE_BARRIER, *CLUSTER_ACCESSES) for i in code)
    products = _made_of_products(code) if any(i.op in (*TENSOR_COPIES, Op.TRY_CANCEL) for i in code) else set()
    for_maps = {i for i in writers if i.index == OF_A_MAP or i not in products}
    while True:
        needed = needed_by(blocks, roots.__contains__)
        loads = [i for i in needed if i.unit == Unit.MEMORY and (i.dst or i.op == Op.CP_ASYNC)]
        read = set().union(*(buffers(i) for i in loads if i.global_))
        read.update(*(buffers(i) for i in needed if i.op in TENSOR_COPIES))
        sharing = [i for i in loads if i.shared] + [i for i in needed if i.op in (*OPERAND_READERS, *CLUSTER_ACCESSES)]
        more = {i for i in writers if (sharing if i.shared else _may_meet(buffers(i), read))}
        if all(i.index == OF_A_MAP for i in sharing):
            more = {i for i in more if i in for_maps or not i.shared}
        more |= ordering if more or synchronises else set()
        more |= tensor_memory if tensor_memory & needed else set()
        meetings = {(i.op, i.mode) for i in divergent & needed}
        more |= {i for i in divergent if (i.op, i.mode) in meetings}
        if more <= needed:
            break
        roots |= more
    keep(blocks, needed)


def _made_of_products(code: list[Instruction]) -> set[Instruction]:
    """What depends on a matrix instruction, and so is no part of a tensor map that is put together in shared memory."""
    readers = defaultdict(list)
    for i in code:
        for register in i.src:
            readers[register].append(i)
    found = set(pending := [i for i in code if (i.atom and i.atom.threads > 1) or i.unit == Unit.TCGEN05])
    while pending:
        for register in pending.pop().dst:
            pending += (new := set(readers.pop(register, ())) - found)
            found |= new
    return found


def _may_meet(written: set[int], read: set[int]) -> bool:
    return bool(read) and (_ANYWHERE in written | read or not written.isdisjoint(read))
