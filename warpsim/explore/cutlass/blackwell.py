"""An sm100 or sm120 kernel as C++. It has the builders of a Hopper kernel, with other arguments."""

from collections.abc import Iterator

from warpsim.explore.cutlass.hopper import EPILOGUE, GEMM, HopperType, cute
from warpsim.explore.cutlass.spelling import ELEMENTS, alias, element_of
from warpsim.isa.formats import UE4M3
from warpsim.kernels.sm100.kernel import Sm100Kernel
from warpsim.kernels.warp_specialized.kernel import WarpSpecializedKernel
from warpsim.layout.units import VECTOR_BYTES
from warpsim.program.tensor_map import PADDED_ROW

SCALED_KINDS = {"mxf8f6f4": "Mxf8f6f4", "mxf4": "Mxf4", "mxf4nvf4": "Nvf4"}


class BlackwellType(HopperType):
    def __init__(self, built: WarpSpecializedKernel) -> None:
        super().__init__(built.scenario.to_dict())
        self.built = built
        self.atom = built.atom
        self.transposed = built.gemm.transposed
        self.is_sm100 = isinstance(built, Sm100Kernel)
        self.sms = f"{built.config.blocks}Sm"
        operation = f"OpClass{'BlockScaled' if self.atom.scaling else ''}TensorOp"
        self.head = f"cutlass::arch::Sm{self.atom.since}, cutlass::arch::{operation}"

    def tile(self) -> list[int]:
        """CUTLASS's tile covers both blocks of a pair."""
        m, n, k = self.built.config.threadblock
        return [m * self.built.config.blocks, n, k]

    def remarks(self) -> Iterator[str]:
        yield from super().remarks()
        if self.atom.scaling:
            yield "The scales' layouts are Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFA and _SFB."

    def epilogue(self) -> list[str]:
        """A C that is not read is declared void, which shortens the epilogue's ring of stages."""
        fusion = self.fusion().lines()
        layout = self.built.epilogue
        element = ELEMENTS[self.types["c"]]
        source = element if self.built.output_op.reads_source else "void"
        outputs = [f"{x}, {self.layout('c')}, {VECTOR_BYTES // self.built.gemm.c.bytes}" for x in (source, element)]
        piece = f"{EPILOGUE}::EpilogueTileAuto"
        schedule = f"{EPILOGUE}::EpilogueScheduleAuto"
        if self.is_sm100:
            schedule = f"cutlass::epilogue::{'Tma' if layout.stages else 'NoSmem'}WarpSpecialized{self.sms}"
            piece = cute("Shape", layout.rows, layout.columns) if layout.stages and layout.folds == 1 else piece
        head = [f"{self.head}, Tile, Cluster", f"{piece}, {self.accumulator}, {self.compute}"]
        arguments = [*head, *outputs, schedule, *(["Fusion"] if fusion else [])]
        return fusion + alias("Epilogue", f"{EPILOGUE}::CollectiveBuilder", arguments, "::CollectiveOp")

    def main_loop(self) -> list[str]:
        arguments = [
            self.head,
            *map(self.operand, "ba" if self.transposed else "ab", "AB"),
            f"{self.accumulator}, Tile, Cluster, {GEMM}::StageCount<{self.kernel['stages']}>",
            f"cutlass::gemm::KernelTmaWarpSpecialized{self._schedule()}",
        ]
        return alias("Mainloop", f"{GEMM}::CollectiveBuilder", arguments, "::CollectiveOp")

    def operand(self, matrix: str, role: str) -> str:
        element = element_of(self.keys, matrix)
        own = self.atom.a if role == "A" else self.atom.b
        if scaling := self.atom.scaling:
            element = f"cutlass::{'nv' if scaling.format == UE4M3 else 'mx'}_float{own.bits}_t<{element}>"
        alignment = PADDED_ROW if self.atom.container_bits > own.bits else 8 * VECTOR_BYTES // own.bits
        return f"{element}, {self.layout(matrix)}, {alignment}"

    def _schedule(self) -> str:
        kind = SCALED_KINDS.get(self.atom.kind, "")
        if self.is_sm100:
            return f"{self.sms}{kind}Sm100"
        return f"{'Pingpong' if self.built.config.pingpong else ''}{kind}Sm120" if kind else self.schedule
