"""A wgmma kernel as C++: CUTLASS's collective builders, and what to pass to the kernel that they make."""

import math
from collections.abc import Iterator

from warpsim.explore.cutlass.fusion import Fusion, Vector
from warpsim.explore.cutlass.spelling import (
    ELEMENTS,
    Keys,
    accumulates_fast,
    activation_of,
    alias,
    element_of,
    includes,
    layout_of,
)
from warpsim.isa.atoms import CORE_ROWS
from warpsim.isa.formats import F32, FORMATS
from warpsim.kernels.warp_specialized.config import SLAB, consumers_abreast
from warpsim.kernels.warp_specialized.epilogue_layout import PIECE_COLUMNS
from warpsim.layout.gemm import ceil_div, round_up
from warpsim.layout.units import LINE_BYTES, VECTOR_BYTES
from warpsim.program.scalars import MBARRIER_BYTES
from warpsim.scenario.scales import BLOCK, BLOCK_ROWS, DEPTHS
from warpsim.scenario.weights import are_narrow

USUAL_WGMMA_WIDTHS = (8, 16, 32, 64, 96, 128, 192, 256)
"""Unless told to, CUTLASS builds any other tile from several of these, which is slower."""
SCHEDULES = {"cooperative": "Cooperative", "pingpong": "Pingpong", "nonpersistent": ""}
SM90_SHARED_BYTES = 232448  # CUTLASS's sm90_smem_capacity_bytes
TENSOR_CORES = "cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp"
GEMM, EPILOGUE = "cutlass::gemm::collective", "cutlass::epilogue::collective"


class HopperType:
    def __init__(self, keys: Keys) -> None:
        self.keys, self.kernel, self.types = keys, keys["kernel"], keys["types"]
        self.transposed = self.kernel.get("swap_ab", keys["layouts"].get("c") == "col")
        self.is_grouped = "groups" in keys
        self.is_narrow = are_narrow(self.types["a"], self.types["b"])
        schedule = self.kernel.get("schedule", "")
        self.abreast = consumers_abreast(schedule, self.kernel["threadblock"][0]) > 1
        self.accumulator = ELEMENTS[self.types["accumulator"]]
        self.schedule = SCHEDULES.get(schedule, "")
        self.source = "void" if self.kernel.get("void_c") else ELEMENTS[self.types["c"]]
        rows = [BLOCK_ROWS[kind] for kind in keys.get("scales", {}).values() if kind in BLOCK_ROWS]
        self.block_rows = rows[::-1] if self.transposed else rows
        """The rows of the kernel's A and B that share a scale, where each block of k has its own."""

    def lines(self) -> list[str]:
        kernel = self.kernel
        granularity = ", ".join(map(str, [*self.block_rows, BLOCK]))
        problem = "cute::Shape<int, int, int, int>"
        if self.is_grouped:
            problem = "cutlass::gemm::GroupProblemShape<cute::Shape<int, int, int>>"
        scheduler = ["cutlass::gemm::StreamKScheduler"] if kernel.get("split_k_mode") == "stream_k" else []
        scale_config = f"using ScaleConfig = cutlass::detail::Sm90BlockwiseScaleConfig<{granularity}>;"
        is_unusual = kernel["op"] == "wgmma" and kernel["instruction"][1] not in USUAL_WGMMA_WIDTHS
        return [
            *(["#define CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED"] if is_unusual else []),
            *includes("cutlass.h", *(f"{part}/collective/collective_builder.hpp" for part in ("gemm", "epilogue"))),
            *includes("gemm/device/gemm_universal_adapter.h", "gemm/kernel/gemm_universal.hpp"),
            f"using Tile = {cute('Shape', *self.tile())};",
            f"using Cluster = {cute('Shape', *kernel['cluster'], 1)};",
            *([scale_config] if self.block_rows else []),
            *(self._reordering() if self.is_narrow else []),
            *self.epilogue(),
            *self.main_loop(),
            *alias("Kernel", "cutlass::gemm::kernel::GemmUniversal", [problem, "Mainloop, Epilogue", *scheduler]),
            "using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;",
        ]

    def tile(self) -> list[int]:
        return list(self.kernel["threadblock"])

    def remarks(self) -> Iterator[str]:
        """What is set at run time, and not in the type."""
        keys, kernel, slices = self.keys, self.kernel, self.kernel.get("split_k", 1)
        if kernel.get("split_k_mode") == "parallel":
            depth = round_up(ceil_div(keys["problem"]["k"], slices), kernel["threadblock"][2])
            yield f"Pad k to slices of {depth}. Run Gemm on them as a batch, into the workspace, and then Reduction."
        elif slices > 1:
            yield f"Set arguments.scheduler.splits = {slices}."
        if self.transposed:
            yield "This is the transposed problem: pass B as A, A as B, and n as m."
        if kernel.get("void_c"):
            yield "Pass nullptr as C. It is void, so beta has no effect."
        if self.is_grouped:
            yield "Run it in kGrouped mode, with a shape, pointers and strides for each group."
        if self.is_narrow:
            yield "Put the weights in the layout Reordered first, as cutlass::reorder_tensor does."
        if quantization := keys.get("quantization"):
            yield f"Set arguments.mainloop.group_size = {quantization['group_size']}. In the scales, n is contiguous."
        if kernel.get("raster", 1) > 1:
            yield f"Set arguments.scheduler.max_swizzle_size = {kernel['raster']}."
        if self.fusion().is_tree:
            yield "The first Scalar of Sum is beta, and that of Term is alpha. A Scalar in the bias's place is 0."
        if keys.get("sparsity"):
            yield "Make A and its metadata with cutlass::transform::kernel::StructuredSparseCompressor."
        if self.block_rows:
            yield "The scales' layouts are ScaleConfig::tile_atom_to_shape_SFA and _SFB, with m and n contiguous."
        elif every := kernel.get("promote_every"):
            yield f"Set arguments.mainloop.mma_promotion_interval = {every}."

    def layout(self, matrix: str) -> str:
        """Groups have a stride each."""
        return layout_of(self.keys, matrix, self.transposed) + ("*" if self.is_grouped else "")

    @property
    def compute(self) -> str:
        """The epilogue's type."""
        return self.accumulator if self.types["accumulator"] == "s32" else "float"

    def fusion(self) -> Fusion:
        epilogue, scales = self.keys.get("epilogue", {}), self.keys.get("scales")
        row, column = ("Col", "Row") if self.transposed else ("Row", "Col")
        varies = {"per_row": row, "per_col": column}.get(epilogue.get("bias"))
        bias = Vector(ELEMENTS[self.types["bias"]], varies) if varies else None
        in_epilogue = None
        if scales and scales["a"] not in DEPTHS:
            a, b = (
                Vector("float", x if scales[name] == "rowwise" else None) for name, x in (("a", row), ("b", column))
            )
            in_epilogue = a, b
        output = ELEMENTS[self.types["c"]]
        activation = activation_of(self.keys)
        bias_fma = bool(epilogue.get("bias_fma"))
        return Fusion(output, self.source, activation, bias, in_epilogue, bias_fma, self.compute)

    def epilogue(self) -> list[str]:
        fusion, element = self.fusion().lines(), ELEMENTS[self.types["c"]]
        alignment = VECTOR_BYTES // FORMATS[self.types["c"]].bytes
        outputs = [f"{each}, {self.layout('c')}, {alignment}" for each in (self.source, element)]
        schedule = f"cutlass::epilogue::TmaWarpSpecialized{'Cooperative' if self.schedule == 'Cooperative' else ''}"
        if self.is_grouped:
            schedule = f"cutlass::epilogue::PtrArrayTmaWarpSpecialized{self.schedule}"
        if not self.abreast:
            head = [
                f"{TENSOR_CORES}, Tile, Cluster",
                f"{EPILOGUE}::EpilogueTileAuto, {self.accumulator}, {self.compute}",
            ]
            arguments = [*head, *outputs, schedule, *(["Fusion"] if fusion else [])]
            return fusion + alias("Epilogue", f"{EPILOGUE}::CollectiveBuilder", arguments, "::CollectiveOp")
        choices = f"Tile, Piece, {self.source}, {element}, {schedule}"
        policy = f"{EPILOGUE}::detail::sm90_get_tma_dispatch_policy<{choices}>()"
        plain = f"cutlass::epilogue::fusion::LinearCombination<{element}, {self.compute}{self.fusion().void}>"
        arguments = [f"Tile, Piece, {self.accumulator}, {self.compute}", *outputs, "Fusion", f"decltype({policy})"]
        return [
            *(fusion or [f"using Fusion = {plain};"]),
            f"using Piece = {cute('Shape', SLAB, 2 * math.gcd(PIECE_COLUMNS, self.kernel['instruction'][1]))};",
            *alias("Epilogue", f"{EPILOGUE}::detail::Sm90TmaBuilderImpl", arguments, "::CollectiveOp"),
        ]

    def main_loop(self) -> list[str]:
        grouping = "PtrArray" if self.is_grouped else ""
        accumulation = "FP8Blockwise" if self.block_rows else ("FP8FastAccum" if accumulates_fast(self.keys) else "")
        arguments = [
            TENSOR_CORES.replace("TensorOp", "SparseTensorOp") if self.keys.get("sparsity") else TENSOR_CORES,
            *map(self.operand, "ba" if self.transposed else "ab", "AB"),
            f"{self.accumulator}, Tile, Cluster, {self._stage_count()}",
            f"cutlass::gemm::Kernel{grouping}TmaWarpSpecialized{self.schedule}{accumulation}",
        ]
        if self.abreast:
            return alias("Usual", f"{GEMM}::CollectiveBuilder", arguments) + self._consumers_abreast()
        stages = self.kernel["stages"]  # which the builder for narrow weights looks for under another name
        count = f"struct Stages : {GEMM}::StageCount<{stages}> {{ static constexpr int bytes = {stages}; }};"
        mainloop = alias("Mainloop", f"{GEMM}::CollectiveBuilder", arguments, "::CollectiveOp")
        return [count, *mainloop] if self.is_narrow else mainloop

    def operand(self, matrix: str, role: str) -> str:
        element, layout = element_of(self.keys, matrix), self.layout(matrix)
        if self.is_narrow and matrix == "b":
            given = self.keys.get("quantization")
            vectors = [ELEMENTS[self.types["a"]]] * (1 + given.get("zeros", False) if given else 0)
            alignment = 8 * VECTOR_BYTES // FORMATS[self.types["b"]].bits
            return f"cute::tuple<{', '.join([element, *vectors])}>, Reordered, {alignment}"
        if self.block_rows:
            layout = f"cute::tuple<{layout}, decltype(ScaleConfig::deduce_layoutSF{role}())>"
        return f"{element}, {layout}, {self.kernel['alignment']}"

    def _stage_count(self) -> str:
        """With block scales the builder takes no count, only the shared memory that the stages must leave."""
        if not self.block_rows:
            return "Stages" if self.is_narrow else f"{GEMM}::StageCount<{self.kernel['stages']}>"
        *sides, k = self.kernel["threadblock"]
        tiles = sum(side * k + side // rows * F32.bytes for side, rows in zip(sides, self.block_rows, strict=True))
        stages = self.kernel["stages"] * (round_up(tiles, LINE_BYTES) + 2 * MBARRIER_BYTES)
        return f"{GEMM}::StageCountAutoCarveout<{SM90_SHARED_BYTES - round_up(stages, LINE_BYTES)}>"

    def _reordering(self) -> list[str]:
        """A warp's 16x16 weights, thread by thread. Most types convert fastest with a pair half a word apart."""
        in_pair, down, along = {"s4": (4, 1, 2), "u4": (4, 1, 2), "s8": (2, 1, 4)}.get(self.types["b"], (1, 2, 4))
        shape = f"cute::Shape<{cute('Shape', 8, 2)}, {cute('Shape', 2, 4, 2)}>"
        strides = f"cute::Stride<{cute('Stride', 32, down)}, {cute('Stride', in_pair, 8, along)}>"
        stride = "cutlass::detail::TagToStrideB_t<cutlass::layout::ColumnMajor>"
        return [
            *alias("Fragment", "cute::Layout", [shape, strides]),
            f"using Weights = cute::Layout<cute::Shape<int, int, int>, {stride}>;",
            "using Reordered = decltype(cute::tile_to_shape(Fragment{}, Weights{}));",
        ]

    def _consumers_abreast(self) -> list[str]:
        """The builder stacks the consumers along m, so only its other choices are kept."""
        _, n, k = self.kernel["instruction"]
        types = f"Usual::ElementAMma, Usual::ElementBMma, {self.accumulator}"
        atom = f"cute::GMMA::ss_op_selector<{types}, {cute('Shape', SLAB, n, k)}, Usual::GmmaMajorA>()"
        columns = _layout([CORE_ROWS, n // CORE_ROWS, 2], [1, 2 * CORE_ROWS, CORE_ROWS])
        tiling = [f"cute::MMA_Atom<decltype({atom})>", _layout([1, 2, 1], [0, 1, 0])]
        operands = (f"Usual::CollectiveOp::Element{x}, Usual::CollectiveOp::Stride{x}" for x in "AB")
        copies = (f"Usual::GmemTiledCopy{x}, Usual::SmemLayoutAtom{x}, void, cute::identity" for x in "AB")
        return [
            f"using AlternateColumns = {columns};",
            *alias(
                "Mma", "cute::TiledMMA", [*tiling, "cute::Tile<cute::Underscore, AlternateColumns, cute::Underscore>"]
            ),
            *alias("Mainloop", f"{GEMM}::CollectiveMma", ["Usual::DispatchPolicy, Tile", *operands, "Mma", *copies]),
        ]


def cute(template: str, *numbers: int) -> str:
    return f"cute::{template}<{', '.join(f'cute::Int<{number}>' for number in numbers)}>"


def _layout(shape: list[int], stride: list[int]) -> str:
    return f"cute::Layout<{cute('Shape', *shape)}, {cute('Stride', *stride)}>"
