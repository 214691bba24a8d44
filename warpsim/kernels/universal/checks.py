"""Refusing a kernel that CUTLASS could not build or run, with the reason and the cure."""

from warpsim.kernels.checks import check_output_type, check_precision_keys
from warpsim.kernels.universal.config import Config
from warpsim.kernels.universal.cores.core import MmaCore
from warpsim.kernels.universal.defaults import FIRST_CP_ASYNC, LEAST_ASYNC_BYTES, widest_alignment
from warpsim.layout.gemm import round_up
from warpsim.layout.units import VECTOR_BYTES


def check(core: MmaCore, config: Config) -> None:
    gemm = core.gemm
    check_output_type(gemm)
    _check_alignment(core, config)
    _check_tiles(core, config)
    if config.stages > 2:
        _check_multistage(core, config)
    gemm.require(config.split_k == 1 or gemm.batch == 1, "kernel.split_k", "a batch cannot be split: use split_k 1")
    check_precision_keys(gemm, core.atom)
    message = f"mma kernels promote once in each k-tile, so it is {config.steps} or 0, not {config.promote_every}"
    gemm.require(config.promote_every in (None, 0, config.steps), "kernel.promote_every", message)
    core.check(config)


def _check_tiles(core: MmaCore, config: Config) -> None:
    gemm, block, warp, unit = core.gemm, config.threadblock, config.warp, core.warp_unit
    gemm.require(warp.divides(block), "kernel.warp", f"the warp tile {warp} must divide the threadblock tile {block}")
    message = (
        f"the warp tile's k must be the threadblock's, {block.k}, not {warp.k}: a kernel that splits k across its "
        "warps (sliced-K) adds in another order, and is not modelled"
    )
    gemm.require(warp.k == block.k, "kernel.warp", message)
    gemm.require(unit.divides(warp), "kernel.warp", f"{core.warp_unit_name} {unit} must divide the warp tile {warp}")
    message = f"fragments are double buffered, so k must be a multiple of {2 * config.step_depth}, not {block.k}"
    gemm.require(config.steps % 2 == 0, "kernel.threadblock", message)
    for matrix in gemm.a, gemm.b:
        threads = core.thread_map(matrix, config)
        message = f"a tile's contiguous side must be a multiple of {threads.vector} elements, not {threads.extent[0]}"
        gemm.require(threads.extent[0] % threads.vector == 0, "kernel.threadblock", message)
    defect = core.fragment_iterator(warp).defect
    gemm.require(not defect, "kernel.warp", f"{defect}: use a smaller warp tile than {warp}")


def _check_alignment(core: MmaCore, config: Config) -> None:
    gemm, alignment, element = core.gemm, config.alignment, core.atom.a
    message = f"{element} takes a power of two up to {VECTOR_BYTES // element.bytes}, not {alignment}"
    gemm.require(VECTOR_BYTES % (alignment * element.bytes) == 0, "kernel.alignment", message)
    rows = (gemm.a.contiguous, alignment), (gemm.b.contiguous, alignment), (gemm.shape.n, core.output_vector(alignment))
    for name, (length, vector) in zip("BAC" if gemm.transposed else "ABC", rows, strict=True):
        message = (
            f"{name}'s contiguous side, {length}, is not a multiple of {vector}: "
            f"use alignment {widest_alignment(core)}, or pad it to {round_up(length, vector)}"
        )
        gemm.require(length % vector == 0, "kernel.alignment", message)


def _check_multistage(core: MmaCore, config: Config) -> None:
    gemm, least = core.gemm, LEAST_ASYNC_BYTES // core.atom.a.bytes
    message = f"3 or more stages need cp.async, which came with Ampere: use 2 stages on {gemm.gpu.name}"
    gemm.require(gemm.gpu.compute_capability >= FIRST_CP_ASYNC, "kernel.stages", message)
    message = f"CUTLASS has no cp.async pipeline for {config.op} {config.instruction}: use 2 stages"
    gemm.require(core.has_multistage, "kernel.stages", message)
    message = f"cp.async moves {LEAST_ASYNC_BYTES} bytes or more: use 2 stages, or sizes that allow alignment {least}"
    gemm.require(config.alignment >= least, "kernel.alignment", message)
