"""The refusals that all families share: of output types, epilogues and precision keys that don't suit the operands."""

from warpsim.isa.atoms import Atom
from warpsim.isa.formats import F32, TF32, Format
from warpsim.kernels.gemm import OUTPUT_TYPES, Gemm
from warpsim.program.recipe import Activation


def check_output_type(gemm: Gemm) -> None:
    outputs = OUTPUT_TYPES.get(gemm.accumulator.name, ())
    message = f"{gemm.accumulator} accumulators are stored as {' or '.join(outputs)}, not {gemm.c}"
    gemm.require(gemm.c.name in outputs, "types.c", message)


def check_epilogue_type(gemm: Gemm, compute: Format) -> None:
    plain = gemm.activation in (Activation.IDENTITY, Activation.RELU)
    message = f"it is computed in f32, and this epilogue works in {compute}: use float operands and f32 accumulators"
    gemm.require(compute == F32 or plain, "epilogue.activation", message)
    gemm.require(compute == F32 or "bias" not in gemm.broadcasts, "epilogue.bias", message)


def check_precision_keys(gemm: Gemm, atom: Atom) -> None:
    given = gemm.scenario.kernel
    message = "is for f32 or tf32 operands on tensor cores: set types.a to f32, and kernel.op to mma, wmma or wgmma"
    gemm.require(atom.a == TF32 or not given.tf32_rounding, "kernel.tf32_rounding", message)
    gemm.require(gemm.is_fp8 or not given.promote_every, "kernel.promote_every", "only fp8 sums are promoted")
