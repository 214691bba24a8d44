"""The last pass, for every program: it gives each instruction its control fields."""

from itertools import cycle

import numpy as np

from warpsim.codegen.hoisting import outcomes_of_waits
from warpsim.codegen.pipes import Cost, costs_of
from warpsim.codegen.scoreboards import Scoreboards
from warpsim.hardware.model import Gpu
from warpsim.isa.atoms import Atom
from warpsim.isa.formats import Type
from warpsim.layout.gemm import GemmShape, ceil_div
from warpsim.program.instructions import Instruction
from warpsim.program.machine_code import CONTROL_FIELDS, MachineCode
from warpsim.program.opcodes import OPTIONAL_UNITS, Op, Unit
from warpsim.program.program import Program

YIELD_EVERY = 7
MMA_TILE = GemmShape(16, 8, 1)
_REGISTER_ONLY = (Unit.UNIFORM, Unit.ARITHMETIC, Unit.MATRIX)
_WITHOUT_PORTS = (Unit.UNIFORM, Unit.CONTROL, *OPTIONAL_UNITS)


def assemble(program: Program, gpu: Gpu) -> MachineCode:
    code = program.instructions
    controls = np.zeros(len(program.instructions), list(CONTROL_FIELDS.items()))
    costs, scoreboards = costs_of(code, gpu), Scoreboards(code)
    controls["pipe"], _, controls["interval"] = zip(*costs, strict=True)
    controls["port_cycles"] = _port_cycles(code, costs, gpu)
    controls["passes_barrier"] = [gpu.sm.defers_barriers and i.unit in _REGISTER_ONLY for i in code]
    controls["yields"] = _yields(code)
    queued = [Cost(cost.pipe, 0, 1) if i.op == Op.WGMMA else cost for i, cost in zip(code, costs, strict=True)]
    controls["stall"] = scoreboards.stall_counts(queued, gpu.sm.guard_cycles, _least_stalls(code, gpu))
    controls["signal"] = signals = scoreboards.signals()
    controls["address_signal"], controls["waits"] = scoreboards.address_reuse()
    controls["waits"] |= scoreboards.waits(signals)
    return MachineCode(program, controls)


def assembles_alike(one: Gpu, other: Gpu) -> bool:
    def figures(gpu: Gpu) -> tuple:
        sm = gpu.sm.defers_barriers, gpu.sm.special_read_cycles, gpu.sm.guard_cycles, gpu.sm.branch_cycles
        return gpu.pipes, gpu.conversions, gpu.tensor, gpu.lsu, *sm

    return one is other or figures(one) == figures(other)


def _least_stalls(code: list[Instruction], gpu: Gpu) -> list[int]:
    """A branch that is not taken costs half as much as one that is. Joining a warp's lanes costs one of each.

    The time to wake from an mbarrier has the branch after it.
    """
    taken = gpu.sm.branch_cycles
    untaken = ceil_div(gpu.sm.branch_cycles, 2)
    woken = outcomes_of_waits(code)

    def cycles(i: Instruction) -> int:
        if i.op in (Op.BRANCH, Op.UBRANCH):
            return 1 if i.guard in woken else untaken
        return {Op.SLOW_PATH: 2 * taken + untaken, Op.CONVERGE: taken + untaken}.get(i.op, 1)

    return list(map(cycles, code))


def _yields(instructions: list[Instruction]) -> np.ndarray:
    """ptxas lets another warp in every few instructions, but not among MMAs or FMAs, which reuse their operands."""
    pcs = np.arange(len(instructions))
    reuses = [i.op == Op.FMA or (i.atom is not None and i.atom.threads > 1) for i in instructions]
    since_reuse = pcs - np.maximum.accumulate(np.where(reuses, pcs, -1))
    return (since_reuse > 2 * YIELD_EVERY) & (since_reuse % YIELD_EVERY == 0)


def _port_cycles(code: list[Instruction], costs: list[Cost], gpu: Gpu) -> list[int]:
    """The register file reads two registers a cycle. Half of index arithmetic reads one, and costs half as much."""
    index = cycle((0, 1, 1, 1))

    def cycles(i: Instruction, cost: Cost) -> int:
        if i.unit in _WITHOUT_PORTS:
            return 0
        if i.op == Op.INDEX:
            return gpu.pipes.fma.wide_port_cycles if i.type == Type.U64 else next(index)
        if i.op == Op.LOAD:  # writing its results back takes about a cycle a register
            return max(1, len(i.dst) - 1)
        return min(cost.interval, _operand_cycles(i.atom)) if i.atom and i.atom.threads > 1 else 1

    return list(map(cycles, code, costs))


def _operand_cycles(atom: Atom) -> int:
    """An MMA needs the ports for nearly all of its interval. WMMA is several MMAs."""
    m, n, k = atom.shape
    parts = max(1, atom.shape.mn // MMA_TILE.mn)
    m, n = (MMA_TILE.m, MMA_TILE.n) if parts > 1 else (m, n)
    registers = (m * atom.depth * atom.a.bits + n * k * atom.b.bits + m * n * atom.c.bits) // (32 * atom.threads)
    return parts * (registers // 2 + 1)
