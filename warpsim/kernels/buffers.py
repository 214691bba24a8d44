"""A GEMM's operands on their way to its kernel: the user's arrays, the kernel's view of them, and its buffers."""

from collections.abc import Mapping

import numpy as np

from warpsim.isa.formats import TF32, to_tf32
from warpsim.kernels.gemm import Gemm
from warpsim.layout.gemm import Operand, ceil_div
from warpsim.program.builder import Builder
from warpsim.program.recipe import BLOCK_SCALES, Broadcasts
from warpsim.scenario.broadcasts import part_of


def kernels_view(gemm: Gemm, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, ...]:
    """The user's operands as the kernel's (batch, m, k), (batch, k, n) and (batch, m, n). Nothing is copied."""
    a, b, c = (matrix if matrix.ndim == 3 else matrix[None] for matrix in (a, b, c))
    return (b.mT, a.mT, c.mT) if gemm.transposed else (a, b, c)


def kernels_broadcasts(gemm: Gemm, given: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The user's bias and scales, each with three axes, as the recipe takes them."""
    m, n, k = gemm.shape.transpose() if gemm.transposed else gemm.shape
    found = {}
    for name in gemm.broadcasts:
        found[name] = np.broadcast_to(given[name], (gemm.batch, m, n))
    if gemm.scale_depth:
        blocks = ceil_div(k, gemm.scale_depth)
        a = part_of(given["scale_a"], (m, blocks))[:, :, None]
        b = part_of(given["scale_b"].mT, (n, blocks))[:, None]
        for name, scales in zip(BLOCK_SCALES[::-1] if gemm.transposed else BLOCK_SCALES, (a, b), strict=True):
            found[name] = np.broadcast_to(scales, (gemm.batch, m, n, blocks))
    if gemm.scenario.quantization:
        for name in gemm.scenario.quantization.vectors:
            found[name] = np.broadcast_to(given[name].mT[:, None], (gemm.batch, m, n, given[name].shape[1]))
    return {name: array.swapaxes(1, 2) if gemm.transposed else array for name, array in found.items()}


def buffer_contents(
    gemm: Gemm, a: np.ndarray, b: np.ndarray, c: np.ndarray, broadcasts: Broadcasts
) -> dict[str, np.ndarray]:
    """The kernel's operands by buffer, each with its contiguous axis last.

    A kernel for tf32 operands converts nothing, so they are rounded on their way into memory.
    """
    if gemm.a.format == TF32:
        a, b = (to_tf32(TF32.to_bits(matrix), gemm.tf32_rounding).view(TF32.dtype) for matrix in (a, b))
    if gemm.has_bias:
        c = c[0, :, 0] if gemm.transposed else c[0, 0]
    elif not gemm.row_major:
        c = c.mT
    arrays = {"a": a if gemm.a.k_major else a.mT, "b": b.mT if gemm.b.k_major else b, "c": c}
    for matrix in gemm.a, gemm.b:
        if matrix.format.is_float and matrix.format.bits < 8:
            arrays[matrix.name.value] = _packed(arrays[matrix.name.value], matrix.format.bits)
    for name, vector in gemm.broadcasts.items():
        spans = vector.batched, vector.down, vector.across
        arrays[name] = broadcasts[name][tuple(slice(None if whole else 1) for whole in spans)]
    return arrays


def _packed(values: np.ndarray, bits: int) -> np.ndarray:
    """End to end, from the lowest bit up."""
    fours = values.view(np.uint8).reshape(-1, 4).astype(np.uint32) << np.arange(0, 4 * bits, bits, dtype=np.uint32)
    return fours.sum(axis=1, keepdims=True, dtype=np.uint32).view(np.uint8)[:, : bits // 2]


def declare_buffers(gemm: Gemm, builder: Builder) -> None:
    sizes = gemm.batch * gemm.a.bytes, gemm.batch * gemm.b.bytes, gemm.source_bytes, gemm.output_bytes
    for operand, size in zip(Operand, sizes, strict=True):
        builder.pointer(operand.value, size)
    for name, vector in gemm.broadcasts.items():
        builder.pointer(name, (gemm.batch if vector.batched else 1) * vector.length(gemm.shape) * vector.format.bytes)


def declare_slice_buffers(gemm: Gemm, builder: Builder, slices: int = 1) -> None:
    """For a kernel whose D is the workspace, in which each slice has a matrix of its own."""
    for name, size in ("a", gemm.a.bytes), ("b", gemm.b.bytes), ("workspace", slices * gemm.output_bytes):
        builder.pointer(name, size)
