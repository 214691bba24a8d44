"""Lays compiled blocks out one after another, as the program that is timed."""

from collections import Counter
from dataclasses import replace

from warpsim.codegen.compiler import Compilation
from warpsim.codegen.expansion import drain_before_copies, serialise_wgmmas
from warpsim.codegen.predicates import compare_again
from warpsim.codegen.spilling import Spills, spill
from warpsim.program.flow import Block, conditional, instructions_of, jumps
from warpsim.program.instructions import Instruction, Label, Phase
from warpsim.program.modes import UNALIGNED
from warpsim.program.opcodes import (
    Op,
)


class Emission:
    """The blocks fall into *runs*, each of which ends in a branch or the exit."""

    def __init__(self, compilation: Compilation, registers: int, spills: Spills, serial_wgmmas: bool) -> None:
        self.compilation = compilation
        self.blocks = compilation.scheduled(registers)
        compare_again(self.blocks)
        drain_before_copies(self.blocks)
        if serial_wgmmas:
            serialise_wgmmas(self.blocks)
        outline = spill(self.blocks, compilation.excess(registers), spills, compilation.graph.outline)

        self.labels = {block: Label() for block in self.blocks}
        self.runs = [list[Block]()]
        self.skippable = _shared_barriers(self.blocks)
        """Each has a branch before it, so that the trace can lead round it."""
        instructions = self._emit()
        _mark_phases(self.blocks, self.labels, instructions)
        self.program = replace(outline, instructions=instructions, parameter_lines=compilation.parameter_lines)
        self.pcs = {i: pc for pc, i in enumerate(instructions)}

    def _emit(self) -> list[Instruction]:
        """Also places the labels and finds the runs."""
        instructions: list[Instruction] = []
        for block, next_in_order in zip(self.blocks, [*self.blocks[1:], None], strict=True):
            self.labels[block].pc = len(instructions)
            self.runs[-1].append(block)
            for i in block.code:
                if i in self.skippable:
                    instructions.append(Instruction(Op.BRANCH, target=Label(len(instructions) + 2), origin=i.origin))
                instructions.append(i)
            if ending := jumps(block, next_in_order):
                instructions.append(self._one_branch(ending))
                self.runs.append([])
        return instructions

    def _one_branch(self, ending: list[tuple[Instruction, Block]]) -> Instruction:
        """One is enough, since the trace says where it leads. It points back if any does, which marks the loop."""
        labels = [self.labels[target] for _, target in ending]
        first, _ = ending[0]
        return replace(first, op=Op.BRANCH, target=next((label for label in labels if label.pc >= 0), labels[0]))


def _shared_barriers(blocks: list[Block]) -> set[Instruction]:
    """Those at which lanes of one warp may meet from different places. The engine takes only one of them."""
    unaligned = [i for i in instructions_of(blocks) if i.op in (Op.BARRIER, Op.BARRIER_ARRIVE) and i.mode == UNALIGNED]
    uses = Counter(i.index for i in unaligned)
    apart = set(instructions_of(conditional(blocks)))
    shared = {i.index for i in unaligned if i in apart and uses[i.index] > 1}
    return {i for i in unaligned if i.index in shared}


def _mark_phases(blocks: list[Block], labels: dict[Block, Label], instructions: list[Instruction]) -> None:
    """The main loop runs from the first loop to the last. A kernel without one is all main loop."""
    looping = [number for number, block in enumerate(blocks) if block.loops]
    start, end = (labels[blocks[n]].pc for n in (looping[0], looping[-1] + 1)) if looping else (0, len(instructions))
    for pc, i in enumerate(instructions):
        i.phase = Phase.PROLOGUE if pc < start else Phase.MAIN_LOOP if pc < end else Phase.EPILOGUE
