"""A kernel as C++: the CUTLASS 4.2 type that warpsim's program for it follows."""

import math
from collections.abc import Iterator

from warpsim.explore.cutlass.blackwell import BlackwellType
from warpsim.explore.cutlass.fusion import activation_functor
from warpsim.explore.cutlass.hopper import HopperType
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
from warpsim.isa.formats import FORMATS
from warpsim.kernels.families import kernel_for
from warpsim.kernels.sm100.kernel import Sm100Kernel
from warpsim.kernels.sm120.kernel import Sm120Kernel
from warpsim.layout.units import VECTOR_BYTES
from warpsim.scenario.schema import Scenario

OWN_OUTPUT_OPS = {"identity": "LinearCombination", "relu": "LinearCombinationRelu"}


def cutlass_type(scenario: Scenario) -> str:
    """C++ that defines `Gemm`, for a scenario with every choice filled in."""
    kernel = kernel_for(scenario)
    if not isinstance(kernel, Sm100Kernel | Sm120Kernel):
        return cutlass_source(scenario.to_dict())
    printed = BlackwellType(kernel)
    return _with_remarks(printed.keys, printed.lines(), printed.remarks())


def cutlass_source(keys: Keys) -> str:
    kernel = keys["kernel"]
    if kernel["op"] == "dp2a":
        return "// CUTLASS has no dp2a GEMM."
    is_parallel = kernel.get("split_k_mode") == "parallel"
    if kernel["op"] == "wgmma":
        plain = {"types": keys["types"] | {"c": kernel["workspace"]}, "epilogue": {}} if is_parallel else {}
        hopper = HopperType(keys | plain)
        lines, remarks = hopper.lines(), hopper.remarks()
    else:
        lines, remarks = _universal(keys), _universal_remarks(kernel)
    lines += _reduction(keys) if is_parallel else []
    return _with_remarks(keys, lines, remarks)


def _with_remarks(keys: Keys, lines: list[str], remarks: Iterator[str]) -> str:
    return "\n".join([*lines, *(f"// {remark}" for remark in (*remarks, *_operand_remarks(keys)))])


def _universal_remarks(kernel: Keys) -> Iterator[str]:
    """What is set at run time, and not in the type."""
    slices = kernel.get("split_k", 1)
    if kernel.get("k_order") == "interleaved":
        yield "CUTLASS has no interleaved slices of k. Its own are contiguous, and give other bits."
    if kernel.get("split_k_mode") == "parallel":
        yield f"Run Gemm in kGemmSplitKParallel mode with {slices} slices, into the workspace, and then Reduction."
    elif slices > 1:
        yield f"Run it in kGemm mode with {slices} slices."
    if kernel.get("promote_every") and kernel["stages"] == 2:
        yield "CUTLASS promotes only with 3 or more stages, so with 2 its bits are those of promote_every 0."


def _operand_remarks(keys: Keys) -> Iterator[str]:
    if keys.get("epilogue", {}).get("bias") is True:
        yield "Pass the bias as C, with a stride of 0."
    if keys["types"]["a"] == "tf32" and keys["kernel"].get("tf32_rounding") == "nearest":
        yield "Round float values of A and B to tfloat32_t first: the kernel drops their low bits."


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
        *(f"{element_of(keys, matrix)}, {layout_of(keys, matrix)}" for matrix in "ab"),
        f"{ELEMENTS[output]}, {layout_of(keys, 'c')}",
        f"{ELEMENTS[types['accumulator']]}, cutlass::arch::OpClass{op_class}, cutlass::arch::Sm{_arch(keys)}",
        *("cutlass::gemm::GemmShape<{}, {}, {}>".format(*kernel[s]) for s in ("threadblock", "warp", "instruction")),
        _linear_combination(
            output, vector, types["accumulator"], "identity" if mode == "parallel" else activation_of(keys)
        ),
        f"cutlass::gemm::threadblock::{swizzle}",
        f"{kernel['stages']}, {kernel['alignment']}, {kernel['alignment']}",
        f"cutlass::arch::OpMultiplyAdd{'Saturate' if saturates else ''}{'FastAccum' if accumulates_fast(keys) else ''}",
    ]
    lines = includes("arch/wmma.h") if kernel["op"] == "wmma" else []
    lines += includes("gemm/device/gemm_universal.h")
    if activation_of(keys) not in OWN_OUTPUT_OPS:
        lines += includes("epilogue/thread/linear_combination_generic.h")
    return lines + alias("Gemm", "cutlass::gemm::device::GemmUniversal", arguments)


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
        _linear_combination(types["c"], vector, types["accumulator"], activation_of(keys)),
        f"cutlass::reduction::thread::ReduceAdd<{ELEMENTS[types['accumulator']]}, {ELEMENTS[workspace]}, {vector}>",
    ]
    return [
        *includes("reduction/device/reduce_split_k.h", "reduction/thread/reduction_operators.h"),
        *alias("ReductionKernel", "cutlass::reduction::kernel::ReduceSplitK", arguments),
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
