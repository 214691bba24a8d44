"""A program, made ready for the executor."""

import math
from functools import cached_property
from itertools import compress

import numpy as np

from warpsim.errors import LaunchError
from warpsim.execute.sanitizer.checks import Rules
from warpsim.execute.state import WRITE, SharedMemory
from warpsim.execute.tensor.tensor_core import atom_table
from warpsim.hardware.model import Gpu
from warpsim.isa.atoms import WARP_SIZE
from warpsim.jit.alignment import aligned
from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.encoding import encode, encode_scalars
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, needed_by, read_unwritten
from warpsim.program.instructions import Register, reads
from warpsim.program.invocation import Invocation
from warpsim.program.listing import place_of
from warpsim.program.opcodes import CLUSTER_ACCESSES, OPERAND_READERS, OPTIONAL_UNITS, TENSOR_COPIES, Op, Queue, Unit
from warpsim.program.pointers import Pointers
from warpsim.program.polls import loops_of
from warpsim.program.program import Given, Program
from warpsim.program.scalars import GLOBAL
from warpsim.program.tensor_map import OF_A_MAP

_WITHOUT_EFFECT = (Unit.ARITHMETIC, Unit.MATRIX)
_READING_SHARED = (*OPERAND_READERS, *CLUSTER_ACCESSES)
_REDUCING_COPIES = (Op.BULK_REDUCE, Op.TENSOR_REDUCE)
_ANYWHERE = frozenset[Register]()


def _check_pairs(program: Program) -> None:
    paired = (pc for pc, i in enumerate(program.instructions) if Flag.PAIRED in i.flags)
    if math.prod(program.cluster) % 2 and (pc := next(paired, None)) is not None:
        cause = f"cta_group::2 needs clusters with an even number of blocks, not {program.cluster}"
        raise LaunchError(f"{cause}\n  at {place_of(program, pc)}")


class Executable:
    """A program as the tables that the interpreter reads. It is the same for every launch."""

    def __init__(self, program: Program, gpu: Gpu) -> None:
        self.program, self.gpu, code = program, gpu, program.instructions
        _check_pairs(program)
        self.tables = *encode(program), np.array(program.patterns, np.int32), atom_table(gpu, program.atoms)
        self.scalars = encode_scalars(program)
        self.cell_bytes = math.gcd(VECTOR_BYTES, *(i.width for i in code if i.shared or i.op in CLUSTER_ACCESSES))
        self.rules = Rules(program)
        self.uses_gen5 = bool(self.rules.table["gen5"].any())
        self.uses_units = self.uses_gen5 or not program.units.isdisjoint(OPTIONAL_UNITS)
        self.draft_words = max((i.mode + i.count for i in code if i.op == Op.TRACE_OPEN), default=0)
        self.traced_pcs = 1 + max((i.target.pc for i in code if i.op == Op.TRACE_ACCESS and i.target), default=-1)
        self.takes_locks = any(i.op in (Op.ACQUIRE, Op.RELEASE) for i in code)
        self.hides_pointers = any(i.unit == Unit.TMA or (i.op == Op.TRAP and i.src) for i in code)
        """Whether it follows pointers that its rules know nothing of: in a tensor map, or among what it prints."""
        self.touches_memory = self.hides_pointers or any(i.unit == Unit.MEMORY and i.global_ for i in code)

    @cached_property
    def has_loops(self) -> bool:
        return bool(loops_of(self.program.instructions))

    @cached_property
    def needs_launch_order(self) -> bool:
        """Whether its blocks are made to work together, or share what the checks know of flags."""
        program, code = self.program, self.program.instructions
        reduces = any((i.op == Op.ATOMIC and i.global_) or i.op in _REDUCING_COPIES for i in code)
        waits = program.waits_for_blocks or self.takes_locks or Unit.LAUNCH_CONTROL in program.units
        return reduces or waits or (self.rules.releases and bool(self.rules.table["access"].any()))

    @cached_property
    def telling_registers(self) -> np.ndarray:
        """Those that could show a block what an earlier one left in them.

        An aligned instruction reads even the lanes that have exited, and one that waits may not write its result.
        """
        code = self.program.instructions
        live = read_unwritten(self.program.instructions)
        found = {register for i in compress(code, self.rules.table["aligned"]) for register in reads(i)}
        found |= {register for i in code if i.unit in (Unit.CONTROL, *OPTIONAL_UNITS) for register in i.dst}
        written = {register for i in code for register in i.dst}
        return np.array(sorted(r for r in written if r in found or (live >> r) & 1), np.int64)

    def registers(self, invocation: Invocation) -> np.ndarray:
        """[rank, warp, register, lane], as each cluster finds them."""
        program = self.program
        registers = aligned((math.prod(program.cluster), program.warps, program.registers, WARP_SIZE), np.int64)
        bits = [*program.constants.values(), *map(invocation.value, program.givens.values())]
        registers.view(np.uint64)[:, :, [*program.constants, *program.givens]] = np.array(bits, np.uint64)[:, None]
        return registers

    def shared_memory(self, size: int) -> SharedMemory:
        ranks, cells = math.prod(self.program.cluster), size // self.cell_bytes
        readers = self.program.warps * (1 + len(Queue) if self.uses_units else 1)
        return SharedMemory(
            np.zeros((ranks, size), np.uint8),
            np.zeros((ranks, cells), WRITE),
            np.zeros((ranks, readers, cells), np.int32),
        )

    @cached_property
    def used_givens(self) -> list[Given]:
        used = {register for i in self.program.instructions for register in reads(i)}
        return [given for register, given in self.program.givens.items() if register in used]

    @cached_property
    def read_pointers(self) -> set[frozenset[Register]]:
        """For each read of global memory that has an effect, the given registers that its pointer is derived from."""
        code = self.program.instructions
        pointers, read = Pointers(code, self.program), set[Register]()
        sharing = [i for i in code if (i.shared and i.dst and i.unit == Unit.MEMORY) or i.op in _READING_SHARED]
        uses_copies = any(i.op in _READING_SHARED or i.index != OF_A_MAP for i in sharing)
        for i in code:
            if i.unit == Unit.MEMORY and i.global_ and i.op != Op.STORE:
                read.add(i.global_.lanes)
            elif i.op in TENSOR_COPIES or (i.op == Op.BULK_LOAD and uses_copies):
                read.add(i.scalars[GLOBAL].lanes)
        texts = {pointers.bases(register) for i in code if i.op == Op.TRAP for register in i.src} - {_ANYWHERE}
        tensors = {_ANYWHERE} if uses_copies and any(i.op == Op.TENSOR_LOAD for i in code) else set()
        return {*map(pointers.bases, read), *texts, *tensors}

    @cached_property
    def deciding_registers(self) -> list[int]:
        """Those on which a branch depends, or an effect in a loop. A count of a loop's trips need not be among them."""
        code = self.program.instructions
        looping = {code[pc] for loop in loops_of(code) for pc in loop if code[pc].unit not in _WITHOUT_EFFECT}
        needed = needed_by([Block(code)], lambda i: i.unit == Unit.CONTROL or i in looping)
        return sorted({register for i in needed for register in i.dst})
