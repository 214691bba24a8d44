"""The passes, in order."""

from dataclasses import replace
from functools import cached_property
from itertools import count

from warpsim.engine.steps import costs_of, pipe_of
from warpsim.hardware.occupancy import MAX_REGISTERS
from warpsim.hardware.tensor_cores import TURING
from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Flag, Op
from warpsim.ptx.flow import Block, copied, instructions_of, keep, needed_by, reads
from warpsim.ptx.kernel import Kernel, has_effect
from warpsim.ptx.ptxas.expansion import expand
from warpsim.ptx.ptxas.folding import combine, mark_uniform, remove_copies, share_and_hoist
from warpsim.ptx.ptxas.merging import merge_shared_accesses
from warpsim.ptx.ptxas.predication import predicate
from warpsim.ptx.ptxas.registers import RESERVED, Pressure
from warpsim.ptx.ptxas.scheduling import Cost, schedule

_UNTIMED = (Op.TRAP, Op.YIELD, Op.WARP_SYNC)


class MachineCode:
    """`executed` and `timed` have the same blocks. `twins` pairs their instructions."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, literals = kernel, kernel.literals
        self.executed = predicate(copied(kernel.blocks))
        merge_shared_accesses(self.executed, literals)
        self.timed, self.twins = copied(self.executed), dict[Instruction, Instruction]()
        for block in self.timed:
            pairs = {i: replace(i) for i in block.instructions if i.op not in _UNTIMED}
            block.code, block.branch = (
                [pairs[i] for i in block.code if i in pairs],
                block.branch and pairs[block.branch],
            )
            self.twins |= pairs
        self._numbers = count(kernel.outline.registers)
        remove_copies(self.timed, literals)
        combine(self.timed, literals)
        self._remove_dead_code()
        expand(self.timed, literals, self._new_register)
        share_and_hoist(self.timed)
        self._load_constants()
        if kernel.gpu.compute_capability >= TURING:
            mark_uniform(self.timed)

    def _new_register(self) -> Register:
        return Register(next(self._numbers))

    def _remove_dead_code(self) -> None:
        keep(self.timed, needed_by(self.timed, has_effect))

    def _load_constants(self) -> None:
        """One instruction for the stack pointer, and one for each parameter or size that the kernel reads."""
        kernel, entry = self.kernel, self.timed[0]
        used = {r for i in instructions_of(self.timed) for r in reads(i)} & kernel.outline.constants.keys()
        first = next(instructions_of(self.timed))
        registers = [self._new_register(), *sorted(used - kernel.literals.keys())]
        entry.code[:0] = [Instruction(Op.MOV, (r,), flags=Flag.UNIFORM, origin=first.origin) for r in registers]

    @cached_property
    def _pressure(self) -> Pressure:
        return Pressure(self.timed)

    @property
    def estimated_registers(self) -> int:
        """The most values that are live at once, and half as many again, up to 16, to start loads early."""
        live = max(max(self._pressure.through(block)) for block in self.timed)
        return min(MAX_REGISTERS, RESERVED + live + min(live // 2, 16))

    def scheduled(self, registers: int) -> list[Block]:
        """A warp that takes registers from others has them to use."""
        most = max([registers, *(i.count for i in instructions_of(self.timed) if i.op == Op.SETMAXNREG)])
        blocks = copied(self.timed)
        for block, original in zip(blocks, self.timed, strict=True):
            block.code = schedule(original, self._costs(block.code), self._pressure, most - RESERVED)
        return blocks

    def _costs(self, code: list[Instruction]) -> list[Cost]:
        gpu, pipes = self.kernel.gpu, [pipe_of(i, pc) for pc, i in enumerate(code)]
        costs = costs_of(replace(self.kernel.outline, instructions=code), gpu, pipes)
        l2_cycles = round(gpu.l2.latency_ns * gpu.clock.boost_mhz / 1e3)
        waits = [
            l2_cycles if i.global_ else gpu.lsu.shared_latency_cycles if i.shared or i.op == Op.SHUFFLE else 0
            for i in code
        ]
        return [
            Cost(pipe, latency + wait * bool(i.dst), interval)
            for i, pipe, (latency, interval), wait in zip(code, pipes, costs, waits, strict=True)
        ]
