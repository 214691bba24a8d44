"""The consumers that load from their stages: block scales, a sparse A's metadata, or narrow weights."""

from functools import partial
from itertools import product

import numpy as np

from warpsim.isa.formats import F32
from warpsim.kernels.block_scaling import emit_scaled_promotion, scale_products
from warpsim.kernels.dequantization import Converter, emit_scaling
from warpsim.kernels.warp_specialized.broadcasts import load_each
from warpsim.kernels.warp_specialized.config import WARPGROUP_THREADS, accumulator_places, consumer_threads
from warpsim.kernels.warp_specialized.mainloop import Consumer
from warpsim.kernels.warp_specialized.operand_tiles import OperandTile, WeightTile
from warpsim.kernels.warp_specialized.side_tiles import WORD, MetadataTile, ScaleTile, SideTile
from warpsim.program.builder import Value, commit, index_arithmetic, slow_reads, wait
from warpsim.program.instructions import Address, Instruction, Register
from warpsim.program.opcodes import Op, Queue
from warpsim.program.tensor_map import GRANULE

# Integer instructions in each trip of nvcc 13.0's sparse loop, beyond the dense one's.
BEFORE_WAIT = 8
BEFORE_LOAD = 8
# The same for the loop with narrow weights.
BEFORE_WEIGHTS = 8
PER_STEP = 7
MOST_PENDING = 7  # steps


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
        words = [self._load(slab) for slab in range(self.config.slabs)]
        self.sources = [[[word] for word in step] for step in zip(*words, strict=True)]
        self.multiply(is_first, continues=self.run if every else int(not is_first), meanwhile=[])
        builder.emit(*self.aim_release(), wait(Queue.WGMMA, 0))
        self.promote_if_due()
        builder.extend(self.release())

    def finish(self) -> None:
        """Nothing is left in flight."""

    def _load(self, slab: int) -> list[Register]:
        (tile,) = self.side_tiles
        builder = self.builder
        assert isinstance(tile, MetadataTile)
        warpgroup, thread = np.divmod(consumer_threads(self.config), WARPGROUP_THREADS)
        offsets = tile.offsets(slab * self.config.warpgroups + warpgroup, thread)
        stage = _stage_of(self, tile)
        words = builder.registers(tile.steps)
        width = int(np.gcd(tile.steps * WORD, GRANULE))
        for first in range(0, tile.steps, width // WORD):
            address = builder.shared_address(offsets + first * WORD, stage)
            part = tuple(words[first : first + width // WORD])
            builder.emit(Instruction(Op.LOAD, part, width=width, shared=address, note=tile.name))
        return words


class NarrowConsumer(Consumer):
    """Each step is committed alone. While it runs, the next one's weights are converted, and the next loaded."""

    def k_tile(self, is_first: bool) -> None:
        builder = self.builder
        steps = self.config.steps
        element = self.gemm.a.format
        builder.emit(
            self.pipeline.wait_until_full(self.cursor), *index_arithmetic(BEFORE_WEIGHTS, "stage arithmetic", 2)
        )
        assert self.gemm.weights
        converter = Converter(builder, self.gemm.weights, element)
        stage = _stage_of(self, self.tiles[0])
        words = [self._weights(stage, step) for step in (0, 1)]
        vectors = self._vectors()
        builder.emit(*self.aim_descriptors(), *([] if is_first else self.aim_release()))
        self.sources = []
        for step in range(steps):
            fields = [converter.isolate(slab) for slab in words[step]]
            builder.extend([wait(Queue.WGMMA, min(steps - 1, MOST_PENDING))] if step and not is_first else [])
            words += [self._weights(stage, step + 1)] if 0 < step < steps - 1 else []
            values = map(converter.finish, fields)
            self.sources.append([emit_scaling(builder, element, *slab) for slab in zip(values, *vectors, strict=True)])
            builder.emit(Instruction(Op.WGMMA_FENCE), *self.wgmma(step, int(not is_first)), commit(Queue.WGMMA))
            builder.emit(
                *index_arithmetic(PER_STEP, "descriptors and addresses", 2), *([] if step else self.move_on(is_first))
            )
        builder.emit(wait(Queue.WGMMA, min(steps - 1, MOST_PENDING)), *([] if is_first else self.release()))

    def _weights(self, stage: Value, step: int) -> list[list[Register]]:
        """Loads one step's weights, and returns the registers of each slab."""
        tile, builder, loaded = self.tiles[0], self.builder, []
        assert isinstance(tile, WeightTile)
        warpgroup, thread = np.divmod(consumer_threads(self.config), WARPGROUP_THREADS)
        for slab in range(self.config.slabs):
            address = builder.shared_address(
                tile.offsets(slab * self.config.warpgroups + warpgroup, thread, step), stage
            )
            loaded.append(builder.registers(tile.thread_bytes // WORD))
            builder.emit(
                Instruction(Op.LOAD, tuple(loaded[-1]), width=tile.thread_bytes, shared=address, note="weights")
            )
        return loaded

    def _vectors(self) -> list[list[list[Register]]]:
        """[scales or zeros, slab, register of A] -> its row's value, twice. The registers take two rows in turn."""
        builder, element, found = self.builder, self.gemm.a.format, []
        rows = self.config.places(self.atom)[consumer_threads(self.config), :4:2, 0].T
        for tile in self.side_tiles:
            stage = _stage_of(self, tile)
            for first, row in product(range(0, self.config.threadblock.m, self.config.rows), rows):
                address = builder.shared_address((first + row) * element.bytes, stage)
                value = builder.registers(1)
                builder.emit(Instruction(Op.LOAD, tuple(value), width=element.bytes, shared=address, note=tile.name))
                found += value
        builder.extend(Instruction(Op.CVT, (value,), (value, value), element.type, element.type) for value in found)
        return np.tile(np.reshape(found, (-1, self.config.slabs, 2)), 2).tolist()


def _stage_of(consumer: Consumer, tile: SideTile | OperandTile) -> Value:
    return consumer.builder.dot(tile.start, (consumer.cursor.stage, tile.stage_bytes)).named("stage")
