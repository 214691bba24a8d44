"""Each instruction's timing, worked out before the run as ptxas does it.

A result with a fixed latency costs nothing to track: the instruction before its first use gets a stall count. A
result from memory raises a scoreboard, which its users wait on.
"""

from collections import defaultdict

import numpy as np

from warpsim.engine.coalescer import Footprints
from warpsim.engine.state import REGISTER_SCOREBOARDS, SHORT_SCOREBOARDS, STEP, STORES, Kind
from warpsim.engine.vocabulary import Pipe, Stall
from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import tensor_pipe
from warpsim.isa.formats import Type
from warpsim.program.instructions import Instruction, Program
from warpsim.program.opcodes import Flag, Group, Op

_FLOAT_PIPES = {Type.F64: Pipe.FP64, Type.F16: Pipe.FP16, Type.BF16: Pipe.FP16}
_GROUP_PIPES = {
    Group.UNIFORM: Pipe.UNIFORM,
    Group.CONTROL: Pipe.CONTROL,
    Group.MEMORY: Pipe.LSU,
    Group.MATRIX: Pipe.TENSOR,
}
_GROUP_KINDS = {Group.UNIFORM: Kind.UNIFORM, Group.CONTROL: Kind.CONTROL, Group.MEMORY: Kind.SHARED}
_INDEX_RESULT = -1_000_000  # stands for the register that index arithmetic writes


def pipe_of(instruction: Instruction, pc: int) -> Pipe:
    if instruction.group != Group.ARITHMETIC:
        return _GROUP_PIPES[instruction.group]
    if instruction.op == Op.INDEX:  # ptxas shares it out between IADD3 and IMAD
        return Pipe.FMA if pc % 3 == 0 else Pipe.ALU
    if instruction.op in (Op.MUL, Op.FMA):
        return _FLOAT_PIPES.get(instruction.type, Pipe.FMA)
    return Pipe.ALU


def make_steps(program: Program, gpu: Gpu, footprints: Footprints) -> np.ndarray:
    instructions = program.instructions
    pipes = [pipe_of(instruction, pc) for pc, instruction in enumerate(instructions)]
    costs = _costs(program, gpu, pipes)
    steps = np.zeros(len(instructions), STEP)
    steps["pipe"] = pipes
    steps["kind"] = [Kind.GLOBAL if i.global_ else _GROUP_KINDS.get(i.group, Kind.PLAIN) for i in instructions]
    steps["throttle"] = Stall.MATH_PIPE_THROTTLE
    steps["throttle"][steps["kind"] == Kind.SHARED] = Stall.MIO_THROTTLE
    steps["throttle"][steps["kind"] == Kind.GLOBAL] = Stall.LG_THROTTLE
    steps["gated"] = [i.op in (Op.WAIT, Op.EXIT, Op.RELEASE) for i in instructions]
    steps["interval"] = [interval for _, interval in costs]
    steps["stall"] = _stall_counts(instructions, pipes, costs)
    steps["signal"], steps["waits"] = _scoreboards(instructions)
    steps["shared_footprint"] = [footprints.of_shared(i, i.shared) if i.shared else -1 for i in instructions]
    steps["global_footprint"] = [footprints.of_global(i, i.global_) if i.global_ else -1 for i in instructions]
    stops = np.flatnonzero([i.group == Group.UNIFORM or i.op in (Op.UBRANCH, Op.EXIT) for i in instructions])
    steps["next_uniform"] = np.append(stops, len(steps))[np.searchsorted(stops, np.arange(len(steps)))]
    return steps


def _costs(program: Program, gpu: Gpu, pipes: list[Pipe]) -> list[tuple[int, int]]:
    """(fixed latency, issue interval) of each instruction."""
    units = {Pipe[name.upper()]: unit for name, unit in gpu.pipes} | {
        atom.ptx: tensor_pipe(gpu, atom) for atom in program.atoms
    }
    costs = {key: (unit.latency_cycles, unit.interval_cycles) for key, unit in units.items()}
    costs |= {Pipe.CONTROL: (0, 1), Pipe.LSU: (0, gpu.lsu.interval_cycles)}
    return [costs[i.atom.ptx if i.atom else pipe] for i, pipe in zip(program.instructions, pipes, strict=True)]


def _reads(i: Instruction) -> list[int]:
    """The registers that an instruction needs. Uniform ones count from -1 downward."""
    registers: list[int] = [*i.src, *(~register for register in i.uniform_src)]
    for address in i.shared, i.global_:
        if address:
            registers += (~address.base, ~address.row_limit, ~address.column_limit)
            registers += [address.lanes] if address.lanes >= 0 else [_INDEX_RESULT] * (address is i.global_)
    if i.flags and Flag.CHAINED in i.flags:
        registers.append(_INDEX_RESULT)
    return registers if i.guard is None else [*registers, i.guard]


def _writes(i: Instruction) -> tuple[int, ...]:
    return (_INDEX_RESULT,) if i.op == Op.INDEX else i.dst if i.uniform_dst is None else (~i.uniform_dst,)


def _stall_counts(instructions: list[Instruction], pipes: list[Pipe], costs: list[tuple[int, int]]) -> np.ndarray:
    """Issues the program on paper, for a warp that has the SM to itself and whose loads take no time."""
    ready: dict[int, int] = defaultdict(int)
    pipe_free = [0] * len(Pipe)
    issues: list[int] = []
    earliest = 0
    for pc, (instruction, pipe, (latency, interval)) in enumerate(zip(instructions, pipes, costs, strict=True)):
        now = max(earliest, pipe_free[pipe], *map(ready.__getitem__, _reads(instruction)))
        issues.append(now)
        earliest, pipe_free[pipe] = now + 1, now + interval
        ready.update(dict.fromkeys(_writes(instruction), now + latency))
        if instruction.target and instruction.target.pc <= pc:  # the next trip needs this one's results
            top = instruction.target.pc
            needs = (ready[r] - (issues[n] - issues[top]) for n in range(top, pc) for r in _reads(instructions[n]))
            earliest = max(earliest, max(needs, default=0))
    return np.diff([*issues, earliest])


def _scoreboards(instructions: list[Instruction]) -> tuple[list[int], list[int]]:
    """The scoreboard that each instruction raises, and the mask of those that it waits on."""
    signals = [STORES] * len(instructions)
    guards: dict[int, int] = defaultdict(int)
    turns = [0, 0]
    for pc, instruction in enumerate(instructions):
        if instruction.group == Group.MEMORY and instruction.dst:
            is_long = instruction.global_ is not None
            choices = range(SHORT_SCOREBOARDS, REGISTER_SCOREBOARDS) if is_long else range(SHORT_SCOREBOARDS)
            signals[pc] = choices[turns[is_long] % len(choices)]
            turns[is_long] += 1
            for register in instruction.dst:
                guards[register] |= 1 << signals[pc]
    return signals, _waits(instructions, signals, guards)


def _waits(instructions: list[Instruction], signals: list[int], guards: dict[int, int]) -> list[int]:
    """Within straight-line code, a scoreboard is waited on once for each time that it is raised."""
    targets = {i.target.pc for i in instructions if i.target}
    waits, clear = [], 0
    for pc, instruction in enumerate(instructions):
        clear = 0 if pc in targets else clear
        needed = 0
        for register in (*_reads(instruction), *instruction.dst):
            needed |= guards.get(register, 0)
        waits.append(needed & ~clear)
        clear = (clear | needed) & ~(1 << signals[pc])
    return waits
