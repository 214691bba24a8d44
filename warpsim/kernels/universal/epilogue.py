"""The epilogue: accumulators go through a staging tile in shared memory, so that D is stored in whole rows."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import WARP_SIZE
from warpsim.kernels.bias import Bias
from warpsim.kernels.fragment_loads import vector_accesses
from warpsim.kernels.fragment_stores import fragment_stores, places_in
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.linear_combination import emit_linear_combination
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.fragment_iterator import FragmentIterator
from warpsim.kernels.universal.warp_mma import warp_origins
from warpsim.layout.cute import Layout
from warpsim.layout.gemm import ceil_div
from warpsim.layout.swizzle import Swizzle
from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.builder import Builder, Value, barrier, index_arithmetic
from warpsim.program.flags import Flag
from warpsim.program.instructions import Address, Instruction, Register
from warpsim.program.opcodes import Op
from warpsim.program.recipe import LinearCombination

ACCESS_ROW_BYTES = 256  # how far along one row of D a warp's access runs
# For pointers and predicates, as nvcc 13.0 compiles them.
INSTRUCTIONS_PER_LOAD = 4
INSTRUCTIONS_PER_STORE = 4


class Places(NamedTuple):
    """[thread, vector] -> where a vector starts in the staging tile."""

    rows: np.ndarray
    columns: np.ndarray


@dataclass(frozen=True)
class Epilogue:
    gemm: Gemm
    config: Config
    iterator: FragmentIterator
    widest_vector: int

    def __post_init__(self) -> None:
        unit = self.gemm.accumulator.per_register
        self.gemm.require(self.padding % unit == 0, "kernel.epilogue_padding", f"should be a multiple of {unit}")

    @property
    def padding(self) -> int:
        given = self.gemm.scenario.kernel.epilogue_padding
        return self.iterator.padding if given is None else given

    @cached_property
    def warp_rows(self) -> int:
        """The rows that each warp stages at a time."""
        return self.iterator.output_rows.shape[1]

    @property
    def rows(self) -> int:
        return self.config.warps.m * self.warp_rows

    @property
    def shared_bytes(self) -> int:
        return self.rows * (self.config.threadblock.n + self.padding) * self.gemm.accumulator.bytes

    @cached_property
    def vector(self) -> int:
        """Elements in each thread's access to C and D."""
        return math.gcd(self.widest_vector, self.iterator.staging.shape[1])

    def staging_offsets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A lane that reads eight f32 does so in two halves, which CUTLASS permutes to keep them off the same banks."""
        if self.iterator.permutes_columns and self.vector * self.gemm.accumulator.bytes == 2 * VECTOR_BYTES:
            columns = Swizzle(1, 2, 3)(columns)
        return (rows * (self.config.threadblock.n + self.padding) + columns) * self.gemm.accumulator.bytes

    @cached_property
    def thread_map(self) -> Places:
        """CUTLASS's OutputTileOptimalThreadMap: each warp takes its own rows, and its lanes run along them."""
        width, warps = self.config.threadblock.n, self.config.warps.mn
        vectors = width // self.vector
        across = math.gcd(vectors, WARP_SIZE, ACCESS_ROW_BYTES // (self.vector * self.gemm.c.bytes))
        down = WARP_SIZE // across
        if self.rows % (warps * down):  # too few rows for that: run on from one row into the next
            across, down = WARP_SIZE, 1
            patches = Layout(self.rows * vectors // WARP_SIZE, WARP_SIZE)
        else:
            patches = Layout((vectors // across, self.rows // down), (across, down * vectors))
        index = Layout.of(Layout((across, down), (1, vectors)), patches)  # (lane, patch) -> vector
        each = patches.size // warps
        warp, lane = np.divmod(np.arange(self.config.threads)[:, None], WARP_SIZE)
        rows, columns = np.divmod(index(lane, warp * each + np.arange(each)), vectors)
        return Places(rows, columns * self.vector)

    def output_rows(self, iteration: int) -> np.ndarray:
        """[thread, vector] -> row of the block's tile."""
        warp, row = np.divmod(self.thread_map.rows, self.warp_rows)
        return warp * self.config.warp.m + self.iterator.output_rows[iteration, row]

    def emit(
        self,
        builder: Builder,
        accumulators: list[Register],
        op: LinearCombination,
        source: Address | Bias,
        d: Address,
        only: Value | None = None,
    ) -> None:
        """`source` and `d` are the corners of the block's tiles. A block may run `only` one of the iterations."""
        count = self.thread_map.rows.shape[1]
        staged = [builder.registers(ceil_div(self.vector, self.gemm.accumulator.per_register)) for _ in range(count)]
        loads = self._staging_loads(builder, staged)
        for iteration in self._iterations(builder, only):
            places = [
                Places(*place)
                for place in zip(self.output_rows(iteration.index).T, self.thread_map.columns.T, strict=True)
            ]
            sources = [self._load(builder, source, place) if op.reads_source else [] for place in places]
            builder.emit(barrier())
            self._stage(builder, accumulators, iteration)
            builder.emit(barrier(), *map(copy, loads))
            store: list[Instruction] = []
            for sums, addends, place in zip(staged, sources, places, strict=True):
                builder.extend(index_arithmetic(INSTRUCTIONS_PER_STORE, "pointer and predicate"))
                result = emit_linear_combination(builder, op, sums, addends, self.vector)
                builder.extend(store)  # ptxas keeps each store behind the next vector's arithmetic
                address = builder.tile_address(d, *place)
                store = [
                    Instruction(Op.STORE, src=tuple(result), width=self.vector * d.unit, global_=address, note="D")
                ]
            builder.extend(store)

    def _iterations(self, builder: Builder, only: Value | None) -> Iterator[FragmentIterator]:
        for iteration in self.iterator:
            with nullcontext() if only is None else builder.unless(only - iteration.index):
                yield iteration

    @cached_property
    def fragment_offsets(self) -> np.ndarray:
        """[thread, value of the fragment] -> its byte in the staging tile, which is the same in every iteration."""
        origin = warp_origins(self.config)
        rows, columns = np.tile(self.iterator.staging, (self.config.warps.mn, 1, 1)).T
        return self.staging_offsets(rows + origin.m // self.config.warp.m * self.warp_rows, columns + origin.n).T

    def fragment(self, iteration: FragmentIterator) -> np.ndarray:
        """[value of the fragment] -> the accumulator that it comes from."""
        values = np.arange(self.config.warp.mn // WARP_SIZE)
        return iteration.load(values.reshape(-1, iteration.values_per_slot)).ravel()

    def _stage(self, builder: Builder, accumulators: list[Register], iteration: FragmentIterator) -> None:
        element = self.gemm.accumulator
        places = places_in(accumulators, element, len(accumulators) * element.per_register)
        fragment = [places[value] for value in self.fragment(iteration)]
        widest = iteration.elements_per_access
        builder.extend(
            fragment_stores(builder, element, self.fragment_offsets, fragment, widest=widest * element.bytes)
        )

    def _staging_loads(self, builder: Builder, staged: list[list[Register]]) -> list[Instruction]:
        element, loads = self.gemm.accumulator, list[Instruction]()
        within = np.arange(0, self.vector, element.per_register)
        for registers, rows, columns in zip(staged, self.thread_map.rows.T, self.thread_map.columns.T, strict=True):
            offsets = self.staging_offsets(rows[:, None], columns[:, None] + within)
            loads += vector_accesses(
                builder, Op.LOAD, self.vector * element.bytes // len(registers), offsets, registers
            )
        return loads

    def _load(self, builder: Builder, source: Address | Bias, place: Places) -> list[Register]:
        builder.extend(index_arithmetic(INSTRUCTIONS_PER_LOAD, "pointer and predicate"))
        if isinstance(source, Bias):
            return source.load(*place, self.vector)
        registers = builder.registers(ceil_div(self.vector, self.gemm.c.per_register))
        width = self.vector * source.unit
        address = builder.tile_address(source, *place)
        builder.emit(
            Instruction(Op.LOAD, tuple(registers), width=width, global_=address, flags=Flag.PREFETCH_LINE, note="C")
        )
        return registers
