"""A kernel as C++: the CUTLASS 4.2 type that warpsim's program for it follows."""

import math
from collections.abc import Iterator
from typing import Any

from warpsim.explore.cutlass_fusion import Fusion, Vector, activation_functor
from warpsim.isa.formats import F32, FORMATS
from warpsim.layout.gemm import ceil_div, round_up
from warpsim.layout.units import LINE_BYTES, VECTOR_BYTES
from warpsim.program.scalars import MBARRIER_BYTES
from warpsim.scenario.scales import BLOCK, BLOCK_ROWS
from warpsim.scenario.schema import Scenario

ELEMENTS = {
    "f16": "cutlass::half_t",
    "bf16": "cutlass::bfloat16_t",
    "tf32": "cutlass::tfloat32_t",
    "f32": "float",
    "f64": "double",
    "e4m3": "cutlass::float_e4m3_t",
    "e5m2": "cutlass::float_e5m2_t",
    "s8": "int8_t",
    "u8": "uint8_t",
    "s16": "int16_t",
    "s32": "int32_t",
}
LAYOUTS = {"row": "cutlass::layout::RowMajor", "col": "cutlass::layout::ColumnMajor"}
OWN_OUTPUT_OPS = {"identity": "LinearCombination", "relu": "LinearCombinationRelu"}
USUAL_WGMMA_WIDTHS = (8, 16, 32, 64, 96, 128, 192, 256)
"""Unless told to, CUTLASS builds any other tile from several of these, which is slower."""
SM90_SHARED_BYTES = 232448  # CUTLASS's sm90_smem_capacity_bytes

Keys = dict[str, Any]


def cutlass_type(scenario: Scenario) -> str:
    """C++ that defines `Gemm`, for a scenario with every choice filled in."""
    return cutlass_source(scenario.to_dict())


def cutlass_source(keys: Keys) -> str:
    kernel = keys["kernel"]
    if kernel["op"] == "dp2a":
        return "// CUTLASS has no dp2a GEMM."
    if kernel["op"] == "wgmma" and kernel.get("split_k_mode") == "parallel":
        lines = _hopper(keys | {"types": keys["types"] | {"c": kernel["workspace"]}, "epilogue": {}}) + _reduction(keys)
    else:
        lines = _hopper(keys) if kernel["op"] == "wgmma" else _universal(keys)
    return "\n".join([*lines, *(f"// {remark}" for remark in _remarks(keys))])


def _remarks(keys: Keys) -> Iterator[str]:
    """What is set at run time, and not in the type."""
    kernel, hopper = keys["kernel"], keys["kernel"]["op"] == "wgmma"
    slices = kernel.get("split_k", 1)
    if kernel.get("k_order") == "interleaved":
        yield "CUTLASS has no interleaved slices of k. Its own are contiguous, and give other bits."
    if hopper and kernel.get("split_k_mode") == "parallel":
        depth = round_up(ceil_div(keys["problem"]["k"], slices), kernel["threadblock"][2])
        yield f"Pad k to slices of {depth}. Run Gemm on them as a batch, into the workspace, and then Reduction."
    elif kernel.get("split_k_mode") == "parallel":
        yield f"Run Gemm in kGemmSplitKParallel mode with {slices} slices, into the workspace, and then Reduction."
    elif slices > 1:
        yield f"Run it in kGemm mode with {slices} slices."
    if keys.get("epilogue", {}).get("bias") is True:
        yield "Pass the bias as C, with a stride of 0."
    if hopper and keys["layouts"].get("c") == "col":
        yield "This is the transposed problem: pass B as A, A as B, and n as m."
    if hopper and kernel.get("raster", 1) > 1:
        yield f"Set arguments.scheduler.max_swizzle_size = {kernel['raster']}."
    if hopper and _fusion(keys).is_tree:
        yield "The first Scalar of Sum is beta, and that of Term is alpha. A Scalar in the bias's place is 0."
    if keys.get("sparsity"):
        yield "Make A and its metadata with cutlass::transform::kernel::StructuredSparseCompressor."
    if _block_rows(keys):
        yield "The scales' layouts are ScaleConfig::tile_atom_to_shape_SFA and _SFB, in which m and n are contiguous."
    elif hopper and (every := kernel.get("promote_every")):
        yield f"Set arguments.mainloop.mma_promotion_interval = {every}."
    if not hopper and kernel.get("promote_every") and kernel["stages"] == 2:
        yield "CUTLASS promotes only with 3 or more stages, so with 2 its bits are those of promote_every 0."
    if keys["types"]["a"] == "tf32" and kernel.get("tf32_rounding") == "nearest":
        yield "Round float values of A and B to tfloat32_t first: the kernel drops their low bits."


def _accumulates_fast(keys: Keys) -> bool:
    return keys["types"]["a"] in ("e4m3", "e5m2") and not keys["kernel"].get("promote_every")


def _operand(keys: Keys, matrix: str, transposed: bool = False) -> str:
    """f32 operands that are to be cut, and not rounded, are passed as tf32."""
    element = "tf32" if keys["kernel"].get("tf32_rounding") == "truncate" else keys["types"][matrix]
    row_major = (keys["layouts"][matrix] == "row") != transposed
    return f"{ELEMENTS[element]}, {LAYOUTS['row' if row_major else 'col']}"


def _activation(keys: Keys) -> str:
    return keys.get("epilogue", {}).get("activation", "identity")


def _universal(keys: Keys) -> list[str]:
    kernel, types = keys["kernel"], keys["types"]
    mode = kernel.get("split_k_mode", "serial")
    output = kernel["workspace"] if mode == "parallel" else types["c"]
    op_class = {"mma": "TensorOp", "wmma": "WmmaTensorOp"}.get(kernel["op"], "Simt")
    vector = 1 if op_class == "Simt" else min(kernel["alignment"], VECTOR_BYTES // FORMATS[output].bytes)
    swizzle = (
        "ThreadblockSwizzleStreamK" if mode == "stream_k" else f"GemmIdentityThreadblockSwizzle<{kernel['raster']}>"
    )
    saturates = kernel["op"] == "mma" and types["accumulator"] == "s32"
    arguments = [
        *(_operand(keys, matrix) for matrix in "ab"),
        f"{ELEMENTS[output]}, {LAYOUTS[keys['layouts'].get('c', 'row')]}",
        f"{ELEMENTS[types['accumulator']]}, cutlass::arch::OpClass{op_class}, cutlass::arch::Sm{_arch(keys)}",
        *("cutlass::gemm::GemmShape<{}, {}, {}>".format(*kernel[s]) for s in ("threadblock", "warp", "instruction")),
        _linear_combination(
            output, vector, types["accumulator"], "identity" if mode == "parallel" else _activation(keys)
        ),
        f"cutlass::gemm::threadblock::{swizzle}",
        f"{kernel['stages']}, {kernel['alignment']}, {kernel['alignment']}",
        f"cutlass::arch::OpMultiplyAdd{'Saturate' * saturates}{'FastAccum' * _accumulates_fast(keys)}",
    ]
    lines = _includes(*["arch/wmma.h"] * (kernel["op"] == "wmma"), "gemm/device/gemm_universal.h")
    lines += _includes("epilogue/thread/linear_combination_generic.h") * (_activation(keys) not in OWN_OUTPUT_OPS)
    lines += _alias("Gemm", "cutlass::gemm::device::GemmUniversal", arguments)
    return lines + _reduction(keys) if mode == "parallel" else lines


def _arch(keys: Keys) -> int:
    """The tag that selects the main loop and the instruction. It need not be the GPU's own architecture."""
    kernel, a = keys["kernel"], keys["types"]["a"]
    if kernel["op"] != "mma":
        return 80 if kernel["stages"] > 2 else {"simt": 50, "wmma": 70 if a == "f16" else 75}.get(kernel["op"], 61)
    shape = tuple(kernel["instruction"])
    if a == "f64":
        return 80 if shape == (8, 8, 4) else 90
    if a in ("e4m3", "e5m2"):
        return 89
    return 70 if shape == (8, 8, 4) else 75 if kernel["stages"] == 2 and a in ("f16", "s8", "u8") else 80


def _reduction(keys: Keys) -> list[str]:
    types, workspace = keys["types"], keys["kernel"]["workspace"]
    row = keys["problem"]["m" if keys["layouts"].get("c") == "col" else "n"]
    vector = math.gcd(row, VECTOR_BYTES // max(FORMATS[workspace].bytes, FORMATS[types["c"]].bytes))
    arguments = [
        f"cutlass::MatrixShape<4, {32 * vector}>",
        _linear_combination(types["c"], vector, types["accumulator"], _activation(keys)),
        f"cutlass::reduction::thread::ReduceAdd<{ELEMENTS[types['accumulator']]}, {ELEMENTS[workspace]}, {vector}>",
    ]
    return [
        *_includes("reduction/device/reduce_split_k.h", "reduction/thread/reduction_operators.h"),
        *_alias("ReductionKernel", "cutlass::reduction::kernel::ReduceSplitK", arguments),
        "using Reduction = cutlass::reduction::device::ReduceSplitK<ReductionKernel>;",
    ]


def _linear_combination(output: str, vector: int, accumulator: str, activation: str) -> str:
    compute = ELEMENTS[accumulator]
    arguments = f"{ELEMENTS[output]}, {vector}, {compute}, {compute}"
    if activation in OWN_OUTPUT_OPS:
        return f"cutlass::epilogue::thread::{OWN_OUTPUT_OPS[activation]}<{arguments}>"
    heavy = "cutlass::epilogue::thread::ScaleType::Default, cutlass::FloatRoundStyle::round_to_nearest, true"
    return (
        f"cutlass::epilogue::thread::LinearCombinationGeneric<{activation_functor(activation)}, {arguments}, {heavy}>"
    )


def _block_rows(keys: Keys) -> list[int]:
    """The rows of the kernel's A and B that share a scale, where each block of k has its own."""
    rows = [BLOCK_ROWS[kind] for kind in keys.get("scales", {}).values() if kind in BLOCK_ROWS]
    return rows[::-1] if keys["layouts"].get("c") == "col" else rows


def _fusion(keys: Keys) -> Fusion:
    epilogue, types, scales = keys.get("epilogue", {}), keys["types"], keys.get("scales")
    row, column = ("Col", "Row") if keys["layouts"].get("c") == "col" else ("Row", "Col")
    varies = {"per_row": row, "per_col": column}.get(epilogue.get("bias"))
    bias, in_epilogue = Vector(ELEMENTS[types["bias"]], varies) if varies else None, None
    if scales and not _block_rows(keys):
        a, b = (Vector("float", side if scales[x] == "rowwise" else None) for x, side in (("a", row), ("b", column)))
        in_epilogue = a, b
    return Fusion(ELEMENTS[types["c"]], _activation(keys), bias, in_epilogue, bool(epilogue.get("bias_fma")))


def _hopper(keys: Keys) -> list[str]:
    kernel, types, transposed = keys["kernel"], keys["types"], keys["layouts"].get("c") == "col"
    fusion, block_rows = _fusion(keys).lines(), _block_rows(keys)
    architecture, accumulator = "cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp", ELEMENTS[types["accumulator"]]
    output = f"{ELEMENTS[types['c']]}, {LAYOUTS['row']}, {VECTOR_BYTES // FORMATS[types['c']].bytes}"
    epilogue = [
        f"{architecture}, Tile, Cluster",
        f"cutlass::epilogue::collective::EpilogueTileAuto, {accumulator}, float",
        output,
        output,
        f"cutlass::epilogue::TmaWarpSpecialized{'Cooperative' * (kernel['schedule'] == 'cooperative')}",
    ]
    operands = [_operand(keys, matrix, transposed) for matrix in ("ba" if transposed else "ab")]
    if block_rows:
        operands = list(map(_with_scales, operands, "AB"))
    accumulation = "FP8Blockwise" if block_rows else "FP8FastAccum" * _accumulates_fast(keys)
    main_loop = [
        architecture.replace("TensorOp", "SparseTensorOp") if keys.get("sparsity") else architecture,
        *(f"{operand}, {kernel['alignment']}" for operand in operands),
        f"{accumulator}, Tile, Cluster, cutlass::gemm::collective::{_stage_count(kernel, block_rows)}",
        f"cutlass::gemm::KernelTmaWarpSpecialized{kernel['schedule'].title()}{accumulation}",
    ]
    granularity = ", ".join(map(str, [*block_rows, BLOCK]))
    return [
        *["#define CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED"] * (kernel["instruction"][1] not in USUAL_WGMMA_WIDTHS),
        *_includes("cutlass.h", *(f"{part}/collective/collective_builder.hpp" for part in ("gemm", "epilogue"))),
        *_includes("gemm/device/gemm_universal_adapter.h", "gemm/kernel/gemm_universal.hpp"),
        f"using Tile = {_cute_shape(kernel['threadblock'])};",
        f"using Cluster = {_cute_shape([*kernel['cluster'], 1])};",
        *[f"using ScaleConfig = cutlass::detail::Sm90BlockwiseScaleConfig<{granularity}>;"] * bool(block_rows),
        *fusion,
        *_alias(
            "Epilogue",
            "cutlass::epilogue::collective::CollectiveBuilder",
            epilogue + ["Fusion"] * bool(fusion),
            "::CollectiveOp",
        ),
        *_alias("Mainloop", "cutlass::gemm::collective::CollectiveBuilder", main_loop, "::CollectiveOp"),
        "using Kernel = cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>;",
        "using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;",
    ]


def _stage_count(kernel: Keys, block_rows: list[int]) -> str:
    """With block scales the builder takes no count, only the shared memory that the stages must leave."""
    if not block_rows:
        return f"StageCount<{kernel['stages']}>"
    *sides, k = kernel["threadblock"]
    tiles = sum(side * k + side // rows * F32.bytes for side, rows in zip(sides, block_rows, strict=True))
    stages = kernel["stages"] * (round_up(tiles, LINE_BYTES) + 2 * MBARRIER_BYTES)
    return f"StageCountAutoCarveout<{SM90_SHARED_BYTES - round_up(stages, LINE_BYTES)}>"


def _with_scales(operand: str, name: str) -> str:
    element, layout = operand.split(", ")
    return f"{element}, cute::tuple<{layout}, decltype(ScaleConfig::deduce_layoutSF{name}())>"


def _cute_shape(sides: list[int]) -> str:
    return f"cute::Shape<{', '.join(f'cute::Int<{side}>' for side in sides)}>"


def _includes(*headers: str) -> list[str]:
    return [f"#include <cutlass/{header}>" for header in headers]


def _alias(name: str, template: str, arguments: list[str], member: str = "") -> list[str]:
    *others, last = arguments
    return [f"using {name} = {template}<", *(f"    {line}," for line in others), f"    {last}>{member};"]
