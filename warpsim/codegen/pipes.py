"""Which pipe each instruction goes to, and what it costs there."""

from itertools import cycle
from typing import NamedTuple

from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import tensor_pipe
from warpsim.isa.formats import F16, F32, F64, TF32, Format, Type
from warpsim.isa.scalar import BITS
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Op, Pipe

_FLOAT_PIPES = {Type.F64: Pipe.FP64, Type.F16: Pipe.FP16, Type.BF16: Pipe.FP16}
_PRODUCTS = (Op.MUL, Op.FMA, Op.MUL_HIGH)
_ON_EITHER_PIPE = (Op.ADD, Op.SUB, Op.MOV, Op.SHL)
BALANCED_CYCLES = 32
"""How far back the balance between two pipes looks."""


class Cost(NamedTuple):
    pipe: Pipe
    latency: int
    """The fixed part. What comes from memory is awaited on a scoreboard."""
    interval: int


def costs_of(code: list[Instruction], gpu: Gpu) -> list[Cost]:
    usual = {Pipe[name.upper()]: (unit.latency_cycles, unit.interval_cycles) for name, unit in gpu.pipes}
    lsu_interval = max(1, round(gpu.lsu.interval_cycles * min(1, gpu.lsu.wavefront_cycles)))
    usual |= {Pipe.CONTROL: (0, 1), Pipe.LSU: (0, lsu_interval), Pipe.TENSOR: usual[Pipe.ALU]}
    atoms = {name: tensor_pipe(gpu, atom) for name, atom in {i.atom.ptx: i.atom for i in code if i.atom}.items()}

    def cost(i: Instruction, pipe: Pipe) -> Cost:
        if i.atom:
            return Cost(pipe, atoms[i.atom.ptx].latency_cycles, atoms[i.atom.ptx].interval_cycles)
        if i.op in (Op.TCGEN05_MMA, Op.TCGEN05_COPY):  # the engine holds their warp, and counts their work
            return Cost(pipe, 0, 0)
        latency, interval = usual[pipe]
        slow = Flag.SLOW_READ in i.flags
        return Cost(pipe, gpu.sm.special_read_cycles if slow else latency, interval * _slowdown(i, pipe, gpu))

    return list(map(cost, code, assign_pipes(code, gpu)))


def assign_pipes(code: list[Instruction], gpu: Gpu) -> list[Pipe]:
    """What both IADD3 and IMAD can do goes to the pipe that has had less to do of late.

    That is two thirds of index arithmetic. ptxas may also use HFMA2.MMA as a move.
    """
    index, lead = cycle((Pipe.FMA, Pipe.ALU, Pipe.ALU)), 0  # of the ALU's work over the other's, in cycles
    pipes = []
    for i in code:
        pipe = (Pipe.TENSOR if i.type == Type.F16 else next(index)) if i.op == Op.INDEX else _pipe(i, gpu)
        if pipe == Pipe.ALU and lead > 0 and (i.op in _ON_EITHER_PIPE or _widens_bf16(i)):
            pipe = Pipe.FMA
        if pipe in (Pipe.ALU, Pipe.FMA):
            work = gpu.pipes.alu.interval_cycles if pipe == Pipe.ALU else -gpu.pipes.fma.interval_cycles
            lead = min(max(lead + work, -BALANCED_CYCLES), BALANCED_CYCLES)
        pipes.append(pipe)
    return pipes


def _widens_bf16(i: Instruction) -> bool:
    """It is a shift."""
    return i.op == Op.CVT and (i.source_type, i.type) == (Type.BF16, Type.F32)


def _pipe(i: Instruction, gpu: Gpu) -> Pipe:
    """Its opcode's, unless its type or its operands call for another."""
    if i.atom and i.atom.threads == 1:  # dp4a shares the multipliers with FFMA
        return _FLOAT_PIPES.get(i.atom.d.type, Pipe.FMA)
    if Flag.UNIFORM in i.flags:
        return Pipe.UNIFORM
    if i.op == Op.CVT:
        return _conversion(i, gpu)
    if i.op in _PRODUCTS or (i.op in (Op.ADD, Op.SUB) and i.type.format.is_float):
        return _FLOAT_PIPES.get(i.type, Pipe.FMA)
    return _FLOAT_PIPES.get(i.type, Pipe.ALU) if i.op in (Op.COMPARE, Op.MIN, Op.MAX) else i.op.pipe


def _conversion(i: Instruction, gpu: Gpu) -> Pipe:
    rounds = Flag.INTEGRAL in i.flags and i.source_type.format.is_float and i.source_type != Type.F64
    return Pipe.XU if rounds else Pipe[_conversion_pipe(gpu, i.source_type.format, i.type.format).upper()]


def _slowdown(i: Instruction, pipe: Pipe, gpu: Gpu) -> int:
    """For what only some of a pipe's lanes can do."""
    if pipe == Pipe.FMA and i.op in _PRODUCTS and not i.type.format.is_float:
        is_wide = i.op == Op.MUL_HIGH or BITS[i.source_type] < BITS[i.type] == 64
        return gpu.pipes.fma.integer_slowdown * (2 if is_wide else 1)
    if pipe == Pipe.FP16 and i.type == Type.BF16:
        return gpu.pipes.fp16.bf16_slowdown
    if pipe == Pipe.ALU and i.op in (Op.SHL, Op.SHR, Op.BFE, Op.BFI, Op.COMPARE, Op.MIN, Op.MAX):
        return gpu.pipes.alu.shift_slowdown
    return 1


def _conversion_pipe(gpu: Gpu, source: Format, target: Format) -> str:
    """Its key in `gpu.pipes`. NVIDIA has moved conversions from one pipe to another between generations."""
    if not (source.is_float or target.is_float):
        return "alu"
    if F64 in (source, target):
        return gpu.conversions.f64
    if not target.is_float:
        return "xu"
    if not source.is_float:
        return gpu.conversions.from_integer if (source.bits, target) == (32, F32) else "xu"
    if source == F16:
        return gpu.conversions.from_half
    return gpu.conversions.to_half if source == F32 and target not in (F32, TF32) else "alu"
