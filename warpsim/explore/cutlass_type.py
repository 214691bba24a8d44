"""A kernel as C++: the CUTLASS 4.2 type that warpsim's program for it follows."""

import math
from collections.abc import Iterator
from typing import Any

from warpsim.isa.formats import FORMATS
from warpsim.layout.gemm import ceil_div, round_up
from warpsim.layout.units import VECTOR_BYTES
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
USUAL_WGMMA_WIDTHS = (8, 16, 32, 64, 96, 128, 192, 256)
"""Unless told to, CUTLASS builds any other tile from several of these, which is slower."""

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
    if keys.get("epilogue", {}).get("bias"):
        yield "Pass the bias as C, with a stride of 0."
    if hopper and keys["layouts"].get("c") == "col":
        yield "This is the transposed problem: pass B as A, A as B, and n as m."
    if hopper and kernel.get("raster", 1) > 1:
        yield f"Set arguments.scheduler.max_swizzle_size = {kernel['raster']}."
    if hopper and (every := kernel.get("promote_every")):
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


def _has_relu(keys: Keys) -> bool:
    return keys.get("epilogue", {}).get("activation") == "relu"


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
        _linear_combination(output, vector, types["accumulator"], _has_relu(keys) and mode != "parallel"),
        f"cutlass::gemm::threadblock::{swizzle}",
        f"{kernel['stages']}, {kernel['alignment']}, {kernel['alignment']}",
        f"cutlass::arch::OpMultiplyAdd{'Saturate' * saturates}{'FastAccum' * _accumulates_fast(keys)}",
    ]
    lines = _includes(*["arch/wmma.h"] * (kernel["op"] == "wmma"), "gemm/device/gemm_universal.h")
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
        _linear_combination(types["c"], vector, types["accumulator"], _has_relu(keys)),
        f"cutlass::reduction::thread::ReduceAdd<{ELEMENTS[types['accumulator']]}, {ELEMENTS[workspace]}, {vector}>",
    ]
    return [
        *_includes("reduction/device/reduce_split_k.h", "reduction/thread/reduction_operators.h"),
        *_alias("ReductionKernel", "cutlass::reduction::kernel::ReduceSplitK", arguments),
        "using Reduction = cutlass::reduction::device::ReduceSplitK<ReductionKernel>;",
    ]


def _linear_combination(output: str, vector: int, accumulator: str, relu: bool) -> str:
    compute, name = ELEMENTS[accumulator], "LinearCombinationRelu" if relu else "LinearCombination"
    return f"cutlass::epilogue::thread::{name}<{ELEMENTS[output]}, {vector}, {compute}, {compute}>"


def _hopper(keys: Keys) -> list[str]:
    kernel, types, transposed = keys["kernel"], keys["types"], keys["layouts"].get("c") == "col"
    fast = _accumulates_fast(keys)
    architecture, accumulator = "cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp", ELEMENTS[types["accumulator"]]
    output = f"{ELEMENTS[types['c']]}, {LAYOUTS['row']}, {VECTOR_BYTES // FORMATS[types['c']].bytes}"
    epilogue = [
        f"{architecture}, Tile, Cluster",
        f"cutlass::epilogue::collective::EpilogueTileAuto, {accumulator}, float",
        output,
        output,
        f"cutlass::epilogue::TmaWarpSpecialized{'Cooperative' * (kernel['schedule'] == 'cooperative')}",
    ]
    if _has_relu(keys):
        fused = f"cutlass::epilogue::thread::ReLu, {ELEMENTS[types['c']]}, float"
        epilogue.append(f"cutlass::epilogue::fusion::LinCombEltAct<{fused}>")
    main_loop = [
        architecture,
        *(f"{_operand(keys, matrix, transposed)}, {kernel['alignment']}" for matrix in ("ba" if transposed else "ab")),
        f"{accumulator}, Tile, Cluster, cutlass::gemm::collective::StageCount<{kernel['stages']}>",
        f"cutlass::gemm::KernelTmaWarpSpecialized{kernel['schedule'].title()}{'FP8FastAccum' * fast}",
    ]
    return [
        *["#define CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED"] * (kernel["instruction"][1] not in USUAL_WGMMA_WIDTHS),
        *_includes("cutlass.h", *(f"{part}/collective/collective_builder.hpp" for part in ("gemm", "epilogue"))),
        *_includes("gemm/device/gemm_universal_adapter.h", "gemm/kernel/gemm_universal.hpp"),
        f"using Tile = {_cute_shape(kernel['threadblock'])};",
        f"using Cluster = {_cute_shape([*kernel['cluster'], 1])};",
        *_alias("Epilogue", "cutlass::epilogue::collective::CollectiveBuilder", epilogue, "::CollectiveOp"),
        *_alias("Mainloop", "cutlass::gemm::collective::CollectiveBuilder", main_loop, "::CollectiveOp"),
        "using Kernel = cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>;",
        "using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;",
    ]


def _cute_shape(sides: list[int]) -> str:
    return f"cute::Shape<{', '.join(f'cute::Int<{side}>' for side in sides)}>"


def _includes(*headers: str) -> list[str]:
    return [f"#include <cutlass/{header}>" for header in headers]


def _alias(name: str, template: str, arguments: list[str], member: str = "") -> list[str]:
    *others, last = arguments
    return [f"using {name} = {template}<", *(f"    {line}," for line in others), f"    {last}>{member};"]
