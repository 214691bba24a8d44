"""Cluster launch control: one warp asks for its cluster's next tile, and every other waits for the response.

The engine follows no data, so the response's time counts and its contents don't. All tiles are as much work, so a
cluster takes the one that it would get if none overtook another. The grid has only the clusters that would ever start.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from warpsim.kernels.gemm import Gemm
from warpsim.kernels.warp_specialized.config import Config
from warpsim.kernels.warp_specialized.pipeline import Pipeline, PipelineState, elected, scalar
from warpsim.kernels.warp_specialized.tile_scheduler import Tile, TileScheduler
from warpsim.layout.gemm import round_up
from warpsim.program.builder import Builder, Operand
from warpsim.program.instructions import Instruction
from warpsim.program.opcodes import Op
from warpsim.program.scalars import MBARRIER_BYTES, RANK_SHIFT, RESPONSE_BYTES

STAGES = 2
FIRST_BLOCK = 1 << RANK_SHIFT
"""Added to a shared address, it points into the cluster's first block."""


class ResponseRing:
    """Cluster launch control's mbarriers and responses, which lie in shared memory from `start` on."""

    def __init__(self, start: int) -> None:
        self.pipeline = Pipeline("next tile", start, STAGES, RESPONSE_BYTES, 0)
        self.throttle = self.pipeline.end
        """The mbarrier at which the loading warp says that it has begun a tile."""
        self.first = round_up(self.throttle + MBARRIER_BYTES, RESPONSE_BYTES)
        self.end = self.first + STAGES * RESPONSE_BYTES

    def initialise(self, readers: int) -> list[Instruction]:
        """`readers` is how many warps of the whole cluster read each response."""
        self.pipeline.releases = readers
        return [*self.pipeline.initialise(), elected(Op.MBARRIER_INIT, self.throttle, 1)]


class LaunchControlScheduler(TileScheduler):
    def __init__(self, gemm: Gemm, config: Config, responses: ResponseRing) -> None:
        super().__init__(gemm, config)
        self.responses, self.is_loading = responses, False

    def start(self, builder: Builder) -> None:
        super().start(builder)
        self.cursor = PipelineState(builder, "answer", STAGES)
        self.rank = builder.dot(self.place[0], (self.place[1], self.cluster[0])).named("rank")

    @contextmanager
    def loading(self) -> Iterator[None]:
        """The loop that is emitted inside is that of the warp that loads A and B."""
        self.is_loading = True
        yield
        self.is_loading = False

    @contextmanager
    def tiles(self, builder: Builder, period: int, first_wave: Operand = 0, step: int = 1) -> Iterator[Tile]:
        """The loading warp reads the response after its tile, and the others before theirs."""
        with super().tiles(builder, period, first_wave, step) as corner:
            if self.is_loading:
                with builder.unless(self.rank):
                    builder.emit(elected(Op.MBARRIER_ARRIVE, self.responses.throttle, 1, note="tile begun"))
            else:
                self._read_response(builder)
            yield corner
            if self.is_loading:
                self._read_response(builder)

    def ask(self, builder: Builder, period: int) -> None:
        """The scheduling warp, in a cluster's first block. Its last request is the one that fails."""
        at = self.cursor
        pipeline = self.responses.pipeline
        blocks = self.cluster[0] * self.cluster[1]
        with super().tiles(builder, period):
            builder.emit(elected(Op.MBARRIER_WAIT, self.responses.throttle, at.count, note="tile begun"))
            builder.emit(pipeline.wait_until_empty(at))
            for rank in range(blocks):
                full = scalar(at.mbarrier, pipeline.full + FIRST_BLOCK + (rank << RANK_SHIFT))
                builder.emit(elected(Op.MBARRIER_ARRIVE, full, 1, RESPONSE_BYTES, note="next tile expected"))
            builder.emit(elected(Op.TRY_CANCEL, pipeline.full_barrier(at), self._response(builder), mode=blocks > 1))
            self._read_response(builder)
        builder.extend(pipeline.drain(at))

    def _response(self, builder: Builder) -> Operand:
        return builder.dot(self.responses.first, (self.cursor.stage, RESPONSE_BYTES))

    def _read_response(self, builder: Builder) -> None:
        at = self.cursor
        pipeline = self.responses.pipeline
        response = tuple(builder.registers(RESPONSE_BYTES // 4))
        builder.emit(pipeline.wait_until_full(at))
        address = builder.shared_address(np.zeros(self.config.threads, int), self._response(builder))
        builder.emit(Instruction(Op.LOAD, response, width=RESPONSE_BYTES, shared=address, note="next tile"))
        builder.emit(Instruction(Op.INDEX, src=response, note="clusterlaunchcontrol.query_cancel"))
        builder.emit(pipeline.release(at.mbarrier + FIRST_BLOCK), *at.advance())
