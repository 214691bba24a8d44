"""Rings of buffers that a producer fills and consumers empty, with two mbarriers for each buffer."""

from typing import Any

from warpsim.program.builder import Builder, Operand, Value
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction, Scalar
from warpsim.program.opcodes import Op
from warpsim.program.scalars import MBARRIER_BYTES


def scalar(value: Operand = 0, offset: int = 0) -> Scalar:
    return Scalar(offset, value.register) if isinstance(value, Value) else Scalar(offset + value)


def elected(op: Op, *operands: Scalar | Operand, flags: Flag = Flag.NONE, **fields: Any) -> Instruction:
    """An instruction that one lane carries out for its warp."""
    scalars = tuple(operand if isinstance(operand, Scalar) else scalar(operand) for operand in operands)
    return Instruction(op, flags=Flag.ELECTED | flags, scalars=scalars, **fields)


class PipelineState:
    """A warp's place in a ring, as in CUTLASS. A lap's lowest bit is the parity of its phase."""

    def __init__(self, builder: Builder, name: str, stages: int) -> None:
        self.builder, self.stages = builder, stages
        self.count, self.stage, self.lap, self.mbarrier = (
            builder.variable(f"{name}.{part}") for part in ("count", "stage", "lap", "mbarrier")
        )

    def advance(self, steps: Operand = 1) -> list[Instruction]:
        return [self.count.advance(steps), *self.locate()]

    def locate(self) -> list[Instruction]:
        return [
            self.stage.assign(Op.UREM, self.count, self.stages),
            self.lap.assign(Op.UDIV, self.count, self.stages),
            self.mbarrier.assign(Op.UMAD, self.stage, MBARRIER_BYTES, 0),
        ]


class Pipeline:
    """The full barriers lie from shared address `start` on, and the empty ones after them."""

    def __init__(self, name: str, start: int, stages: int, stage_bytes: int, releases: int) -> None:
        self.name, self.stages, self.stage_bytes, self.releases = name, stages, stage_bytes, releases
        self.full, self.empty, self.end = (start + n * stages * MBARRIER_BYTES for n in range(3))

    def initialise(self) -> list[Instruction]:
        return [
            elected(Op.MBARRIER_INIT, first + stage * MBARRIER_BYTES, arrivals)
            for stage in range(self.stages)
            for first, arrivals in ((self.full, 1), (self.empty, self.releases))
        ]

    def wait_until_empty(self, at: PipelineState) -> Instruction:
        """On the first lap it passes at once."""
        return elected(Op.MBARRIER_WAIT, scalar(at.mbarrier, self.empty), scalar(at.lap, 1), note=f"{self.name} empty")

    def expect(self, at: PipelineState) -> Instruction:
        return elected(Op.MBARRIER_ARRIVE, self.full_barrier(at), 1, self.stage_bytes, note=f"{self.name} expected")

    def full_barrier(self, at: PipelineState) -> Scalar:
        return scalar(at.mbarrier, self.full)

    def wait_until_full(self, at: PipelineState) -> Instruction:
        return elected(Op.MBARRIER_WAIT, self.full_barrier(at), at.lap, note=f"{self.name} full")

    def release(self, mbarrier: Value, arrivals: Operand = 1) -> Instruction:
        return elected(Op.MBARRIER_ARRIVE, scalar(mbarrier, self.empty), arrivals, note=f"{self.name} released")

    def drain(self, at: PipelineState) -> list[Instruction]:
        """The producer stays until all is released, so that nobody arrives at a block that has gone."""
        return [i for _ in range(self.stages) for i in (self.wait_until_empty(at), *at.advance())]


class OrderedBarrier:
    """CUTLASS's OrderedSequenceBarrier: ping-pong's consumers take turns at the main loop, and at the epilogue."""

    SECTIONS = ("main loop", "epilogue")

    def __init__(self, start: int, warps: int) -> None:
        self.start, self.warps = start, warps
        self.end = start + 2 * len(self.SECTIONS) * MBARRIER_BYTES

    def initialise(self) -> list[Instruction]:
        return [elected(Op.MBARRIER_INIT, place, self.warps) for place in range(self.start, self.end, MBARRIER_BYTES)]

    def join(self, builder: Builder, consumer: Value) -> None:
        """The first consumer has the first turn."""
        self.own = (consumer * MBARRIER_BYTES).named("own_turn")
        self.other = (MBARRIER_BYTES - self.own).named("other_turn")
        self.parity = (1 - consumer).named("turn")

    def take(self, section: str) -> Instruction:
        return elected(Op.MBARRIER_WAIT, scalar(self.own, self._place(section)), self.parity, note=f"{section}'s turn")

    def hand_over(self, section: str) -> Instruction:
        return elected(Op.MBARRIER_ARRIVE, scalar(self.other, self._place(section)), 1, note=f"{section} handed over")

    def _place(self, section: str) -> int:
        return self.start + 2 * MBARRIER_BYTES * self.SECTIONS.index(section)
