"""CUTLASS's MmaPipelined: the next tile waits in registers while this one is multiplied, so two stages are enough."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np

from warpsim.codegen.loop_plan import LoopPlan, Span, merge
from warpsim.isa.formats import Type
from warpsim.kernels.fragment_stores import Place, fragment_stores, places_in
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.main_loop import MainLoop
from warpsim.kernels.universal.operand_tiles import GlobalTile, SharedTile
from warpsim.kernels.universal.thread_maps import Access
from warpsim.kernels.universal.tiling import BlockWork
from warpsim.kernels.universal.warp_mma import WarpPipeline
from warpsim.layout.gemm import ceil_div
from warpsim.program.builder import Builder, Value, barrier, index_arithmetic
from warpsim.program.flags import Flag
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Op

SETUP_BEFORE_LOADS = 80  # of the plan's setup instructions; the rest hide under the first loads


class Patch(NamedTuple):
    """A piece of a tile that one thread loads, and then stores. The loads come with their address arithmetic."""

    loads: list[Instruction]
    stores: list[Instruction]


class Pipelined(MainLoop):
    def __init__(self, builder: Builder, config: Config, warp: WarpPipeline, work: BlockWork, plan: LoopPlan) -> None:
        super().__init__(builder, config, warp.tiles, work)
        self.warp, self.plan = warp, plan
        self.patches = [
            patch
            for parts in zip(self.tiles, self.sources, self.stages, strict=True)
            for patch in self._patches(*parts)
        ]
        if plan.zeroes_on_tensor_pipe:
            for patch in self.patches[::2]:
                patch.loads[0].type = Type.F16

    def _prologue(self) -> None:
        """Fills the first stage, and loads the first fragments."""
        builder = self.builder
        builder.extend(index_arithmetic(SETUP_BEFORE_LOADS, "global offsets and predicates", chain_every=4))
        builder.extend(copy(load) for patch in self.patches for load in patch.loads)
        builder.extend(index_arithmetic(self.plan.setup_instructions - SETUP_BEFORE_LOADS, "shared offsets", 8))
        builder.extend(self.warp.clear())
        builder.extend(copy(store) for patch in self.patches for store in patch.stores)
        builder.emit(*self.next_tile(after_first=True), barrier(), *self.warp.load(0))

    def _k_tile(self, tiles_left: Value) -> list[Instruction]:
        """One trip of the loop. Its only barrier follows all that touches the old stages, and the stages then swap."""
        plan, steps = self.plan, self.config.steps
        moves = [*self.next_tile(after_first=False), *self.warp.next_stage(), barrier()]
        counting = [tiles_left.advance(-1), *index_arithmetic(plan.instructions - len(moves) - 1, "masks and stages")]
        parts = [(Span(0, 1 / steps), counting), *self._batches()]
        for step in range(1, steps):
            parts.append((Span(*(max(step + lead, 0) / steps for lead in plan.fragments)), self._fragment_loads(step)))
        done = max(span.last for span, _ in parts)
        turn = Span(done, max(done, plan.barrier))
        parts += [(turn, moves), (Span(turn.last, min(1, turn.last + 1 / steps)), self._fragment_loads(0))]
        return merge([instruction for step in range(steps) for instruction in self.warp.multiply(step)], parts)

    def _batches(self) -> Iterator[tuple[Span, list[Instruction]]]:
        waiting = dict(enumerate(self.patches))
        for batch in self.plan.batches:
            taken = [waiting.pop(number) for number in batch.patches or list(waiting)]
            yield batch.loads.before(batch.stores), [load for patch in taken for load in patch.loads]
            yield batch.stores, [store for patch in taken for store in patch.stores]

    def _fragment_loads(self, step: int) -> list[Instruction]:
        loads = self.warp.load(step)
        return index_arithmetic(round(self.plan.instructions_per_fragment * len(loads)), "fragment pointers") + loads

    def _patches(self, tile: SharedTile, source: GlobalTile, stage: Value) -> Iterator[Patch]:
        matrix, threads = tile.matrix, tile.thread_map
        for first in range(0, len(threads.vectors), threads.rows):
            vectors = threads.vectors[first : first + threads.rows]
            loads = []
            places = list[Place]()
            for vector in vectors:
                loads += index_arithmetic(self.plan.instructions_per_vector, "pointer and predicate")
                for access in threads.accesses(vector):
                    loads += index_arithmetic(self.plan.instructions_per_access, "pointer and predicate")
                    loads.append(self._load(tile, source, access))
                    places += places_in(loads[-1].dst, matrix.format, self.config.alignment)
            along = np.arange(threads.vector)
            offsets = [
                tile.offsets(*matrix.pitch_linear(v.contiguous[:, None] + along, v.strided[:, None])) for v in vectors
            ]
            stores = fragment_stores(self.builder, matrix.format, np.hstack(offsets), places, stage, vectors[0].active)
            for store in stores:
                store.note = matrix.name.upper()
            yield Patch(loads, stores)

    def _load(self, tile: SharedTile, source: GlobalTile, access: Access) -> Instruction:
        """dp4a's tile iterator makes plain loads. The others ask L2 for the whole line."""
        element, count = tile.matrix.format, self.config.alignment
        return Instruction(
            Op.LOAD,
            tuple(self.builder.registers(ceil_div(count, element.per_register))),
            width=count * element.bytes,
            global_=self.builder.tile_address(source.corner, access.strided, access.contiguous, access.active),
            flags=Flag.PREFETCH_LINE if tile.thread_map.rows == 1 else Flag.NONE,
            note=tile.matrix.name.upper(),
        )
