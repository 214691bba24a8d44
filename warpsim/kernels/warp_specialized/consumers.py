"""The consumers whose stages have more than A and B. Both wait for each k-tile's wgmma before they go on."""

from functools import partial

import numpy as np

from warpsim.isa.formats import F32
from warpsim.kernels.linear_combination import emit_scaled_promotion, scale_products
from warpsim.kernels.warp_specialized.broadcasts import accumulator_places, consumer_threads, load_each
from warpsim.kernels.warp_specialized.config import WARPGROUP_THREADS
from warpsim.kernels.warp_specialized.mainloop import Consumer
from warpsim.kernels.warp_specialized.side_tiles import WORD, MetadataTile, ScaleTile, SideTile
from warpsim.program.builder import Value, index_arithmetic, slow_reads, wait
from warpsim.program.instructions import Address, Instruction, Register
from warpsim.program.opcodes import Op, Queue
from warpsim.program.tensor_map import GRANULE

# Integer instructions in each trip of nvcc 13.0's sparse loop, beyond the dense one's.
BEFORE_WAIT = 8
BEFORE_LOAD = 8


class BlockScaledConsumer(Consumer):
    """Each k-tile is a block. Its sums start from zero, and join the totals times their scales."""

    def k_tile(self, is_first: bool) -> None:
        builder = self.builder
        builder.emit(self.pipeline.wait_until_full(self.cursor))
        places = accumulator_places(self.config, self.atom)
        scales = [self._load(tile, places[tile.side]) for tile in self.side_tiles if isinstance(tile, ScaleTile)]
        self.multiply(is_first, continues=0, meanwhile=[] if is_first else self.aim_release())
        factors = scale_products(builder, scales, self.gemm.block_rows)
        builder.emit(wait(Queue.WGMMA, 0), *([] if is_first else self.release()))
        emit_scaled_promotion(builder, self.accumulators, self.partial, factors)

    def _load(self, tile: ScaleTile, rows: np.ndarray) -> list[Register]:
        address = partial(self._address, _stage_of(self, tile))
        return load_each(self.builder, tile.offsets(rows) // WORD, F32, tile.name, address)

    def _address(self, stage: Value, words: np.ndarray) -> dict[str, Address]:
        return {"shared": self.builder.shared_address(words * WORD, stage)}


class SparseConsumer(Consumer):
    """The metadata is in registers, which the next k-tile needs, so a stage is released as soon as it is done."""

    def k_tile(self, is_first: bool) -> None:
        builder, every = self.builder, self.config.promote_every
        builder.emit(*slow_reads(1, "the block's rank"), *index_arithmetic(BEFORE_WAIT, "metadata's address", 2))
        builder.emit(self.pipeline.wait_until_full(self.cursor), *index_arithmetic(BEFORE_LOAD, "stage arithmetic", 2))
        self.metadata = [self._load(slab) for slab in range(self.config.slabs)]
        self.multiply(is_first, continues=self.run if every else int(not is_first), meanwhile=[])
        builder.emit(*self.aim_release(), wait(Queue.WGMMA, 0))
        self.promote_if_due()
        builder.extend(self.release())

    def finish(self) -> None:
        """Nothing is left in flight."""

    def _load(self, slab: int) -> list[Register]:
        (tile,), builder = self.side_tiles, self.builder
        assert isinstance(tile, MetadataTile)
        warpgroup, thread = np.divmod(consumer_threads(self.config), WARPGROUP_THREADS)
        offsets, stage = tile.offsets(slab * self.config.warpgroups + warpgroup, thread), _stage_of(self, tile)
        words, width = builder.registers(tile.steps), int(np.gcd(tile.steps * WORD, GRANULE))
        for first in range(0, tile.steps, width // WORD):
            address = builder.shared_address(offsets + first * WORD, stage)
            part = tuple(words[first : first + width // WORD])
            builder.emit(Instruction(Op.LOAD, part, width=width, shared=address, note=tile.name))
        return words


def _stage_of(consumer: Consumer, tile: SideTile) -> Value:
    return consumer.builder.dot(tile.start, (consumer.cursor.stage, tile.stage_bytes)).named(f"{tile.name}.stage")
