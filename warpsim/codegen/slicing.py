"""Cuts a kernel down to the slice that its address trace depends on. In a GEMM that leaves out the products."""

from collections import defaultdict
from collections.abc import Mapping

from warpsim.program.flow import Block, conditional, instructions_of, keep, needed_by
from warpsim.program.instructions import Instruction, Register
from warpsim.program.modes import Trap
from warpsim.program.opcodes import (
    CLUSTER_ACCESSES,
    COLLECTIVES,
    OPERAND_READERS,
    OPTIONAL_UNITS,
    TENSOR_COPIES,
    Op,
    Unit,
)
from warpsim.program.pointers import Pointers
from warpsim.program.program import Program
from warpsim.program.scalars import GLOBAL
from warpsim.program.tensor_map import OF_A_MAP

_SYNCHRONISING = (Unit.CONTROL, *OPTIONAL_UNITS)
_ANYWHERE = -1
"""Stands for the buffer of a pointer that was not given."""


def keep_slice(blocks: list[Block], outline: Program, pointers: Mapping[Register, int]) -> None:
    """`pointers` numbers the buffer that each given register points into, if it does."""
    effects = _Effects(blocks, outline, pointers)
    roots = set(filter(_is_root, instructions_of(blocks)))
    needed = needed_by(blocks, roots.__contains__)
    while not (more := effects.needed_by(needed)) <= needed:
        roots |= more
        needed = needed_by(blocks, roots.__contains__)
    keep(blocks, needed)


def _is_root(i: Instruction) -> bool:
    return i.unit == Unit.TRACE or i.op == Op.EXIT or (i.op == Op.TRAP and i.index != Trap.PRINTF)


class _Effects:
    """The instructions that others can depend on without reading their registers."""

    def __init__(self, blocks: list[Block], outline: Program, pointers: Mapping[Register, int]) -> None:
        code = list(instructions_of(blocks))
        self.pointers, self.derived = pointers, Pointers(code, outline)
        self.writers = {i for i in code if i.unit == Unit.MEMORY and i.op not in (Op.LOAD, Op.LDMATRIX)}
        has_maps = any(i.op in (*TENSOR_COPIES, Op.TRY_CANCEL) for i in code)
        self.products = _made_of_products(code) if has_maps else set()
        self.tensor_memory = {i for i in code if i.unit == Unit.TCGEN05 and i.op != Op.TCGEN05_COMMIT}
        self.ordering = set(filter(_orders, code)) - self.tensor_memory
        self.always_orders = any(map(_must_be_checked, code))
        apart = set(instructions_of(conditional(blocks)))
        self.divergent = {i for i in code if i.op in COLLECTIVES and (i in apart or i.guard is not None)}

    def needed_by(self, needed: set[Instruction]) -> set[Instruction]:
        """A load brings in the stores that it may read, and all that orders them. A collective brings its partners."""
        loads = [i for i in needed if i.unit == Unit.MEMORY and (i.dst or i.op == Op.CP_ASYNC)]
        more = self._global_writers(loads, needed) | self._shared_writers(loads, needed)
        if more or self.always_orders:
            more |= self.ordering
        if self.tensor_memory & needed:
            more |= self.tensor_memory
        meetings = {(i.op, i.mode) for i in self.divergent & needed}
        return more | {i for i in self.divergent if (i.op, i.mode) in meetings}

    def _global_writers(self, loads: list[Instruction], needed: set[Instruction]) -> set[Instruction]:
        readers = [i for i in loads if i.global_] + [i for i in needed if i.op in TENSOR_COPIES]
        read = set[int]().union(*map(self._buffers, readers))
        return {i for i in self.writers if not i.shared and _may_meet(self._buffers(i), read)}

    def _shared_writers(self, loads: list[Instruction], needed: set[Instruction]) -> set[Instruction]:
        readers = [i for i in loads if i.shared] + [i for i in needed if i.op in (*OPERAND_READERS, *CLUSTER_ACCESSES)]
        if not readers:
            return set()
        writers = {i for i in self.writers if i.shared}
        if all(i.index == OF_A_MAP for i in readers):
            return {i for i in writers if i.index == OF_A_MAP or i not in self.products}
        return writers

    def _buffers(self, i: Instruction) -> set[int]:
        bases = self.derived.bases((i.global_ or i.scalars[GLOBAL]).lanes)
        return {self.pointers[base] for base in bases if base in self.pointers} or {_ANYWHERE}


def _orders(i: Instruction) -> bool:
    return i.op == Op.WARP_SYNC or (i.unit in _SYNCHRONISING and i.op not in (Op.WGMMA, Op.TRAP))


def _must_be_checked(i: Instruction) -> bool:
    """The engine relies on the executor to refuse a bad mbarrier or bulk copy, so those always run."""
    return bool(i.scalars and i.op != Op.WGMMA) or i.op in (Op.TRACE_BARRIER, *CLUSTER_ACCESSES)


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
