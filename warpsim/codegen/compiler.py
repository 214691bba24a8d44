"""The passes that take a flow graph to machine instructions, in order.

Only `predication` and `unrolling` are applied to what the tracer executes. From `combine` on, the passes keep no
more than each instruction's pipe and what it waits for.
"""

from dataclasses import replace
from functools import cached_property
from itertools import count

from warpsim.codegen.addresses import share_bases
from warpsim.codegen.dependences import Dependences
from warpsim.codegen.expansion import emulate_quad_pairs, expand, load_literals
from warpsim.codegen.folding import (
    combine,
    drop_unused_results,
    fold_constant_loads,
    fold_constants,
    fold_steps,
    is_move,
    modifiers,
    pair_products,
    pair_zeros,
    remove_copies,
)
from warpsim.codegen.hoisting import mark_uniform, rejoin, share_and_hoist
from warpsim.codegen.merging import merge_shared_accesses
from warpsim.codegen.pipes import Cost, costs_of
from warpsim.codegen.predication import ONCE_FOR_A_WARP, predicate
from warpsim.codegen.pressure import LiveRegisters, Pressure
from warpsim.codegen.register_budget import budget_for
from warpsim.codegen.renaming import split_registers
from warpsim.codegen.scheduling import schedule
from warpsim.codegen.unrolling import Unroller, rolled_lines
from warpsim.codegen.values import Aliases
from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import MAX_REGISTERS
from warpsim.hardware.tensor_cores import TURING
from warpsim.layout.units import CONSTANT_LINE_BYTES
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, FlowGraph, copied, has_effect, instructions_of, keep, needed_by
from warpsim.program.instructions import Instruction, Register, reads
from warpsim.program.modes import Order, Trap
from warpsim.program.opcodes import Op
from warpsim.program.program import Parameter

RESERVED_REGISTERS = 4
"""The stack pointer, two that the hardware keeps, and one for scratch."""
MOST_SPARE_REGISTERS = 16
PARAMETERS_START = 16
"""In their first line, after what the driver puts there."""


class Compilation:
    """`executed` and `timed` have the same blocks. `twins` pairs their instructions."""

    def __init__(self, graph: FlowGraph, gpu: Gpu, text: str) -> None:
        """`text` is the PTX, for its pragmas."""
        self.gpu = gpu
        literals = dict(graph.outline.constants)
        self._numbers = count(graph.outline.registers)
        unroller = Unroller(literals, rolled_lines(text), self._new_register)
        self.executed = unroller.unroll(predicate(copied(graph.blocks)))
        self.graph = replace(graph, outline=replace(graph.outline, registers=self._new_register()))
        self.timed, self.twins = _timed_twins(self.executed, unroller.foresight)
        self._simplify(literals)
        free = modifiers(self.timed, literals)
        combine(self.timed, literals, free)
        self._remove_dead()
        expand(self.timed, literals, free, self._new_register)
        share_and_hoist(self.timed)
        remove_copies(self.timed, free.__contains__)
        self._remove_dead()
        drop_unused_results(self.timed)
        pair_zeros(self.timed, literals)
        pair_products(self.timed, literals)
        load_literals(self.timed, literals, self._new_register)
        emulate_quad_pairs(self.timed, gpu, self._new_register)
        self._load_constants()
        rejoin(self.timed, self._new_register)
        if gpu.compute_capability >= TURING:
            mark_uniform(self.timed)

    def _simplify(self, literals: dict[Register, int]) -> None:
        """The passes that keep the kernel's meaning."""
        blocks, givens, aliases = self.timed, self.graph.outline.givens, Aliases()
        holders = {given: register for register, given in givens.items()}
        for register, given in givens.items():
            aliases.join(register, holders[given])
        aliases.apply(blocks)
        split_registers(blocks, self._new_register)
        self._remove_dead()
        remove_copies(blocks, is_move)
        fold_constants(blocks, literals)
        share_and_hoist(blocks)
        share_bases(blocks, literals)
        fold_steps(blocks, literals, self._new_register)
        fold_constant_loads(blocks, givens)
        share_and_hoist(blocks)
        merge_shared_accesses(blocks, literals)

    def _remove_dead(self) -> None:
        keep(self.timed, needed_by(self.timed, lambda i: has_effect(i) and not _only_gives_a_value(i)))

    def _new_register(self) -> Register:
        return Register(next(self._numbers))

    def _load_constants(self) -> None:
        """One instruction for the stack pointer, and one for each parameter or size that the kernel reads."""
        entry = self.timed[0]
        first = next(instructions_of(self.timed))
        registers = [self._new_register(), *sorted(self._used_givens)]
        entry.code[:0] = [Instruction(Op.MOV, (r,), flags=Flag.UNIFORM, origin=first.origin) for r in registers]

    @property
    def _used_givens(self) -> set[Register]:
        return {r for i in instructions_of(self.timed) for r in reads(i)} & self.graph.outline.givens.keys()

    @property
    def parameter_lines(self) -> int:
        """Of the constant bank, in which the kernel reads a parameter."""
        givens = [self.graph.outline.givens[register] for register in self._used_givens]
        offsets = {0, *(PARAMETERS_START + given.offset for given in givens if isinstance(given, Parameter))}
        return len({offset // CONSTANT_LINE_BYTES for offset in offsets})

    @cached_property
    def _pressure(self) -> Pressure:
        return Pressure(self.timed)

    @cached_property
    def live_registers(self) -> int:
        """The most that hold a value at once."""
        return max(max(self._pressure.through(block)) for block in self.timed)

    @property
    def estimated_registers(self) -> int:
        """Up to half as many again as are live, to start loads early."""
        live = self.live_registers
        return min(MAX_REGISTERS, RESERVED_REGISTERS + live + min(live // 2, MOST_SPARE_REGISTERS))

    def scheduled(self, registers: int) -> list[Block]:
        """A warp that takes registers from others has them to use."""
        most = max([registers, *(i.count for i in instructions_of(self.timed) if i.op == Op.SETMAXNREG)])
        blocks, data = copied(self.timed), Pressure(self.timed, only_data=True)
        for block, original in zip(blocks, self.timed, strict=True):
            costs = self._costs(block.code)
            graph = Dependences(original, [cost.latency for cost in costs], self.gpu.sm.guard_cycles)
            budget = budget_for(original, graph, data, self._pressure, most - RESERVED_REGISTERS)
            block.code = schedule(original.code, costs, graph, budget, LiveRegisters(original, data))
        return blocks

    def excess(self, registers: int) -> list[int]:
        """Of each block's live values over the registers."""
        return [max(self._pressure.through(block)) + RESERVED_REGISTERS - registers for block in self.timed]

    def _costs(self, code: list[Instruction]) -> list[Cost]:
        costs = zip(code, costs_of(code, self.gpu), strict=True)
        return [cost._replace(latency=cost.latency + _memory_latency(i, self.gpu)) for i, cost in costs]


def _only_gives_a_value(i: Instruction) -> bool:
    return i.op == Op.ELECT or (i.op == Op.LOAD and Flag.VOLATILE not in i.flags)


def _timed_twins(
    executed: list[Block], untimed: set[Instruction]
) -> tuple[list[Block], dict[Instruction, Instruction]]:
    """New blocks with a copy of each instruction that takes time, and the copies by their originals."""
    twins = {i: replace(i) for i in instructions_of(executed) if _takes_time(i) and i not in untimed}
    for twin in twins.values():
        twin.flags |= Flag.SLOW_READ if twin.op in (Op.FROM_PATTERN, Op.FROM_UNIFORM) else Flag.NONE
        twin.guard = None if twin.op in ONCE_FOR_A_WARP else twin.guard
    timed = copied(executed)
    for block in timed:
        block.code = [new for i in block.code if i in twins for new in (*_fence_before(i), twins[i])]
        block.branch = block.branch and twins[block.branch]
    return timed, twins


def _takes_time(i: Instruction) -> bool:
    if i.op == Op.FENCE:  # one that the PTX doesn't have only marks a recursive call
        return i.origin is not None and Order.WITHIN_BLOCK not in i.order
    return i.index == Trap.PRINTF if i.op == Op.TRAP else i.op not in (Op.WARP_SYNC, Op.REPACK)


def _fence_before(i: Instruction) -> list[Instruction]:
    """An access that releases to the whole GPU comes after a fence."""
    releases = i.global_ and Order.RELEASE in i.order and Order.WITHIN_BLOCK not in i.order
    return [Instruction(Op.FENCE, order=i.order, origin=i.origin)] if releases else []


def _memory_latency(i: Instruction, gpu: Gpu) -> int:
    """The cycles that the schedule allows for a result to come back. A global load is taken to hit in L2."""
    if not i.dst:
        return 0
    if Flag.CONSTANT_BANK in i.flags:
        return gpu.constant.latency_cycles
    if i.global_:
        return round(gpu.l2.latency_ns * gpu.clock.boost_mhz / 1e3)
    return gpu.lsu.shared_latency_cycles if i.shared or i.op == Op.SHUFFLE else 0
